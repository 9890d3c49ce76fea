//! Finds the tmux pane of a process, reads it, and types into it.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use super::prompt::typed_text;
use crate::model::{Error, Pane, ProcessId, Result};
use crate::os;

const TIMEOUT: Duration = Duration::from_secs(3);
const FACTS: &str = "#{pane_tty}\t#{pane_in_mode}#{pane_synchronized}#{pane_input_off}\t#{cursor_y}\t#{pane_title}";

/// Runs a program, and returns what it printed.
pub(super) async fn output_of(program: &str, arguments: &[&str], timeout: Duration) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(timeout, command.output()).await;
    let output = output.map_err(|_| Error::unavailable(format!("{program} did not answer")))?;
    let output = output.map_err(Error::context(format!("can't run {program}")))?;
    if !output.status.success() {
        return Err(Error::failed(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs a command on the pane's server. `-u` keeps tmux from replacing characters when the locale is not UTF-8.
pub(crate) async fn command(pane: &Pane, arguments: &[&str]) -> Result<String> {
    output_of("tmux", &[&["-u", "-S", &pane.socket], arguments].concat(), TIMEOUT).await
}

/// The pane that the variables `TMUX` and `TMUX_PANE` name.
pub(crate) fn pane_in(env: impl Fn(&str) -> Option<String>) -> Option<Pane> {
    let id = env("TMUX_PANE").filter(|id| id.strip_prefix('%').is_some_and(|number| number.parse::<u32>().is_ok()))?;
    // The socket's path is followed by the server's pid and a session's number.
    Some(Pane { socket: env("TMUX")?.rsplitn(3, ',').nth(2)?.to_owned(), id })
}

/// A pane that was just seen to hold a process.
pub(super) struct HeldPane {
    pub address: Pane,
    pub title: String,
    takes_keys: bool,
    cursor_row: i64,
}

/// Fails unless what is typed in the pane goes to this process. A variable alone may have been inherited.
pub(super) fn pane_of(process: &ProcessId) -> Result<HeldPane> {
    let address = pane_in(|name| os::environment_variable(process.pid, name));
    let address = address.ok_or_else(|| Error::refused("its terminal is not a tmux pane"))?;
    let facts = run(&address, &["display-message", "-p", "-t", &address.id, FACTS])?;
    let moved = || Error::refused(format!("it is not in the foreground of tmux pane {}", address.id));
    let [terminal, modes, cursor_row, title] = facts.splitn(4, '\t').collect::<Vec<_>>()[..] else {
        return Err(moved());
    };
    if os::foreground_terminal(process.pid) != Some(PathBuf::from(terminal))
        || os::identify(process.pid).as_ref() != Ok(process)
    {
        return Err(moved());
    }
    let cursor_row = cursor_row.parse().map_err(|_| moved())?;
    Ok(HeldPane { title: title.trim().to_owned(), takes_keys: modes == "000", cursor_row, address })
}

fn run(pane: &Pane, arguments: &[&str]) -> Result<String> {
    os::runtime()?.block_on(command(pane, arguments))
}

impl HeldPane {
    /// Fails unless keys would reach the agent alone, with `expected` typed at its prompt. In a dialog there is no
    /// prompt, which is allowed only if `may_be_in_dialog`.
    pub fn check_prompt(&self, expected: &str, may_be_in_dialog: bool) -> Result<()> {
        let id = &self.address.id;
        if !self.takes_keys {
            return Err(Error::refused(format!("tmux pane {id} is in copy mode, synchronized or closed to input")));
        }
        let [first, last] = [self.cursor_row - 1, self.cursor_row + 1].map(|row| row.to_string());
        let rows = run(&self.address, &["capture-pane", "-p", "-e", "-t", id, "-S", &first, "-E", &last])?;
        match typed_text(&rows) {
            Some(typed) if typed == expected => Ok(()),
            None if may_be_in_dialog => Ok(()),
            Some(_) => Err(Error::refused(format!("someone has typed text in tmux pane {id}"))),
            None => Err(Error::refused(format!("tmux pane {id} does not show an empty prompt"))),
        }
    }

    /// Takes the arguments of `send-keys`.
    pub fn send(&self, keys: &[&str]) -> Result<()> {
        run(&self.address, &[&["send-keys", "-t", &self.address.id], keys].concat()).map(drop)
    }
}
