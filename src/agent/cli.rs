//! The interface that each agent CLI implements.

use std::path::{Path, PathBuf};

use super::event::{Event, Line};
use super::json::Json;
use crate::model::Timestamp;

/// A running agent CLI.
#[derive(Debug, Clone)]
pub(crate) struct AgentProcess {
    pub pid: u32,
    pub started_at: Timestamp,
    pub cwd: PathBuf,
    pub open_files: Vec<PathBuf>,
}

/// The ids of the sessions that a process works on.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Sessions {
    Certain(Vec<String>),
    /// They are from the same directory and time, and may be another process's.
    Likely(Vec<String>),
}

/// `root` is always the folder that `root` gave.
pub(crate) trait Cli: Sync {
    fn name(&self) -> &'static str;

    /// The names that its program has in a command line.
    fn programs(&self) -> &'static [&'static str];

    /// Parts of the paths of its own bookkeeping.
    fn own_paths(&self) -> &'static [&'static str];

    /// What a user of `--max-cost` should know. `None` if it reports its cost as it goes.
    fn cost_warning(&self) -> Option<&'static str>;

    /// Whether, with these arguments, it waits for another message after each result.
    fn is_interactive(&self, _argv: &[String]) -> bool {
        false
    }

    /// `is_known` says that it has already named its session in this output. Until then a line must have more of
    /// its usual shape, so that no other program's JSON is taken for it.
    fn read_stream<'a>(&self, json: &'a Json, is_known: bool) -> Option<Line<'a>>;

    /// A line of plain text that it prints, with or without its stream.
    fn read_text<'a>(&self, _line: &'a str) -> Option<Event<'a>> {
        None
    }

    /// Where it keeps its files. `folder` gives the path in a variable of the run's environment.
    fn root(&self, folder: &dyn Fn(&str) -> Option<PathBuf>) -> Option<PathBuf>;

    fn sessions(&self, root: &Path, process: &AgentProcess) -> Sessions;

    /// Searches for the file in which it records a session. The id is safe to put in a path.
    fn find_transcript(&self, root: &Path, session: &str) -> Option<PathBuf>;

    /// The files beside a transcript in which that session's subagents write.
    fn subagent_transcripts(&self, _transcript: &Path, _session: &str) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Reads a line of a transcript. `json` is null if the line is not an object.
    fn read_transcript<'a>(&self, line: &'a str, json: &'a Json, session: &str) -> Line<'a>;
}
