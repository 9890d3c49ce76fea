//! Processes, signals, clocks, sockets and file modes: the only platform code.

mod clock;
mod files;
mod foreign;
mod process;
mod replace;
mod watch;

pub(crate) use clock::{awake, boot, hostname, local_zone, now, user, wall};
pub(crate) use files::{create_private_dir, private_file};
pub(crate) use foreign::{SQLITE_WITHOUT_LOCKS, inode, open_without_waiting};
pub(crate) use process::{ProcessInfo, Signal, identify, inspect, liveness, processes, signal};
pub(crate) use replace::replace_file;
pub(crate) use watch::{PathWatch, Touch};
