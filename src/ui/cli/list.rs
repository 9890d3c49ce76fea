//! `ls`, `locks` and `remind list`.

use std::collections::HashMap;

use super::table::{self, cell};
use super::{Context, output};
use crate::model::{Error, LOCAL, LockRow, ReminderRow, Result, RunRow, SessionRow, Snapshot, Timestamp, titled};

/// Fails if the local source could not be read. Other sources may be unreadable without failing the command.
pub(super) fn require_local(snapshot: &Snapshot) -> Result<()> {
    match snapshot.sources.iter().find(|source| source.name == LOCAL && source.read_at.is_none()) {
        Some(_) => Err(Error::failed("this box's own sessions are missing from the output")),
        None => Ok(()),
    }
}

pub(super) async fn sessions(context: &Context) -> Result<()> {
    let snapshot = context.snapshot().await?;
    if snapshot.sessions.is_empty() && !context.flags.json && require_local(&snapshot).is_ok() {
        output::notice("no sessions yet; start one with `unstuck run NAME -- CMD`, or try `unstuck demo`");
    }
    context.print(&snapshot, || sessions_table(&snapshot))?;
    // Not dropped: the process is about to exit, which frees a large snapshot faster.
    require_local(&std::mem::ManuallyDrop::new(snapshot))
}

fn sessions_table(snapshot: &Snapshot) -> String {
    // Locks are sorted worst first. Collecting them in reverse leaves each session's worst in the map.
    let locks: HashMap<_, _> =
        snapshot.locks.iter().rev().map(|lock| ((lock.source_of_session(), lock.session.as_ref()), lock)).collect();
    let mut skips: HashMap<_, u64> = HashMap::new();
    for reminder in &snapshot.reminders {
        *skips.entry((reminder.source_of_session(), reminder.session.as_ref())).or_default() +=
            reminder.skipped_duplicates.unwrap_or(0);
    }
    let row = |session: &SessionRow| {
        let run = session.run.as_deref();
        let key = (&session.source, Some(&session.name));
        let why = [
            session.unseen.then(|| "unseen".to_owned()),
            session.why_in(output::local_zone(), snapshot.taken_at),
            run.and_then(RunRow::usage),
        ];
        [
            session.state.to_string(),
            session.name.clone(),
            session.source.clone(),
            cell(run.map(|run| &run.id)),
            cell(run.and_then(|run| run.age_ms)),
            cell(run.and_then(|run| run.quiet_ms)),
            cell(locks.get(&key).map(|lock| age_against_limit(lock))),
            cell(skips.get(&key)),
            why.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ]
    };
    let header = ["STATE", "SESSION", "SOURCE", "RUN", "AGE", "QUIET", "LOCK/MAXHOLD", "SKIPS", "WHY"];
    if snapshot.sessions.iter().all(|session| session.title.is_none()) {
        return table::render(header, snapshot.sessions.iter().map(row));
    }
    // Another system's key says nothing to a person.
    let with_title = |[state, name, source, run, age, quiet, lock, skips, why]: [String; 9], title: String| {
        [state, name, source, run, age, quiet, lock, skips, title, why]
    };
    let header = with_title(header.map(str::to_owned), "TITLE".to_owned());
    let rows = snapshot.sessions.iter().map(|session| with_title(row(session), cell(session.title.as_ref())));
    table::render(header.each_ref().map(String::as_str), rows)
}

fn age_against_limit(lock: &LockRow) -> String {
    let or_unknown = |age: Option<_>| age.map_or_else(|| "-".to_owned(), |age: crate::model::Millis| age.to_string());
    format!("{}/{}", or_unknown(lock.age_ms), or_unknown(lock.max_hold_ms))
}

pub(super) async fn locks(context: &Context) -> Result<()> {
    let snapshot = context.snapshot().await?;
    context.print(&snapshot.locks, || locks_table(&snapshot.locks))?;
    require_local(&snapshot)
}

pub(super) fn locks_table(locks: &[LockRow]) -> String {
    let row = |lock: &LockRow| {
        let holder = lock.session.clone().or(lock.pid.map(|pid| format!("pid {pid}")));
        let holder =
            holder.map(|holder| lock.box_name.iter().fold(holder, |holder, name| format!("{holder} on {name}")));
        let state = lock.state.to_string();
        let age = age_against_limit(lock);
        [
            state,
            lock.name.clone(),
            lock.source.clone(),
            cell(holder),
            age,
            cell(lock.token),
            cell(lock.waiters),
            cell(lock.note.as_ref()),
        ]
    };
    table::render(
        ["STATE", "LOCK", "SOURCE", "HOLDER", "AGE/MAXHOLD", "TOKEN", "WAITERS", "NOTE"],
        locks.iter().map(row),
    )
}

pub(super) async fn reminders(context: &Context) -> Result<()> {
    let snapshot = context.snapshot().await?;
    context.print(&snapshot.reminders, || reminders_table(&snapshot.reminders, snapshot.taken_at))?;
    require_local(&snapshot)
}

pub(super) fn reminders_table(reminders: &[ReminderRow], now: Timestamp) -> String {
    let row = |reminder: &ReminderRow| {
        let streak = reminder.skip_streak.filter(|streak| *streak > 0);
        let place = reminder.box_name.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
        let notes = [
            reminder.late_ms.map(|late| format!("{late} late")),
            streak.map(|streak| {
                format!("skipped {streak} in a row{}", if reminder.skips_derived { " (derived)" } else { "" })
            }),
            reminder
                .blocked_by
                .as_ref()
                .map(|run| format!("{} {run}{place}", if streak.is_some() { "behind" } else { "run" })),
            reminder.warning.clone(),
            reminder.last_error.clone(),
        ];
        [
            reminder.state().to_owned(),
            titled(&reminder.name, reminder.title.as_deref()),
            reminder.source.clone(),
            cell(reminder.session.as_ref()),
            cell(reminder.schedule.as_ref()),
            cell(reminder.next_at.filter(|next| *next >= now).map(|next| format!("in {}", next.since(now)))),
            cell(reminder.fired),
            cell(reminder.skipped_duplicates),
            cell(reminder.missed),
            notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ]
    };
    let header = ["STATE", "REMINDER", "SOURCE", "SESSION", "SCHEDULE", "NEXT", "FIRED", "SKIPS", "MISSED", "NOTE"];
    table::render(header, reminders.iter().map(row))
}
