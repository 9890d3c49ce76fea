//! Turns the verdicts on other systems into events. Our own engine records its verdicts itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rows::Rows;
use super::subject::{Kind, Subject};
use crate::config::AlertSettings;
use crate::model::{EventKind, LOCAL, SourceEvent, Timestamp};

/// The stuck sessions and the outages that have had their event, each with the run concerned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Verdicts(Vec<(Subject, Option<String>)>);

impl Verdicts {
    pub fn step(&mut self, rows: &Rows, now: Timestamp) -> Vec<SourceEvent> {
        let settings = AlertSettings::default();
        let event =
            |kind, subject: &Subject, message| SourceEvent::new(kind, &subject.source, subject.row_name(), message);
        let mut known: BTreeMap<_, _> = std::mem::take(&mut self.0).into_iter().collect();
        let mut events = Vec::new();
        known.retain(|subject, run| {
            let holds = rows.observe(subject, &settings, now).is_some_and(|(condition, _)| condition.run == *run);
            let end = if holds { None } else { rows.describe_end(subject, run.as_ref()) };
            let Some(message) = end else { return true };
            events.push(event(EventKind::SourceRecovered, subject, message));
            false
        });
        for subject in rows.candidates().iter().filter(|subject| subject.kind.is_cause() && subject.source != LOCAL) {
            if let Some((condition, _)) = rows.observe_current(subject, &settings, now)
                && known.insert(subject.clone(), condition.run.clone()).is_none()
            {
                let description = rows.describe(subject, &condition, now);
                let outage = rows
                    .source(&subject.source)
                    .and_then(|rows| rows.outage())
                    .filter(|_| subject.kind == Kind::Outage);
                let cause =
                    outage.map(|outage| outage.kind.as_str()).or(description.reason.map(|reason| reason.as_str()));
                let stuck = event(EventKind::SourceStuck, subject, description.message);
                events.push(SourceEvent { cause: cause.map(str::to_owned), ..stuck });
            }
        }
        self.0 = known.into_iter().collect();
        events
    }
}
