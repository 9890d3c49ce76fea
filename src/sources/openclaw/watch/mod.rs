//! What the files can't show: whether the gateway answers, and whether a quiet run is working.

mod health;
mod judge;
mod probe;
mod streams;
mod tools;

pub(super) use health::{Health, HealthCheck};
pub(super) use judge::{Judge, Verdict};
