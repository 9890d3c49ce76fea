//! The daily digest: what happened since the last one, and what is wrong now.

use chrono::Timelike;

use super::describe::clause;
use super::incidents::StepContext;
use super::notice::{Digest, DigestCounts, Notice, Stage};
use crate::config::AlertSettings;
use crate::model::text::count;
use crate::model::{Event, EventKind, Outcome, Schedule, Timestamp, Zone};

const MAX_LISTED: usize = 20;

impl DigestCounts {
    pub fn starting(since: Timestamp) -> Self {
        Self { since, ..Self::default() }
    }

    pub fn note_event(&mut self, event: &Event) {
        match event.kind {
            EventKind::RunEnded => {
                let outcome = serde_json::from_value(event.cause.clone().into()).unwrap_or(Outcome::Unknown);
                *self.runs.entry(outcome.to_string()).or_default() += 1;
            }
            EventKind::ReminderSkipped => self.skipped += 1,
            _ => {}
        }
    }

    pub fn note_notice(&mut self, notice: &Notice) {
        self.opened += u64::from(notice.event == Stage::Opened);
        self.recovered += u64::from(notice.event == Stage::Recovered);
    }

    /// When the next digest is due. One that was missed while the engine was down is due at once.
    pub fn due(&self, settings: &AlertSettings, local_zone: Zone) -> Option<Timestamp> {
        let time = settings.digest?;
        let line = format!("{} {} {} * * *", time.second(), time.minute(), time.hour()).parse().ok()?;
        Schedule::Cron { line, zone: settings.zone.unwrap_or(local_zone) }.after(self.since)
    }

    /// Makes the digest, and starts counting anew.
    pub fn make_digest(&mut self, context: &StepContext<'_>) -> Notice {
        let since_last = std::mem::replace(self, Self::starting(context.now));
        let counts = context.rows.counts();
        let findings = context.rows.findings(context.now);
        let ended: u64 = since_last.runs.values().sum();
        let unsuccessful = ended - since_last.runs.get(Outcome::Succeeded.as_str()).unwrap_or(&0);
        let message = format!(
            "{} live, {} stuck, {} cold, {} now; in the last {}: {} ended ({unsuccessful} without success), {}, {}",
            counts.live,
            counts.stuck,
            counts.cold,
            count(findings.len(), "problem"),
            context.now.since(since_last.since),
            count(ended, "run"),
            count(since_last.skipped, "skip"),
            count(since_last.opened, "new incident"),
        );
        let spend = context.rows.spend();
        let message = message + &clause("; the listed agents have used ", spend.summary().as_deref());
        let findings = findings.iter().take(MAX_LISTED).map(|finding| finding.message.clone()).collect();
        Notice {
            digest: Some(Digest { since_last, counts, spend, findings }),
            ..context.sender.notice(Stage::Digest, message, context.now)
        }
    }
}
