//! What is wrong with the host, or with the installation as a whole.
//!
//! A host that is gone is never an outage: a crash and a clean stop leave the same files.

use super::host_status::HostStatus;
use super::rows::Observation;
use crate::model::{Outage, ReminderRow};
use crate::os;
use crate::sources::support::shared_host::{Diagnosis, Unanswered};
use crate::sources::support::warnings::Warnings;

impl Observation<'_> {
    /// Returns the host's outage, and warns of its lesser troubles.
    pub fn check_host(&self, warnings: &mut Warnings) -> Option<Outage> {
        match self.host_status {
            HostStatus::Answering(_) | HostStatus::Absent(_) => {}
            HostStatus::Foreign(error) | HostStatus::Unusable(error) => warnings.add(error),
            HostStatus::Silent { error, address, answered_at, is_ours } => {
                let process = self.process.find();
                let host = Unanswered {
                    process: process.as_ref(),
                    address: address.clone(),
                    started_at: process.as_ref().and_then(os::started_at),
                    answered_at: *answered_at,
                    wrote_at: self.logs.written_at(),
                };
                match host.diagnose(self.now) {
                    Diagnosis::Passing => {}
                    Diagnosis::Wedged(outage) if *is_ours => return Some(outage),
                    Diagnosis::Wedged(_) | Diagnosis::Working => warnings.add(error),
                }
            }
        }
        None
    }

    /// Warns of each reminder that can never fire.
    pub fn check_reminders(&self, rows: &[ReminderRow], warnings: &mut Warnings) {
        // The second generation's host ignores the reminders in logs, and refuses to fire in an archived session.
        let Some(tasks) = self.tasks.filter(|_| self.is_in_use) else { return };
        for row in rows {
            let is_archived = row.session.as_ref().is_some_and(|session| self.archive.contains(session));
            let why = match tasks.iter().any(|task| task.pending.id == row.name) {
                true if is_archived && !row.paused => "its session is archived",
                false if !is_archived => "an earlier version set it; ask the agent to set it again",
                _ => continue,
            };
            let title = row.title.as_ref().map(|title| format!("\"{title}\" ")).unwrap_or_default();
            warnings.add(format!("reminder {title}({}) can never fire: {why}", row.name));
        }
    }
}
