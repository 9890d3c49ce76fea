//! The list of agent CLIs.

mod claude;
pub(crate) mod codex;
mod gemini;
mod opencode;

use super::cli::Cli;
use super::event::Line;
use super::json::Json;

pub(crate) const CLAUDE: &dyn Cli = &claude::Claude;
pub(crate) const CODEX: &dyn Cli = &codex::Codex;
pub(crate) const GEMINI: &dyn Cli = &gemini::Gemini;
pub(crate) const OPENCODE: &dyn Cli = &opencode::Opencode;
pub(crate) const CLIS: [&dyn Cli; 4] = [CLAUDE, CODEX, GEMINI, OPENCODE];

pub(crate) fn named(name: &str) -> Option<&'static dyn Cli> {
    CLIS.into_iter().find(|cli| cli.name() == name)
}

/// Reads a line of any CLI's stream. `known` is the CLI that last named a session in the same output.
pub(crate) fn read_stream<'a>(json: &'a Json, known: Option<&dyn Cli>) -> Option<(&'static dyn Cli, Line<'a>)> {
    let is_known = |cli: &dyn Cli| known.is_some_and(|known| known.name() == cli.name());
    let strictly = |cli: &'static dyn Cli| Some((cli, cli.read_stream(json, false)?));
    // A script may run several CLIs, so every strict match is tried before the known CLI's lenient one.
    CLIS.into_iter().find_map(strictly).or_else(|| {
        let cli = CLIS.into_iter().find(|cli| is_known(*cli))?;
        Some((cli, cli.read_stream(json, true)?))
    })
}
