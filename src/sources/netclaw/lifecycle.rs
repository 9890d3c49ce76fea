//! What the daemon's log says of the daemon itself: its starts, stops and crashes, and what it refuses to schedule.

use std::collections::HashSet;

use super::line::field;
use crate::model::Timestamp;
use crate::sources::support::strings::one_line;

#[derive(Default)]
pub(super) struct Lifecycle {
    /// When its scheduler last started, which reschedules every reminder.
    pub started_at: Option<Timestamp>,
    pub is_scheduling_off: bool,
    /// How it said that it was ending, since that start.
    pub end: Option<End>,
    /// The file names of the reminders that it refused to load.
    pub refused_files: HashSet<String>,
}

pub(super) enum End {
    /// Somebody asked it to stop.
    Asked,
    Crash {
        at: Timestamp,
        pid: Option<u32>,
        why: String,
    },
}

impl Lifecycle {
    /// Returns whether the line is of a start, which frees every guard.
    pub fn apply(&mut self, at: Timestamp, message: &str) -> bool {
        if message.starts_with("ReminderManagerActor started") {
            self.started_at = Some(at);
            self.is_scheduling_off = message.contains("scheduling enabled=False");
            self.end = None;
            return true;
        }
        let reason = || field(message, "reason: ", &[]).map(|rest| rest.strip_suffix(')').unwrap_or(rest));
        if message.starts_with("Netclaw daemon started") {
            self.end = None;
        } else if message.starts_with("Netclaw daemon stopping") {
            // After a change of its config, it is meant to come straight back.
            self.end = (reason() != Some("config-reload")).then_some(End::Asked);
        } else if message.starts_with("Netclaw daemon crashing") && !matches!(self.end, Some(End::Asked)) {
            let pid = field(message, "(PID ", &[","]).and_then(|pid| pid.parse().ok());
            self.end = Some(End::Crash { at, pid, why: one_line(reason().unwrap_or("no reason")) });
        } else if let Some((path, _)) =
            message.strip_prefix("Reminder document ").and_then(|it| it.split_once(" predates "))
        {
            self.refused_files.extend(path.rsplit(['/', '\\']).next().map(str::to_owned));
        }
        false
    }
}
