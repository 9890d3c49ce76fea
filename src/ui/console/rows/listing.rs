//! The order, filter, selection and marks of one view, whatever its rows are.
//!
//! A row is an index into parallel arrays, with a search text and an integer rank for each column. An update moves only
//! the rows that changed, and sorting compares only integers.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use super::{Filter, Key};

/// A sort key. Lower comes first, and rows of equal rank are sorted by name.
pub(super) type Rank = u128;
pub(super) type RowIndex = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Visibility {
    Shown,
    FilteredOut,
    Vacant,
}

#[derive(Default)]
pub(in crate::ui::console) struct Listing {
    indices: HashMap<Key, RowIndex>,
    vacant: Vec<RowIndex>,
    keys: Vec<Key>,
    texts: Vec<Box<str>>,
    /// Indexed by column, then by row.
    ranks: Vec<Vec<Rank>>,
    visibility: Vec<Visibility>,
    /// Rows whose position in the lists below is out of date until `refresh`.
    changed: Vec<RowIndex>,
    by_name: Vec<RowIndex>,
    sorted: Vec<RowIndex>,
    shown: Vec<RowIndex>,
    filter: Filter,
    column: usize,
    reversed: bool,
    cursor: usize,
    /// The row that the cursor sticks to. `None` until the operator moves it, which keeps the cursor at the top.
    tracked: Option<Key>,
    first_on_screen: usize,
    pub marks: BTreeSet<Key>,
}

impl Listing {
    pub(super) fn index_of(&self, key: &Key) -> Option<RowIndex> {
        self.indices.get(key).copied()
    }

    /// Reserves room for this many rows in total. Growing step by step would rehash every key many times.
    pub(super) fn reserve(&mut self, rows: usize) {
        self.indices.reserve(rows.saturating_sub(self.indices.len()));
    }

    pub(super) fn put(&mut self, key: Key, text: Box<str>, ranks: &[Rank]) -> RowIndex {
        self.ranks.resize_with(ranks.len(), Vec::new);
        let index = self.index_of(&key).unwrap_or_else(|| self.allocate_index(key));
        self.visibility[index] = if self.filter.matches(&text) { Visibility::Shown } else { Visibility::FilteredOut };
        self.texts[index] = text;
        self.ranks.iter_mut().zip(ranks).for_each(|(column, rank)| column[index] = *rank);
        self.changed.push(index);
        index
    }

    fn allocate_index(&mut self, key: Key) -> RowIndex {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.keys.push(Key::default());
            self.texts.push(Box::default());
            self.visibility.push(Visibility::Vacant);
            self.ranks.iter_mut().for_each(|column| column.push(0));
            self.keys.len() - 1
        });
        self.indices.insert(key.clone(), index);
        self.keys[index] = key;
        index
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<RowIndex> {
        let index = self.indices.remove(key)?;
        self.marks.remove(key);
        self.visibility[index] = Visibility::Vacant;
        self.vacant.push(index);
        self.changed.push(index);
        Some(index)
    }

    /// Moves the selection and the mark from one row to another.
    pub(super) fn move_selection(&mut self, from: &Key, to: &Key) {
        if self.tracked.as_ref() == Some(from) {
            self.tracked = Some(to.clone());
        }
        if self.marks.remove(from) {
            self.marks.insert(to.clone());
        }
    }

    /// Sorts the changed rows into place. Returns whether there were any.
    pub(super) fn refresh(&mut self) -> bool {
        if self.changed.is_empty() {
            return false;
        }
        let mut is_changed = vec![false; self.keys.len()];
        let mut changed = std::mem::take(&mut self.changed);
        changed.retain(|&index| {
            !std::mem::replace(&mut is_changed[index], true) && self.visibility[index] != Visibility::Vacant
        });
        let by_name = |a: RowIndex, b: RowIndex| (&self.texts[a], a).cmp(&(&self.texts[b], b));
        merge(&mut self.by_name, &mut changed, &is_changed, by_name);
        if changed.len() > self.by_name.len() / 8 {
            self.sort();
        } else {
            let ranks = &self.ranks[self.column];
            merge(&mut self.sorted, &mut changed, &is_changed, |a, b| {
                ranks[a].cmp(&ranks[b]).then_with(|| by_name(a, b))
            });
        }
        self.update_shown();
        true
    }

    fn sort(&mut self) {
        let Some(ranks) = self.ranks.get(self.column) else { return };
        let mut ranked: Vec<_> = self.by_name.iter().map(|&index| (ranks[index], index)).collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        self.sorted.clear();
        self.sorted.extend(ranked.iter().map(|&(_, index)| index));
    }

    fn update_shown(&mut self) {
        self.shown.clear();
        self.shown.extend(self.sorted.iter().filter(|&&index| self.visibility[index] == Visibility::Shown));
        if self.reversed {
            self.shown.reverse();
        }
        if let Some(tracked) = &self.tracked {
            let position = self.index_of(tracked).and_then(|index| self.shown.iter().position(|&shown| shown == index));
            self.select(position.unwrap_or(self.cursor));
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: Filter) {
        self.refresh();
        for (visibility, text) in self.visibility.iter_mut().zip(&self.texts) {
            if *visibility != Visibility::Vacant {
                *visibility = if filter.matches(text) { Visibility::Shown } else { Visibility::FilteredOut };
            }
        }
        self.filter = filter;
        let tracked = self.tracked.as_ref().and_then(|key| self.index_of(key));
        if tracked.is_none_or(|index| self.visibility[index] != Visibility::Shown) {
            self.tracked = None;
            self.cursor = 0;
        }
        self.update_shown();
    }

    /// The column, and whether its order is reversed.
    pub fn sort_order(&self) -> (usize, bool) {
        (self.column, self.reversed)
    }

    pub fn set_sort_order(&mut self, column: usize, reversed: bool) {
        self.refresh();
        self.reversed = reversed;
        if std::mem::replace(&mut self.column, column) != column {
            self.sort();
        }
        self.update_shown();
    }

    pub fn total(&self) -> usize {
        self.indices.len()
    }

    pub fn shown(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.shown.iter().map(|&index| &self.keys[index])
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn selected(&self) -> Option<&Key> {
        self.shown.get(self.cursor).map(|&index| &self.keys[index])
    }

    pub fn select(&mut self, position: usize) {
        self.cursor = position.min(self.shown.len().saturating_sub(1));
        self.tracked = self.selected().cloned();
    }

    /// Scrolls just enough to keep the cursor within `height` rows. Returns the position of the first row on screen.
    pub fn scroll(&mut self, height: usize) -> usize {
        let first = self.first_on_screen.min(self.cursor).max((self.cursor + 1).saturating_sub(height));
        self.first_on_screen = first.min(self.shown.len().saturating_sub(height));
        self.first_on_screen
    }

    pub fn window(&self, first: usize, height: usize) -> impl Iterator<Item = &Key> {
        self.shown.get(first..).unwrap_or_default().iter().take(height).map(|&index| &self.keys[index])
    }
}

/// Removes the changed rows from `order`, and inserts those that still exist at their new positions.
fn merge(
    order: &mut Vec<RowIndex>,
    changed: &mut [RowIndex],
    is_changed: &[bool],
    compare: impl Fn(RowIndex, RowIndex) -> Ordering,
) {
    order.retain(|&index| !is_changed[index]);
    changed.sort_unstable_by(|&a, &b| compare(a, b));
    let mut end = order.len();
    order.resize(end + changed.len(), 0);
    for (before, &index) in changed.iter().enumerate().rev() {
        let position = order[..end].partition_point(|&other| compare(other, index).is_lt());
        order.copy_within(position..end, position + before + 1);
        order[position + before] = index;
        end = position;
    }
}
