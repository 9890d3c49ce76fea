//! A fleet's trouble: a silent box, a hold that was given twice, and a database that can't be used.

use super::rows::SourceRows;
use super::subject::{Kind, Subject};
use crate::model::{BoxRow, Conflict, FleetStatus, Span, Timestamp};

/// A restart of the database, or a fail-over, is over sooner than this.
const UNREACHABLE_DELAY: Span = Span::secs(30);

impl Kind {
    pub fn is_about_fleet(self) -> bool {
        matches!(self, Self::BoxSilent | Self::FleetConflict | Self::FleetUnreachable)
    }
}

impl FleetStatus {
    /// The subjects that are in trouble.
    pub(super) fn subjects(&self, source: &str) -> Vec<Subject> {
        let silent = self.silent.iter().map(|row| Subject::new(Kind::BoxSilent, source, &row.name));
        let conflicts = self.conflicts.iter().map(|conflict| Subject::new(Kind::FleetConflict, source, &conflict.name));
        let unreachable = self.error.iter().map(|_| Subject::new(Kind::FleetUnreachable, source, source));
        silent.chain(conflicts).chain(unreachable).collect()
    }
}

impl SourceRows {
    pub(super) fn fleet(&self) -> Option<&FleetStatus> {
        self.about.as_ref()?.fleet.as_deref()
    }

    pub(super) fn silent_box(&self, name: &str) -> Option<&BoxRow> {
        self.fleet()?.silent.iter().find(|row| row.name == name)
    }

    fn conflict(&self, name: &str) -> Option<&Conflict> {
        self.fleet()?.conflicts.iter().find(|conflict| conflict.name == name)
    }

    /// How long the condition must last, if it holds. Only on the box that the database last named is it ever told.
    pub(super) fn observe_fleet(&self, subject: &Subject) -> Option<Span> {
        let status = self.fleet()?;
        let delay = match (subject.kind, &status.error) {
            (Kind::FleetUnreachable, Some(_)) => UNREACHABLE_DELAY,
            (Kind::BoxSilent, None) => self.silent_box(&subject.name).map(|_| Span::ZERO)?,
            (Kind::FleetConflict, None) => self.conflict(&subject.name).map(|_| Span::ZERO)?,
            _ => return None,
        };
        Some(if status.sends_alerts { delay } else { Span::NEVER })
    }

    /// `None` if it is not known whether the trouble is over.
    pub(super) fn after_fleet_trouble(&self, subject: &Subject) -> Option<&str> {
        Some(match subject.kind {
            // An engine that has just started has had no answer yet.
            _ if self.fleet().is_none_or(|status| status.error.is_some()) => return None,
            Kind::BoxSilent => "is no longer silent: it is back, or was forgotten",
            Kind::FleetConflict => "has not been given twice for an hour",
            _ => "answers again",
        })
    }

    pub(super) fn fleet_predicate(&self, subject: &Subject, now: Timestamp) -> Option<String> {
        Some(match subject.kind {
            Kind::BoxSilent => self.silent_box(&subject.name)?.describe_silence(now),
            Kind::FleetConflict => format!("was given twice: {}", self.conflict(&subject.name)?.message),
            _ => format!("can't be used, so its slots and locks wait: {}", self.fleet()?.error.as_ref()?),
        })
    }
}
