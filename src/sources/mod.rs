//! Adapters that turn other agent systems into our rows. Their files are read, never edited.

mod acting;
mod agmsg;
mod dsh;
mod files;
mod http;
mod loose_json;
mod netclaw;
mod openclaw;
mod silence;
mod source;
mod sqlite;
mod system;
mod tail;
#[cfg(test)]
mod testing;
mod warnings;
mod websocket;
mod words;

pub(crate) use source::{Source, SourceSpec};

/// Reads one variable of the environment.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How one kind of system is found and opened.
pub(crate) struct Adapter {
    pub kind: &'static str,
    /// Its installations on this box: a name for each source, and its state folder.
    pub discover: fn(Env) -> Vec<(String, std::path::PathBuf)>,
    pub open: fn(SourceSpec) -> Box<dyn Source>,
}

pub(crate) static SYSTEMS: [Adapter; 4] = [
    Adapter { kind: "openclaw", discover: openclaw::discover, open: openclaw::open },
    Adapter { kind: "netclaw", discover: netclaw::discover, open: netclaw::open },
    Adapter { kind: "dsh", discover: dsh::discover, open: dsh::open },
    Adapter { kind: "agmsg", discover: agmsg::discover, open: agmsg::open },
];
