//! A child that we talk to through pipes, that can't reach our terminal and does not outlive us.

use std::io;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group, setsid};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

/// Dropping it kills the child's process group.
pub(crate) struct PipedChild(Child);

impl PipedChild {
    /// Call it on a thread that lives as long as the child should. Needs a runtime.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut piped_child = Self(super::spawn::spawn_clean(command, die_with_parent)?);
        let child = &mut piped_child.0;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        Ok((piped_child, ChildStdin::from_std(input)?, ChildStdout::from_std(output)?, ChildStderr::from_std(errors)?))
    }
}

fn die_with_parent() -> io::Result<()> {
    setsid()?;
    // Kills the child if we are killed. On other systems the child has to notice the end of its input.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}

impl Drop for PipedChild {
    fn drop(&mut self) {
        // The child is reaped only here, so the group's id can't have been reused.
        if kill_process_group(Pid::from_child(&self.0), Signal::KILL).is_ok() {
            let _ = self.0.wait();
        }
    }
}
