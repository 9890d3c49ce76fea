//! Applies what an agent says to its session, and to what is known of the whole run.

use super::conversation::Source;
use super::failures::Failures;
use super::processes::is_gone;
use super::session::Session;
use super::waits::Waits;
use crate::agent::{self, Cli, Delay, Event, Line, WaitEnd, WaitKind};
use crate::model::{Agent, Awake, GaveUp, Millis, Now, Repetition, RepetitionKind, Timestamp, Zone};
use crate::os;
use crate::supervisor::keeper::observer::lines::{bounded, shorten};

const MAX_WARNINGS: usize = 8;
const MAX_NEW_SESSIONS: usize = 64;

/// What a line is evidence of, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::supervisor::keeper::observer) enum EvidenceKind {
    Bookkeeping,
    /// A sign of life whose cause is on record already: a retry, or a step toward the next failure.
    Life,
    Heartbeat,
    /// Another turn has failed, and the model has not answered since the last one did.
    FailedAgain,
    /// Progress that can also follow the result.
    Progress,
    /// Progress that shows the agent has not finished.
    Work,
}

/// A result in the run's output.
pub(super) struct PrintedResult {
    pub cli: &'static dyn Cli,
    pub at: Now,
    pub ok: bool,
    /// Its agent had a task or a wake-up pending, and so will take another turn.
    pub is_interim: bool,
}

/// What the run's agents have in common. Its texts are not inert yet.
#[derive(Default)]
pub(super) struct Shared {
    pub agent: Agent,
    pub waits: Waits,
    pub failures: Failures,
    pub warnings: Vec<String>,
    /// The run's `TZ`.
    zone: Option<String>,
    /// The words of the latest line of the stream that had any, until they are taken.
    pub words: Option<String>,
    pub new_result: Option<PrintedResult>,
    /// Sessions that were named by others, each with the session that named it.
    pub new_sessions: Vec<(String, String)>,
    /// An agent has started, and its process is yet to be looked for.
    pub has_new_agent: bool,
    last_said: String,
    /// When the stream last had a line.
    printed_at: Timestamp,
}

/// Where and when a line was read.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub source: Source,
    pub subagent: &'a str,
    pub at: Now,
}

impl Shared {
    pub fn in_zone(zone: Option<String>) -> Self {
        Self { zone, ..Self::default() }
    }

    pub fn apply(&mut self, session: &mut Session, line: &Line, origin: Origin) -> EvidenceKind {
        if !line.events.is_empty() {
            session.heard_at = session.heard_at.max(origin.at.awake);
        }
        let meanings = line.events.iter().map(|event| self.event(session, event, origin));
        meanings.max().unwrap_or(EvidenceKind::Bookkeeping)
    }

    fn event(&mut self, session: &mut Session, event: &Event, origin: Origin) -> EvidenceKind {
        match origin.source {
            Source::Stream => session.ledger.stream.add(event),
            Source::Transcript => session.ledger.transcript.add(event),
        }
        let is_copy = origin.source == Source::Transcript && session.is_streamed && is_in_streams(event);
        let is_resent = match event {
            Event::Request => session.conversation(origin.subagent).request(origin.source),
            Event::Saying { timeout, .. } => {
                session.conversation(origin.subagent).say_piece(origin.at.awake) >= *timeout
            }
            _ => false,
        };
        if is_resent {
            return self.event(session, &Event::resent(), origin);
        }
        let is_last_word = session.is_subagent && matches!(event, Event::Result { .. });
        // A transcript is read late, and must not take back what the stream has said since.
        let is_outdated = origin.source == Source::Transcript && origin.at.wall < self.printed_at;
        if origin.source == Source::Stream {
            self.printed_at = origin.at.wall;
        }
        if !is_copy && !session.is_guess && !is_last_word && !is_outdated {
            self.describe(event, origin.source);
        }
        let meaning = self.meaning(event, origin);
        if is_answer(event) {
            self.answered(session, origin);
        }
        if is_copy {
            return meaning.min(EvidenceKind::Progress);
        }
        let has_say = origin.source == Source::Stream || !session.is_streamed;
        if meaning == EvidenceKind::Work && has_say && origin.subagent.is_empty() {
            session.is_at_work = true;
            session.failure = None;
        }
        self.follow(session, event, origin).unwrap_or(meaning)
    }

    fn meaning(&self, event: &Event, origin: Origin) -> EvidenceKind {
        let unless_failing = |meaning| if self.failures.is_failing() { EvidenceKind::Life } else { meaning };
        match event {
            _ if is_answer(event) => EvidenceKind::Work,
            Event::Started { .. } | Event::Prompted => unless_failing(EvidenceKind::Work),
            Event::Request if origin.source == Source::Stream => unless_failing(EvidenceKind::Work),
            Event::Aside | Event::Warning(_) => unless_failing(EvidenceKind::Progress),
            Event::TaskStarted { .. } | Event::TaskEnded { .. } | Event::Tasks(_) => EvidenceKind::Progress,
            Event::Ping | Event::ToolBeat { .. } => EvidenceKind::Heartbeat,
            Event::Retry { .. } => EvidenceKind::Life,
            _ => EvidenceKind::Bookkeeping,
        }
    }

    fn answered(&mut self, session: &mut Session, origin: Origin) {
        if session.is_pending() || origin.source == Source::Stream || !session.is_streamed {
            session.conversation(origin.subagent).answer(origin.source);
        }
        if session.is_guess {
            session.retry = None;
            return;
        }
        self.failures.answer(origin.at.wall);
        self.waits.end_usage_limit(origin.at);
        if !self.failures.is_failing() {
            session.retry = None;
            session.has_api_error = false;
            self.agent.retries = 0;
        }
    }

    /// Returns the event's meaning, where that depends on what came before it.
    fn follow(&mut self, session: &mut Session, event: &Event, origin: Origin) -> Option<EvidenceKind> {
        let Origin { source, subagent, at } = origin;
        match event {
            Event::Started { .. } => self.start(session, at.awake),
            Event::Prompted if source == Source::Stream || !session.is_streamed => session.failure = None,
            Event::CallStarted { id, call } | Event::Entered { id, call } => {
                let conversation = session.conversation(subagent);
                conversation.open(id, call);
                conversation.end_text();
            }
            Event::CallEnded { id, call, outcome } => {
                session.conversation(subagent).finish(id, call.as_ref(), outcome, at.awake);
                if outcome.is_error {
                    self.waits.end_call(&session.id, id, at.awake);
                }
            }
            Event::Left { id } => {
                session.conversation(subagent).close(id);
                self.waits.end_call(&session.id, id, at.awake);
            }
            Event::TaskStarted { id, what } => session.start_task(id, bounded(what)),
            Event::TaskEnded { id } => session.end_task(id),
            Event::Tasks(tasks) => session.set_tasks(tasks),
            Event::Retry { why, delay } => self.retry(session, why, *delay, at),
            Event::ApiError => session.has_api_error = true,
            Event::Result { .. } if !subagent.is_empty() => session.end_conversation(subagent),
            Event::Result { ok, text, .. } => return Some(self.result(session, *ok, text.as_deref(), origin)),
            Event::OtherSession(other) if self.new_sessions.len() < MAX_NEW_SESSIONS => {
                self.new_sessions.push(((*other).to_owned(), session.id.clone()));
            }
            _ if session.is_guess => {}
            Event::Denied { id, tool } => session.deny(source, id, bounded(tool)),
            Event::Wait { kind, id, end } => self.waits.start(*kind, &session.id, id, *end, at),
            Event::WakeUpCancelled => self.waits.end_session(&session.id, at.awake),
            Event::Warning(warning) => {
                let warning = shorten(warning);
                if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            _ => {}
        }
        None
    }

    /// A session starts again for each turn, and when another process resumes it.
    fn start(&mut self, session: &mut Session, at: Awake) {
        if !session.processes.is_empty() && session.processes.iter().all(is_gone) {
            self.end(session, at);
        }
        session.is_at_work = true;
        session.failure = None;
        self.has_new_agent = true;
        self.last_said.clear();
    }

    /// The session's process is gone.
    pub fn end(&mut self, session: &mut Session, at: Awake) {
        session.end(at);
        self.waits.end_session(&session.id, at);
    }

    fn retry(&mut self, session: &mut Session, why: &str, delay: Delay, now: Now) {
        let at = now.awake;
        let mut retry = Repetition {
            kind: RepetitionKind::ApiRetries,
            at,
            next_at: if let Delay::Of(delay) = delay { at + delay } else { Awake::NEVER },
            what: bounded(why).to_owned(),
        };
        // A transcript notes the request that an announced retry sends, and says less about it.
        match session.retry.take().filter(|_| why == Event::RESENT) {
            Some(earlier) if earlier.what != Event::RESENT => {
                retry.what = earlier.what;
                retry.next_at = if earlier.next_at == Awake::NEVER { at } else { earlier.next_at.max(at) };
            }
            _ if session.is_guess => {}
            _ => self.agent.retries = self.agent.retries.saturating_add(1),
        }
        session.retry = Some(retry);
        if !session.is_guess {
            self.failures.retry(now.wall);
        }
    }

    fn result(&mut self, session: &mut Session, ok: bool, text: Option<&str>, origin: Origin) -> EvidenceKind {
        let at = origin.at;
        session.end_turn();
        if session.is_guess || session.is_subagent {
            return EvidenceKind::Bookkeeping;
        }
        let text = text.map_or_else(|| self.last_said.clone(), |text| bounded(text).to_owned());
        let is_api_error = std::mem::take(&mut session.has_api_error) && !ok;
        session.failure = is_api_error.then(|| GaveUp { at: at.awake, error: shorten(&text) });
        if origin.source == Source::Stream {
            let is_interim = session.has_tasks() || self.waits.is_waiting_for(WaitKind::WakeUp, at.awake);
            self.new_result = Some(PrintedResult { cli: session.cli, at, ok, is_interim });
        }
        if let Some(tasks) = session.tasks_in_words() {
            self.agent.activity = Some(format!("waiting for {tasks}"));
        }
        let has_failed_before = if ok {
            self.failures.answer(at.wall);
            self.waits.end_usage_limit(at);
            false
        } else {
            self.note_usage_limit(&text, at);
            self.failures.fail_turn(at.wall)
        };
        if at.wall >= self.printed_at {
            self.agent.result = Some(text).filter(|text| !text.is_empty());
            self.agent.is_error = Some(!ok);
        }
        self.agent.retries = 0;
        if has_failed_before { EvidenceKind::FailedAgain } else { EvidenceKind::Progress }
    }

    /// Words are less exact than a time that the stream has already given.
    pub fn note_usage_limit(&mut self, error: &str, at: Now) {
        let zone = || self.zone.as_ref().and_then(|name| name.parse::<Zone>().ok()).unwrap_or_else(os::local_zone);
        if !self.waits.is_waiting_for(WaitKind::UsageLimit, at.awake)
            && let Some(reset) = agent::reset_time(error, at.wall, zone)
        {
            self.waits.start(WaitKind::UsageLimit, "", "", WaitEnd::At(reset), at);
        }
    }

    /// Keeps what the row shows of the agent up to date.
    fn describe(&mut self, event: &Event, source: Source) {
        let words = event.words().map(|mut words| {
            words.truncate(bounded(&words).len());
            words
        });
        let activity = match event {
            Event::Retry { why, .. } if why == Event::RESENT && self.agent.retries > 0 => return,
            Event::Thinking | Event::Prompted => Some("thinking".to_owned()),
            Event::CallEnded { outcome, .. } if !outcome.is_error => Some("thinking".to_owned()),
            Event::ToolBeat { tool, seconds } => {
                let time = seconds.map(|seconds| format!(" for {}", Millis(seconds.saturating_mul(1000))));
                Some(format!("in {}{}", bounded(tool), time.unwrap_or_default()))
            }
            _ => words.clone(),
        };
        match event {
            Event::Said(text) => bounded(text).clone_into(&mut self.last_said),
            Event::Saying { text, .. } if bounded(&self.last_said).len() == self.last_said.len() => {
                self.last_said.push_str(bounded(text));
            }
            Event::CallStarted { .. } => self.last_said.clear(),
            _ => {}
        }
        if matches!(event, Event::Started { .. } | Event::Prompted | Event::Said(_) | Event::CallStarted { .. }) {
            self.agent.result = None;
            self.agent.is_error = None;
        }
        if activity.is_some() {
            self.agent.activity = activity;
        }
        if source == Source::Stream && words.is_some() {
            self.words = words;
        }
    }
}

/// Whether the event shows that the model has answered, or that a tool has.
fn is_answer(event: &Event) -> bool {
    use Event::*;
    matches!(
        event,
        Thinking
            | Said(_)
            | Saying { .. }
            | Step
            | CallStarted { .. }
            | CallEnded { .. }
            | Entered { .. }
            | Left { .. }
    )
}

/// Whether a session's stream has this event too, so that the one in its transcript is a copy.
fn is_in_streams(event: &Event) -> bool {
    use Event::*;
    let is_sleep = matches!(event, Wait { kind: WaitKind::Sleep, .. });
    !is_sleep
        && !matches!(event, Entered { .. } | Left { .. } | Denied { .. } | OtherSession(_) | Request | Retry { .. })
}
