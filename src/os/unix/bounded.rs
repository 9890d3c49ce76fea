//! Runs a short command that must not outlast the wait for it.

use std::io;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child has an id only until it is reaped, so the group's id can't have been reused.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(i32::try_from(id).ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Feeds the command `input` and waits for it. Dropping the future kills its process group.
pub(crate) async fn run_bounded(command: &mut Command, input: &[u8]) -> io::Result<ExitStatus> {
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut group = Group(command.spawn()?);
    if let Some(mut stdin) = group.0.stdin.take() {
        // A command may do its work without reading.
        let _ = stdin.write_all(input).await;
    }
    group.0.wait().await
}
