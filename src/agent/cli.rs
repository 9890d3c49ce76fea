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
    /// These match the process's directory and start time, but may belong to another process.
    Likely(Vec<String>),
}

/// One agent CLI. Every `root` parameter is the folder that [`Cli::root`] returned.
pub(crate) trait Cli: Sync {
    fn name(&self) -> &'static str;

    /// The names that its program has in a command line.
    fn programs(&self) -> &'static [&'static str];

    /// Substrings that identify the paths of the CLI's own state and log files.
    fn own_paths(&self) -> &'static [&'static str];

    /// What a user of `--max-cost` should know. `None` if it reports its cost as it goes.
    fn cost_warning(&self) -> Option<&'static str>;

    /// Whether, with these arguments, it waits for another message after each result.
    fn is_interactive(&self, _argv: &[String]) -> bool {
        false
    }

    /// Parses a line of its JSON stream. `is_known` means that the CLI has already given a session id in this output.
    /// Until then the match is stricter, so that another program's JSON is not mistaken for it.
    fn read_stream<'a>(&self, json: &'a Json, is_known: bool) -> Option<Line<'a>>;

    /// Parses a line of plain text that it prints, with or without its stream.
    fn read_text<'a>(&self, _line: &'a str) -> Option<Event<'a>> {
        None
    }

    /// The CLI's data folder. `folder` looks up a variable of the run's environment as a path.
    fn root(&self, folder: &dyn Fn(&str) -> Option<PathBuf>) -> Option<PathBuf>;

    fn sessions(&self, root: &Path, process: &AgentProcess) -> Sessions;

    /// Searches for the file in which it records a session. The id is safe to put in a path.
    fn find_transcript(&self, root: &Path, session: &str) -> Option<PathBuf>;

    /// The files beside a transcript in which that session's subagents write.
    fn subagent_transcripts(&self, _transcript: &Path, _session: &str) -> Vec<PathBuf> {
        Vec::new()
    }

    /// If its transcript does not, a turn is over once the model has answered with text and no call.
    fn records_end_of_turn(&self) -> bool {
        true
    }

    /// Whether, when it is asked to exit in the middle of a turn, it removes that turn from its conversation.
    fn forgets_turn_on_signal(&self) -> bool {
        false
    }

    /// The process that has the session open, for a CLI that does not itself refuse to open a session twice.
    fn holder(&self, _root: &Path, _session: &str) -> Option<u32> {
        None
    }

    /// Arguments that continue `session` with `message`. Of `arguments`, the flags are kept and the prompt is not.
    fn resume_arguments(&self, arguments: &[String], session: &str, message: &str) -> Vec<String>;

    /// The flags with which it runs without a terminal, and prints its stream.
    fn headless_arguments(&self) -> &'static [&'static str];

    /// The argument that, followed by an id, opens that session in a terminal.
    fn open_argument(&self) -> &'static str;

    /// Reads a line of a transcript. `json` is null if the line is not an object.
    fn read_transcript<'a>(&self, line: &'a str, json: &'a Json, session: &str) -> Line<'a>;
}
