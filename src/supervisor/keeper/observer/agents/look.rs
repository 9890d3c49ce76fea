//! One look at what no descriptor announces: the agents' processes and their transcripts.

use std::collections::BTreeMap;
use std::path::Path;

use super::conversation::Source;
use super::events::{EvidenceKind, Origin};
use super::processes::{Processes, is_gone};
use super::transcripts::{Entry, TranscriptScan};
use super::{Agents, Author};
use crate::agent::{AgentProcess, Cli, Event, Sessions};
use crate::model::{Awake, Millis, Now, ProcessId};

/// A transcript is written a moment after the stream, and for the last time as the agent exits.
const TIME_TO_WRITE: Millis = Millis::secs(5);
/// With more candidates than this for one process, a guess says nothing.
const MAX_GUESSES: usize = 16;

/// A session that a running agent works on.
struct Found {
    cli: &'static dyn Cli,
    id: String,
    process: ProcessId,
    is_guess: bool,
}

impl Agents {
    /// Names the keeper, below which the run's processes are, and the process of its command.
    pub fn begin(&mut self, keeper: ProcessId, command: ProcessId) {
        self.discovery.roots = Some((keeper, command));
    }

    /// Whether the output has shown an agent or a result whose process has not been looked for.
    pub fn needs_processes(&self) -> bool {
        let is_new = |author: &Author| matches!(author, Author::NotLookedFor);
        self.shared.has_new_agent || self.result.as_ref().is_some_and(|result| is_new(&result.author))
    }

    /// Returns whether an agent has exited in the middle of its work, which lets the script around it go on.
    pub fn look_at_processes(&mut self, now: Now) -> bool {
        let processes = &mut self.discovery.processes;
        if let Some((keeper, command)) = &self.discovery.roots {
            processes.look(keeper, command, now);
        }
        self.shared.has_new_agent = false;
        self.latest = self.latest.or(processes.running.first().map(|agent| agent.cli));
        let mut was_cut_short = false;
        for session in &mut self.sessions {
            let is_running = |id: &ProcessId| processes.running.iter().any(|agent| agent.id == *id) || !is_gone(id);
            if session.processes.is_empty() && (session.is_streamed && session.is_pending() || session.retry.is_some())
            {
                session.processes = processes.of(session.cli).map(|agent| agent.id.clone()).collect();
            } else if !session.processes.is_empty() && !session.processes.iter().any(is_running) {
                was_cut_short |= session.is_pending() && session.retry.is_none();
                self.shared.end(session, now.awake);
            }
        }
        if let Some(result) = self.result.as_mut().filter(|result| matches!(result.author, Author::NotLookedFor)) {
            let author = processes.author_of_result(result.printed.cli, result.printed.at);
            let session = self.sessions.iter_mut().rev().find(|it| it.failure.is_some() && it.processes.is_empty());
            if let Some((session, author)) = session.zip(author) {
                session.processes.push(author.id.clone());
            }
            let author = author.filter(|author| !author.is_interactive);
            result.author = author.map_or(Author::None, |author| Author::Process(author.id.clone()));
        }
        was_cut_short && !self.shared.failures.is_failing()
    }

    /// Returns what the new lines mean, with the latest time of each meaning.
    pub fn look_at_transcripts(&mut self, now: Now) -> BTreeMap<EvidenceKind, Awake> {
        let mut meanings = BTreeMap::new();
        let mut each = |meaning, at: Awake| {
            let latest = meanings.entry(meaning).or_insert(at);
            *latest = at.max(*latest);
        };
        self.find_sessions(now.awake);
        let previous = std::mem::replace(&mut self.discovery.looked_at, now);
        // The list grows as sessions name those of their subagents.
        let mut index = 0;
        while index < self.sessions.len() {
            self.read_transcripts(index, previous, now, &mut each);
            self.adopt_named_sessions(now.awake);
            index += 1;
        }
        meanings
    }

    fn read_transcripts(&mut self, index: usize, previous: Now, now: Now, each: &mut impl FnMut(EvidenceKind, Awake)) {
        let session = &mut self.sessions[index];
        let is_open = session.is_pending() || !session.processes.is_empty();
        let is_followed = is_open || previous.awake <= session.heard_at + TIME_TO_WRITE;
        let Some(root) = self.discovery.root(session.cli).filter(|_| is_followed) else { return };
        let id = session.id.clone();
        let run_started_at = self.discovery.run_started_at;
        let look = TranscriptScan { cli: session.cli, root, session: &id, run_started_at, previous, now };
        let mut transcripts = std::mem::take(&mut session.transcripts);
        transcripts.read(&look, |entry| match entry {
            Entry::Earlier(line) => {
                if let [Event::SessionCost(cost)] = line.events[..] {
                    session.ledger.earlier_cost = cost;
                }
            }
            Entry::New { line, at, subagent_file } => {
                let subagent = line.subagent.or(subagent_file).unwrap_or_default();
                let meaning = self.shared.apply(session, &line, Origin { source: Source::Transcript, subagent, at });
                if meaning == EvidenceKind::Work && !session.is_guess {
                    self.result.take_if(|result| line.written_at.is_some_and(|at| at > result.printed.at.wall));
                }
                each(meaning, at.awake);
            }
        });
        session.transcripts = transcripts;
    }

    fn find_sessions(&mut self, at: Awake) {
        let found = self.sessions_of_processes();
        self.sessions.retain(|session| !session.is_guess || found.iter().any(|it| it.id == session.id));
        for Found { cli, id, process, is_guess } in found {
            let is_new = !self.sessions.iter().any(|session| session.id == id);
            let index = self.session(cli, &id, at);
            let session = &mut self.sessions[index];
            session.is_guess = is_guess && (is_new || session.is_guess);
            if is_new || !is_guess {
                session.processes = vec![process];
            }
        }
    }

    fn sessions_of_processes(&self) -> Vec<Found> {
        let mut found = Vec::new();
        for agent in &self.discovery.processes.running {
            let Some(root) = self.discovery.root(agent.cli) else { continue };
            let is_named = self
                .sessions
                .iter()
                .any(|session| !session.is_guess && !session.id.is_empty() && session.processes.contains(&agent.id));
            let (ids, is_guess) = match sessions_of(agent.cli, root, agent.describe(&self.discovery.directory)) {
                Sessions::Certain(ids) => (ids, false),
                Sessions::Likely(ids) if is_named || ids.len() > MAX_GUESSES => continue,
                Sessions::Likely(mut ids) => {
                    ids.retain(|id| !self.sessions.iter().any(|session| session.id == *id && !session.is_guess));
                    let is_new = |id: &String| self.sessions.iter().all(|session| session.id != *id);
                    let is_certain = matches!(&ids[..], [id] if is_new(id)) && Processes::is_alone(agent);
                    (ids, !is_certain)
                }
            };
            found.extend(ids.into_iter().map(|id| Found { cli: agent.cli, id, process: agent.id.clone(), is_guess }));
        }
        found
    }
}

/// What any of the copies of one agent is certain of, or else what is likely for them all.
fn sessions_of(cli: &dyn Cli, root: &Path, copies: impl Iterator<Item = AgentProcess>) -> Sessions {
    let mut certain = Vec::new();
    let mut likely = Vec::new();
    for copy in copies {
        match cli.sessions(root, &copy) {
            Sessions::Certain(ids) => certain.extend(ids),
            Sessions::Likely(ids) => likely = ids,
        }
    }
    if certain.is_empty() { Sessions::Likely(likely) } else { Sessions::Certain(certain) }
}
