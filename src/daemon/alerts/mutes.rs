//! What an operator has silenced, and until when.

use serde::{Deserialize, Serialize};

use super::conditions::Condition;
use super::subject::Subject;
use crate::model::{Event, EventKind, LOCAL, Timestamp};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mutes(Vec<Mute>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Mute {
    source: String,
    /// `None` for the whole source.
    name: Option<String>,
    until: Timestamp,
}

impl Mutes {
    /// A later mute of the same name replaces an earlier one, so old events can safely be seen again in order.
    pub fn note_event(&mut self, event: &Event, now: Timestamp) {
        let Event { kind: EventKind::Muted, target_source: Some(source), limit_ms: Some(length), .. } = event else {
            return;
        };
        if event.source == LOCAL {
            self.0.retain(|mute| (&mute.source, &mute.name) != (source, &event.target));
            self.0.push(Mute { source: source.clone(), name: event.target.clone(), until: event.at + *length });
            self.0.retain(|mute| mute.until > now);
        }
    }

    pub fn rename(&mut self, source: &str, from: &str, to: &str) {
        for mute in self.0.iter_mut().filter(|mute| mute.source == source && mute.name.as_deref() == Some(from)) {
            mute.name = Some(to.to_owned());
        }
    }

    /// When the last mute of the subject, its session, its reminder or its source ends.
    pub fn until(&self, subject: &Subject, condition: &Condition) -> Option<Timestamp> {
        let names = [None, subject.row_name(), condition.session.as_deref(), condition.reminder.as_deref()];
        let applies = |mute: &&Mute| mute.source == subject.source && names.contains(&mute.name.as_deref());
        self.0.iter().filter(applies).map(|mute| mute.until).max()
    }
}
