//! Drives the engine: one task that steps it, commits its output and dispatches its effects.

mod actions;
mod beats;
mod driver;
mod handle;
mod maintenance;
mod processes;
mod provider;
mod requests;
mod starts;
mod view;

pub(crate) use driver::start;
pub(crate) use handle::{Caller, Handle};
pub(crate) use maintenance::maintain;
pub(crate) use requests::Until;
pub(crate) use view::{View, look};
