//! Helpers for the adapters' actions.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::model::{Error, Millis, ProcessId, Result};
use crate::os::{self, Member};
use crate::supervisor::keeper::Termination;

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

pub const TERM_GRACE: Millis = Millis::secs(5);

/// Ends the processes that `list` gives for these roots, and returns once they are gone.
pub fn end_trees(
    mut roots: Vec<ProcessId>,
    mut termination: Termination,
    list: impl Fn(&[ProcessId]) -> Vec<Member>,
) -> Result<()> {
    termination.kill_by(os::awake() + TERM_GRACE);
    loop {
        let mut tree = list(&roots);
        if tree.is_empty() {
            return Ok(());
        }
        // Parents first, so that a shell does not go on to its next command.
        tree.sort_by_key(|member| member.id.start);
        roots = tree.iter().map(|member| member.id.clone()).collect();
        if let Some(pids) = termination.signal_tree(&tree) {
            return Err(Error::failed(format!("pids {pids:?} are still there after KILL")));
        }
        std::thread::sleep(termination.next_check().since(os::awake()).into());
    }
}
