//! The async runtime, of which each long-lived thread has its own.

use tokio::runtime::{Builder, Runtime};

use crate::model::{Error, Result};

/// A runtime that runs its tasks on the calling thread.
pub(crate) fn runtime() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().map_err(Error::context("can't set up I/O and timers"))
}
