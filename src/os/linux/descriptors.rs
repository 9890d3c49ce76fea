//! Closing all descriptors at once, waiting for standard output to close, and short paths through `/proc/self/fd`.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, poll};

/// Closes every descriptor above the standard three. False where the kernel can't: before 5.9.
///
/// # Safety
/// No Rust value may own any of them.
#[allow(unsafe_code)]
pub(in crate::os) unsafe fn close_above_standard() -> bool {
    // SAFETY: the caller vouches that nothing owns them.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) == 0 }
}

/// Marks them to be closed on exec. False where the kernel can't: before 5.11.
#[allow(unsafe_code)]
pub(in crate::os) fn close_on_exec_above_stdio() -> bool {
    // SAFETY: this only sets a flag on descriptors, so none that Rust owns becomes invalid.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) == 0 }
}

/// Blocks until nobody reads standard output. Returns false if that can't be detected.
pub(in crate::os) fn wait_for_hang_up() -> bool {
    // With no events asked for, only an error or a hang-up ends the wait.
    let output = io::stdout();
    let mut watched = [PollFd::new(&output, PollFlags::empty())];
    while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
    watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// A short path to a folder, valid while this value is held.
#[derive(Debug)]
pub(in crate::os) struct ShortPath(File);

impl ShortPath {
    pub fn to(folder: &Path) -> io::Result<Self> {
        File::open(folder).map(Self)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}
