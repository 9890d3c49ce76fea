//! The sources of rows. Each other agent system has an adapter here, which reads its files and never edits them. The
//! `hub` merges their rows with those of our own engine.

mod agmsg;
mod diff;
mod discovery;
mod dsh;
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

pub(crate) use discovery::{KINDS, REMOTE, SourceFlag, other_sources};
pub(crate) use hub::Hub;
pub(crate) use provider::{ActionLog, Provider, unreadable};
pub(crate) use replica::{Replica, SourceRows, Timestamped};
pub(crate) use saved::SavedSnapshot;
pub(crate) use source::{Source, SourceSpec};
pub(crate) use view::{View, Warnings, read_store};

/// Reads one variable of the environment.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How one kind of system is found and opened.
pub(crate) struct Adapter {
    pub kind: &'static str,
    /// Finds the installations on this box. Returns a source name and a state folder for each.
    pub discover: fn(Env) -> Vec<(String, std::path::PathBuf)>,
    pub open: fn(SourceSpec) -> Box<dyn Source>,
}

pub(crate) static ADAPTERS: [Adapter; 4] = [
    Adapter { kind: "openclaw", discover: openclaw::discover, open: openclaw::open },
    Adapter { kind: "netclaw", discover: netclaw::discover, open: netclaw::open },
    Adapter { kind: "dsh", discover: dsh::discover, open: dsh::open },
    Adapter { kind: "agmsg", discover: agmsg::discover, open: agmsg::open },
];
