//! The real binaries, end to end, each test in a scratch home of its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod agents;
mod runs;
mod support;
