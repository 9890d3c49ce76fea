//! A session lifecycle engine for AI agents that run unattended.
//!
//! [`Host`] runs the engine inside your program, and [`Client`] talks to any engine. A gateway registers each
//! of its runs and keeps the [`RunHandle`], which ends the run and frees its locks when it is dropped.
//!
//! ```no_run
//! # async fn example() -> unstuck::Result<()> {
//! let client = unstuck::Client::from_env()?;
//! let run = client.register(&unstuck::Registration::new("chat 1")).await?;
//! run.lock("transcript").await?;
//! run.beat(Some("answering")).await?;
//! run.end(Ok(())).await
//! # }
//! ```

// Much of the lower layers is used only by the command line and the console.
#![cfg_attr(not(feature = "ui"), allow(dead_code, unused_imports))]

mod agent;
mod client;
mod config;
mod daemon;
mod engine;
mod export;
mod fleet;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod model;
mod os;
mod sources;
mod store;
mod supervisor;
#[cfg(feature = "ui")]
mod ui;
mod verdict;

pub use client::{Client, RunHandle};
pub use daemon::Host;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use fuzz::targets as fuzz_targets;
pub use model::{
    Action, Agent, BoxRow, BoxState, Counts, Done, Error, ErrorKind, Event, EventKind, LastRun, LimitsPatch, LockRow,
    LockState, Millis, Outage, OutageKind, Outcome, Phase, Presence, Registration, ReminderRow, Result, RunId, RunRow,
    SessionRow, SessionState, Slot, SlotResult, Snapshot, SourceRow, Span, StuckCause, StuckReason, Timestamp, Token,
    UnlockMode, WatcherRow, WatcherState,
};

/// The entry point of the `unstuck-keeper` program.
#[doc(hidden)]
pub fn keeper_main() -> std::process::ExitCode {
    supervisor::keeper::main()
}

/// The entry point of the `unstuck` program.
#[cfg(feature = "ui")]
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    ui::cli::main()
}
