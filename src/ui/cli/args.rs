//! The arguments and help text that several commands share.

use std::path::PathBuf;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::completion;
use crate::sources::{ADAPTERS, SourceFlag};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Globals {
    /// The engine's folder [default: $UNSTUCK_HOME, else ~/.local/state/unstuck]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Refuse every change
    #[arg(long, global = true)]
    pub read_only: bool,
    /// The source to look at or act on, when a name is in several
    #[arg(long, global = true, value_name = "SOURCE")]
    pub on: Option<String>,
    #[arg(long, global = true, value_name = "KIND=PATH_OR_URL", help = source_help())]
    pub source: Vec<SourceFlag>,
}

#[derive(Args)]
pub(super) struct SessionName {
    /// The session: its exact name, else ignoring case, else by slug
    #[arg(value_name = "NAME", add = ArgValueCandidates::new(completion::sessions))]
    pub name: String,
}

/// Formats the example at the end of a command's help.
pub(super) fn example(lines: &str) -> String {
    lines.lines().fold("Example:".to_owned(), |text, line| format!("{text}\n  {line}"))
}

fn source_help() -> String {
    let [others @ .., last] = ADAPTERS.each_ref().map(|system| system.kind);
    format!(
        "Attach to {} or {last} by its state folder, to a remote box, or to a fleet by the file with its URL",
        others.join(", ")
    )
}
