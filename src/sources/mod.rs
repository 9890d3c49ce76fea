//! Adapters that turn other agent systems into our rows. Their files are read, never edited.

mod agmsg;
mod dsh;
mod files;
mod findings;
mod http;
mod netclaw;
mod openclaw;
mod source;
mod sqlite;
mod tail;
#[cfg(test)]
mod testing;
mod websocket;

pub(crate) use source::{Source, SourceSpec};

/// Reads one variable of the environment.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A system that we can attach to.
pub(crate) struct System {
    pub kind: &'static str,
    /// Its installations on this box: a name for each source, and its state folder.
    pub discover: fn(Env) -> Vec<(String, std::path::PathBuf)>,
    pub open: fn(SourceSpec) -> Box<dyn Source>,
}

pub(crate) static SYSTEMS: [System; 4] = [
    System { kind: "openclaw", discover: openclaw::discover, open: openclaw::open },
    System { kind: "netclaw", discover: netclaw::discover, open: netclaw::open },
    System { kind: "dsh", discover: dsh::discover, open: dsh::open },
    System { kind: "agmsg", discover: agmsg::discover, open: agmsg::open },
];
