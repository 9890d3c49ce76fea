//! What the adapters' actions share.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::model::{Error, Result};

/// Pins an action to a session that has no run, so that it can't end one that starts later.
pub const NO_RUN: &str = "none";
const ACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Looks until an action's effect is seen. If it never is, the error says `unseen`.
pub fn await_effect<T>(unseen: impl Display, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + ACTION_TIMEOUT;
    loop {
        match look() {
            Some(seen) => return Ok(seen),
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            None => return Err(Error::failed(format!("{unseen} after {}s", ACTION_TIMEOUT.as_secs()))),
        }
    }
}
