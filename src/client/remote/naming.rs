//! Prefixes the source names in a box's rows with the box's name, so that it can't impersonate another source.

use crate::model::{Change, LOCAL, Snapshot, SourceRow, Update};
use crate::os;
use crate::sources::{REMOTE, unreadable};

pub(super) struct SourceNames {
    pub name: String,
    /// `None` if the address is invalid.
    pub location: Option<String>,
}

impl SourceNames {
    /// The box's own name for `source`. `None` if `source` is not on this box.
    pub fn remote_name<'a>(&self, source: &'a str) -> Option<&'a str> {
        match source.strip_prefix(&self.name)? {
            "" => Some(LOCAL),
            rest => rest.strip_prefix('/'),
        }
    }

    fn rename(&self, source: &mut String) {
        *source = if source == LOCAL { self.name.clone() } else { format!("{}/{source}", self.name) };
    }

    fn source(&self, row: &mut SourceRow) {
        if row.name == LOCAL {
            row.kind = REMOTE.to_owned();
            row.location = self.location.clone();
            if row.running == Some(false) && row.warnings.is_empty() {
                row.warnings.push("no engine is running".to_owned());
            }
        }
        // Ages are computed with the local clock, and the box's clock may differ.
        if row.ok && !row.stale {
            row.read_at = Some(os::wall());
        }
        self.rename(&mut row.name);
    }

    pub fn snapshot(&self, rows: &mut Snapshot) {
        rows.sources.iter_mut().for_each(|row| self.source(row));
        (rows.sessions.iter_mut().map(|row| &mut row.source))
            .chain(rows.reminders.iter_mut().flat_map(|row| row.session_source.iter_mut().chain([&mut row.source])))
            .chain(rows.locks.iter_mut().flat_map(|row| row.session_source.iter_mut().chain([&mut row.source])))
            .chain(rows.watchers.iter_mut().map(|row| &mut row.source))
            .chain(rows.events.iter_mut().map(|row| &mut row.source))
            .chain(rows.boxes.iter_mut().map(|row| &mut row.source))
            .for_each(|source| self.rename(source));
    }

    pub fn update(&self, update: &mut Update) {
        match update {
            Update::Snapshot(rows) => self.snapshot(rows),
            Update::Changes(changes) => changes.iter_mut().for_each(|change| self.change(change)),
        }
    }

    fn change(&self, change: &mut Change) {
        match change {
            Change::Source(row) => self.source(row),
            other => other.rename_sources(|source| self.rename(source)),
        }
    }

    /// A snapshot with only an error row, for a box that could not be read.
    pub fn unreadable(&self, why: &impl ToString) -> Snapshot {
        let mut rows = unreadable(&self.name, REMOTE, why);
        rows.sources.iter_mut().for_each(|row| row.location.clone_from(&self.location));
        rows
    }
}
