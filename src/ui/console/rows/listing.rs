//! The order, filter, selection and marks of one view, whatever its rows are.
//!
//! A row is a slot with a search text and an integer rank for each column. A change moves only the
//! rows that changed, and a new sort compares only integers.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use super::{Filter, Key};

/// Lower comes first. Equal ranks are in the order of their names.
pub(super) type Rank = u128;
pub(super) type RowSlot = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Visibility {
    Shown,
    FilteredOut,
    Vacant,
}

#[derive(Default)]
pub(in crate::ui::console) struct Listing {
    slots: HashMap<Key, RowSlot>,
    vacant: Vec<RowSlot>,
    keys: Vec<Key>,
    texts: Vec<Box<str>>,
    /// By column, then by slot.
    ranks: Vec<Vec<Rank>>,
    visibility: Vec<Visibility>,
    /// Slots whose place in the orders below is out of date until `settle`.
    changed: Vec<RowSlot>,
    by_name: Vec<RowSlot>,
    sorted: Vec<RowSlot>,
    shown: Vec<RowSlot>,
    filter: Filter,
    column: usize,
    reversed: bool,
    cursor: usize,
    /// The row that the operator moved to. Until then the cursor stays at the top.
    followed: Option<Key>,
    first_on_screen: usize,
    pub marks: BTreeSet<Key>,
}

impl Listing {
    pub(super) fn slot(&self, key: &Key) -> Option<RowSlot> {
        self.slots.get(key).copied()
    }

    /// For this many rows in all. Growing step by step would hash every key again and again.
    pub(super) fn make_room(&mut self, rows: usize) {
        self.slots.reserve(rows.saturating_sub(self.slots.len()));
    }

    pub(super) fn put(&mut self, key: Key, text: Box<str>, ranks: &[Rank]) -> RowSlot {
        self.ranks.resize_with(ranks.len(), Vec::new);
        let slot = self.slot(&key).unwrap_or_else(|| self.allocate_slot(key));
        self.visibility[slot] = if self.filter.matches(&text) { Visibility::Shown } else { Visibility::FilteredOut };
        self.texts[slot] = text;
        self.ranks.iter_mut().zip(ranks).for_each(|(column, rank)| column[slot] = *rank);
        self.changed.push(slot);
        slot
    }

    fn allocate_slot(&mut self, key: Key) -> RowSlot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.keys.push(Key::default());
            self.texts.push(Box::default());
            self.visibility.push(Visibility::Vacant);
            self.ranks.iter_mut().for_each(|column| column.push(0));
            self.keys.len() - 1
        });
        self.slots.insert(key.clone(), slot);
        self.keys[slot] = key;
        slot
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<RowSlot> {
        let slot = self.slots.remove(key)?;
        self.marks.remove(key);
        self.visibility[slot] = Visibility::Vacant;
        self.vacant.push(slot);
        self.changed.push(slot);
        Some(slot)
    }

    /// Hands the selection and the mark of one row to another.
    pub(super) fn redirect(&mut self, from: &Key, to: &Key) {
        if self.followed.as_ref() == Some(from) {
            self.followed = Some(to.clone());
        }
        if self.marks.remove(from) {
            self.marks.insert(to.clone());
        }
    }

    /// Puts the rows that changed in their places. Returns whether there were any.
    pub(super) fn settle(&mut self) -> bool {
        if self.changed.is_empty() {
            return false;
        }
        let mut is_changed = vec![false; self.keys.len()];
        let mut changed = std::mem::take(&mut self.changed);
        changed.retain(|&slot| {
            !std::mem::replace(&mut is_changed[slot], true) && self.visibility[slot] != Visibility::Vacant
        });
        let by_name = |a: RowSlot, b: RowSlot| (&self.texts[a], a).cmp(&(&self.texts[b], b));
        merge(&mut self.by_name, &mut changed, &is_changed, by_name);
        if changed.len() > self.by_name.len() / 8 {
            self.sort();
        } else {
            let ranks = &self.ranks[self.column];
            merge(&mut self.sorted, &mut changed, &is_changed, |a, b| {
                ranks[a].cmp(&ranks[b]).then_with(|| by_name(a, b))
            });
        }
        self.show();
        true
    }

    fn sort(&mut self) {
        let Some(ranks) = self.ranks.get(self.column) else { return };
        let mut ranked: Vec<_> = self.by_name.iter().map(|&slot| (ranks[slot], slot)).collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        self.sorted.clear();
        self.sorted.extend(ranked.iter().map(|&(_, slot)| slot));
    }

    fn show(&mut self) {
        self.shown.clear();
        self.shown.extend(self.sorted.iter().filter(|&&slot| self.visibility[slot] == Visibility::Shown));
        if self.reversed {
            self.shown.reverse();
        }
        if let Some(followed) = &self.followed {
            let place = self.slot(followed).and_then(|slot| self.shown.iter().position(|&shown| shown == slot));
            self.select(place.unwrap_or(self.cursor));
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: Filter) {
        self.settle();
        for (visibility, text) in self.visibility.iter_mut().zip(&self.texts) {
            if *visibility != Visibility::Vacant {
                *visibility = if filter.matches(text) { Visibility::Shown } else { Visibility::FilteredOut };
            }
        }
        self.filter = filter;
        let followed = self.followed.as_ref().and_then(|key| self.slot(key));
        if followed.is_none_or(|slot| self.visibility[slot] != Visibility::Shown) {
            self.followed = None;
            self.cursor = 0;
        }
        self.show();
    }

    /// The column, and whether its order is reversed.
    pub fn order(&self) -> (usize, bool) {
        (self.column, self.reversed)
    }

    pub fn set_order(&mut self, column: usize, reversed: bool) {
        self.settle();
        self.reversed = reversed;
        if std::mem::replace(&mut self.column, column) != column {
            self.sort();
        }
        self.show();
    }

    pub fn total(&self) -> usize {
        self.slots.len()
    }

    pub fn shown(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.shown.iter().map(|&slot| &self.keys[slot])
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn selected(&self) -> Option<&Key> {
        self.shown.get(self.cursor).map(|&slot| &self.keys[slot])
    }

    pub fn select(&mut self, place: usize) {
        self.cursor = place.min(self.shown.len().saturating_sub(1));
        self.followed = self.selected().cloned();
    }

    /// Scrolls no more than it takes to have the cursor among `height` rows. Returns the place of the first.
    pub fn scroll(&mut self, height: usize) -> usize {
        let first = self.first_on_screen.min(self.cursor).max((self.cursor + 1).saturating_sub(height));
        self.first_on_screen = first.min(self.shown.len().saturating_sub(height));
        self.first_on_screen
    }

    pub fn window(&self, first: usize, height: usize) -> impl Iterator<Item = &Key> {
        self.shown.get(first..).unwrap_or_default().iter().take(height).map(|&slot| &self.keys[slot])
    }
}

/// Takes the changed slots out of `order`, and puts those that remain back where they now belong.
fn merge(
    order: &mut Vec<RowSlot>,
    changed: &mut [RowSlot],
    is_changed: &[bool],
    compare: impl Fn(RowSlot, RowSlot) -> Ordering,
) {
    order.retain(|&slot| !is_changed[slot]);
    changed.sort_unstable_by(|&a, &b| compare(a, b));
    let mut end = order.len();
    order.resize(end + changed.len(), 0);
    for (before, &slot) in changed.iter().enumerate().rev() {
        let place = order[..end].partition_point(|&other| compare(other, slot).is_lt());
        order.copy_within(place..end, place + before + 1);
        order[place + before] = slot;
        end = place;
    }
}
