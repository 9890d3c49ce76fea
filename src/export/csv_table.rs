//! The snapshot as one CSV table, whose `kind` column says what each line is.

use std::fmt::Display;

use crate::model::{Event, LockRow, ReminderRow, SessionRow, Snapshot, SourceRow, WatcherRow, text};

/// How every such file starts.
pub(super) const FILE_PREFIX: &str = "kind,source,name,";

const COLUMNS: &str = "kind,source,name,state,reason,session,run,pid,age_ms,quiet_ms,max_hold_ms,token,waiters,\
                       fired,skipped_duplicates,skip_streak,missed,next_at,backlog,at,note,\
                       cause,memory_bytes,cpu_percent,waiting_until,warning,title";

/// The cells that a line has, by column.
type NamedCells = Vec<(&'static str, Option<String>)>;

pub(super) fn render(snapshot: &Snapshot) -> String {
    let lines = (snapshot.sessions.iter().map(session))
        .chain(snapshot.reminders.iter().map(reminder))
        .chain(snapshot.locks.iter().map(lock))
        .chain(snapshot.watchers.iter().map(watcher))
        .chain(snapshot.sources.iter().map(source))
        .chain(snapshot.events.iter().map(event));
    let mut table = csv::Writer::from_writer(Vec::new());
    // Lines of equal length, written to memory, can't fail.
    let _ = table.write_record(COLUMNS.split(','));
    for cells in lines {
        let value = |column| cells.iter().find(|(name, _)| *name == column).and_then(|(_, value)| value.as_deref());
        let _ = table.write_record(COLUMNS.split(',').map(|column| escape_formula(value(column).unwrap_or_default())));
    }
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into_owned()
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. In some locales a semicolon also separates
/// cells, so the text after each semicolon is escaped too.
fn escape_formula(cell: &str) -> String {
    let escape = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    text::sanitize(cell).split(';').map(escape).collect::<Vec<_>>().join(";")
}

fn cell(value: impl Display) -> Option<String> {
    Some(value.to_string())
}

fn line(kind: &str, source: &str, name: &str, rest: impl Into<NamedCells>) -> NamedCells {
    [vec![("kind", cell(kind)), ("source", cell(source)), ("name", cell(name))], rest.into()].concat()
}

fn session(row: &SessionRow) -> NamedCells {
    let run = row.run.as_deref();
    let rest = [
        ("state", cell(row.state)),
        ("reason", row.reason.and_then(cell)),
        ("session", cell(&row.name)),
        ("run", run.and_then(|run| cell(&run.id))),
        ("pid", run.and_then(|run| cell(run.pid?))),
        ("age_ms", run.and_then(|run| cell(run.age_ms?.0))),
        ("quiet_ms", run.and_then(|run| cell(run.quiet_ms?.0))),
        ("note", row.why()),
        ("cause", run.and_then(|run| cell(run.cause?))),
        ("memory_bytes", run.and_then(|run| cell(run.memory_bytes?))),
        ("cpu_percent", run.and_then(|run| cell(run.cpu_percent?))),
        ("waiting_until", run.and_then(|run| cell(run.waiting_until?))),
        ("warning", row.last_warning().and_then(cell)),
        ("title", row.title.clone()),
    ];
    line("session", &row.source, &row.name, rest)
}

fn reminder(row: &ReminderRow) -> NamedCells {
    let rest = [
        ("state", cell(row.state())),
        ("session", row.session.clone()),
        ("run", row.blocked_by.clone()),
        ("age_ms", row.guard_age_ms.and_then(|age| cell(age.0))),
        ("fired", row.fired.and_then(cell)),
        ("skipped_duplicates", row.skipped_duplicates.and_then(cell)),
        ("skip_streak", row.skip_streak.and_then(cell)),
        ("missed", row.missed.and_then(cell)),
        ("next_at", row.next_at.and_then(cell)),
        ("note", row.warning.clone().or_else(|| row.last_error.clone())),
        ("title", row.title.clone()),
    ];
    line("reminder", &row.source, &row.name, rest)
}

fn lock(row: &LockRow) -> NamedCells {
    let rest = [
        ("state", cell(row.state)),
        ("session", row.session.clone()),
        ("run", row.run.clone()),
        ("pid", row.pid.and_then(cell)),
        ("age_ms", row.age_ms.and_then(|age| cell(age.0))),
        ("max_hold_ms", row.max_hold_ms.and_then(|max| cell(max.0))),
        ("token", row.token.and_then(cell)),
        ("waiters", row.waiters.and_then(cell)),
        ("note", row.note.clone()),
    ];
    line("lock", &row.source, &row.name, rest)
}

fn watcher(row: &WatcherRow) -> NamedCells {
    let rest = [
        ("state", cell(row.state)),
        ("session", cell(&row.session)),
        ("pid", row.pid.and_then(cell)),
        ("backlog", row.backlog.and_then(cell)),
        ("note", row.note.clone()),
    ];
    line("watcher", &row.source, &row.session, rest)
}

fn source(row: &SourceRow) -> NamedCells {
    let rest = [("state", cell(row.state())), ("at", row.read_at.and_then(cell)), ("note", cell(row.problems()))];
    line("source", &row.name, &row.name, rest)
}

fn event(row: &Event) -> NamedCells {
    let rest = [
        ("reason", row.cause.clone()),
        ("session", row.session.clone()),
        ("run", row.run.clone()),
        ("at", cell(row.at)),
        ("note", cell(&row.message)),
    ];
    line("event", &row.source, row.kind.as_str(), rest)
}
