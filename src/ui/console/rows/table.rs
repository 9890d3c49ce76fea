//! The rows of one kind, each with the moment that its ages count from.

use std::collections::{BTreeSet, HashMap};

use super::Key;
use super::listing::{Listing, RowSlot};
use super::ranking::Listed;
use crate::model::Now;

pub(super) struct RowTable<R> {
    pub listing: Listing,
    rows: Vec<Option<(R, Now)>>,
    by_session: HashMap<Key, BTreeSet<RowSlot>>,
}

impl<R> Default for RowTable<R> {
    fn default() -> Self {
        Self { listing: Listing::default(), rows: Vec::new(), by_session: HashMap::new() }
    }
}

impl<R: Listed> RowTable<R> {
    pub fn get(&self, key: &Key) -> Option<&(R, Now)> {
        self.rows[self.listing.slot(key)?].as_ref()
    }

    pub fn all(&self) -> impl Iterator<Item = &R> {
        self.rows.iter().flatten().map(|(row, _)| row)
    }

    pub fn of_session(&self, session: &Key) -> impl Iterator<Item = &(R, Now)> {
        self.by_session.get(session).into_iter().flatten().filter_map(|&slot| self.rows[slot].as_ref())
    }

    /// Returns the row that it replaces.
    pub fn put(&mut self, row: R, arrived: Now) -> Option<R> {
        self.place(row, arrived).1
    }

    fn place(&mut self, row: R, arrived: Now) -> (RowSlot, Option<R>) {
        let slot = self.listing.put(row.key(), row.text(), &row.ranks(arrived.awake));
        if slot == self.rows.len() {
            self.rows.push(None);
        }
        let replaced = self.remove_slot(slot);
        if let Some(session) = row.owner() {
            self.by_session.entry(session).or_default().insert(slot);
        }
        self.rows[slot] = Some((row, arrived));
        (slot, replaced)
    }

    pub fn remove(&mut self, key: &Key) -> Option<R> {
        let slot = self.listing.remove(key)?;
        self.remove_slot(slot)
    }

    fn remove_slot(&mut self, slot: RowSlot) -> Option<R> {
        let (row, _) = self.rows[slot].take()?;
        if let Some(session) = row.owner()
            && let Some(slots) = self.by_session.get_mut(&session)
            && slots.remove(&slot)
            && slots.is_empty()
        {
            self.by_session.remove(&session);
        }
        Some(row)
    }

    pub fn remove_where(&mut self, unwanted: impl Fn(&R) -> bool) {
        let keys: Vec<_> = self.all().filter(|row| unwanted(row)).map(R::key).collect();
        for key in keys {
            self.remove(&key);
        }
    }

    /// Leaves these as the only rows of those sources. A row that stays keeps its selection and mark.
    pub fn replace(&mut self, sources: &[String], rows: impl IntoIterator<Item = R>, arrived: Now) {
        let mut leaving: Vec<bool> = (self.rows.iter())
            .map(|held| held.as_ref().is_some_and(|(row, _)| sources.iter().any(|source| source == row.source())))
            .collect();
        let rows = rows.into_iter();
        self.listing.make_room(rows.size_hint().0);
        for row in rows {
            if let Some(leaves) = leaving.get_mut(self.place(row, arrived).0) {
                *leaves = false;
            }
        }
        for slot in (0..leaving.len()).filter(|&slot| leaving[slot]) {
            if let Some(row) = self.remove_slot(slot) {
                self.listing.remove(&row.key());
            }
        }
    }
}
