//! Starts and ends processes. Each run has a `keeper` process; the `runner` is the engine's client of the keepers.

pub(crate) mod keeper;
pub(crate) mod runner;
