//! The sources of rows. Each other agent system has an adapter here, which reads its files and never edits them. The
//! `hub` merges their rows with those of our own engine.

mod agents;
mod agmsg;
mod diff;
mod discovery;
mod dsh;
mod hermes;
mod hub;
mod netclaw;
mod openclaw;
mod pending;
mod polled;
mod provider;
mod replica;
mod saved;
mod source;
mod support;
#[cfg(test)]
mod testing;
mod view;

use std::time::Duration;

pub(crate) use agents::tmux;
pub(crate) use diff::changes;
pub(crate) use discovery::{KINDS, REMOTE, SourceFlag, data_dir, other_sources, repairs};
pub(crate) use hub::Hub;
pub(crate) use provider::{LocalEngine, Provider, unreadable};
pub(crate) use replica::{Replica, SourceRows, Timestamped};
pub(crate) use saved::SavedSnapshot;
pub(crate) use source::{Source, SourceSpec};
pub(crate) use view::{View, Warnings, read_store};

/// The variables by which systems are found and reached.
pub(crate) const VARIABLES: [&str; 14] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "XDG_DATA_HOME",
    "OPENCLAW_HOME",
    "OPENCLAW_STATE_DIR",
    "OPENCLAW_CONFIG_PATH",
    "OPENCLAW_GATEWAY_PORT",
    "OPENCLAW_GATEWAY_TOKEN",
    "OPENCLAW_GATEWAY_PASSWORD",
    "HERMES_HOME",
    "NETCLAW_HOME",
    "DSH_HOME",
    "AGMSG_STORAGE_PATH",
];

/// Reads one variable of the environment.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How one kind of system is found and opened.
pub(crate) struct Adapter {
    pub kind: &'static str,
    /// Finds the installations on this box. Returns a source name and a state folder for each.
    pub discover: fn(Env) -> Vec<(String, std::path::PathBuf)>,
    pub open: fn(SourceSpec) -> Box<dyn Source>,
    pub read_every: Duration,
}

impl Adapter {
    const fn new(
        kind: &'static str,
        discover: fn(Env) -> Vec<(String, std::path::PathBuf)>,
        open: fn(SourceSpec) -> Box<dyn Source>,
    ) -> Self {
        Self { kind, discover, open, read_every: Duration::from_secs(2) }
    }
}

pub(crate) static ADAPTERS: [Adapter; 9] = [
    agents::CLAUDE,
    agents::CODEX,
    agents::GEMINI,
    agents::OPENCODE,
    Adapter::new("openclaw", openclaw::discover, openclaw::open),
    Adapter::new("hermes", hermes::discover, hermes::open),
    Adapter::new("netclaw", netclaw::discover, netclaw::open),
    Adapter::new("dsh", dsh::discover, dsh::open),
    Adapter::new("agmsg", agmsg::discover, agmsg::open),
];
