//! The rows of one kind, each with its time of arrival, from which its current ages are computed.

use std::collections::{BTreeSet, HashMap};

use super::Key;
use super::listing::{Listing, RowIndex};
use super::ranking::TableRow;
use crate::model::Now;

pub(super) struct RowTable<R> {
    pub listing: Listing,
    rows: Vec<Option<(R, Now)>>,
    by_session: HashMap<Key, BTreeSet<RowIndex>>,
}

impl<R> Default for RowTable<R> {
    fn default() -> Self {
        Self { listing: Listing::default(), rows: Vec::new(), by_session: HashMap::new() }
    }
}

impl<R: TableRow> RowTable<R> {
    pub fn get(&self, key: &Key) -> Option<&(R, Now)> {
        self.rows[self.listing.index_of(key)?].as_ref()
    }

    pub fn all(&self) -> impl Iterator<Item = &R> {
        self.rows.iter().flatten().map(|(row, _)| row)
    }

    pub fn of_session(&self, session: &Key) -> impl Iterator<Item = &(R, Now)> {
        self.by_session.get(session).into_iter().flatten().filter_map(|&index| self.rows[index].as_ref())
    }

    /// Returns the row that it replaces.
    pub fn put(&mut self, row: R, arrived: Now) -> Option<R> {
        self.insert(row, arrived).1
    }

    fn insert(&mut self, row: R, arrived: Now) -> (RowIndex, Option<R>) {
        let index = self.listing.put(row.key(), row.search_text(), &row.ranks(arrived.awake));
        if index == self.rows.len() {
            self.rows.push(None);
        }
        let replaced = self.remove_at(index);
        if let Some(session) = row.session_key() {
            self.by_session.entry(session).or_default().insert(index);
        }
        self.rows[index] = Some((row, arrived));
        (index, replaced)
    }

    pub fn remove(&mut self, key: &Key) -> Option<R> {
        let index = self.listing.remove(key)?;
        self.remove_at(index)
    }

    fn remove_at(&mut self, index: RowIndex) -> Option<R> {
        let (row, _) = self.rows[index].take()?;
        if let Some(session) = row.session_key()
            && let Some(indices) = self.by_session.get_mut(&session)
            && indices.remove(&index)
            && indices.is_empty()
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

    /// Replaces all rows of `sources` with `rows`. A row that stays keeps its selection and mark.
    pub fn replace(&mut self, sources: &[String], rows: impl IntoIterator<Item = R>, arrived: Now) {
        let mut is_obsolete: Vec<bool> = (self.rows.iter())
            .map(|stored| stored.as_ref().is_some_and(|(row, _)| sources.iter().any(|source| source == row.source())))
            .collect();
        let rows = rows.into_iter();
        self.listing.reserve(rows.size_hint().0);
        for row in rows {
            if let Some(obsolete) = is_obsolete.get_mut(self.insert(row, arrived).0) {
                *obsolete = false;
            }
        }
        for index in (0..is_obsolete.len()).filter(|&index| is_obsolete[index]) {
            if let Some(row) = self.remove_at(index) {
                self.listing.remove(&row.key());
            }
        }
    }
}
