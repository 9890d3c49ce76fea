//! Pids and signals, as the kernel takes them.

use std::io;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::os::Signal;

pub(in crate::os) fn kernel_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

/// Whether the kernel says that there is no such process. "Not permitted" means that there is one.
pub(in crate::os) fn is_absent(pid: u32) -> bool {
    matches!(kernel_pid(pid).map(test_kill_process), None | Some(Err(Errno::SRCH)))
}

/// Sends the signal with `call`. It is not an error if the process has just exited.
pub(in crate::os) fn deliver(
    signal: Signal,
    call: impl FnOnce(rustix::process::Signal) -> Result<(), Errno>,
) -> io::Result<()> {
    let sent = call(match signal {
        Signal::Interrupt => rustix::process::Signal::INT,
        Signal::Term => rustix::process::Signal::TERM,
        Signal::Kill => rustix::process::Signal::KILL,
        Signal::Continue => rustix::process::Signal::CONT,
    });
    sent.or_else(|cause| if cause == Errno::SRCH { Ok(()) } else { Err(cause.into()) })
}
