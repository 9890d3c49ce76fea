//! Shows that the store or its copy is failing, and finds out when it works again.

use super::task::Driver;
use crate::engine::{ENGINE, Engine};
use crate::model::{Awake, Error, Span};
use crate::os;
use crate::store::{Store, StoreError};

const CHECK_EVERY: Span = Span::secs(2);

impl Driver {
    /// Never, while all is well.
    pub(super) fn next_store_check(&self) -> Awake {
        if self.warnings.store.is_some() || !self.store.has_copy() { self.store_check_at } else { Awake::NEVER }
    }

    pub(super) fn check_store(&mut self) {
        if self.next_store_check() > os::awake() {
            return;
        }
        if (self.warnings.store.is_none() || self.test_store()) && !self.store.has_copy() {
            self.renew_copy();
        }
        self.store_check_at = os::awake() + CHECK_EVERY;
    }

    /// Whether the store takes a write. Damage does not heal, so a write that misses it proves nothing.
    pub(super) fn test_store(&mut self) -> bool {
        if !Store::is_suspect(&self.home) {
            match self.store.test_write() {
                Ok(()) => self.note_store_works(),
                Err(cause) => drop(self.note_store_failure(&cause)),
            }
        }
        self.warnings.store.is_none()
    }

    pub(super) fn renew_copy(&mut self) {
        let problem = self.store.renew_copy(&self.home).err().map(|error| error.message);
        if self.warnings.copy != problem {
            self.warnings.copy = problem;
            self.publish_source();
        }
    }

    pub(super) fn note_store_failure(&mut self, cause: &StoreError) -> Error {
        let error = Error::failed(format!("the store can't record changes: {}", cause.with_advice()));
        if matches!(cause, StoreError::Damaged(_)) {
            Store::mark_suspect(&self.home);
        }
        let warning = Some(format!("{error}; kills still work, but nothing starts"));
        if self.warnings.store != warning {
            tracing::error!("{error}");
            self.warnings.store = warning;
            self.store_check_at = os::awake() + CHECK_EVERY;
            self.publish_source();
        }
        error
    }

    pub(super) fn note_store_works(&mut self) {
        if self.warnings.store.take().is_some() {
            self.asks.may_have_changed = true;
            self.engine.step(os::now(), ENGINE, Engine::record_kept_verdicts);
            self.publish_source();
        }
    }
}
