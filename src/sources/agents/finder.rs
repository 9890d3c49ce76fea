//! What each agent CLI must tell of its sessions.

use std::path::Path;

use super::tmux;
use super::transcript::Transcript;
use super::turn::Turn;
use crate::agent::{Cli, Delay, Tokens};
use crate::model::{Pane, ProcessId, Timestamp};
use crate::os::Signal;
use crate::sources::support::warnings::Warnings;

/// A session, before its transcript is read.
#[derive(Debug, Clone, Default)]
pub(super) struct Found {
    pub id: String,
    /// `None` until its first prompt, and for a session that is not saved.
    pub transcript: Option<Transcript>,
    /// When its transcript was last written. It may be out of date while the session is open.
    pub modified: Timestamp,
    pub holder: Holder,
    pub directory: Option<String>,
    pub name: Option<String>,
    /// Its tokens and cost, for a CLI that keeps the totals itself.
    pub spend: Option<(Tokens, f64)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) enum Holder {
    #[default]
    Nobody,
    Process(ProcessId, Mode),
    /// It may be open. The text says why that can't be told.
    Unknown(String),
}

/// How a session's process runs, which decides how it can be steered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Mode {
    Terminal,
    /// It exits after one turn.
    Headless,
    /// A program sends it messages.
    Sdk,
    /// A job of `claude --bg`, with its id.
    BackgroundJob(String),
    /// A thread of Codex's daemon, which other sessions share.
    Daemon,
    /// Any other process that sessions share, such as an editor's server.
    Server,
}

/// What an open session is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Status {
    Idle,
    /// Idle, with a command in the background.
    Background,
    Working,
    /// It asks to make the call that it is at.
    AsksPermission,
    /// It waits for a person for another reason, such as a question.
    Asks(String),
    /// It is in a turn, and the text says what can't be told.
    Unclear(String),
}

pub(super) struct Retry {
    pub at: Timestamp,
    pub why: String,
    pub delay: Delay,
}

pub(super) trait FinderKind: Finder + 'static {
    /// The name of the CLI, which is also the kind of its source.
    const CLI: &'static str;

    fn new(root: &Path) -> Self;
}

pub(super) trait Finder: Send {
    fn cli(&self) -> &'static dyn Cli;

    /// The sessions that are open, and those that were written to after `since`. It may answer from a cache.
    fn find(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<Found>;

    /// If the CLI does not, a terminal can have a session open with no sign of it until the next prompt.
    fn records_pid(&self) -> bool {
        true
    }

    /// Makes the next `find` look at everything again.
    fn clear_cache(&mut self);

    /// `turn` is the latest in the session's transcript. Also returns when the status began, if the CLI says.
    fn status(&mut self, found: &Found, turn: Option<&Turn>) -> (Status, Option<Timestamp>);

    /// The session's latest retry of the API, for a CLI that records those outside the transcript.
    fn latest_retry(&mut self, _session: &str) -> Option<Retry> {
        None
    }

    /// The processes that show a shared process's sessions, and keep connections to it alive.
    fn terminals(&self) -> Vec<u32> {
        Vec::new()
    }

    /// The tmux pane that shows the session.
    fn pane(&mut self, found: &Found) -> Option<Pane> {
        let Holder::Process(process, Mode::Terminal) = &found.holder else { return None };
        tmux::pane_of(process).ok().map(|pane| pane.address)
    }

    /// How often Escape must be pressed to end a turn in a terminal.
    fn escapes_to_interrupt(&self) -> usize {
        1
    }

    /// The signal on which a headless process saves its conversation and exits.
    fn headless_signal(&self) -> Signal {
        Signal::Interrupt
    }
}

impl Found {
    pub fn process(&self) -> Option<&ProcessId> {
        if let Holder::Process(process, _) = &self.holder { Some(process) } else { None }
    }

    pub fn mode(&self) -> Option<&Mode> {
        if let Holder::Process(_, mode) = &self.holder { Some(mode) } else { None }
    }

    /// The turn, if the session's present process is in it. An earlier process may have died in the middle of one.
    pub fn current_turn<'a>(&self, turn: Option<&'a Turn>) -> Option<&'a Turn> {
        let started_at = crate::os::started_at(self.process()?).unwrap_or_default();
        turn.filter(|turn| turn.end.is_none() && turn.moved_at >= started_at)
    }
}
