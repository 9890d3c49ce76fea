//! Passes on to the fleet's thread what the engine holds and wants.

use std::collections::BTreeSet;

use tokio::sync::watch;

use crate::engine::{Engine, Finished};
use crate::model::{Asks, ListedHold, Token};

/// A box whose store fails must not hold up the others.
pub(super) struct AsksChannel {
    pub may_have_changed: bool,
    sender: watch::Sender<Option<Asks>>,
    /// Holds that the store still has, although their holders were seen gone.
    released: BTreeSet<Token>,
}

impl AsksChannel {
    pub fn new(sender: watch::Sender<Option<Asks>>) -> Self {
        Self { may_have_changed: true, sender, released: BTreeSet::new() }
    }

    pub fn after_commit(&mut self, engine: &Engine, has_written: bool, store_fails: bool) {
        let may_have_changed = std::mem::take(&mut self.may_have_changed) || has_written;
        // Once they have been passed on, they are kept up to date, in case `[fleet]` is taken out and put back.
        if may_have_changed && (engine.is_in_fleet() || self.sender.borrow().is_some()) {
            let mut asks = engine.asks();
            self.released.retain(|token| asks.holds.iter().any(|hold| hold.token == *token));
            if store_fails {
                asks.withdraw();
            }
            self.send(asks);
        }
    }

    /// `wanted` is what the commit would have led to. It still lists a guard that a retry is to have.
    pub fn after_failed_commit(&mut self, wanted: &Asks, orphaned: &[Token], ended: &[Finished]) {
        let Some(mut asks) = self.sender.borrow().clone() else { return };
        let is_gone = |hold: &&ListedHold| {
            let has_ended = ended.iter().any(|run| hold.terms.holder.run == Some(run.id.to_string()));
            (has_ended || orphaned.contains(&hold.token)) && wanted.holds.iter().all(|kept| kept.token != hold.token)
        };
        self.released.extend(asks.holds.iter().filter(is_gone).map(|hold| hold.token));
        asks.withdraw();
        self.send(asks);
    }

    fn send(&self, mut asks: Asks) {
        asks.holds.retain(|hold| !self.released.contains(&hold.token));
        if self.sender.borrow().as_ref() != Some(&asks) {
            self.sender.send_replace(Some(asks));
        }
    }
}
