//! What only `logs/agent.log` records: skipped fires, retries, and the start and end of each turn.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::log_line::{Clock, Line};
use crate::model::{Millis, Outcome, Result, Timestamp};
use crate::sources::support::files::Stamp;
use crate::sources::support::strings::{digest, one_line};
use crate::sources::support::tail::Tail;

/// How much of the end of each file is read at first. Hermes starts a new file at 5 MB unless told otherwise.
const MAX_BYTES: u64 = 16 << 20;
/// The line that goes with a message can be this much older than the message.
const WRITE_DELAY: Millis = Millis::secs(2);
const RETRIES: [&str; 6] = [
    "API call failed (attempt",
    "Retrying API call",
    "Invalid API response (retry",
    "Stream stale",
    "Bedrock stream stale",
    "Non-streaming API call stale",
];
/// After a turn, a second agent may look it over for things to remember. It logs as if it were the session.
const REVIEW_PROMPT: &str = "Review the conversation above";

#[derive(Default)]
pub struct Log {
    /// The times of its first and last line at level INFO.
    span: Option<(Timestamp, Timestamp)>,
    /// The latest turn of each session.
    pub turns: HashMap<String, Turn>,
    in_review: BTreeSet<String>,
    /// By the job's name, which is all that the line has. Oldest first.
    pub skips: HashMap<String, Vec<Timestamp>>,
    /// By platform and chat: when the gateway took up a message, and when it had the reply.
    pub replies: HashMap<(String, String), Vec<(Timestamp, Timestamp)>>,
    /// Set if the gateway's last word was that it had stopped.
    pub stopped_at: Option<Timestamp>,
}

#[derive(Default, Clone)]
pub struct Turn {
    /// `None` in a session that took the turn over from its parent.
    pub start: Option<(Timestamp, String)>,
    pub last_line_at: Timestamp,
    /// Its latest failed attempt to reach the model, if no answer has come since.
    pub retry: Option<(Timestamp, String)>,
    pub end: Option<End>,
}

#[derive(Clone)]
pub struct End {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub error: Option<String>,
}

impl Log {
    /// Whether a line of that time would be here. It would not if it was rotated away, or the log's level is raised.
    pub fn covers(&self, time: Timestamp) -> bool {
        self.span.is_some_and(|(first, last)| first <= time && time <= last + WRITE_DELAY)
    }

    pub(super) fn sessions_in_turn(&self) -> BTreeSet<String> {
        let open = self.turns.iter().filter(|(_, turn)| turn.start.is_some() && turn.end.is_none());
        open.map(|(session, _)| session.clone()).collect()
    }

    fn add(&mut self, line: &Line, at: Timestamp) {
        if line.level == "INFO" {
            self.span = Some((self.span.map_or(at, |(first, _)| first), at));
        }
        match (line.logger, line.session) {
            ("cron.scheduler", _) => {
                let name = line.text.strip_prefix("Job '").and_then(|rest| rest.rsplit_once("' already running"));
                if let Some((name, _)) = name {
                    self.skips.entry(name.to_owned()).or_default().push(at);
                }
            }
            ("gateway.run", _) => self.add_of_gateway(line, at),
            (_, Some(session)) => self.add_of_session(session, line, at),
            (_, None) => {}
        }
    }

    fn add_of_gateway(&mut self, line: &Line, at: Timestamp) {
        if line.text.starts_with("Starting Hermes Gateway") {
            self.stopped_at = None;
        } else if line.text.starts_with("Gateway stopped") {
            self.stopped_at = Some(at);
        } else if line.text.starts_with("response ready:")
            && let (Some(platform), Some(chat)) = (line.field("platform"), line.field("chat"))
            && let Some(seconds) = line.field("time").and_then(|time| time.strip_suffix('s')?.parse::<f64>().ok())
        {
            let taken_up_at = at - Millis((seconds * 1000.0) as u64);
            self.replies.entry((platform.to_owned(), chat.to_owned())).or_default().push((taken_up_at, at));
        }
    }

    fn add_of_session(&mut self, session: &str, line: &Line, at: Timestamp) {
        let turn = self.turns.entry(session.to_owned()).or_default();
        let is_start = line.text.starts_with("conversation turn:");
        // After most errors of its loop a turn is over, though no line says `Turn ended`.
        let has_failed = line.level == "ERROR" && line.logger == "agent.conversation_loop";
        let has_ended = line.text.starts_with("Turn ended");
        if is_start && line.text.contains(REVIEW_PROMPT) {
            self.in_review.insert(session.to_owned());
            return;
        }
        if ((has_ended || has_failed) && self.in_review.remove(session))
            || (!is_start && turn.end.is_some() && self.in_review.contains(session))
        {
            return;
        }
        if is_start {
            *turn = Turn { start: Some((at, turn_id(session, line.stamp))), ..Turn::default() };
        } else if has_ended {
            let reason = line.field("reason").unwrap_or_default();
            let outcome = match () {
                () if reason.starts_with("text_response") => Outcome::Succeeded,
                () if reason.starts_with("interrupted") => Outcome::Terminated,
                // Hermes has made an answer of what it had.
                () if matches!(reason, "partial_stream_recovery" | "fallback_prior_turn_content") => Outcome::Succeeded,
                () => Outcome::Failed,
            };
            let error = turn.retry.take().map_or_else(|| one_line(reason), |(_, error)| error);
            turn.end = Some(End { at, outcome, error: (outcome == Outcome::Failed).then_some(error) });
        } else if line.text.starts_with("API call #") {
            turn.retry = None;
            // Another provider has answered in place of the one that failed.
            turn.end.take_if(|end| end.outcome == Outcome::Failed);
        } else if has_failed {
            let error = turn.retry.take().map_or_else(|| one_line(line.text), |(_, error)| error);
            turn.end = Some(End { at, outcome: Outcome::Failed, error: Some(error) });
        } else if RETRIES.iter().any(|start| line.text.starts_with(start)) {
            let error = line.text.split_once(" summary=").or(line.text.split_once(" error="));
            turn.retry = Some((at, one_line(error.map_or(line.text, |(_, error)| error))));
        }
        turn.last_line_at = at;
    }
}

/// The same for every reader, so that one process can act on what another saw.
pub fn turn_id(session: &str, start: &str) -> String {
    format!("t{}", digest(format!("{session} {start}"), 5))
}

#[derive(Default)]
pub(super) struct LogReader {
    tail: Option<(Tail, Stamp)>,
    pub log: Log,
}

impl LogReader {
    /// Reads the lines that are new.
    pub fn read(&mut self, home: &Path) -> Result<()> {
        let path = home.join("logs/agent.log");
        let Some(stamp) = Stamp::of(&path)? else { return Ok(()) };
        let (mut tail, read_up_to) = match self.tail.take().filter(|(tail, _)| !tail.is_replaced(stamp)) {
            Some((tail, read_up_to)) => (tail, Some(read_up_to)),
            None => {
                self.log = Log::default();
                // With part of the newer file left out, the older one would leave a gap.
                if stamp.size <= MAX_BYTES {
                    self.read_rotated(&home.join("logs/agent.log.1"));
                }
                (end_of(stamp), None)
            }
        };
        let clock = if read_up_to == Some(stamp) { Clock::AheadOfUtcMs(0) } else { Clock::of(&path, stamp) };
        let result = self.follow(&mut tail, &path, stamp, clock);
        self.tail = result.is_ok().then_some((tail, stamp));
        result
    }

    /// Without it the log only covers less, so a failure is not reported.
    fn read_rotated(&mut self, path: &Path) {
        if let Ok(Some(stamp)) = Stamp::of(path) {
            let _ = self.follow(&mut end_of(stamp), path, stamp, Clock::of(path, stamp));
        }
    }

    fn follow(&mut self, tail: &mut Tail, path: &Path, stamp: Stamp, clock: Clock) -> Result<()> {
        tail.read(path, stamp, |bytes| {
            if let Some(line) = str::from_utf8(bytes).ok().and_then(Line::parse)
                && let Some(at) = clock.time(line.stamp)
            {
                self.log.add(&line, at);
            }
        })
    }
}

fn end_of(stamp: Stamp) -> Tail {
    Tail::starting_at(stamp.size.saturating_sub(MAX_BYTES))
}
