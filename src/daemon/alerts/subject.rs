//! What an incident is about.

use serde::{Deserialize, Serialize};

use crate::model::RowKind;

/// The kinds of incident, the worst first. One that can cause another comes before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// Our own engine can record nothing. The subject's name is the source's.
    StoreFailing,
    /// A source's gateway is down or wedged. The subject's name is the source's.
    Outage,
    /// This box can't use its fleet's database.
    FleetUnreachable,
    /// A hold or a slot was given twice. The subject's name is the hold's.
    FleetConflict,
    BoxSilent,
    KillFailed,
    Stuck,
    SkipStreak,
    LockOverdue,
    ReminderFailing,
    ReminderOverdue,
    UnwatchedBacklog,
    Waiting,
    /// This and those below get one notice each time, and are no lasting incidents.
    RepairFailed,
    RepairsStopped,
    EngineCrashed,
    StoreRestored,
}

/// One kind of trouble with one source, session, reminder or lock.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Subject {
    pub kind: Kind,
    pub source: String,
    pub name: String,
}

impl Subject {
    pub fn new(kind: Kind, source: &str, name: &str) -> Self {
        Self { kind, source: source.to_owned(), name: name.to_owned() }
    }

    /// The kind of row that it names, or `None` if it names the source.
    pub fn row_kind(&self) -> Option<RowKind> {
        match self.kind {
            Kind::KillFailed | Kind::Stuck | Kind::UnwatchedBacklog | Kind::Waiting => Some(RowKind::Session),
            Kind::SkipStreak | Kind::ReminderFailing | Kind::ReminderOverdue => Some(RowKind::Reminder),
            Kind::LockOverdue => Some(RowKind::Lock),
            Kind::StoreFailing
            | Kind::Outage
            | Kind::RepairFailed
            | Kind::RepairsStopped
            | Kind::EngineCrashed
            | Kind::StoreRestored => None,
            Kind::BoxSilent | Kind::FleetConflict | Kind::FleetUnreachable => None,
        }
    }

    pub fn row_name(&self) -> Option<&str> {
        self.row_kind().map(|_| self.name.as_str())
    }

    pub fn is_about(&self, kind: RowKind, source: &str, name: &str) -> bool {
        self.row_kind() == Some(kind) && self.source == source && self.name == name
    }
}
