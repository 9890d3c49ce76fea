//! The daily digest: what happened since the last one, and what is wrong now.

use std::collections::BTreeMap;

use chrono::Timelike;
use serde::{Deserialize, Serialize};

use super::incidents::StepContext;
use super::notice::{Notice, Stage};
use crate::config::AlertSettings;
use crate::model::text::count;
use crate::model::{Counts, Event, EventKind, Outcome, Schedule, Timestamp, Zone};

const MAX_LISTED: usize = 20;

/// What has happened since the last digest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DigestCounts {
    pub since: Timestamp,
    /// Ended runs, by outcome.
    runs: BTreeMap<String, u64>,
    skipped: u64,
    opened: u64,
    recovered: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    #[serde(flatten)]
    tally: DigestCounts,
    counts: Counts,
    /// The worst of what is wrong now.
    pub findings: Vec<String>,
}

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

    /// When the next digest is due. One that fell in a downtime is due at once.
    pub fn due(&self, settings: &AlertSettings, local_zone: Zone) -> Option<Timestamp> {
        let time = settings.digest?;
        let line = format!("{} {} {} * * *", time.second(), time.minute(), time.hour()).parse().ok()?;
        Schedule::Cron { line, zone: settings.zone.unwrap_or(local_zone) }.after(self.since)
    }

    /// Makes the digest, and starts counting anew.
    pub fn close(&mut self, context: &StepContext<'_>) -> Notice {
        let tally = std::mem::replace(self, Self::starting(context.now));
        let counts = context.rows.counts();
        let findings = context.rows.findings(context.now);
        let ended: u64 = tally.runs.values().sum();
        let unsuccessful = ended - tally.runs.get(Outcome::Succeeded.as_str()).unwrap_or(&0);
        let message = format!(
            "{} live, {} stuck, {} cold, {} now; in the last {}: {} ended ({unsuccessful} without success), {}, {}",
            counts.live,
            counts.stuck,
            counts.cold,
            count(findings.len(), "problem"),
            context.now.since(tally.since),
            count(ended, "run"),
            count(tally.skipped, "skip"),
            count(tally.opened, "new incident"),
        );
        let findings = findings.iter().take(MAX_LISTED).map(|finding| finding.message.clone()).collect();
        Notice {
            digest: Some(Digest { tally, counts, findings }),
            ..context.sender.notice(Stage::Digest, message, context.now)
        }
    }
}
