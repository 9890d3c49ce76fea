//! What is wrong at one moment, for `check` and the digest.

use std::collections::BTreeSet;

use serde::Serialize;

use super::describe::clause;
use super::rows::{Rows, SourceRows};
use super::subject::{Kind, Subject};
use crate::config::AlertSettings;
use crate::model::text::sanitize;
use crate::model::{LOCAL, LockState, Snapshot, Timestamp, WatcherState};

/// The worst sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    Critical,
    /// It is not known whether anything is wrong.
    Unknown,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Finding {
    pub severity: Severity,
    /// One line, fit for a terminal.
    pub message: String,
}

impl Finding {
    pub fn new(severity: Severity, message: &str) -> Self {
        Self { severity, message: sanitize(message).into_owned() }
    }
}

/// Every condition that makes an incident, without its threshold or delay, and a few lesser ones. The worst is first.
pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let mut rows = Rows::default();
    rows.replace(snapshot.clone(), snapshot.taken_at);
    rows.findings(snapshot.taken_at)
}

impl Rows {
    pub(super) fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let at_once = AlertSettings { skip_streak: 1, ..AlertSettings::default() };
        // To wait for a person is normal, and only a long wait makes an incident.
        // A failing store is found below, and a database that can't be used is among its source's warnings.
        let is_listed =
            |subject: &&Subject| !matches!(subject.kind, Kind::Waiting | Kind::StoreFailing | Kind::FleetUnreachable);
        // A box and a source can both know of the same trouble in their fleet.
        let mut in_fleet = BTreeSet::new();
        let conditions = self.candidates().iter().filter(is_listed).filter_map(|subject| {
            // The sessions of a failed gateway are not to blame.
            let rows =
                self.source(&subject.source).filter(|rows| rows.outage().is_none() || subject.kind == Kind::Outage)?;
            let (condition, _) = self.observe(subject, &at_once, now)?;
            if subject.kind.is_about_fleet() && !in_fleet.insert((subject.kind, &subject.name)) {
                return None;
            }
            let is_critical = match subject.kind {
                Kind::BoxSilent => !rows.silent_box(&subject.name)?.holds.is_empty(),
                kind => kind.is_cause() || kind == Kind::FleetConflict,
            };
            let severity = if is_critical { Severity::Critical } else { Severity::Warning };
            Some(Finding { severity, message: self.describe(subject, &condition, now).message })
        });

        let failed = self
            .sources()
            .filter_map(|rows| rows.about.as_ref())
            .filter(|row| (!row.ok || row.stale) && !row.is_stale_box())
            .map(|row| {
                let severity = if row.name == LOCAL { Severity::Unknown } else { Severity::Warning };
                Finding::new(severity, &format!("source {} is failing{}", row.name, clause(": ", row.error.as_deref())))
            });
        let warnings_of = self.sources().flat_map(|rows| self.warnings_of(rows));
        let mut all: Vec<_> = conditions
            .chain(failed)
            .chain(warnings_of.map(|message| Finding::new(Severity::Warning, &message)))
            .collect();
        all.sort_by_key(|finding| finding.severity);
        all
    }

    fn warnings_of<'a>(&'a self, rows: &'a SourceRows) -> impl Iterator<Item = String> + 'a {
        let sentence = |kind, source: &str, name: &str, predicate: String| {
            self.sentence(&Subject::new(kind, source, name), &predicate)
        };
        let unreadable = rows.locks.values().map(|entry| &entry.row).filter(|row| row.state == LockState::Unreadable);
        let locks = unreadable.map(move |row| {
            sentence(
                Kind::LockOverdue,
                &row.source,
                &row.name,
                format!("is unreadable{}", clause(": ", row.note.as_deref())),
            )
        });
        let is_faulty = |state| !matches!(state, WatcherState::Armed | WatcherState::Missing | WatcherState::Unknown);
        let watchers = rows.watchers.values().flatten().filter(move |row| is_faulty(row.state)).map(move |row| {
            let predicate = format!("has a watcher in state {}{}", row.state, clause(": ", row.note.as_deref()));
            sentence(Kind::UnwatchedBacklog, &row.source, &row.session, predicate)
        });
        // Those of our own engine are reported with those of its config.
        let others = rows.about.iter().filter(|about| about.name != LOCAL);
        let own =
            others.flat_map(|about| about.warnings.iter().map(|warning| format!("source {}: {warning}", about.name)));
        locks.chain(watchers).chain(own)
    }
}
