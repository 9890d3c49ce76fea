//! Turns a run's output, words and files into evidence. It passes no verdict.

mod growth;
mod lines;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use growth::Growth;
pub(crate) use lines::displayable;
use lines::{Lines, without_escapes};

use super::Word;
use crate::agent::{self, Meaning, Stream, Transcripts};
use crate::model::{Awake, Evidence, Launch, Liveness, Millis, ProcessId, Reported, Waiting, text};
use crate::os;
use crate::verdict::Repeats;

/// Output this soon after `waiting` is the question, not the work that follows its answer.
const TIME_TO_ASK: Millis = Millis::secs(2);
/// A watched file that grows this soon after the result is taking a copy of that result.
const TIME_TO_COPY: Millis = Millis::secs(1);
/// Finding a transcript can take a search, which a run that has just made progress is spared.
const FRESH_PROGRESS: Millis = Millis(300);
const SHOWN_COLUMNS: usize = 300;

/// One short, inert line.
pub(super) fn shorten(line: &str) -> String {
    // Marks that take no column could otherwise make it any length.
    let bounded = &line[..line.floor_char_boundary(SHOWN_COLUMNS * 8)];
    text::fit(&displayable(bounded), SHOWN_COLUMNS).into_owned()
}

pub(super) struct Observer {
    evidence: Evidence,
    lines: Lines,
    repeats: Repeats,
    last_line: String,
    stream: Stream,
    /// An agent has started, and its processes are yet to be looked for.
    agent_is_new: bool,
    agent_processes: Vec<ProcessId>,
    /// One of them waits for another message after each result.
    agent_converses: bool,
    transcripts: Transcripts,
    transcript_growth: Growth,
    watch_files: Vec<PathBuf>,
    watched_growth: Growth,
    asking_until: Awake,
    /// The run said `done`, which its output can't take back.
    said_done: bool,
    /// The run is being ended, so what it prints now is no sign of more work.
    settled: bool,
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
            stream: Stream::default(),
            agent_is_new: false,
            agent_processes: Vec::new(),
            agent_converses: false,
            transcripts: Transcripts::of(launch),
            transcript_growth: Growth::from_now(&[]),
            watched_growth: Growth::from_now(&watch_files),
            watch_files,
            asking_until: Awake(0),
            said_done: false,
            settled: false,
        }
    }

    pub fn begin(&mut self, at: Awake) {
        self.evidence = Evidence::starting_at(at);
    }

    pub fn output(&mut self, bytes: &[u8], at: Awake) {
        self.alive(at);
        let mut lines = std::mem::take(&mut self.lines);
        lines.feed(bytes, |line| self.line(line, at));
        self.lines = lines;
        let unfinished = self.lines.unfinished().into_owned();
        if !unfinished.is_empty() {
            self.unfinished_line(&unfinished, at);
        }
    }

    fn line(&mut self, line: &str, at: Awake) {
        if self.stream_line(line, at) {
            return;
        }
        let line = without_escapes(line);
        if !self.repeats.is_repeat(&line) {
            self.plain_progress(&line, at);
        }
        self.show(&line);
    }

    /// A prompt, a row of dots, or a line that arrives in pieces.
    fn unfinished_line(&mut self, start: &str, at: Awake) {
        if self.lines.is_json() && start.ends_with('}') && self.stream_line(start, at) {
            return self.lines.take_as_finished();
        }
        let start = without_escapes(start);
        if self.repeats.could_become_repeat(&start) {
            return;
        }
        if self.lines.is_json() {
            self.progress(at);
        } else {
            self.plain_progress(&start, at);
            self.show(&start);
        }
    }

    /// Returns whether the line is part of an agent's stream.
    fn stream_line(&mut self, line: &str, at: Awake) -> bool {
        let Some((meaning, words)) = self.stream.read(line) else { return false };
        self.show(&words);
        match meaning {
            Meaning::Alive => {}
            Meaning::Progress => self.progress(at),
            Meaning::Work => self.work(at),
            Meaning::Start => {
                self.agent_is_new = true;
                self.work(at);
            }
            Meaning::Result { ok } => {
                self.progress(at);
                if !(self.said_done || self.settled && self.evidence.reported.is_some()) {
                    self.evidence.reported = Some(Reported { at, ok });
                }
            }
        }
        true
    }

    fn plain_progress(&mut self, line: &str, at: Awake) {
        if line.trim().is_empty() { self.progress(at) } else { self.work(at) }
    }

    fn show(&mut self, line: &str) {
        if !line.trim().is_empty() {
            line.clone_into(&mut self.last_line);
        }
    }

    pub fn hear(&mut self, word: Word, at: Awake) {
        match word {
            Word::Beat(note) => {
                self.evidence.note = note.as_deref().map(shorten);
                self.end_wait(at);
                self.work(at);
            }
            Word::Waiting(note) => {
                self.asking_until = at + TIME_TO_ASK;
                let since = self.evidence.waiting.take().map_or(at, |waiting| waiting.since);
                self.evidence.waiting = Some(Waiting { since, note: note.as_deref().map(shorten) });
                self.work(at);
            }
            Word::Done { ok } => {
                self.end_wait(at);
                self.progress(at);
                // Saying it again does not put off the end.
                let at = self.evidence.reported.filter(|_| self.said_done).map_or(at, |earlier| earlier.at);
                (self.evidence.reported, self.said_done) = (Some(Reported { at, ok }), true);
            }
        }
    }

    /// The run is being ended: by a stop if `cut_short`, else by the exit of its command.
    pub fn settle_result(&mut self, cut_short: bool) {
        if cut_short && !self.result_stands() {
            self.evidence.reported = None;
        }
        self.settled = true;
    }

    /// Call it after `output`, with the root of the run's tree.
    pub fn find_agent_below(&mut self, root: &ProcessId) {
        if std::mem::take(&mut self.agent_is_new) {
            let tree = os::trees([root]).into_iter().filter_map(|member| os::inspect(member.id.pid));
            let agents: Vec<_> = tree.filter(|it| agent::is_agent(&it.argv)).collect();
            self.agent_converses = agents.iter().any(|it| agent::converses(&it.argv));
            self.agent_processes = agents.into_iter().map(|it| it.id).collect();
        }
    }

    /// An agent's result is not the run's once the agent has exited, while the script around it goes on.
    /// Nor is it while the agent waits for more to do.
    fn result_stands(&self) -> bool {
        let may_be_there = |process| os::liveness(process) != Liveness::Dead;
        self.said_done
            || self.settled
            || self.agent_processes.is_empty()
            || (!self.agent_converses && self.agent_processes.iter().any(may_be_there))
    }

    /// Whether the run could make progress that no descriptor announces.
    pub fn has_files(&self) -> bool {
        !self.watch_files.is_empty() || self.stream.names_a_session()
    }

    pub fn progress_at(&self) -> Awake {
        self.evidence.progress_at
    }

    pub fn look_at_files(&mut self, now: Awake) {
        self.look_at_watch_files();
        if now.since(self.evidence.progress_at) > FRESH_PROGRESS {
            self.look_at_transcripts();
        }
    }

    fn look_at_transcripts(&mut self) {
        match self.transcript_growth.since_last_look(&self.transcripts.files(&self.stream)) {
            // An agent notes its retries there too.
            Some(at) if self.stream.is_retrying() => self.alive(at),
            Some(at) => self.progress(at),
            None => {}
        }
    }

    fn look_at_watch_files(&mut self) {
        match (self.watched_growth.since_last_look(&self.watch_files), self.evidence.reported) {
            (Some(at), Some(result)) if at <= result.at + TIME_TO_COPY => self.progress(at),
            (Some(at), _) => self.work(at),
            (None, _) => {}
        }
    }

    /// The caller has passed on all output and words that were waiting at `as_of`.
    pub fn evidence(&mut self, as_of: Awake) -> Evidence {
        self.look_at_files(as_of);
        let mut evidence = self.evidence.clone();
        // The result is held back and not dropped: it still counts if the script ends with nothing more to say.
        evidence.reported.take_if(|_| !self.result_stands());
        let last_line = Some(shorten(&self.last_line)).filter(|line| !line.is_empty());
        Evidence { as_of, last_line, agent: self.stream.agent(), ..evidence }
    }

    fn alive(&mut self, at: Awake) {
        self.evidence.alive_at = self.evidence.alive_at.max(at);
    }

    fn progress(&mut self, at: Awake) {
        self.alive(at);
        self.evidence.progress_at = self.evidence.progress_at.max(at);
        if at > self.asking_until {
            self.end_wait(at);
        }
    }

    /// Progress that shows an agent's result was not the end of the run, as in a script that goes on after it.
    fn work(&mut self, at: Awake) {
        self.progress(at);
        if !self.said_done && !self.settled {
            self.evidence.reported = None;
        }
    }

    fn end_wait(&mut self, at: Awake) {
        if let Some(waiting) = self.evidence.waiting.take() {
            self.evidence.waited += at.since(waiting.since);
        }
    }
}
