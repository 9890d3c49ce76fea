//! The snapshot as a Markdown incident report: what is stuck and what it blocks, then the rows.

use std::collections::HashMap;
use std::fmt::Display;

use super::chain;
use crate::model::{
    BoxState, Counts, Event, EventKind, LockRow, ReminderRow, RunRow, SessionRow, SessionState, Snapshot, SourceRow,
    text, titled,
};

/// How every such file starts.
pub(super) const FILE_PREFIX: &str = "# Incident report";

const RECENT_EVENTS: usize = 50;

pub(super) fn render(snapshot: &Snapshot) -> String {
    let Counts { live, stuck, cold, archived } = snapshot.sessions.iter().map(|row| row.state).collect();
    let host = escape(&snapshot.host);
    let taken_at = snapshot.taken_at;
    let summary = format!(
        "{FILE_PREFIX}: {host}\n\nTaken {taken_at}: {stuck} stuck, {live} live, {cold} cold, {archived} archived.\n"
    );
    let tables = [timeline, sessions, reminders, locks, watchers, sources, events].map(|table| table(snapshot));
    summary + &blocking(snapshot) + &tables.concat()
}

fn blocking(snapshot: &Snapshot) -> String {
    let mut related: HashMap<_, (Vec<&ReminderRow>, Vec<&LockRow>)> = HashMap::new();
    let runs = snapshot.sessions.iter().filter_map(|row| Some(((&row.source, &row.run.as_ref()?.id), &row.name)));
    let session_of_run: HashMap<_, _> = runs.collect();
    for row in &snapshot.reminders {
        // In another system, one hung job can block the jobs of other sessions.
        let blocker =
            row.blocked_by.as_ref().and_then(|run| session_of_run.get(&(row.source_of_session(), run)).copied());
        related.entry((row.source_of_session(), blocker.or(row.session.as_ref()))).or_default().0.push(row);
    }
    for row in &snapshot.locks {
        related.entry((row.source_of_session(), row.session.as_ref())).or_default().1.push(row);
    }
    let nothing = Default::default();
    let outage = |source: &SourceRow| {
        Some(format!(
            "\n### The gateway of {}\n\nIt {}\n",
            escape(&source.name),
            escape(&source.outage.as_ref()?.describe())
        ))
    };
    let mut incidents: String = snapshot.sources.iter().filter_map(outage).collect();
    for row in snapshot.boxes.iter().filter(|row| row.state == BoxState::Silent) {
        incidents += &format!("- **Box {}** {}\n", escape(&row.name), escape(&row.describe_silence(snapshot.taken_at)));
    }
    for session in &snapshot.sessions {
        let (reminders, locks) = related.get(&(&session.source, Some(&session.name))).unwrap_or(&nothing);
        let blocks = reminders.iter().any(|row| row.needs_attention()) || locks.iter().any(|row| row.needs_attention());
        if session.state == SessionState::Stuck || blocks {
            incidents += &incident(session, chain(session, reminders, locks));
        }
    }
    let body = if incidents.is_empty() { "\nNo session is stuck or blocks anything.\n" } else { &incidents };
    format!("\n## What is stuck\n{body}")
}

fn incident(session: &SessionRow, chain: Option<String>) -> String {
    let run = session.run.as_deref();
    let facts = [
        ("State", Some(session.state.to_string())),
        ("Why", session.why()),
        ("Blocking chain", chain),
        ("Run", run.map(|run| run.pid.map_or_else(|| run.id.clone(), |pid| format!("{}, pid {pid}", run.id)))),
        ("Uses", run.and_then(RunRow::usage)),
        ("Last output", run.and_then(|run| run.last_line.clone())),
    ];
    let lines = facts.into_iter().filter_map(|(label, fact)| Some(format!("- {label}: {}\n", escape(&fact?))));
    let name = titled(&session.name, session.title.as_deref());
    format!("\n### {} ({})\n\n{}", escape(&name), escape(&session.source), lines.collect::<String>())
}

fn sessions(snapshot: &Snapshot) -> String {
    let rows = snapshot.sessions.iter().map(|row| {
        let run = row.run.as_deref();
        [
            row.state.to_string(),
            titled(&row.name, row.title.as_deref()),
            row.source.clone(),
            or_empty(run.map(|run| &run.id)),
            or_empty(run.and_then(|run| run.age_ms)),
            or_empty(run.and_then(|run| run.quiet_ms)),
            or_empty(row.why()),
        ]
    });
    table("Sessions", ["State", "Session", "Source", "Run", "Age", "Quiet", "Why"], rows)
}

fn reminders(snapshot: &Snapshot) -> String {
    let rows = snapshot.reminders.iter().map(|row| {
        [
            row.state().to_owned(),
            titled(&row.name, row.title.as_deref()),
            row.source.clone(),
            or_empty(row.schedule.as_ref()),
            or_empty(row.fired),
            or_empty(row.skipped_duplicates),
            or_empty(row.skip_streak),
            or_empty(row.blocked_by.as_ref()),
            or_empty(row.warning.as_ref().or(row.last_error.as_ref())),
        ]
    });
    let head = ["State", "Reminder", "Source", "Schedule", "Fired", "Skipped", "In a row", "Behind", "Note"];
    table("Reminders", head, rows)
}

fn locks(snapshot: &Snapshot) -> String {
    let rows = snapshot.locks.iter().map(|row| {
        [
            row.state.to_string(),
            row.name.clone(),
            row.source.clone(),
            or_empty(row.session.clone().or_else(|| row.pid.map(|pid| format!("pid {pid}")))),
            or_empty(row.age_ms),
            or_empty(row.max_hold_ms),
            or_empty(row.waiters),
            or_empty(row.note.as_ref()),
        ]
    });
    table("Locks", ["State", "Lock", "Source", "Holder", "Held", "maxHold", "Waiters", "Note"], rows)
}

fn watchers(snapshot: &Snapshot) -> String {
    let rows = snapshot.watchers.iter().map(|row| {
        let pid = or_empty(row.pid);
        let backlog = or_empty(row.backlog);
        let note = or_empty(row.note.as_ref());
        [row.state.to_string(), row.session.clone(), row.source.clone(), pid, backlog, note]
    });
    table("Watchers", ["State", "Session", "Source", "Pid", "Backlog", "Note"], rows)
}

fn sources(snapshot: &Snapshot) -> String {
    let rows = snapshot.sources.iter().map(|row| {
        [row.state().to_owned(), row.name.clone(), row.kind.clone(), or_empty(row.version.as_ref()), row.problems()]
    });
    table("Sources", ["State", "Source", "Kind", "Version", "Note"], rows)
}

/// Whether it is a verdict, an alert, a repair or an intervention, and not routine.
fn is_notable(event: &Event) -> bool {
    use EventKind::{KillFailed, LockRevoked, RetriesStopped, RunRecovered, RunStopping, RunStuck};
    event.target_source.is_some()
        || matches!(event.kind, RunStuck | RunRecovered | RunStopping | KillFailed | RetriesStopped | LockRevoked)
}

fn timeline(snapshot: &Snapshot) -> String {
    event_table("Timeline", snapshot.events.iter().filter(|event| is_notable(event)))
}

fn events(snapshot: &Snapshot) -> String {
    let recent = snapshot.events.iter().skip(snapshot.events.len().saturating_sub(RECENT_EVENTS));
    event_table("Recent events", recent.filter(|event| !is_notable(event)))
}

fn event_table<'a>(title: &str, events: impl Iterator<Item = &'a Event>) -> String {
    let rows = events.map(|row| {
        let source = row.target_source.as_ref().unwrap_or(&row.source).clone();
        let session = or_empty(row.session.as_ref().or(row.target.as_ref()));
        [row.at.to_string(), source, row.kind.to_string(), session, row.actor.clone(), row.message.clone()]
    });
    table(title, ["Time", "Source", "Event", "Session", "By", "What happened"], rows)
}

fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A Markdown table with a heading, or an empty string if there are no rows.
fn table<const N: usize>(title: &str, head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let body: String = rows.map(|cells| format!("| {} |\n", cells.map(|cell| escape(&cell)).join(" | "))).collect();
    if body.is_empty() {
        return body;
    }
    format!("\n## {title}\n\n| {} |\n|{}\n{body}", head.join(" | "), "---|".repeat(N))
}

/// Escapes text for use within a line, so that it can't start emphasis, a link, a tag, a formula or a table cell.
fn escape(untrusted: &str) -> String {
    let untrusted = text::sanitize(untrusted);
    let mut safe = String::with_capacity(untrusted.len());
    for (at, c) in untrusted.char_indices() {
        let before = &untrusted[..at];
        let after = &untrusted[at + c.len_utf8()..];
        let within_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let starts_link = (c == ':' && after.starts_with("//"))
            || (c == '.' && before.ends_with(['w', 'W']) && {
                before.get(at.saturating_sub(3)..).is_some_and(|word| word.eq_ignore_ascii_case("www"))
            });
        match c {
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            '_' if within_word => safe.push(c),
            _ if starts_link || "\\`*_[]|~#$@".contains(c) => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}
