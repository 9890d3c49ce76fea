//! Starts and ends processes. Each run has a `keeper` process, and the `runner` is the engine's side of them.

pub(crate) mod keeper;
pub(crate) mod runner;
