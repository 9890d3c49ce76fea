//! Records by id, remembering which of them changed.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone)]
pub(crate) struct Table<Id, Record> {
    records: BTreeMap<Id, Record>,
    /// Records whose timers and flags must be recomputed.
    stale_timers: BTreeSet<Id>,
    /// Records whose rows must be sent to subscribers again.
    stale_rows: BTreeSet<Id>,
    unsaved: BTreeSet<Id>,
}

impl<Id, Record> Default for Table<Id, Record> {
    fn default() -> Self {
        Self {
            records: BTreeMap::new(),
            stale_timers: BTreeSet::new(),
            stale_rows: BTreeSet::new(),
            unsaved: BTreeSet::new(),
        }
    }
}

impl<Id: Ord, Record> FromIterator<(Id, Record)> for Table<Id, Record> {
    fn from_iter<I: IntoIterator<Item = (Id, Record)>>(records: I) -> Self {
        Self { records: records.into_iter().collect(), ..Self::default() }
    }
}

impl<Id: Copy + Ord, Record> Table<Id, Record> {
    pub fn get(&self, id: Id) -> Option<&Record> {
        self.records.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Record)> {
        self.records.iter().map(|(&id, record)| (id, record))
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn ids(&self) -> Vec<Id> {
        self.records.keys().copied().collect()
    }

    pub(in crate::engine) fn ids_where(&self, wanted: impl Fn(&Record) -> bool) -> Vec<Id> {
        self.iter().filter(|(_, record)| wanted(record)).map(|(id, _)| id).collect()
    }

    pub(in crate::engine) fn insert(&mut self, id: Id, record: Record) {
        self.records.insert(id, record);
        self.edit(id);
    }

    pub(in crate::engine) fn remove(&mut self, id: Id) -> Option<Record> {
        self.edit(id)?;
        self.records.remove(&id)
    }

    /// Mutable access for a change that must be stored.
    pub(in crate::engine) fn edit(&mut self, id: Id) -> Option<&mut Record> {
        if self.records.contains_key(&id) {
            self.unsaved.insert(id);
        }
        self.edit_in_memory(id)
    }

    /// Edits the record, if there is one.
    pub(in crate::engine) fn update(&mut self, id: Id, change: impl FnOnce(&mut Record)) {
        if let Some(record) = self.edit(id) {
            change(record);
        }
    }

    /// Mutable access for a change that need not survive a restart, such as a beat.
    pub(in crate::engine) fn edit_in_memory(&mut self, id: Id) -> Option<&mut Record> {
        let record = self.records.get_mut(&id)?;
        self.stale_timers.insert(id);
        self.stale_rows.insert(id);
        Some(record)
    }

    /// Marks the record's row and timers as stale, after a change to something that it refers to.
    pub(in crate::engine) fn mark_dirty(&mut self, id: Id) {
        self.edit_in_memory(id);
    }

    pub(in crate::engine) fn take_stale_timers(&mut self) -> BTreeSet<Id> {
        std::mem::take(&mut self.stale_timers)
    }

    pub(super) fn take_stale_rows(&mut self) -> BTreeSet<Id> {
        std::mem::take(&mut self.stale_rows)
    }

    /// Each changed record, or `None` for one that was removed.
    pub(super) fn take_unsaved(&mut self) -> impl Iterator<Item = (Id, Option<Record>)>
    where
        Record: Clone,
    {
        std::mem::take(&mut self.unsaved).into_iter().map(|id| (id, self.records.get(&id).cloned()))
    }
}
