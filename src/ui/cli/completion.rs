//! Shell completion. The shell calls this program to get the names of sessions, reminders and locks.

use clap_complete::CompletionCandidate;

use super::output;
use crate::model::{Error, Result, Snapshot};
use crate::os::Home;
use crate::sources;

/// Set by the completion script when it calls back.
pub(super) const VARIABLE: &str = "UNSTUCK_COMPLETE";

/// Reads the store, since completing a word must not start an engine.
fn names(pick: fn(Snapshot) -> Vec<String>) -> Vec<CompletionCandidate> {
    let typed_home = std::env::args_os().skip_while(|word| word != "--home").nth(1);
    let rows = Home::locate(typed_home.as_ref().map(AsRef::as_ref))
        .and_then(|home| sources::read_store(&home, |view| Ok(view.snapshot())));
    rows.map(pick).unwrap_or_default().into_iter().map(CompletionCandidate::new).collect()
}

pub(super) fn sessions() -> Vec<CompletionCandidate> {
    names(|rows| rows.sessions.into_iter().map(|row| row.name).collect())
}

pub(super) fn reminders() -> Vec<CompletionCandidate> {
    names(|rows| rows.reminders.into_iter().map(|row| row.name).collect())
}

pub(super) fn locks() -> Vec<CompletionCandidate> {
    names(|rows| rows.locks.into_iter().map(|row| row.name).collect())
}

pub(super) fn print_script(shell: &str) -> Result<()> {
    let shells = clap_complete::env::Shells::builtins();
    let completer =
        shells.completer(shell).ok_or_else(|| Error::invalid(format!("there is no completion for {shell}")))?;
    let mut script = Vec::new();
    completer
        .write_registration(VARIABLE, "unstuck", "unstuck", "unstuck", &mut script)
        .map_err(Error::context("can't write the script"))?;
    output::write(&String::from_utf8_lossy(&script))
}
