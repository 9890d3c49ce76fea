//! Drives the engine: one task that steps it, commits its output and dispatches its effects.

mod actions;
mod beats;
mod handle;
mod maintenance;
mod processes;
mod provider;
mod requests;
mod starts;
mod task;

pub(crate) use handle::{Caller, Handle};
pub(crate) use maintenance::maintain;
pub(crate) use requests::AwaitedPhase;
pub(crate) use task::start;
