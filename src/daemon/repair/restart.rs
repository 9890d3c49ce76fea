//! Runs the user's restart command, and waits for the gateway to come back.

use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::model::{Error, Launch, Result, Span, text};
use crate::os;
use crate::sources::Provider;
use crate::supervisor::runner;

const TIMEOUT: Span = Span::secs(180);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A gateway can look well for a moment as it is killed.
const GOOD_READINGS: u32 = 5;

/// The command is never signalled, since it may itself be the new gateway.
pub(super) async fn restart(launch: &Launch, source: &dyn Provider, log: &Path) -> Result<String> {
    let exit = start(launch, log).map_err(Error::context("the restart command can't start"))?;
    let failure = async {
        match exit.await {
            Ok(status) if !status.success() => status,
            _ => std::future::pending().await,
        }
    };
    let began = os::now().awake;
    tokio::select! {
        () = until_back(source) => Ok(format!("restarted the gateway, which was back after {}", os::now().awake.since(began))),
        status = failure => Err(Error::failed(format!("the restart command ended with {status}{}", last_words(log)))),
        () = tokio::time::sleep(TIMEOUT.into()) => {
            Err(Error::failed(format!("the gateway is not back {TIMEOUT} after the restart command{}", last_words(log))))
        }
    }
}

fn start(launch: &Launch, log: &Path) -> std::io::Result<oneshot::Receiver<ExitStatus>> {
    let (program, arguments) = launch.command.split_first().ok_or_else(|| std::io::Error::other("it is empty"))?;
    // A new file, since an earlier command may still write to the old one.
    os::replace_file(log, b"")?;
    let output = File::options().append(true).open(log)?;
    let mut command = Command::new(program);
    // The engine found the gateway through its own variables, so the command needs them to reach the same one.
    command.args(arguments).current_dir(&launch.cwd).env_clear().envs(runner::own_environment().0).envs(&launch.env);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    let mut child = os::spawn_detached(&mut command)?;
    let (exited, exit) = oneshot::channel();
    std::thread::Builder::new()
        .name("restart".to_owned())
        .spawn(move || child.wait().map(|status| exited.send(status)))?;
    Ok(exit)
}

async fn until_back(source: &dyn Provider) {
    let mut in_a_row = 0;
    while in_a_row < GOOD_READINGS {
        tokio::time::sleep(CHECK_EVERY).await;
        let rows = source.snapshot().await;
        let is_well = rows.sources.iter().any(|row| row.ok && row.outage.is_none() && row.running == Some(true));
        in_a_row = if is_well { in_a_row + 1 } else { 0 };
    }
}

fn last_words(log: &Path) -> String {
    const MAX_COLUMNS: usize = 300;
    let output = std::fs::read(log).unwrap_or_default();
    let output = String::from_utf8_lossy(&output);
    let line = output.lines().rfind(|line| !line.trim().is_empty());
    line.map(|line| format!(": {}", text::fit(line, MAX_COLUMNS))).unwrap_or_default()
}
