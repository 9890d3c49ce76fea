//! What of a box's rows may be stored in the database.

use crate::model::{Agent, Change, Done, Error, ErrorKind, Event, SessionRow, SourceRow, text};

const WITHHELD: &str = "the cause is in the box's own events";

/// `None` for a row that the database has in its own tables.
pub(super) fn shareable(mut change: Change, share_output: bool) -> Option<Change> {
    match &mut change {
        Change::Lock(row) if row.box_name.is_some() => return None,
        Change::Renamed { .. } | Change::Boxes { .. } => return None,
        Change::Session(row) => session(row, share_output),
        Change::Source(row) => source(row, share_output),
        Change::Reminder(row) => row.last_error = row.last_error.take().filter(|_| share_output),
        Change::Event(event) if !share_output => event.message = without_text(event),
        Change::Event(_) | Change::Lock(_) | Change::Watchers { .. } | Change::Removed { .. } => {}
    }
    Some(change)
}

/// The tool call that a run is in, and what its processes wait for, can quote a command. They are never shared.
fn session(row: &mut SessionRow, share_output: bool) {
    let at_rest = |agent: &Agent| Agent { directory: None, ..agent.at_rest() };
    row.last_agent = row.last_agent.as_deref().map(at_rest).map(Box::new);
    if let Some(last) = row.last_run.as_mut().filter(|_| !share_output) {
        last.warning = None;
    }
    let Some(run) = &mut row.run else { return };
    run.detail = None;
    run.agent = run.agent.as_ref().map(at_rest);
    if run.waiting_until.is_some() {
        run.waiting_for = Some("a set time".to_owned());
    }
    if !share_output {
        run.last_line = None;
        run.note = None;
    }
}

fn source(row: &mut SourceRow, share_output: bool) {
    // What the box says of the fleet is out of date by the time that it arrives.
    let about_fleet = row.fleet.take().and_then(|fleet| fleet.warning());
    row.warnings.retain(|warning| Some(warning) != about_fleet.as_ref());
    row.location = None;
    if !share_output {
        row.error = row.error.as_ref().map(|_| "its store can't record changes".to_owned());
        let count = Some(row.warnings.len()).filter(|count| *count > 0);
        let summary = |count| format!("it has {}; run `unstuck doctor` there", text::count(count, "warning"));
        row.warnings = Vec::from_iter(count.map(summary));
    }
}

/// As in `run ended: r7, failed`.
fn without_text(event: &Event) -> String {
    let facts: Vec<_> = [&event.run, &event.lock, &event.cause].into_iter().flatten().map(String::as_str).collect();
    let kind = event.kind.as_str().replace('_', " ");
    if facts.is_empty() { kind } else { format!("{kind}: {}", facts.join(", ")) }
}

/// A refusal holds only names. A failure or a warning may quote a command or a file.
pub(super) fn shareable_result(result: Result<Done, Error>, share_output: bool) -> Result<Done, Error> {
    match result {
        result if share_output => result,
        Ok(done) if done.warnings.is_empty() => Ok(done),
        Ok(done) => Ok(Done { warnings: vec![format!("not all of it went well; {WITHHELD}")], ..done }),
        Err(error) if error.kind == ErrorKind::Failed => Err(Error::failed(format!("it failed; {WITHHELD}"))),
        Err(error) => Err(error),
    }
}
