//! Helpers for the adapters' actions.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::model::{Error, Result};

/// The run id for an action that was previewed while its session had no run, so that it can't end a run that starts
/// later.
pub const NO_RUN: &str = "none";
const ACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Polls `check` until it returns `Some`. On a time-out, the error starts with `timeout_message`.
pub fn await_effect<T>(timeout_message: impl Display, mut check: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + ACTION_TIMEOUT;
    loop {
        match check() {
            Some(value) => return Ok(value),
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            None => return Err(Error::failed(format!("{timeout_message} after {}s", ACTION_TIMEOUT.as_secs()))),
        }
    }
}
