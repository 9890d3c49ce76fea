//! Every command. Help, completions and the man page come from here.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::args::{Globals, SessionName, example};
use super::token::TokenCommand;
use super::{act, engine, events, export, fleet, hook, inbox, lock, logs, remind, run, run_report, service};
use crate::model::{Name, Span};

/// See what is stuck among unattended AI-agent sessions, and fix it with one key
///
/// With no command, it opens the console.
#[derive(Parser)]
#[command(name = "unstuck", version, max_term_width = 100)]
#[command(after_help = example("unstuck demo\nunstuck remind add feed-sync --every 30m --stall 5m -- ./sync.sh\nunstuck"))]
pub(super) struct Cli {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Option<Command>,
}

// Deferred, since building the flags of every command takes longer than most commands run.
#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Open the console on a scratch home in which real processes misbehave
    #[command(after_help = example("unstuck demo"))]
    Demo,
    /// Open a saved snapshot in the console, read-only
    #[command(after_help = example("unstuck open incident.json"))]
    Open {
        /// A snapshot in JSON
        file: PathBuf,
    },
    /// Start a run, creating or updating its session
    #[command(after_help = example("unstuck run triage --stall 5m --lock repo -- claude -p 'triage new issues' --output-format stream-json --verbose"))]
    Run(run::RunArgs),
    /// Add and manage reminders
    #[command(subcommand, after_help = example("unstuck remind add feed-sync --every 30m -- ./sync.sh"))]
    Remind(remind::RemindCommand),
    /// List sessions, what needs attention first
    #[command(after_help = example("unstuck ls --json | jq .counts"))]
    Ls,
    /// List locks, with their age against maxHold
    #[command(after_help = example("unstuck locks"))]
    Locks,
    /// Show one session: why it is stuck, what it blocks, its limits and its past runs
    #[command(after_help = example("unstuck show feed-sync"))]
    Show(SessionName),
    /// Print the output of a session's latest run
    #[command(after_help = example("unstuck logs feed-sync -f"))]
    Logs(logs::LogsArgs),
    /// Print what happened, and who did it
    #[command(after_help = example("unstuck events -f"))]
    Events(events::EventsArgs),
    #[command(flatten)]
    Act(act::ActCommand),
    /// Rename a session, during a run too
    #[command(after_help = example("unstuck rename lead 'team lead'"))]
    Rename {
        #[command(flatten)]
        session: SessionName,
        /// Its new name
        #[arg(value_name = "NEW")]
        to: Name,
    },
    /// Report old history and idle sessions, or remove them
    #[command(after_help = example("unstuck prune --older-than 7d --apply"))]
    Prune {
        /// The age past which things go [default: the config's retention.history, 30d]
        #[arg(long, value_name = "D")]
        older_than: Option<Span>,
        /// Remove them; without this, nothing is changed
        #[arg(long)]
        apply: bool,
    },
    /// Run a command while holding a lock, like flock(1)
    #[command(after_help = example("unstuck lock feed.db --max-hold 5m -- ./migrate.sh"))]
    Lock(lock::LockArgs),
    #[command(flatten)]
    RunReport(run_report::RunReportCommand),
    /// Put a message in a session's inbox
    #[command(after_help = example("unstuck send lead 'the build is green'"))]
    Send {
        #[command(flatten)]
        session: SessionName,
        /// The message, or - to read it from standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Stream a session's messages, a line each
    #[command(after_help = example("unstuck watch lead --owner $CLAUDE_PID\nunstuck watch lead --check"))]
    Watch(inbox::WatchArgs),
    /// Print the messages that wait, and mark them as delivered
    #[command(after_help = example("unstuck inbox lead"))]
    Inbox {
        #[command(flatten)]
        session: SessionName,
        /// Leave them waiting
        #[arg(long)]
        peek: bool,
    },
    /// Hand waiting messages to an agent at the end of its turn, if no watcher is armed
    #[command(after_help = example("unstuck hook claude --session lead"))]
    Hook(hook::HookArgs),
    /// Write the whole snapshot
    #[command(after_help = example("unstuck export --format md -o incident.md"))]
    Export(export::ExportArgs),
    /// Print one line for a monitoring system, and exit 0 (fine), 1 (warning), 2 (critical) or 3 (unknown)
    #[command(after_help = example("unstuck check || echo 'needs a look'"))]
    Check,
    /// Say what was found on this box, and what is wrong
    #[command(after_help = example("unstuck doctor"))]
    Doctor,
    /// Run the engine in the foreground, without a screen
    #[command(after_help = example("unstuck serve"))]
    Serve(engine::ServeArgs),
    /// Stop the engine, leaving runs alone
    #[command(after_help = example("unstuck stop"))]
    Stop,
    /// Hand over to an engine of this binary, leaving runs alone
    #[command(after_help = example("unstuck restart"))]
    Restart,
    /// Manage the tokens that let others use this engine's TCP port
    #[command(subcommand, after_help = example("unstuck token add prometheus"))]
    Token(TokenCommand),
    /// Set up and look after the PostgreSQL database that several boxes share
    #[command(subcommand, after_help = example("unstuck fleet ls"))]
    Fleet(fleet::FleetCommand),
    /// Answer another box's remote source, on standard input and output
    #[command(hide = true)]
    Bridge,
    /// Start a background engine if there is none
    #[command(hide = true)]
    StartEngine,
    /// Start the next background engine, once standard input closes
    #[command(hide = true)]
    Restarter,
    /// Set up a systemd unit, so that the engine comes back after a reboot and outlives a logout
    #[command(subcommand, after_help = example("unstuck service install"))]
    Service(service::ServiceCommand),
    /// Copy the store and the config into a new folder, which can be used as a home
    #[command(after_help = example("unstuck backup /var/backups/unstuck-monday"))]
    Backup {
        /// A folder that is empty or does not exist
        folder: PathBuf,
    },
    /// Print a script that sets up completion, of session names too
    #[command(after_help = example("source <(unstuck completions bash)"))]
    Completions {
        /// The shell
        #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
        shell: String,
    },
    /// Print the man page
    #[command(after_help = example("unstuck man | man -l -"))]
    Man,
}
