//! What reading another program's files needs from the platform.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::time::{ClockId, clock_gettime};

use crate::model::{Millis, ProcessId, Timestamp};

/// The SQLite back end that takes no locks.
pub(crate) const SQLITE_WITHOUT_LOCKS: &str = "unix-none";

/// Opens for reading, without waiting for a writer if the path is a pipe.
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Tells a file from another that took its name.
pub(crate) fn inode(file: &Metadata) -> u64 {
    file.ino()
}

/// When a process of this boot started, by the wall clock as it is set now.
pub(crate) fn started_at(process: &ProcessId) -> Option<Timestamp> {
    let uptime = Millis::from(std::time::Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?);
    let start = Millis(process.start.checked_mul(1000)?.checked_div(rustix::param::clock_ticks_per_second())?);
    Some(super::wall() - (uptime - start))
}
