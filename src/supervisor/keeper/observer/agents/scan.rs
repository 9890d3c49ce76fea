//! Scans the agents' processes and transcripts. They must be polled, since no descriptor signals their changes.

use std::collections::BTreeMap;
use std::path::Path;

use super::conversation::Source;
use super::events::{EvidenceKind, Origin};
use super::processes::{Processes, is_gone};
use super::transcripts::{Entry, TranscriptScan};
use super::{Agents, Author};
use crate::agent::{AgentProcess, Cli, Event, Sessions};
use crate::model::{Awake, Millis, Now, ProcessId};
use crate::os;

/// A transcript is written a moment after the stream, and for the last time as the agent exits.
const TRANSCRIPT_WRITE_DELAY: Millis = Millis::secs(5);
/// If a process has more candidate sessions than this, none of them is followed.
const MAX_GUESSES: usize = 16;

/// A session that a running agent works on.
struct FoundSession {
    cli: &'static dyn Cli,
    id: String,
    process: ProcessId,
    is_guess: bool,
}

impl Agents {
    /// Records the keeper, which is the root of the run's process tree, and the command's process.
    pub fn begin(&mut self, keeper: ProcessId, command: ProcessId) {
        self.discovery.roots = Some((keeper, command));
    }

    /// Whether the output has shown a new agent or a result since the last scan of processes.
    pub fn needs_process_scan(&self) -> bool {
        let is_new = |author: &Author| matches!(author, Author::Unresolved);
        self.shared.has_new_agent || self.result.as_ref().is_some_and(|result| is_new(&result.author))
    }

    /// Returns whether an agent has exited in the middle of its work, which lets the script around it go on.
    pub fn scan_processes(&mut self, now: Now) -> bool {
        let processes = &mut self.discovery.processes;
        if let Some((keeper, command)) = &self.discovery.roots {
            processes.scan(keeper, command, now);
        }
        self.shared.has_new_agent = false;
        self.latest = self.latest.or(processes.running.first().map(|agent| agent.cli));
        let mut exited_mid_work = false;
        for session in &mut self.sessions {
            let is_running = |id: &ProcessId| processes.running.iter().any(|agent| agent.id == *id) || !is_gone(id);
            if session.processes.is_empty() && (session.is_streamed && session.is_pending() || session.retry.is_some())
            {
                session.processes = processes.of(session.cli).map(|agent| agent.id.clone()).collect();
            } else if !session.processes.is_empty() && !session.processes.iter().any(is_running) {
                exited_mid_work |= session.is_pending() && session.retry.is_none();
                self.shared.end(session, now.awake);
            }
        }
        if let Some(result) = self.result.as_mut().filter(|result| matches!(result.author, Author::Unresolved)) {
            let author = processes.author_of_result(result.printed.cli, result.printed.at);
            let session = self.sessions.iter_mut().rev().find(|it| it.failure.is_some() && it.processes.is_empty());
            if let Some((session, author)) = session.zip(author) {
                session.processes.push(author.id.clone());
            }
            let author = author.filter(|author| !author.is_interactive);
            result.author = author.map_or(Author::None, |author| Author::Process(author.id.clone()));
        }
        exited_mid_work && !self.shared.failures.is_failing()
    }

    /// Reads the new lines. Returns each kind of evidence in them, with the latest time at which it occurred.
    pub fn scan_transcripts(&mut self, now: Now) -> BTreeMap<EvidenceKind, Awake> {
        let mut latest_by_kind = BTreeMap::new();
        let mut each = |kind, at: Awake| {
            let latest = latest_by_kind.entry(kind).or_insert(at);
            *latest = at.max(*latest);
        };
        self.find_sessions(now.awake);
        let previous = std::mem::replace(&mut self.discovery.scanned_at, now);
        // The list grows during the loop, as transcripts mention the sessions of subagents.
        let mut index = 0;
        while index < self.sessions.len() {
            self.read_transcripts(index, previous, now, &mut each);
            self.adopt_named_sessions(now.awake);
            index += 1;
        }
        self.mark_conversations();
        latest_by_kind
    }

    fn mark_conversations(&mut self) {
        let Some(markers) = &self.discovery.markers else { return };
        for session in self.sessions.iter_mut().filter(|it| !it.is_guess && it.transcripts.exist()) {
            if session.marked_at.replace(session.last_seen_at) != session.marked_at {
                // Without its marker, the conversation only shows as one more row.
                let _ = markers.set(&session.id);
            }
        }
    }

    fn read_transcripts(&mut self, index: usize, previous: Now, now: Now, each: &mut impl FnMut(EvidenceKind, Awake)) {
        let session = &mut self.sessions[index];
        let is_open = session.is_pending() || !session.processes.is_empty();
        let is_followed = is_open || previous.awake <= session.last_seen_at + TRANSCRIPT_WRITE_DELAY;
        let Some(root) = self.discovery.root(session.cli).filter(|_| is_followed) else { return };
        let id = session.id.clone();
        let run_started_at = self.discovery.run_started_at;
        let scan = TranscriptScan { cli: session.cli, root, session: &id, run_started_at, previous, now };
        let mut transcripts = std::mem::take(&mut session.transcripts);
        transcripts.read(&scan, |entry| match entry {
            Entry::Earlier(line) => {
                if let [Event::SessionCost(cost)] = line.events[..] {
                    session.spend.earlier_cost = cost;
                }
            }
            Entry::New { line, at, subagent_file } => {
                let subagent = line.subagent.or(subagent_file).unwrap_or_default();
                let kind = self.shared.apply(session, &line, Origin { source: Source::Transcript, subagent, at });
                if kind == EvidenceKind::Work && !session.is_guess {
                    self.result.take_if(|result| line.written_at.is_some_and(|at| at > result.printed.at.wall));
                }
                each(kind, at.awake);
            }
        });
        session.transcripts = transcripts;
    }

    fn find_sessions(&mut self, at: Awake) {
        let found = self.sessions_of_processes();
        self.sessions.retain(|session| !session.is_guess || found.iter().any(|it| it.id == session.id));
        for FoundSession { cli, id, process, is_guess } in found {
            let is_new = !self.sessions.iter().any(|session| session.id == id);
            let index = self.session(cli, &id, at);
            let session = &mut self.sessions[index];
            session.is_guess = is_guess && (is_new || session.is_guess);
            if is_new || !is_guess {
                session.directory = os::working_directory(process.pid).or(session.directory.take());
                session.processes = vec![process];
            }
        }
    }

    fn sessions_of_processes(&self) -> Vec<FoundSession> {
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
                    ids.retain(|id| !self.discovery.is_claimed(id));
                    let is_new = |id: &String| self.sessions.iter().all(|session| session.id != *id);
                    let is_certain = matches!(&ids[..], [id] if is_new(id)) && Processes::is_alone(agent);
                    (ids, !is_certain)
                }
            };
            found.extend(ids.into_iter().map(|id| FoundSession {
                cli: agent.cli,
                id,
                process: agent.id.clone(),
                is_guess,
            }));
        }
        found
    }
}

/// The sessions of an agent that runs as several processes: all that are certain, or if there are none, the likely
/// ones.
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
