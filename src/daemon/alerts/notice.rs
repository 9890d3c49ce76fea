//! What is sent: as plain JSON, and in Slack's shape.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::subject::{Kind, Subject};
use crate::model::{Action, Counts, EventKind, SourceEvent, StuckCause, StuckReason, Timestamp, TotalSpend};

/// Fields may be added without raising this.
const SCHEMA: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Stage {
    Opened,
    Repeated,
    Recovered,
    Digest,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Notice {
    pub schema: u32,
    /// Counts up, and stays the same when a delivery is tried again.
    pub id: u64,
    pub event: Stage,
    pub at: Timestamp,
    pub host: String,
    pub message: String,
    #[serde(flatten)]
    pub incident: Option<NoticeSubject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Earlier notices that this destination never got.
    #[serde(default)]
    pub dropped: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct NoticeSubject {
    #[serde(flatten)]
    pub subject: Subject,
    pub session: Option<String>,
    pub run: Option<String>,
    pub reason: Option<StuckReason>,
    pub cause: Option<StuckCause>,
    pub since: Timestamp,
    pub count: u64,
    pub ends_at: Option<Timestamp>,
    pub repair: Option<String>,
    /// What else is wrong because of it.
    #[serde(default)]
    pub includes: Vec<String>,
    pub commands: BTreeMap<String, String>,
    /// The actions from which `commands` is written, once the source has been asked about them.
    #[serde(skip)]
    pub actions: Vec<Action>,
}

/// What has happened since the last digest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DigestCounts {
    pub since: Timestamp,
    /// Ended runs, by outcome.
    pub runs: BTreeMap<String, u64>,
    pub skipped: u64,
    pub opened: u64,
    pub recovered: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest {
    #[serde(flatten)]
    pub since_last: DigestCounts,
    pub counts: Counts,
    #[serde(default)]
    pub spend: TotalSpend,
    /// The worst of what is wrong now.
    pub findings: Vec<String>,
}

/// Where notices come from.
pub(super) struct Sender {
    pub host: String,
    /// The home's path, if it is not the default and commands therefore need `--home`.
    pub home: Option<String>,
    /// The values of the engine's `--source` flags, without which a command would not find those sources.
    pub source_flags: Vec<String>,
}

impl Sender {
    pub fn notice(&self, event: Stage, message: String, at: Timestamp) -> Notice {
        Notice {
            schema: SCHEMA,
            id: 0,
            event,
            at,
            host: self.host.clone(),
            message,
            incident: None,
            digest: None,
            dropped: 0,
        }
    }
}

impl Notice {
    /// The event that records it. A digest has none.
    pub fn as_event(&self) -> Option<SourceEvent> {
        let subject = &self.incident.as_ref()?.subject;
        let stage: &str = self.event.into();
        let message = format!("{stage}: {}", self.message);
        Some(SourceEvent::new(EventKind::Alert, &subject.source, subject.row_name(), message).caused_by(stage))
    }

    /// Markup is off, and the three characters that would still make a link or a mention are escaped.
    pub fn for_slack(&self) -> Value {
        let text = self.lines().join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        json!({ "text": text, "mrkdwn": false, "unfurl_links": false })
    }

    fn lines(&self) -> Vec<String> {
        let label = match self.event {
            Stage::Opened => "ALERT",
            Stage::Repeated => "STILL",
            Stage::Recovered => "RECOVERED",
            Stage::Digest => "DIGEST",
        };
        let mut lines = vec![format!("{label} on {}: {}", self.host, self.message)];
        lines.extend(self.incident.iter().flat_map(|about| about.lines(self)));
        lines.extend(self.digest.iter().flat_map(|digest| &digest.findings).map(|finding| format!("• {finding}")));
        if self.dropped > 0 {
            lines.push(format!("Earlier notices that could not be delivered: {}.", self.dropped));
        }
        lines
    }
}

impl NoticeSubject {
    pub fn new(subject: Subject, since: Timestamp) -> Self {
        Self {
            subject,
            session: None,
            run: None,
            reason: None,
            cause: None,
            since,
            count: 1,
            ends_at: None,
            repair: None,
            includes: Vec::new(),
            commands: BTreeMap::new(),
            actions: Vec::new(),
        }
    }

    fn lines(&self, notice: &Notice) -> Vec<String> {
        let mut lines: Vec<_> = self.includes.iter().map(|effect| format!("• {effect}")).collect();
        if notice.event != Stage::Opened {
            lines.push(format!("It began {} ago. Count: {}.", notice.at.since(self.since), self.count));
        }
        match self.ends_at {
            Some(time) => lines.push(format!("The run will be ended at {}.", time.utc().format("%F %T UTC"))),
            None if self.repair.is_some() => lines.extend(self.repair.clone()),
            None if self.subject.kind == Kind::Stuck && notice.event != Stage::Recovered => {
                lines.push("No limit is counting down to end the run.".to_owned());
            }
            None => {}
        }
        lines.extend(self.commands.values().rev().cloned());
        lines
    }
}
