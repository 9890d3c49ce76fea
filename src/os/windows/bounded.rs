//! Runs a short command that must not outlast the wait for it.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::job::Job;

/// Feeds the command `input` and waits for it. Dropping the future kills its job.
pub(crate) async fn run_bounded(command: &mut Command, input: &[u8]) -> io::Result<ExitStatus> {
    command.creation_flags(CREATE_NO_WINDOW).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let job = Job::new()?;
    let mut child = command.spawn()?;
    // This fails for a command that has already ended, whose status is still wanted.
    let _ = child.raw_handle().map(|process| job.add(process));
    if let Some(mut stdin) = child.stdin.take() {
        // A command may do its work without reading.
        let _ = stdin.write_all(input).await;
    }
    let status = child.wait().await?;
    job.release().map(|()| status)
}
