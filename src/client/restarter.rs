//! The restarter: a process that waits for a background engine to die, and then starts the next one.

use std::convert::Infallible;
use std::io::{self, Read};
use std::process::{Child, Stdio};
use std::time::Duration;

use super::EngineRecord;
use super::launcher::{self, own_command};
use crate::os::{self, Home};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(4);
const REPLACE_INTERVAL: Duration = Duration::from_secs(1);

/// The engine's side. Dropping it ends the restarter.
pub(crate) struct Restarter {
    home: Home,
    child: Option<Child>,
}

impl Restarter {
    pub fn start(home: &Home) -> Self {
        let mut command = own_command(home, "restarter");
        let child = os::spawn_detached(command.stdin(Stdio::piped()));
        let child = child.inspect_err(|cause| tracing::warn!("can't start the restarter: {cause}")).ok();
        Self { home: home.clone(), child }
    }

    /// Starts another whenever this one has died, or could not start.
    pub async fn keep_alive(&mut self) -> Infallible {
        loop {
            let next_try = tokio::time::sleep(REPLACE_INTERVAL);
            if let Some(process) = self.child.as_ref().and_then(|child| os::identify(child.id()).ok()) {
                os::wait_for_exit(&process).await;
            }
            next_try.await;
            *self = Self::start(&self.home);
        }
    }

    /// Tells the restarter that this engine is over, and leaves it to start the next.
    pub fn hand_over(mut self) {
        self.child = None;
    }
}

impl Drop for Restarter {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// The restarter's side. Its standard input closes when the engine dies.
pub(crate) async fn restart_after_crash(home: &Home) {
    let _ = io::stdin().read_to_end(&mut Vec::new());
    let Some(crashed) = EngineRecord::read(home) else { return };
    // The next engine overwrites that file.
    if home.start_errors().metadata().is_ok_and(|file| file.len() > 0) {
        let _ = std::fs::rename(home.start_errors(), home.logs().join("crash.txt"));
    }
    for failures in crashed.crashes_in_a_row() - 1..u32::MAX {
        tokio::time::sleep(FIRST_DELAY.saturating_mul(2_u32.saturating_pow(failures)).min(MAX_DELAY)).await;
        // A stop removes the record, and an engine that replaces it has a restarter of its own.
        if EngineRecord::read(home).as_ref() != Some(&crashed) || launcher::replace_crashed(home).await.is_ok() {
            return;
        }
    }
}
