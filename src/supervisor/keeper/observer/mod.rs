//! Turns a run's output, words and files into evidence. It passes no verdict.

mod agents;
mod growth;
mod lines;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use agents::{Agents, EvidenceKind};
use growth::Growth;
pub(crate) use lines::displayable;
pub(super) use lines::shorten;
use lines::{Lines, bounded, without_escapes};

use super::RunMessage;
use crate::model::{Awake, Evidence, Launch, Millis, Now, ProcessId, Repetition, RepetitionKind, Reported, Waiting};
use crate::os;
use crate::verdict::Repeats;

/// Output this soon after `waiting` is the question, not the work that follows its answer.
const TIME_TO_ASK: Millis = Millis::secs(2);
/// A watched file that grows this soon after the result is taking a copy of that result.
const TIME_TO_COPY: Millis = Millis::secs(1);
/// An agent's processes and files are looked at less often the longer the run has been quiet.
const MIN_LOOK_INTERVAL: Millis = Millis::secs(1);
const MAX_LOOK_INTERVAL: Millis = Millis::secs(30);
const LOOKS_PER_SILENCE: u64 = 4;
/// A flood of agents that start and end is looked into no more often than this.
const MIN_PROCESS_INTERVAL: Millis = Millis(20);

pub(super) struct Observer {
    evidence: Evidence,
    lines: Lines,
    repeats: Repeats,
    last_line: String,
    agents: Agents,
    agents_looked_at: Awake,
    processes_looked_at: Awake,
    /// A result has come since the transcripts were read, and its cost depends on them.
    has_unchecked_result: bool,
    /// The evidence after the latest unasked look, to tell whether the next one finds anything.
    after_last_look: Option<Box<Evidence>>,
    watch_files: Vec<PathBuf>,
    watched_growth: Growth,
    asking_until: Awake,
    /// The run is being ended, so what it prints now is no sign of more work.
    settled: bool,
    /// It was stopped, so a result that it gives now is not its own.
    was_cut_short: bool,
}

impl Observer {
    /// Made before the command starts, so that all growth of a watched file is seen.
    pub fn new(launch: &Launch, watch_files: &[String]) -> Self {
        let watch_files: Vec<PathBuf> = watch_files.iter().map(|file| Path::new(&launch.cwd).join(file)).collect();
        Self {
            evidence: Evidence::default(),
            lines: Lines::default(),
            repeats: Repeats::default(),
            last_line: String::new(),
            agents: Agents::new(launch),
            agents_looked_at: Awake(0),
            processes_looked_at: Awake(0),
            has_unchecked_result: false,
            after_last_look: None,
            watched_growth: Growth::from_now(&watch_files),
            watch_files,
            asking_until: Awake(0),
            settled: false,
            was_cut_short: false,
        }
    }

    /// The run's processes are those below `keeper`.
    pub fn begin(&mut self, keeper: ProcessId, command: ProcessId, at: Awake) {
        self.evidence = Evidence::starting_at(at);
        self.agents_looked_at = at;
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
        if self.agents.needs_processes() {
            self.has_unchecked_result |= self.agents.result().is_some();
            if at >= self.processes_looked_at + MIN_PROCESS_INTERVAL {
                self.look_at_processes(now);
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
            Some(meaning) => self.count(meaning, now.awake),
            None if is_repeat => self.repeat(RepetitionKind::SameErrors, &line, now.awake),
            None => self.plain_progress(&line, now.awake),
        }
        self.show(&line);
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
            self.show(&start);
        }
    }

    /// Returns whether the line is part of an agent's stream.
    fn stream_line(&mut self, line: &str, now: Now) -> bool {
        let Some(meaning) = self.agents.read_stream(line, now) else { return false };
        if let Some(words) = self.agents.take_words() {
            self.show(&words);
        }
        self.count(meaning, now.awake);
        true
    }

    /// Counts a line of an agent's stream or transcript.
    fn count(&mut self, meaning: EvidenceKind, at: Awake) {
        match meaning {
            EvidenceKind::Bookkeeping => {}
            EvidenceKind::Life => self.alive(at),
            EvidenceKind::Heartbeat => self.repeat(RepetitionKind::Heartbeats, "", at),
            EvidenceKind::FailedAgain => self.repeat(RepetitionKind::SameErrors, &self.agents.last_error(), at),
            EvidenceKind::Progress | EvidenceKind::Work => self.progress(at),
        }
    }

    /// Of an error that takes several lines, the first says most. A heartbeat says less than any error.
    fn repeat(&mut self, kind: RepetitionKind, what: &str, at: Awake) {
        self.alive(at);
        let says_more = |earlier: &Repetition| {
            earlier.kind == RepetitionKind::SameErrors && (kind == RepetitionKind::Heartbeats || earlier.at == at)
        };
        if !self.evidence.repetition.as_ref().is_some_and(says_more) {
            self.evidence.repetition = Some(Repetition { kind, at, next_at: at, what: bounded(what).to_owned() });
        }
    }

    fn plain_progress(&mut self, line: &str, at: Awake) {
        if line.trim().is_empty() { self.progress(at) } else { self.work(at) }
    }

    fn show(&mut self, line: &str) {
        if !line.trim().is_empty() {
            bounded(line).clone_into(&mut self.last_line);
        }
    }

    pub fn handle_message(&mut self, word: RunMessage, at: Awake) {
        match word {
            RunMessage::Beat(note) => {
                self.evidence.note = note.as_deref().map(shorten);
                self.end_wait(at);
                self.work(at);
            }
            RunMessage::Waiting(note) => {
                self.asking_until = at + TIME_TO_ASK;
                let since = self.evidence.waiting.take().map_or(at, |waiting| waiting.since);
                self.evidence.waiting = Some(Waiting { since, note: note.as_deref().map(shorten) });
                self.work(at);
            }
            RunMessage::Done { ok } => {
                self.end_wait(at);
                self.progress(at);
                // Saying it again does not put off the end.
                let earlier = self.evidence.reported.filter(|_| self.evidence.said_done);
                self.evidence.reported = Some(Reported { at: earlier.map_or(at, |earlier| earlier.at), ok });
                self.evidence.said_done = true;
            }
        }
    }

    /// The run is being ended: by a stop if `cut_short`, else by the exit of its command.
    pub fn settle_result(&mut self, cut_short: bool) {
        if !std::mem::replace(&mut self.settled, true) && !self.evidence.said_done {
            self.was_cut_short = cut_short;
            self.evidence.reported = if cut_short { self.agents.standing_result() } else { self.agents.last_result() };
        }
    }

    /// An agent's result is the run's only while that agent is there, or if the run ends with nothing more to say.
    fn reported(&self) -> Option<Reported> {
        match self.evidence.reported {
            Some(reported) => Some(reported),
            None if self.was_cut_short => None,
            None if self.settled => self.agents.last_result(),
            None => self.agents.standing_result(),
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

    /// When to call `look_unasked`. A run with no agent is left alone.
    pub fn next_look(&self) -> Option<Awake> {
        let quiet = self.agents_looked_at.since(self.evidence.alive_at);
        let interval = Millis(quiet.0 / LOOKS_PER_SILENCE).clamp(MIN_LOOK_INTERVAL, MAX_LOOK_INTERVAL);
        let for_processes = self.agents.needs_processes().then(|| self.processes_looked_at + MIN_PROCESS_INTERVAL);
        for_processes.or(self.agents.is_expected().then(|| self.agents_looked_at + interval))
    }

    /// Returns whether the evidence has changed since the last such look.
    pub fn look_unasked(&mut self, at: Awake) -> bool {
        if self.agents.needs_processes() {
            self.look_at_processes(Now { awake: at, wall: os::wall() });
        } else {
            self.look_at_agents(at);
        }
        let evidence = Evidence { as_of: Awake(0), ..self.gathered(at) };
        self.after_last_look.replace(Box::new(evidence)) != self.after_last_look
    }

    /// Finds the agents among the run's processes, and reads what is new in their transcripts.
    pub fn look_at_agents(&mut self, at: Awake) {
        let now = os::now();
        self.look_at_processes(Now { awake: at, ..now });
        self.agents_looked_at = at;
        self.has_unchecked_result = false;
        for (meaning, at) in self.agents.look_at_transcripts(now) {
            self.count(meaning, at);
        }
    }

    fn look_at_processes(&mut self, now: Now) {
        self.processes_looked_at = now.awake;
        if self.agents.look_at_processes(now) {
            self.progress(now.awake);
        }
    }

    pub fn look_at_watch_files(&mut self) {
        match (self.watched_growth.since_last_look(&self.watch_files), self.agents.result()) {
            (Some(at), Some(result)) if at <= result.at + TIME_TO_COPY => self.progress(at),
            (Some(at), _) => self.work(at),
            (None, _) => {}
        }
    }

    /// The caller has passed on all output and words that were waiting at `as_of`.
    pub fn evidence(&mut self, as_of: Awake) -> Evidence {
        self.look_at_watch_files();
        if self.has_unchecked_result {
            self.look_at_agents(as_of);
        }
        self.gathered(as_of)
    }

    fn gathered(&self, as_of: Awake) -> Evidence {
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
        if at > self.asking_until {
            self.end_wait(at);
        }
    }

    /// Progress that shows an agent's result was not the end of the run, as in a script that goes on after it.
    fn work(&mut self, at: Awake) {
        self.progress(at);
        if !self.settled {
            self.agents.forget_result();
        }
    }

    fn end_wait(&mut self, at: Awake) {
        if let Some(waiting) = self.evidence.waiting.take() {
            self.evidence.waited += at.since(waiting.since);
        }
    }
}
