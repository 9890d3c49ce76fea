//! Turns a run's output, messages and files into evidence. The verdict is left to the engine.

mod agents;
mod growth;
mod lines;
#[cfg(test)]
mod tests;
mod turn;

use std::path::{Path, PathBuf};

pub(crate) use agents::SourceSpend;
use agents::{Agents, EvidenceKind};
use growth::Growth;
pub(crate) use lines::sanitize_line;
pub(super) use lines::shorten;
use lines::{Lines, bounded, without_escapes};
pub(crate) use turn::TurnObserver;

use super::RunMessage;
use crate::model::{Awake, Evidence, Launch, Millis, Now, ProcessId, Repetition, RepetitionKind, Reported, Waiting};
use crate::os;
use crate::verdict::Repeats;

/// Output this soon after `waiting` is taken to be the prompt, so it does not end the wait.
const PROMPT_WINDOW: Millis = Millis::secs(2);
/// If a watched file grows this soon after an agent's result, that is taken for a copy of the result and not for more
/// work.
const RESULT_COPY_WINDOW: Millis = Millis::secs(1);
/// An agent's processes and files are scanned less often the longer the run has been quiet.
const MIN_SCAN_INTERVAL: Millis = Millis::secs(1);
const MAX_SCAN_INTERVAL: Millis = Millis::secs(30);
const SCANS_PER_SILENCE: u64 = 4;
/// The minimum time between scans of processes, for when agents start and exit in quick succession.
const MIN_PROCESS_INTERVAL: Millis = Millis(20);

pub(crate) struct Observer {
    evidence: Evidence,
    lines: Lines,
    repeats: Repeats,
    last_line: String,
    agents: Agents,
    agents_scanned_at: Awake,
    processes_scanned_at: Awake,
    /// A result has come since the transcripts were read, and its cost depends on them.
    has_unchecked_result: bool,
    /// The evidence after the latest `poll`, to detect whether the next one changes it.
    after_last_poll: Option<Box<Evidence>>,
    watch_files: Vec<PathBuf>,
    watched_growth: Growth,
    prompt_until: Awake,
    /// The run is being ended, so what it prints now is no sign of more work.
    is_ending: bool,
    /// The run was stopped, so a result that it prints from now on is ignored.
    was_stopped: bool,
}

impl Observer {
    /// Call it before the command starts, so that all growth of a watched file is seen.
    pub fn new(launch: &Launch, watch_files: &[String]) -> Self {
        let watch_files: Vec<PathBuf> = watch_files.iter().map(|file| Path::new(&launch.cwd).join(file)).collect();
        Self {
            evidence: Evidence::default(),
            lines: Lines::default(),
            repeats: Repeats::default(),
            last_line: String::new(),
            agents: Agents::new(launch),
            agents_scanned_at: Awake(0),
            processes_scanned_at: Awake(0),
            has_unchecked_result: false,
            after_last_poll: None,
            watched_growth: Growth::from_now(&watch_files),
            watch_files,
            prompt_until: Awake(0),
            is_ending: false,
            was_stopped: false,
        }
    }

    /// The run's processes are those below `keeper`.
    pub fn begin(&mut self, keeper: ProcessId, command: ProcessId, at: Awake) {
        self.evidence = Evidence::starting_at(at);
        self.agents_scanned_at = at;
        self.agents.begin(keeper, command);
    }

    pub fn output(&mut self, bytes: &[u8], at: Awake) {
        self.alive(at);
        let now = Now { awake: at, wall: os::wall() };
        let mut lines = std::mem::take(&mut self.lines);
        lines.feed(bytes, |line| self.line(line, now));
        if lines.is_json() {
            self.unfinished_json(&mut lines, now);
        } else if !lines.unfinished().is_empty() {
            self.unfinished_text(&lines.unfinished(), at);
        }
        self.lines = lines;
        if self.agents.needs_process_scan() {
            self.has_unchecked_result |= self.agents.result().is_some();
            if at >= self.processes_scanned_at + MIN_PROCESS_INTERVAL {
                self.scan_processes(now);
            }
        }
    }

    fn line(&mut self, line: &str, now: Now) {
        if self.stream_line(line, now) {
            return;
        }
        let line = without_escapes(line);
        let is_repeat = self.repeats.is_repeat(&line);
        match self.agents.read_text(&line, now) {
            Some(kind) => self.record(kind, now.awake),
            None if is_repeat => self.repeat(RepetitionKind::SameErrors, &line, now.awake),
            None => self.plain_progress(&line, now.awake),
        }
        self.set_last_line(&line);
    }

    /// The last line of a stream may have no line ending.
    fn unfinished_json(&mut self, lines: &mut Lines, now: Now) {
        if lines.may_be_whole_json() && self.stream_line(&lines.unfinished(), now) {
            lines.take_as_finished();
        } else if !self.agents.is_streaming() && !self.repeats.could_become_repeat(&lines.unfinished_start()) {
            self.progress(now.awake);
        }
    }

    /// A prompt, a row of dots, or a line that arrives in pieces.
    fn unfinished_text(&mut self, start: &str, at: Awake) {
        let start = without_escapes(start);
        if !self.repeats.could_become_repeat(&start) {
            self.plain_progress(&start, at);
            self.set_last_line(&start);
        }
    }

    /// Returns whether the line is part of an agent's stream.
    fn stream_line(&mut self, line: &str, now: Now) -> bool {
        let Some(kind) = self.agents.read_stream(line, now) else { return false };
        if let Some(summary) = self.agents.take_summary() {
            self.set_last_line(&summary);
        }
        self.record(kind, now.awake);
        true
    }

    /// Records the evidence from a line of an agent's stream or transcript.
    fn record(&mut self, kind: EvidenceKind, at: Awake) {
        match kind {
            EvidenceKind::Bookkeeping => {}
            EvidenceKind::Alive => self.alive(at),
            EvidenceKind::Heartbeat => self.repeat(RepetitionKind::Heartbeats, "", at),
            EvidenceKind::FailedAgain => self.repeat(RepetitionKind::SameErrors, &self.agents.last_error(), at),
            EvidenceKind::Progress | EvidenceKind::Work => self.progress(at),
        }
    }

    /// Records repeated output. It keeps the first line of a multi-line error, and never replaces an error with a
    /// heartbeat.
    fn repeat(&mut self, kind: RepetitionKind, what: &str, at: Awake) {
        self.alive(at);
        let is_more_informative = |earlier: &Repetition| {
            earlier.kind == RepetitionKind::SameErrors && (kind == RepetitionKind::Heartbeats || earlier.at == at)
        };
        if !self.evidence.repetition.as_ref().is_some_and(is_more_informative) {
            self.evidence.repetition = Some(Repetition { kind, at, next_at: at, what: bounded(what).to_owned() });
        }
    }

    fn plain_progress(&mut self, line: &str, at: Awake) {
        if line.trim().is_empty() { self.progress(at) } else { self.work(at) }
    }

    fn set_last_line(&mut self, line: &str) {
        if !line.trim().is_empty() {
            bounded(line).clone_into(&mut self.last_line);
        }
    }

    pub fn handle_message(&mut self, message: RunMessage, at: Awake) {
        match message {
            RunMessage::Beat(note) => {
                self.evidence.note = note.as_deref().map(shorten);
                self.end_wait(at);
                self.work(at);
            }
            RunMessage::Waiting(note) => {
                self.prompt_until = at + PROMPT_WINDOW;
                let since = self.evidence.waiting.take().map_or(at, |waiting| waiting.since);
                self.evidence.waiting = Some(Waiting { since, note: note.as_deref().map(shorten) });
                self.work(at);
            }
            RunMessage::Done { ok } => {
                self.end_wait(at);
                self.progress(at);
                // A second `done` keeps the time of the first, so it does not postpone the end.
                let earlier = self.evidence.reported.filter(|_| self.evidence.said_done);
                self.evidence.reported = Some(Reported { at: earlier.map_or(at, |earlier| earlier.at), ok });
                self.evidence.said_done = true;
            }
        }
    }

    /// Fixes the run's result once the run is ending: because of a stop if `by_stop`, else because its command exited.
    pub fn finalize_result(&mut self, by_stop: bool) {
        if !std::mem::replace(&mut self.is_ending, true) && !self.evidence.said_done {
            self.was_stopped = by_stop;
            self.evidence.reported = if by_stop { self.agents.idle_agent_result() } else { self.agents.last_result() };
        }
    }

    /// The run's result. An agent's result counts only while that agent is running, or if the run exits with no work
    /// after it.
    fn reported(&self) -> Option<Reported> {
        match self.evidence.reported {
            Some(reported) => Some(reported),
            None if self.was_stopped => None,
            None if self.is_ending => self.agents.last_result(),
            None => self.agents.idle_agent_result(),
        }
    }

    pub fn has_watch_files(&self) -> bool {
        !self.watch_files.is_empty()
    }

    pub fn progress_at(&self) -> Awake {
        self.evidence.progress_at
    }

    pub fn is_looping(&self) -> bool {
        self.agents.call_loop().is_some()
    }

    /// When to call `poll`. `None` for a run with no agent.
    pub fn next_poll(&self) -> Option<Awake> {
        let quiet = self.agents_scanned_at.since(self.evidence.alive_at);
        let interval = Millis(quiet.0 / SCANS_PER_SILENCE).clamp(MIN_SCAN_INTERVAL, MAX_SCAN_INTERVAL);
        let for_processes = self.agents.needs_process_scan().then(|| self.processes_scanned_at + MIN_PROCESS_INTERVAL);
        for_processes.or(self.agents.is_expected().then(|| self.agents_scanned_at + interval))
    }

    /// The periodic scan. Returns whether the evidence has changed since the previous one.
    pub fn poll(&mut self, at: Awake) -> bool {
        if self.agents.needs_process_scan() {
            self.scan_processes(Now { awake: at, wall: os::wall() });
        } else {
            self.scan_agents(at);
        }
        let evidence = Evidence { as_of: Awake(0), ..self.build_evidence(at) };
        self.after_last_poll.replace(Box::new(evidence)) != self.after_last_poll
    }

    /// Finds the agents among the run's processes, and reads what is new in their transcripts.
    pub fn scan_agents(&mut self, at: Awake) {
        let now = os::now();
        self.scan_processes(Now { awake: at, ..now });
        self.agents_scanned_at = at;
        self.has_unchecked_result = false;
        for (kind, at) in self.agents.scan_transcripts(now) {
            self.record(kind, at);
        }
    }

    fn scan_processes(&mut self, now: Now) {
        self.processes_scanned_at = now.awake;
        if self.agents.scan_processes(now) {
            self.progress(now.awake);
        }
    }

    pub fn check_watch_files(&mut self) {
        match (self.watched_growth.latest_write(&self.watch_files), self.agents.result()) {
            (Some(at), Some(result)) if at <= result.at + RESULT_COPY_WINDOW => self.progress(at),
            (Some(at), _) => self.work(at),
            (None, _) => {}
        }
    }

    /// The caller must first pass in all output and messages that were pending at `as_of`.
    pub fn evidence(&mut self, as_of: Awake) -> Evidence {
        self.check_watch_files();
        if self.has_unchecked_result {
            self.scan_agents(as_of);
        }
        self.build_evidence(as_of)
    }

    fn build_evidence(&self, as_of: Awake) -> Evidence {
        let last_line = Some(shorten(&self.last_line)).filter(|line| !line.is_empty());
        let mut evidence = Evidence { as_of, last_line, reported: self.reported(), ..self.evidence.clone() };
        if let Some(repetition) = &mut evidence.repetition {
            repetition.what = shorten(&repetition.what);
        }
        self.agents.add_to(&mut evidence);
        evidence
    }

    fn alive(&mut self, at: Awake) {
        self.evidence.alive_at = self.evidence.alive_at.max(at);
    }

    fn progress(&mut self, at: Awake) {
        self.alive(at);
        self.evidence.progress_at = self.evidence.progress_at.max(at);
        self.evidence.repetition.take_if(|repetition| repetition.at <= at);
        if at > self.prompt_until {
            self.end_wait(at);
        }
    }

    /// Progress that shows an agent's result was not the end of the run, as in a script that goes on after it.
    fn work(&mut self, at: Awake) {
        self.progress(at);
        if !self.is_ending {
            self.agents.forget_result();
        }
    }

    fn end_wait(&mut self, at: Awake) {
        if let Some(waiting) = self.evidence.waiting.take() {
            self.evidence.waited += at.since(waiting.since);
        }
    }
}
