//! Records by id, remembering which of them changed.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone)]
pub(crate) struct Table<Id, Record> {
    records: BTreeMap<Id, Record>,
    /// Their timers and flags must be derived again.
    unsettled: BTreeSet<Id>,
    /// Their rows must be sent again.
    unshown: BTreeSet<Id>,
    unsaved: BTreeSet<Id>,
}

impl<Id, Record> Default for Table<Id, Record> {
    fn default() -> Self {
        Self {
            records: BTreeMap::new(),
            unsettled: BTreeSet::new(),
            unshown: BTreeSet::new(),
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

    /// For a change that must be committed.
    pub(in crate::engine) fn edit(&mut self, id: Id) -> Option<&mut Record> {
        if self.records.contains_key(&id) {
            self.unsaved.insert(id);
        }
        self.touch(id)
    }

    /// Edits the record, if there is one.
    pub(in crate::engine) fn update(&mut self, id: Id, change: impl FnOnce(&mut Record)) {
        if let Some(record) = self.edit(id) {
            change(record);
        }
    }

    /// For a change that a restart may forget, such as a beat, or one in what the record refers to.
    pub(in crate::engine) fn touch(&mut self, id: Id) -> Option<&mut Record> {
        let record = self.records.get_mut(&id)?;
        self.unsettled.insert(id);
        self.unshown.insert(id);
        Some(record)
    }

    pub(in crate::engine) fn take_unsettled(&mut self) -> BTreeSet<Id> {
        std::mem::take(&mut self.unsettled)
    }

    pub(super) fn take_unshown(&mut self) -> BTreeSet<Id> {
        std::mem::take(&mut self.unshown)
    }

    /// Each changed record, or `None` for one that was removed.
    pub(super) fn take_unsaved(&mut self) -> impl Iterator<Item = (Id, Option<Record>)>
    where
        Record: Clone,
    {
        std::mem::take(&mut self.unsaved).into_iter().map(|id| (id, self.records.get(&id).cloned()))
    }
}
