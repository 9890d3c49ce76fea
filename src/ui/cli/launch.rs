//! The flags that `run` and `remind` share, and the capture of the caller's directory and environment.

use std::path::PathBuf;

use clap::Args;

use super::output;
use crate::model::{ByteSize, Dollars, Error, Launch, Leftovers, LimitsPatch, Result, Span, TokenCount};
use crate::os;
use crate::supervisor::runner;

#[derive(Args)]
#[command(next_help_heading = "Limits (500ms, 90s, 17m, 1h30m or never)")]
pub(super) struct LimitArgs {
    /// Flag the run as stuck after this long with no progress [default: 10m]
    #[arg(long, value_name = "D")]
    stall: Option<Span>,
    /// End a silent run in which nothing moves after this much more; never leaves it to you [default: 10m]
    #[arg(long, value_name = "D")]
    auto_kill: Option<Span>,
    /// End the run at this age [default: 1h for a reminder's run, else never]
    #[arg(long, value_name = "D")]
    timeout: Option<Span>,
    /// End a run that has been stuck this long, even one that is busy or looping [default: never]
    #[arg(long, value_name = "D")]
    max_stuck: Option<Span>,
    /// End a run whose agents have used more tokens, retries included: 500k, 2M [default: never]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_tokens: Option<TokenCount>,
    /// End a run whose agents report a higher cost, retries included: 5, 0.25 [default: never]
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    max_cost: Option<Dollars>,
    /// End a run whose processes hold more memory: 512MB, 2GiB [default: never]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    max_memory: Option<ByteSize>,
    /// Wait this long between TERM and KILL [default: 5s]
    #[arg(long, value_name = "D")]
    term_grace: Option<Span>,
    /// Repeat a run that failed or timed out this many times, with back-off [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Make a retry continue the agent's conversation, instead of starting from its prompt
    #[arg(long)]
    resume: bool,
    /// Undo an earlier --resume, or one from the config
    #[arg(long, conflicts_with = "resume")]
    no_resume: bool,
    /// Hold this lock for the whole run; can be repeated; fleet:NAME is one lock for a whole fleet
    #[arg(long, value_name = "NAME")]
    lock: Vec<String>,
    /// Flag a lock held this long; if set, end the run once another waits for it [default: 15m]
    #[arg(long, value_name = "D")]
    max_hold: Option<Span>,
    /// End a run that has waited this long for a person, a lock or a set time [default: 24h]
    #[arg(long, value_name = "D")]
    max_wait: Option<Span>,
    /// In a fleet: once this box is silent this long, let another take over, so two may run [default: never]
    #[arg(long, value_name = "D")]
    takeover: Option<Span>,
    /// Count growth of this file as progress; can be repeated
    #[arg(long, value_name = "FILE")]
    watch_file: Vec<PathBuf>,
    /// Add the KEY=value lines of this file to the environment, read at each start
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// Give the command a terminal, for a program that buffers its output or needs one
    #[arg(long)]
    tty: bool,
    /// Undo an earlier --tty, or one from the config
    #[arg(long, conflicts_with = "tty")]
    no_tty: bool,
    /// What happens to processes that outlive the command [default: end]
    #[arg(long, value_name = "POLICY")]
    leftovers: Option<Leftovers>,
}

fn absolute(path: PathBuf) -> Result<String> {
    let path = std::path::absolute(&path).map_err(Error::context(format!("can't use the path {path:?}")))?;
    path.into_os_string().into_string().map_err(|path| Error::invalid(format!("the path {path:?} is not UTF-8")))
}

/// Checks a `--watch-file` path. A file that can never grow would get a healthy run ended as silent.
fn watch_file_path(path: PathBuf) -> Result<String> {
    if path.is_dir() {
        return Err(Error::invalid(format!(
            "--watch-file {} is a folder; name a file that the run writes",
            path.display()
        )));
    }
    let is_pattern = path.to_string_lossy().contains(['*', '?']);
    let path = absolute(path)?;
    let file = std::path::Path::new(&path);
    if !file.exists() && (is_pattern || !file.parent().is_some_and(std::path::Path::exists)) {
        output::notice(format!(
            "--watch-file {path} is taken as written, with no ~ or pattern, and does not exist yet"
        ));
    }
    Ok(path)
}

impl LimitArgs {
    /// Validates all that it can without the engine, so that invalid arguments never start one.
    pub fn with_command(self, command: Vec<String>) -> Result<(Option<Launch>, LimitsPatch)> {
        let watch_files: Vec<_> = self.watch_file.into_iter().map(watch_file_path).collect::<Result<_>>()?;
        let limits = LimitsPatch {
            stall: self.stall,
            auto_kill: self.auto_kill,
            timeout: self.timeout,
            term_grace: self.term_grace,
            max_hold: self.max_hold,
            max_wait: self.max_wait,
            retries: self.retries,
            locks: Some(self.lock).filter(|locks| !locks.is_empty()),
            watch_files: Some(watch_files).filter(|files| !files.is_empty()),
            env_file: self.env_file.map(absolute).transpose()?,
            max_stuck: self.max_stuck,
            takeover: self.takeover,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            max_memory: self.max_memory,
            tty: (self.tty || self.no_tty).then_some(self.tty),
            leftovers: self.leftovers,
            resume: (self.resume || self.no_resume).then_some(self.resume),
        };
        limits.check()?;
        if command.is_empty() {
            return Ok((None, limits));
        }
        Ok((Some(launch_from_caller(command, limits.env_file.as_deref())?), limits))
    }
}

/// The command with the caller's directory, environment and attributes. Fails if it could not be started.
pub(super) fn launch_from_caller(command: Vec<String>, env_file: Option<&str>) -> Result<Launch> {
    let cwd = absolute(std::env::current_dir().map_err(Error::context("can't tell the current directory"))?)?;
    let (env, left_out) = runner::own_environment();
    for key in left_out {
        output::notice(format!("the variable {key:?} is not UTF-8, so a run does not get it"));
    }
    let launch = Launch { command, cwd, env, attributes: os::own_attributes() };
    launch.check()?;
    runner::check(&launch, env_file)?;
    Ok(launch)
}
