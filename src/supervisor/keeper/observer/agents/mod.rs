//! Follows the agent CLIs of a run, by their streams, their processes and their transcripts.

mod conversation;
mod discovery;
mod events;
mod failures;
mod processes;
mod scan;
mod session;
mod spend;
mod transcripts;
mod waits;

use std::collections::BTreeSet;

use conversation::Source;
use discovery::Discovery;
pub(super) use events::EvidenceKind;
use events::{Origin, PrintedResult, Shared};
use processes::is_gone;
use session::Session;
pub(crate) use spend::SourceSpend;
use spend::Spend;

use super::lines::shorten;
use crate::agent::{self, Cli, Event, Json, Line};
use crate::model::{
    Agent, Awake, CallLoop, Evidence, GaveUp, Launch, Millis, Now, ProcessId, Repetition, RepetitionKind, Reported,
    text,
};

const MAX_SESSIONS: usize = 128;
/// An agent that is still running this long after an API error is not about to exit.
const EXIT_WINDOW: Millis = Millis::secs(5);

/// The latest result in the run's output.
struct LatestResult {
    printed: PrintedResult,
    author: Author,
}

/// The process that printed a result.
enum Author {
    Unresolved,
    /// It has exited, can't be identified, or is interactive and waits for another message.
    None,
    Process(ProcessId),
}

pub(super) struct Agents {
    sessions: Vec<Session>,
    shared: Shared,
    discovery: Discovery,
    /// The CLI that last named a session in the run's output.
    streaming: Option<&'static dyn Cli>,
    /// The CLI that the row shows.
    latest: Option<&'static dyn Cli>,
    result: Option<LatestResult>,
    /// The stream's latest result if it is a failure, even where plain output has followed it.
    failed_result: Option<Reported>,
    /// The spend of sessions that were dropped to stay within `MAX_SESSIONS`.
    earlier_spend: Spend,
    earlier_denials: Vec<String>,
}

impl Agents {
    pub fn new(launch: &Launch) -> Self {
        let zone = launch.env.get("TZ").map(|zone| zone.trim_start_matches(':').to_owned());
        Self {
            sessions: Vec::new(),
            shared: Shared::in_zone(zone),
            discovery: Discovery::new(launch),
            streaming: None,
            latest: None,
            result: None,
            failed_result: None,
            earlier_spend: Spend::default(),
            earlier_denials: Vec::new(),
        }
    }

    /// `None` if the line is not part of an agent's stream.
    pub fn read_stream(&mut self, line: &str, at: Now) -> Option<EvidenceKind> {
        let json = Json::object(line)?;
        let (cli, line) = agent::read_stream(&json, self.streaming)?;
        let is_result = line.events.iter().any(|event| matches!(event, Event::Result { .. }));
        let index = match line.session {
            Some(id) => self.session(cli, id, at.awake),
            None => self.unnamed_session(cli, is_result, at.awake),
        };
        let session = &mut self.sessions[index];
        // `--output-format json` prints only a result. That is not a stream, so everything else must come from the
        // transcript.
        if !session.is_streamed && !is_result {
            session.is_streamed = true;
            self.shared.has_new_agent = true;
        }
        session.is_guess = false;
        self.streaming = line.session.map(|_| cli).or(self.streaming);
        Some(self.apply_printed(index, &line, at))
    }

    /// Reads a line of plain text. `None` if it says nothing about an agent.
    pub fn read_text(&mut self, line: &str, at: Now) -> Option<EvidenceKind> {
        if self.is_expected() && agent::is_limit_notice(line) {
            self.shared.note_usage_limit(line, at);
        }
        let cli = self.latest?;
        let Some(event) = cli.read_text(line) else {
            return self.shared.failures.is_repeat(line).then_some(EvidenceKind::Alive);
        };
        let index = self.unnamed_session(cli, false, at.awake);
        Some(self.apply_printed(index, &Line { events: vec![event], ..Line::default() }, at))
    }

    /// Applies a line of a transcript that the caller has read.
    pub fn apply_recorded(&mut self, cli: &'static dyn Cli, line: &Line, at: Now) -> EvidenceKind {
        let index = self.session(cli, "", at.awake);
        self.latest = Some(cli);
        let origin = Origin { source: Source::Transcript, subagent: line.subagent.unwrap_or_default(), at };
        self.shared.apply(&mut self.sessions[index], line, origin)
    }

    /// The API error that ended the latest turn.
    pub fn failure(&self) -> Option<&GaveUp> {
        self.sessions.last()?.failure.as_ref()
    }

    fn apply_printed(&mut self, index: usize, line: &Line, at: Now) -> EvidenceKind {
        let session = &mut self.sessions[index];
        self.latest = Some(session.cli);
        let origin = Origin { source: Source::Stream, subagent: line.subagent.unwrap_or_default(), at };
        let kind = self.shared.apply(session, line, origin);
        if kind == EvidenceKind::Work || session.is_working {
            self.result = None;
            self.failed_result = None;
        }
        if let Some(printed) = self.shared.new_result.take() {
            self.result = Some(LatestResult { printed, author: Author::Unresolved });
            self.failed_result = self.result().filter(|result| !result.ok);
        }
        self.adopt_named_sessions(at.awake);
        kind
    }

    /// The index of a session, which is created if it is new.
    fn session(&mut self, cli: &'static dyn Cli, id: &str, at: Awake) -> usize {
        if let Some(index) = self.sessions.iter().rposition(|session| session.id == id && session.is_of(cli)) {
            return index;
        }
        if self.sessions.len() == MAX_SESSIONS {
            let oldest = self.sessions.remove(self.sessions.iter().position(|it| !it.is_pending()).unwrap_or(0));
            if !oldest.is_guess {
                self.earlier_spend = self.earlier_spend + oldest.spend.total();
                self.earlier_denials.extend(oldest.denied_tools().into_iter().map(str::to_owned));
                self.earlier_denials.truncate(MAX_SESSIONS);
            }
        }
        self.sessions.push(Session::new(cli, id, at));
        self.sessions.len() - 1
    }

    /// The session for a line that has no session id. If several agents share the output, a result goes to the oldest
    /// working session and any other line to the newest.
    fn unnamed_session(&mut self, cli: &'static dyn Cli, is_result: bool, at: Awake) -> usize {
        let is_own = |session: &Session| session.is_of(cli) && !session.is_guess;
        let is_printing = |session: &Session| is_own(session) && session.is_streamed && session.is_working;
        let mut sessions = self.sessions.iter();
        let printing = if is_result { sessions.position(is_printing) } else { sessions.rposition(is_printing) };
        printing
            .or_else(|| self.sessions.iter().rposition(|session| is_own(session) && session.is_streamed))
            .or_else(|| self.sessions.iter().rposition(is_own))
            .unwrap_or_else(|| self.session(cli, "", at))
    }

    fn adopt_named_sessions(&mut self, at: Awake) {
        for (id, parent) in std::mem::take(&mut self.shared.new_sessions) {
            let Some(parent) = self.sessions.iter().find(|it| it.id == parent && !it.is_guess) else { continue };
            let processes = parent.processes.clone();
            let index = self.session(parent.cli, &id, at);
            let session = &mut self.sessions[index];
            session.processes = processes;
            session.is_guess = false;
            session.is_subagent = !session.is_streamed;
            session.last_seen_at = at;
        }
    }

    /// The summary of the latest stream line, if it has not been taken yet.
    pub fn take_summary(&mut self) -> Option<String> {
        self.shared.summary.take()
    }

    /// Whether the run has had an agent, or its command names one.
    pub fn is_expected(&self) -> bool {
        self.latest.is_some() || self.discovery.is_agent_named
    }

    pub fn is_streaming(&self) -> bool {
        self.streaming.is_some()
    }

    /// Something else in the run has done work, so the result was not its end.
    pub fn forget_result(&mut self) {
        self.result = None;
    }

    /// The latest result, whoever printed it.
    pub fn result(&self) -> Option<Reported> {
        self.result.as_ref().map(|result| Reported { at: result.printed.at.awake, ok: result.printed.ok })
    }

    /// The latest result, if its agent is still running, is the only agent, and has nothing pending.
    pub fn idle_agent_result(&self) -> Option<Reported> {
        let LatestResult { printed, author: Author::Process(author) } = self.result.as_ref()? else { return None };
        let is_pending = printed.is_interim || self.sessions.iter().any(Session::is_pending);
        self.result().filter(|_| !is_pending && self.discovery.processes.running.len() == 1 && !is_gone(author))
    }

    /// The result that counts once the command has exited. Lines that an agent logs after a failure do not cancel it.
    pub fn last_result(&self) -> Option<Reported> {
        self.result().or(self.failed_result.filter(|_| self.discovery.is_command_an_agent))
    }

    pub fn last_error(&self) -> String {
        shorten(self.shared.agent.result.as_deref().unwrap_or("the agent failed"))
    }

    pub fn call_loop(&self) -> Option<&CallLoop> {
        self.sessions.iter().find_map(Session::call_loop)
    }

    /// Adds the agents' state to the evidence from the run's plain output.
    pub fn add_to(&self, evidence: &mut Evidence) {
        let own = || self.sessions.iter().rev().filter(|session| !session.is_guess);
        evidence.inside = own().find_map(Session::current_activity).as_deref().map(shorten);
        evidence.call_loop = self.call_loop().map(|found| CallLoop { call: shorten(&found.call), ..found.clone() });
        evidence.timed_wait = self.shared.waits.current().cloned();
        evidence.waited += self.shared.waits.waited();
        evidence.gave_up = self.gave_up(evidence.as_of).filter(|_| evidence.reported.is_none());
        evidence.warnings = self.denial_warning().into_iter().chain(self.shared.warnings.iter().cloned()).collect();
        if let Some(retry) = self.retry(evidence) {
            evidence.repetition = Some(retry);
        }
        let spend = own().fold(self.earlier_spend, |total, session| total + session.spend.total());
        let shown = &self.shared.agent;
        let main = |cli| {
            let sessions = self.sessions.iter().filter(|it| it.is_of(cli) && !it.is_guess && !it.is_subagent);
            // An agent that another one starts from a tool writes to that tool, and not to the run's output.
            sessions.max_by_key(|session| (session.is_streamed, session.last_seen_at))
        };
        let directory = |cli| main(cli).and_then(|it| it.directory.as_ref()).unwrap_or(&self.discovery.directory);
        evidence.agent = self.latest.map(|cli| Agent {
            kind: cli.name().to_owned(),
            conversation: main(cli).filter(|session| session.transcripts.exist()).map(|session| session.id.clone()),
            directory: Some(shorten(&directory(cli).to_string_lossy())),
            activity: shown.activity.as_deref().map(shorten),
            tool: own().find_map(Session::tool).map(shorten),
            input_tokens: spend.tokens.map(|tokens| tokens.input),
            output_tokens: spend.tokens.map(|tokens| tokens.output),
            cost_usd: spend.cost_usd,
            result: shown.result.as_deref().map(shorten),
            ..shown.clone()
        });
    }

    /// The retry that explains the run's silence best, unless a repeated error explains it better.
    fn retry(&self, evidence: &Evidence) -> Option<Repetition> {
        let retry = self.sessions.iter().filter_map(|session| session.retry.as_ref()).max_by_key(|it| it.next_at)?;
        let other = evidence.repetition.as_ref().filter(|other| other.kind == RepetitionKind::SameErrors);
        // The wait for the next try goes on, whatever else the run has printed meanwhile.
        let at = retry.at.max(evidence.progress_at);
        let is_current = retry.next_at >= at && other.is_none_or(|other| other.at <= retry.next_at);
        is_current.then(|| Repetition { at, what: shorten(&retry.what), ..retry.clone() })
    }

    fn gave_up(&self, now: Awake) -> Option<GaveUp> {
        if self.sessions.iter().any(Session::is_pending) || self.shared.waits.current().is_some_and(|it| it.until > now)
        {
            return None;
        }
        self.sessions.iter().rev().find_map(|session| {
            let failure = session.failure.as_ref()?;
            let [process] = &session.processes[..] else { return None };
            let agent = self.discovery.processes.running.iter().find(|agent| agent.id == *process)?;
            (agent.is_interactive || now >= failure.at + EXIT_WINDOW).then(|| failure.clone())
        })
    }

    /// As in `2 tool calls were denied (Bash, Write)`.
    fn denial_warning(&self) -> Option<String> {
        let earlier = self.earlier_denials.iter().map(String::as_str);
        let tools: Vec<&str> = earlier.chain(self.sessions.iter().flat_map(Session::denied_tools)).collect();
        let names: BTreeSet<&str> = tools.iter().copied().filter(|tool| !tool.is_empty()).collect();
        let names = if names.is_empty() { String::new() } else { format!(" ({})", Vec::from_iter(names).join(", ")) };
        let verb = if tools.len() == 1 { "was" } else { "were" };
        let warning = || shorten(&format!("{} {verb} denied{names}", text::count(tools.len(), "tool call")));
        (!tools.is_empty()).then(warning)
    }
}
