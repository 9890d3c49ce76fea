//! The real binaries, end to end, each test in a scratch home of its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod agents;
mod api;
mod crashes;
mod engine;
mod five_failures;
mod inbox;
mod input;
mod locks;
mod openclaw;
mod reminders;
mod runs;
mod storage;
mod support;
