//! A pseudo-terminal for a run, at which nobody types.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{getpgrp, ioctl_tiocsctty};
use rustix::termios::{
    LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Winsize, tcgetattr, tcsetattr, tcsetpgrp, tcsetwinsize,
};

const SIZE: Winsize = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };

/// The master side. It is the controlling terminal of the keeper's process session. The command gets no session of its
/// own, since a session leader's exit sends HUP to the processes that it leaves behind.
pub(super) struct Terminal(OwnedFd);

impl Terminal {
    /// Also returns the command's side. This process must lead its session.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let (master, slave) = open_pair()?;
        fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        fcntl_setfd(&slave, FdFlags::CLOEXEC)?;
        ioctl_tiocsctty(&slave)?;
        tcsetwinsize(&slave, SIZE)?;
        let mut modes = tcgetattr(&slave)?;
        // Output reaches the log as it was written, with no CR before each LF.
        modes.output_modes.remove(OutputModes::OPOST);
        // With these settings a read returns zero bytes at once, which a program takes for the end of input.
        modes.local_modes.remove(LocalModes::ICANON);
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        tcsetattr(&slave, OptionalActions::Now, &modes)?;
        Ok((Self(master), slave))
    }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Terminal {
    /// Takes the foreground back. Our exit sends HUP to the foreground group, which may have processes that are to keep
    /// running.
    fn drop(&mut self) {
        let _ = tcsetpgrp(&self.0, getpgrp());
    }
}

/// Makes the command's process group the terminal's foreground group, so that it is not stopped by TTIN or TTOU.
#[allow(unsafe_code)]
pub(super) fn start_in_foreground(command: &mut Command) {
    let take_terminal = || {
        // A background process may do this only while it blocks TTOU.
        super::signals::block_all();
        tcsetpgrp(rustix::stdio::stdin(), getpgrp())?;
        super::signals::reset_all();
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { command.pre_exec(take_terminal) };
}

#[allow(unsafe_code)]
fn open_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let mut master = -1;
    let mut slave = -1;
    // SAFETY: the last three arguments may be null, and descriptors that `openpty` has just made have no other owner.
    unsafe {
        if libc::openpty(&raw mut master, &raw mut slave, null_mut(), null_mut(), null_mut()) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(slave)))
    }
}
