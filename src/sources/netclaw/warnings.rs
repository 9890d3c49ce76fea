//! Finds the reminders that are meant to fire and can't, and a log that says too little to be trusted.

use super::Observation;
use super::lifecycle::Lifecycle;
use super::reminders::Reminder;
use crate::model::{Millis, Schedule, Timestamp};

/// Log lines may be written this much later than the history's time for the same run.
const LOG_LAG: Millis = Millis::secs(60);

/// Why the reminder can never fire, and what to do.
pub(super) fn never_fires(reminder: &Reminder, lifecycle: &Lifecycle, now: Timestamp) -> Option<String> {
    let definition = &reminder.definition;
    let schedule = definition.schedule.schedule();
    if !definition.enabled {
        let repeats = !matches!(schedule, Ok(Schedule::At(_)));
        let has_failed = repeats && definition.terminal_outcome.as_deref() == Some("Failed");
        return has_failed
            .then(|| "Netclaw disabled it after its runs failed; resume it once that is mended".to_owned());
    }
    if lifecycle.is_scheduling_off {
        return Some("scheduling is turned off in Netclaw's config".to_owned());
    }
    if lifecycle.refused_files.contains(&reminder.file_name) && !definition.has_trust_fields() {
        return Some("Netclaw refuses a reminder with no audience or boundary; create it again".to_owned());
    }
    let is_scheduled = reminder.status.as_ref().is_some_and(|status| status.next_at().is_some());
    let has_no_slot = schedule.is_ok_and(|it| matches!(it, Schedule::Cron { .. }) && it.after(now).is_none());
    (has_no_slot && !is_scheduled).then(|| "no date matches its cron line; create it again".to_owned())
}

impl Observation {
    /// `logged_since` is the time of the first log line that was read.
    pub fn warnings(&self, logged_since: Option<Timestamp>) -> Vec<String> {
        let mut warnings = Vec::new();
        // Nothing is meant to fire while the daemon is stopped.
        for reminder in self.reminders.iter().filter(|_| self.daemon_status.running != Some(false)) {
            let name = reminder.label();
            let is_reported = reminder.status.as_ref().is_some_and(|status| status.next_at().is_some());
            match (&reminder.never_fires, reminder.definition.schedule.schedule()) {
                (Some(why), _) => warnings.push(format!("reminder {name} can never fire: {why}")),
                (None, Err(error)) if reminder.definition.enabled && !is_reported => {
                    warnings.push(format!("reminder {name} has no known next fire: {error}"));
                }
                _ => {}
            }
        }
        let is_unlogged = |reminder: &&Reminder| {
            let ran_at = reminder.history.runs.last().map(|run| run.fired_at);
            let should_be_logged = ran_at.zip(logged_since).is_some_and(|(ran, since)| ran > since + LOG_LAG);
            should_be_logged && reminder.status.is_none() && reminder.reminder_log.dispatched == 0
        };
        let logs_no_run = self.reminders.iter().all(|reminder| reminder.reminder_log.dispatched == 0);
        if let Some(reminder) = self.reminders.iter().find(is_unlogged).filter(|_| logs_no_run && self.is_working()) {
            warnings.push(format!(
                "its log has no known line for the runs of {}, so a hung run would not be seen; \
                 its log level must be Information or lower",
                reminder.label()
            ));
        }
        warnings
    }
}
