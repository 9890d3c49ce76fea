//! For a system whose sessions share one process: whether that process has failed, and whether a turn in it is stuck.

mod health;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod turns;

pub use health::{Diagnosis, OUT_OF_USE_AFTER, Unanswered, has_run_lately, is_stopped, process_since};
pub use turns::{Retry, Turn, Turns, Wait};
