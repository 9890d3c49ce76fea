//! Tracks a tree's orphans by becoming their subreaper.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::{getpid, set_child_subreaper};

/// Readable when a child has ended.
pub(in crate::os) struct OrphanTracker(OwnedFd);

impl OrphanTracker {
    /// SIGCHLD must be blocked.
    pub fn take() -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        child_signals().map(Self)
    }

    /// Consumes the events that made it readable.
    pub fn catch_up(&mut self) {
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    }

    /// Whether descendants remain once there are no children. Never on Linux, where every orphan becomes our child.
    pub fn has_orphans(&mut self) -> bool {
        false
    }
}

impl AsFd for OrphanTracker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[allow(unsafe_code)]
fn child_signals() -> io::Result<OwnedFd> {
    let mut set = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, and a descriptor that `signalfd` has just made has no other owner.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGCHLD);
        match libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}
