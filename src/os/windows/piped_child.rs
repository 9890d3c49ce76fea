//! A child that we talk to through pipes, that can't reach our terminal and does not outlive us.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::job::Job;

/// Dropping it kills the child's job.
pub(crate) struct PipedChild {
    _job: Job,
}

impl PipedChild {
    /// Needs a runtime.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let job = Job::new()?;
        let mut child = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
        // This fails for a child that has already ended, whose output is still wanted.
        let _ = job.add(child.as_raw_handle());
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let piped_child = Self { _job: job };
        Ok((piped_child, ChildStdin::from_std(input)?, ChildStdout::from_std(output)?, ChildStderr::from_std(errors)?))
    }
}
