//! The real binaries, end to end, each test in a scratch home of its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod agents;
mod agmsg;
mod alerts;
mod api;
mod config;
mod console;
mod container;
mod crashes;
mod dsh;
mod engine;
mod faults;
mod five_failures;
mod flags;
mod fleet;
mod found;
mod hermes;
mod import;
mod inbox;
mod input;
mod layers;
mod limits;
mod locks;
mod monitoring;
mod netclaw;
mod openclaw;
mod picture;
mod readme;
mod real_agents;
mod releases;
mod reminders;
mod remote;
mod renames;
mod resume;
mod runs;
mod stale_locks;
mod storage;
mod support;
mod unkillable;
mod verdicts;
