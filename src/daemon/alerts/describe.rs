//! Describes a condition as text, with the commands that deal with it.

use std::collections::BTreeMap;

use super::conditions::{Condition, is_lost_one_off};
use super::rows::{Rows, SourceRows};
use super::subject::{Kind, Subject};
use crate::model::text::{count, fit, sanitize};
use crate::model::{
    LOCAL, LockRow, LockState, Millis, RowKind, SessionRow, Span, StuckCause, StuckReason, Timestamp, Verb,
};

const MAX_ERROR_COLUMNS: usize = 300;

#[derive(Default)]
pub(super) struct Description {
    /// One line, fit for a terminal.
    pub message: String,
    pub reason: Option<StuckReason>,
    pub cause: Option<StuckCause>,
    /// When the run concerned is ended, if nothing changes.
    pub ends_at: Option<Timestamp>,
    /// Shell commands that deal with it, keyed by verb.
    pub commands: BTreeMap<String, String>,
}

impl Rows {
    /// `home` is what the commands must pass as `--home`.
    pub fn describe(
        &self,
        subject: &Subject,
        condition: &Condition,
        home: Option<&str>,
        now: Timestamp,
    ) -> Description {
        let Some(rows) = self.source(&subject.source) else { return Description::default() };
        let session = condition.session.as_ref().and_then(|name| Some(rows.sessions.get(name)?.at(now)));
        let session = session.filter(|row| row.run.as_ref().is_some_and(|run| Some(&run.id) == condition.run.as_ref()));
        let ends_in = session.as_ref().and_then(|row| row.run.as_ref()?.ends_in_ms);
        let predicate = predicate(rows, subject, condition, session.as_ref(), now).unwrap_or_default();

        let mut commands = Commands { rows: self, source: &subject.source, home, by_verb: BTreeMap::new() };
        if let (Some(SessionRow { name, .. }), Some(run)) = (&session, &condition.run) {
            commands.add(Verb::Kill, "kill", &[name], &["--run", run]);
            if ends_in.is_some() {
                commands.add(Verb::Extend, "extend", &[name, "30m"], &[]);
            }
        }
        match (subject.kind, &condition.session) {
            (Kind::LockOverdue, _) => commands.add(Verb::Unlock, "unlock", &[&subject.name], &[]),
            (Kind::ReminderFailing | Kind::ReminderOverdue, Some(name)) => {
                commands.add(Verb::Retry, "retry", &[name], &[])
            }
            (Kind::UnwatchedBacklog, _) if subject.source == LOCAL => commands.insert("inbox", &[&subject.name], &[]),
            _ => {}
        }
        Description {
            message: self.sentence(subject, &predicate),
            cause: session.as_ref().and_then(|row| row.run.as_ref()?.cause),
            reason: session.and_then(|row| row.reason),
            ends_at: ends_in.map(|left| now + left),
            commands: commands.by_verb,
        }
    }

    /// The subject, as in `reminder feed-sync on edge`, followed by `predicate`.
    pub fn sentence(&self, subject: &Subject, predicate: &str) -> String {
        let rows = self.source(&subject.source);
        let name = &subject.name;
        let (noun, title) = match subject.row_kind() {
            RowKind::Session => ("session", rows.and_then(|rows| rows.session(name)?.title.as_ref())),
            RowKind::Reminder => ("reminder", rows.and_then(|rows| rows.reminders.get(name)?.row.title.as_ref())),
            RowKind::Lock => ("lock", None),
        };
        let title = title.filter(|title| *title != name).map(|title| format!(" ({title})")).unwrap_or_default();
        let place = if subject.source == LOCAL { String::new() } else { format!(" on {}", subject.source) };
        sanitize(&format!("{noun} {name}{title}{place} {predicate}")).into_owned()
    }
}

/// The part of the sentence after the subject. `session` is `Some` only while it still has the condition's run.
fn predicate(
    rows: &SourceRows,
    subject: &Subject,
    condition: &Condition,
    session: Option<&SessionRow>,
    now: Timestamp,
) -> Option<String> {
    let reminder = rows.reminders.get(&subject.name);
    let run = |lead: &str| clause(lead, condition.run.as_deref());
    let why = clause(": ", session.filter(|row| row.reason.is_some()).and_then(SessionRow::why).as_deref());
    Some(match subject.kind {
        Kind::Stuck | Kind::KillFailed => format!("is stuck{}{why}", run(" in run ")),
        Kind::Waiting => {
            let note = session.and_then(|row| row.run.as_ref()?.note.as_deref());
            format!("waits for a person{}{}", run(" in run "), clause(": ", note))
        }
        Kind::SkipStreak if is_lost_one_off(&reminder?.row) => {
            "skipped its only fire; `unstuck remind fire` runs it now".to_owned()
        }
        Kind::SkipStreak => {
            format!("skipped {} in a row{}{why}", count(condition.streak?, "fire"), run(" behind run "))
        }
        Kind::ReminderFailing => {
            let error = reminder?.row.last_error.as_deref().map(|error| fit(error, MAX_ERROR_COLUMNS));
            format!("had {} in a row{}", count(condition.streak?, "unsuccessful run"), clause(": ", error.as_deref()))
        }
        Kind::ReminderOverdue => {
            let entry = reminder?;
            let late = entry.row.late_ms.map(|late| (late + now.since(entry.since)).to_string());
            format!("is overdue{}{}", clause(" by ", late.as_deref()), clause(": ", entry.row.warning.as_deref()))
        }
        Kind::LockOverdue => {
            let entry = rows.locks.get(&subject.name)?;
            lock_predicate(&entry.row, now.since(entry.since))
        }
        Kind::UnwatchedBacklog => {
            let backlog = rows.watchers.get(&subject.name)?.iter().filter_map(|row| row.backlog).max()?;
            format!("has {} waiting and no watcher", count(backlog, "message"))
        }
    })
}

fn lock_predicate(row: &LockRow, elapsed: Millis) -> String {
    let state = if row.state == LockState::Overdue { "past its maxHold" } else { row.state.as_str() };
    let facts = [
        row.age_ms.map(|age| format!("held {}", age + elapsed)),
        row.max_hold_ms.map(|limit| format!("limit {}", Span::millis(limit.0))),
        row.session.as_ref().map(|session| format!("by {session}{}", clause(" in run ", row.run.as_deref()))),
        row.waiters.filter(|waiters| *waiters > 0).map(|waiters| count(waiters, "waiter")),
        row.note.clone(),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    format!("is {state}{}", clause(": ", Some(&facts.join(", "))))
}

/// `lead` followed by `text`, or an empty string if there is no text.
pub(super) fn clause(lead: &str, text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).map(|text| format!("{lead}{text}")).unwrap_or_default()
}

struct Commands<'a> {
    rows: &'a Rows,
    source: &'a str,
    home: Option<&'a str>,
    by_verb: BTreeMap<String, String>,
}

impl Commands<'_> {
    /// Adds the command, unless the source does not support the verb.
    fn add(&mut self, verb: Verb, subcommand: &str, operands: &[&str], flags: &[&str]) {
        let about = self.rows.source(self.source).and_then(|rows| rows.about.as_ref());
        if !about.is_some_and(|about| about.cannot.contains_key(verb.as_str())) {
            self.insert(subcommand, operands, flags);
        }
    }

    fn insert(&mut self, subcommand: &str, operands: &[&str], flags: &[&str]) {
        let name = operands.first().copied().unwrap_or_default();
        let has_it = |rows: &&SourceRows| rows.sessions.contains_key(name) || rows.locks.contains_key(name);
        let mut flags = flags.to_vec();
        if self.source != LOCAL || self.rows.sources().filter(has_it).count() > 1 {
            flags.extend(["--on", self.source]);
        }
        flags.extend(self.home.into_iter().flat_map(|home| ["--home", home]));
        let rest =
            if name.starts_with('-') { [&flags, &["--"][..], operands].concat() } else { [operands, &flags].concat() };
        // A control character is not safe to paste even inside quotes, so such a name gets no command.
        let line = shlex::try_join(["unstuck", subcommand].into_iter().chain(rest))
            .ok()
            .filter(|line| sanitize(line) == *line);
        self.by_verb.extend(line.map(|line| (subcommand.to_owned(), line)));
    }
}
