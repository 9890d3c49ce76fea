//! The blocking chain: the reminders that wait, the run that blocks them, and the locks that it holds.

use crate::model::{LockRow, LockState, ReminderRow, RunRow, SessionRow, StuckReason, guarded_reminder};

/// The chain through a session, or `None` if it blocks nothing and holds nothing.
///
/// Reminders and locks that have nothing to do with it are ignored. The caller must sanitize the text.
pub(crate) fn chain(session: &SessionRow, reminders: &[&ReminderRow], locks: &[&LockRow]) -> Option<String> {
    let run = session.run.as_deref();
    let is_ours =
        |source: &str, name: &Option<String>| source == session.source && name.as_ref() == Some(&session.name);
    let blocked: Vec<_> = reminders
        .iter()
        .filter(|row| is_ours(row.source_of_session(), &row.session) || row.is_behind(session))
        .filter_map(|row| blocked_reminder(row))
        .collect();
    let held: Vec<_> = locks
        .iter()
        .filter(|row| is_ours(row.source_of_session(), &row.session) && guarded_reminder(&row.name).is_none())
        .map(|row| held_lock(row))
        .collect();
    if blocked.is_empty() && held.is_empty() {
        return None;
    }
    // What a fleet shares blocks other boxes too, so the chain says where the run is.
    let in_fleet = reminders
        .iter()
        .map(|row| (&row.session_source, &row.box_name))
        .chain(locks.iter().map(|row| (&row.session_source, &row.box_name)));
    let its_box =
        in_fleet.filter(|(source, _)| source.as_ref() == Some(&session.source)).find_map(|(_, name)| name.as_ref());
    let place = its_box.map(|name| format!(" on box {name}")).unwrap_or_default();
    let middle = match run {
        Some(run) if blocked.is_empty() => blocking_run(run, &place, session.reason),
        Some(run) => format!("behind {}", blocking_run(run, &place, session.reason)),
        None => format!("session is {}, with no run", session.state),
    };
    let holding = if held.is_empty() { String::new() } else { format!("holding {}", held.join("; ")) };
    let links: Vec<_> = [blocked.join("; "), middle, holding].into_iter().filter(|link| !link.is_empty()).collect();
    Some(links.join(" ← "))
}

fn blocked_reminder(row: &ReminderRow) -> Option<String> {
    let name = row.title.as_ref().unwrap_or(&row.name);
    let about = if row.skips_derived { "about " } else { "" };
    match (row.skip_streak, row.late_ms) {
        (Some(streak @ 1..), _) => Some(format!("reminder {name} skipped {about}{streak} in a row")),
        (_, Some(late)) if row.overdue => Some(format!("reminder {name} overdue by {late}")),
        _ => row.overdue.then(|| format!("reminder {name} overdue")),
    }
}

fn blocking_run(run: &RunRow, place: &str, reason: Option<StuckReason>) -> String {
    let condition = match (reason, &run.waiting_for) {
        (Some(StuckReason::LockOverdue), _) | (None, None) => run.age_ms.map(|age| format!("running {age}")),
        (Some(reason), _) => Some(run.value_ms.map_or_else(|| reason.to_string(), |value| format!("{reason} {value}"))),
        (None, Some(what)) => Some(format!("waiting for {what}")),
    };
    let id = format!("run {}{place}", run.id);
    condition.map_or_else(|| id.clone(), |condition| format!("{id}, {condition}"))
}

fn held_lock(row: &LockRow) -> String {
    let mut parts = vec![row.name.clone()];
    if matches!(row.state, LockState::Orphaned | LockState::Unreadable | LockState::Unreachable) {
        parts.push(row.state.to_string());
    }
    match (row.age_ms, row.max_hold_ms) {
        (Some(age), Some(max)) if age > max => parts.push(format!("{} past maxHold", age - max)),
        (Some(age), Some(max)) => parts.push(format!("{age} of {max}")),
        _ => {}
    }
    if let Some(waiters @ 1..) = row.waiters {
        parts.push(format!("{waiters} waiting"));
    }
    parts.join(", ")
}
