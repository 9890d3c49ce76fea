//! A session lifecycle engine for AI agents that run unattended.

mod agent;
mod alerts;
mod config;
mod console;
mod engine;
mod crontab;
mod export;
mod home;
mod keeper;
mod metrics;
mod model;
mod net;
mod os;
mod runner;
mod service;
mod snapshot;
mod sources;

/// The whole of the `unstuck-keeper` program.
#[doc(hidden)]
pub fn keeper_main() -> std::process::ExitCode {
    keeper::main()
}
