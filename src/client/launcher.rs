//! Finds, starts and stops the background engine of a home.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::{Connection, EngineRecord, wire};
use crate::model::{EngineInfo, Error, ErrorKind, HOLDER_ENV_PREFIX, Result};
use crate::os;
use crate::os::Home;

const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(3);
/// Before another engine is started in place of one that was killed while it started.
const PAUSE_AFTER_KILL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Started {
    Now,
    Before,
}

/// Connects to the home's engine. `None` if none is running.
pub(crate) async fn running_engine(home: &Home) -> Result<Option<(Connection, EngineInfo)>> {
    let request = async {
        let connection = Connection::local(home)?;
        let info = connection.get(wire::ENGINE, &()).await?;
        Ok((connection, info))
    };
    let hung =
        |_| Error::failed(format!("the engine of {} does not answer; is its process stopped?", home.path().display()));
    match timeout(ANSWER_TIMEOUT, request).await.map_err(hung)? {
        Err(Error { kind: ErrorKind::Unavailable, .. }) => Ok(None),
        Err(error @ Error { kind: ErrorKind::Forbidden, .. }) => home.check_owner().and(Err(error)),
        answer => answer.map(Some),
    }
}

/// Starts a background engine if none runs, and returns once one answers. One that replaces a crashed background engine
/// gets its flags.
pub(crate) async fn ensure_engine(home: &Home) -> Result<(Connection, EngineInfo, Started)> {
    ensure_engine_with(home, &flags_to_inherit(home)).await
}

/// Like `ensure_engine`, but the engine gives up if a stop has come meanwhile.
pub(super) async fn replace_crashed(home: &Home) -> Result<()> {
    let flags = [flags_to_inherit(home), vec!["--after-crash".to_owned()]].concat();
    ensure_engine_with(home, &flags).await.map(drop)
}

fn flags_to_inherit(home: &Home) -> Vec<String> {
    EngineRecord::read(home).filter(|record| record.is_background).map(|record| record.flags).unwrap_or_default()
}

/// `flags` are for `serve`.
pub(crate) async fn ensure_engine_with(home: &Home, flags: &[String]) -> Result<(Connection, EngineInfo, Started)> {
    let began = Instant::now();
    let mut child = None::<Child>;
    while began.elapsed() < TIMEOUT {
        if let Some((connection, info)) = running_engine(home).await? {
            let is_ours = child.as_ref().is_some_and(|child| child.id() == info.pid);
            // It has lost the election, and would otherwise take over if the winner were stopped at once.
            if let Some(loser) = child.as_mut().filter(|_| !is_ours) {
                let _ = loser.kill().and_then(|()| loser.wait());
            }
            let started = if is_ours { Started::Now } else { Started::Before };
            return Ok((connection.restarting_after_crash(home), info, started));
        }
        match child.as_mut().map(Child::try_wait) {
            Some(Ok(None)) => {}
            _ if home.has_engine() => child = None,
            None => child = Some(spawn(home, flags)?),
            Some(Ok(Some(status))) if status.code().is_none() => {
                child = None;
                sleep(PAUSE_AFTER_KILL).await;
            }
            Some(_) => return Err(startup_error(home)),
        }
        sleep(POLL).await;
    }
    Err(startup_timeout_error(home))
}

/// Starts an engine as a fresh command does, if the last one crashed. One that was stopped stays stopped.
pub(super) async fn restart_if_crashed(home: &Home) {
    if !home.has_engine() && EngineRecord::read(home).is_some() && check_can_start(home).is_ok() {
        let _ = tokio::process::Command::from(own_command(home, "start-engine")).status().await;
    }
}

/// This program again, with no input or output.
pub(super) fn own_command(home: &Home, subcommand: &str) -> Command {
    let mut command = Command::new(os::own_executable());
    command.arg("--home").arg(home.path()).arg(subcommand).current_dir(home.path());
    // If a lock holder starts the engine, ending that holder must not end the engine and its keepers too.
    for (key, _) in std::env::vars_os().filter(|(key, _)| key.to_string_lossy().starts_with(HOLDER_ENV_PREFIX)) {
        command.env_remove(key);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Waits for an engine that another process is starting.
pub(crate) async fn await_engine(home: &Home) -> Result<EngineInfo> {
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        if let Some((_, info)) = running_engine(home).await? {
            return Ok(info);
        }
        sleep(POLL).await;
    }
    Err(startup_timeout_error(home))
}

fn startup_timeout_error(home: &Home) -> Error {
    Error::failed(format!("the engine did not answer within {}s; see {}", TIMEOUT.as_secs(), home.logs().display()))
}

pub(crate) fn check_can_start(home: &Home) -> Result<()> {
    if std::env::var_os("UNSTUCK_RUN").is_some() {
        return Err(Error::unavailable(
            "no engine is started inside a run, since it would end with it; run `unstuck serve` outside",
        ));
    }
    home.check_owner()
}

fn spawn(home: &Home, flags: &[String]) -> Result<Child> {
    check_can_start(home)?;
    home.create()?;
    let write_error = || Error::context(format!("can't write the home {}", home.path().display()));
    let errors = os::private_file().truncate(true).open(home.start_errors()).map_err(write_error())?;
    let mut command = own_command(home, "serve");
    command.args(["--quiet", "--background"]).args(flags).stderr(errors);
    os::spawn_detached(&mut command).map_err(Error::context("can't start the engine"))
}

fn startup_error(home: &Home) -> Error {
    let stderr = std::fs::read_to_string(home.start_errors()).unwrap_or_default();
    match stderr.lines().next_back() {
        Some(line) => Error::failed(line.trim_start_matches("unstuck: ")),
        None => Error::failed(format!(
            "the engine stopped as it started, and could not say why; is the disk of {} full?",
            home.path().display()
        )),
    }
}

/// Stops the engine, and waits until another could start. `None` if none was running.
pub(crate) async fn stop_engine(home: &Home) -> Result<Option<EngineInfo>> {
    let began = Instant::now();
    let mut stopped = None::<EngineInfo>;
    while home.has_engine() || stopped.is_none() {
        match running_engine(home).await? {
            // A service manager, or a command, has already started the next one.
            Some((_, info))
                if stopped
                    .as_ref()
                    .is_some_and(|stopped| (stopped.pid, stopped.started_at) != (info.pid, info.started_at)) =>
            {
                break;
            }
            Some((connection, info)) => {
                // It may close the connection before it answers.
                let _ = connection.post::<EngineInfo>(wire::STOP, &wire::Empty {}).await;
                stopped = Some(info);
            }
            None if !home.has_engine() => break,
            None => {}
        }
        if began.elapsed() > TIMEOUT {
            return Err(Error::failed(format!("the engine did not stop within {}s", TIMEOUT.as_secs())));
        }
        sleep(POLL).await;
    }
    Ok(stopped)
}
