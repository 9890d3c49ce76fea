//! Parses the daemon's log, the only record of each skip and of when a guard was taken.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use chrono::NaiveDate;

use super::lifecycle::Lifecycle;
use super::line::{Line, field};
use super::session_log::LatestTurn;
use crate::model::{Slot, SlotResult, Timestamp};
use crate::sources::support::files::{self, Stamp, unreadable};
use crate::sources::support::strings::one_line;
use crate::sources::support::tail::Tail;
use crate::sources::support::warnings::Warnings;

/// On the first read, logs of earlier days are included only while the total size stays within this.
const FIRST_READ_BYTES: u64 = 128 << 20;
const MAX_SKIPS: usize = 32;
const MAX_STARTS: usize = 32;
/// A log with this many lines, and none of a known shape, is in another format.
const MAX_UNKNOWN_LINES: usize = 10;

/// A run that holds a reminder's guard.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Run {
    pub execution: Option<String>,
    pub session: Option<String>,
    pub started_at: Option<Timestamp>,
    /// The time of the latest log line that shows that the guard is held.
    pub held_at: Timestamp,
    pub active_at: Option<Timestamp>,
    pub turn: LatestTurn,
    pub error: Option<String>,
}

/// What the log says of one reminder.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct ReminderLog {
    /// The run that has started and has no end line yet.
    pub open: Option<Run>,
    pub dispatched: u64,
    /// When its latest runs started.
    pub starts: VecDeque<Timestamp>,
    pub duplicates: u64,
    /// Skips for lateness or capacity. Netclaw counts them together with duplicates.
    pub missed: u64,
    pub streak: u64,
    /// Netclaw's own skip count, as last logged.
    pub counter: u64,
    pub skips: VecDeque<Slot>,
    pub fired_at: Option<Timestamp>,
    pub failure: Option<String>,
    /// When the daemon last started, which reschedules every reminder.
    pub restarted_at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct DaemonLog {
    tails: BTreeMap<NaiveDate, Tail>,
    summary: LogSummary,
}

impl DaemonLog {
    pub fn read(&mut self, home: &Path, warnings: &mut Warnings) {
        let mut days: Vec<(NaiveDate, PathBuf, Stamp)> = Vec::new();
        for path in warnings.ok_or_warn(files::list(&home.join("logs"))).unwrap_or_default() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Ok(day) = NaiveDate::parse_from_str(&name, "daemon-%Y-%m-%d.log")
                && let Some(stamp) = warnings.ok_or_warn(Stamp::of(&path)).flatten()
            {
                days.push((day, path, stamp));
            }
        }
        if days.iter().any(|(day, _, stamp)| self.tails.get(day).is_some_and(|tail| tail.is_replaced(*stamp))) {
            *self = Self::default();
        }
        self.tails.retain(|followed, _| days.iter().any(|(day, ..)| day == followed));
        let first = self.tails.keys().next().copied().or_else(|| first_day_to_read(&days));
        for (day, path, stamp) in days.into_iter().filter(|(day, ..)| Some(*day) >= first) {
            let tail = self.tails.entry(day).or_default();
            warnings.ok_or_warn(
                tail.read(&path, stamp, |text| self.summary.apply_line(day, &String::from_utf8_lossy(text))),
            );
        }
        if self.summary.first_at.is_none() && self.summary.unknown_lines >= MAX_UNKNOWN_LINES {
            warnings.add(unreadable(&home.join("logs"), "no line of the daemon's log has a known shape"));
        }
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.summary.lifecycle
    }

    /// The time of the first line that was read.
    pub fn begins_at(&self) -> Option<Timestamp> {
        self.summary.first_at
    }

    /// The time of the latest line.
    pub fn written_at(&self) -> Option<Timestamp> {
        self.summary.last_at
    }

    pub fn reminder_log(&self, id: &str) -> ReminderLog {
        ReminderLog {
            restarted_at: self.summary.lifecycle.started_at,
            ..self.summary.reminder_logs.get(id).cloned().unwrap_or_default()
        }
    }
}

fn first_day_to_read(days: &[(NaiveDate, PathBuf, Stamp)]) -> Option<NaiveDate> {
    let mut total = 0;
    let fitting = days.iter().rev().take_while(|(.., stamp)| {
        total += stamp.size;
        total <= FIRST_READ_BYTES
    });
    fitting.last().or(days.last()).map(|(day, ..)| *day)
}

#[derive(Default)]
struct LogSummary {
    reminder_logs: HashMap<String, ReminderLog>,
    lifecycle: Lifecycle,
    first_at: Option<Timestamp>,
    last_at: Option<Timestamp>,
    unknown_lines: usize,
}

impl LogSummary {
    /// A title may contain anything, so messages are matched by prefix, ids are taken from before the title, and
    /// counters from the end of the line.
    fn apply_line(&mut self, day: NaiveDate, text: &str) {
        let Some(Line { time, level, message }) = Line::parse(text) else {
            self.unknown_lines += 1;
            return;
        };
        let at = Timestamp::from(day.and_time(time).and_utc());
        self.first_at = self.first_at.or(Some(at));
        self.last_at = self.last_at.max(Some(at));
        if self.lifecycle.apply(at, message) {
            for reminder_log in self.reminder_logs.values_mut() {
                reminder_log.open = None;
                reminder_log.streak = 0;
            }
        } else if let Some(rest) = message.strip_prefix("Reminder fired: id='") {
            self.reminder_log(rest.split("', title=").next().unwrap_or(rest)).fired_at = Some(at);
        } else if let Some((id, end)) = message.strip_prefix("Reminder '").and_then(|it| it.split_once("' execution "))
        {
            if end.starts_with("completed successfully") || end.starts_with("failed") {
                let reminder_log = self.reminder_log(id);
                reminder_log.open = None;
                reminder_log.failure = end.split_once("): ").map(|(_, error)| one_line(error));
            }
        } else if let Some(rest) = message.strip_prefix("reminder_skipped_duplicate_execution") {
            self.reminder_log_named_in(rest).into_iter().for_each(|reminder_log| reminder_log.record_skip(at, rest));
        } else if let Some(rest) = message.strip_prefix("ReminderExecution ") {
            self.reminder_log_named_in(rest)
                .into_iter()
                .for_each(|reminder_log| reminder_log.record_execution(at, rest));
        } else if level == "ERR" {
            let runs = self.reminder_logs.values_mut().filter_map(|reminder_log| reminder_log.open.as_mut());
            for run in runs.filter(|run| run.session.as_ref().is_some_and(|session| text.contains(session))) {
                run.error = Some(one_line(message));
            }
        }
    }

    fn reminder_log(&mut self, id: &str) -> &mut ReminderLog {
        self.reminder_logs.entry(id.to_owned()).or_default()
    }

    fn reminder_log_named_in(&mut self, message: &str) -> Option<&mut ReminderLog> {
        match field(message, " reminder_id=", &[" title=", " session_id=", " source="]) {
            Some(id) => Some(self.reminder_log(id)),
            None => {
                let execution = field(message, " execution_id=", &[" "])?;
                let mut reminder_logs = self.reminder_logs.values_mut();
                reminder_logs.find(|reminder_log| {
                    reminder_log.open.as_ref().is_some_and(|run| run.execution.as_deref() == Some(execution))
                })
            }
        }
    }
}

impl ReminderLog {
    fn record_skip(&mut self, at: Timestamp, message: &str) {
        let (before, counter) = message.rsplit_once(" skip_count=").unwrap_or_default();
        self.counter = counter.parse().unwrap_or(self.counter);
        let result = if before.rsplit_once(" source=").is_none_or(|(_, cause)| cause == "active") {
            self.duplicates += 1;
            self.streak += 1;
            // A skip proves that the guard is held, even if the line for the run's start was lost.
            self.open.get_or_insert_default().held_at = at;
            SlotResult::Skipped
        } else {
            self.missed += 1;
            SlotResult::Missed
        };
        match self.skips.back_mut() {
            Some(last) if result == SlotResult::Skipped && last.result == result && self.streak > 1 => {
                last.at = at;
                last.count += 1;
            }
            _ => self.skips.push_back(Slot { at, result, count: 1 }),
        }
        if self.skips.len() > MAX_SKIPS {
            self.skips.pop_front();
        }
    }

    fn record_execution(&mut self, at: Timestamp, message: &str) {
        let execution = field(message, " execution_id=", &[" "]).map(str::to_owned);
        let step = message.split(':').next().unwrap_or_default();
        if step == "Dispatched" {
            self.dispatched += 1;
            self.starts.push_back(at);
            self.starts.drain(..self.starts.len().saturating_sub(MAX_STARTS));
            self.streak = 0;
            self.open = Some(Run { execution, started_at: Some(at), held_at: at, ..Run::default() });
            return;
        }
        if self.open.as_ref().is_some_and(|run| run.execution.is_some() && run.execution != execution) {
            return;
        }
        match step {
            "Initialized" | "CurrentSession Initialized" => {
                let run = self.open.get_or_insert(Run { started_at: Some(at), held_at: at, ..Run::default() });
                run.execution = execution;
                run.session = field(message, " session_id=", &[" "]).map(str::to_owned);
            }
            "Completed" | "Failed" | "Stalled" | "reached its absolute limit" | "ReportFailed" | "ReportDenied" => {
                self.open = None;
                self.failure = field(message, " error_message=", &[" dispatched_at="]).map(one_line);
            }
            _ => {}
        }
    }
}
