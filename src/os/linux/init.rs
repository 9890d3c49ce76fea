//! The duties of pid 1 in a container.

use std::io;
use std::process::{Command, ExitCode};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use crate::os::unix::signals::block_all;
use crate::os::unix::spawn::spawn_clean;

/// As pid 1, runs this program again as a child, passes signals on to it, reaps every orphan and
/// returns the child's code. Call it before any thread starts.
pub(crate) fn init_if_pid_one() -> Option<ExitCode> {
    (std::process::id() == 1).then(|| {
        supervise().unwrap_or_else(|cause| {
            eprintln!("unstuck: can't run as pid 1: {cause}");
            ExitCode::FAILURE
        })
    })
}

fn supervise() -> io::Result<ExitCode> {
    let signals = block_all();
    let mut command = Command::new(std::env::current_exe()?);
    let child = Pid::from_child(&spawn_clean(command.args(std::env::args_os().skip(1)), || Ok(()))?);
    loop {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == child {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from));
            }
        }
        if let Some(signal) = next_signal(&signals).filter(|&signal| signal != Signal::CHILD) {
            // If the child has just gone, the next round reaps it.
            let _ = kill_process(child, signal);
        }
    }
}

#[allow(unsafe_code)]
fn next_signal(among: &libc::sigset_t) -> Option<Signal> {
    let mut number = 0;
    // SAFETY: both pointers come from references that outlive the call.
    unsafe { libc::sigwait(among, &mut number) };
    Signal::from_named_raw(number)
}
