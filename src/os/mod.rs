//! Processes, signals, clocks, sockets and file modes: the only platform code.

mod clock;
mod files;
mod process;

pub(crate) use clock::{awake, boot, hostname, local_zone, now, user, wall};
pub(crate) use files::{create_private_dir, private_file};
pub(crate) use process::{ProcessInfo, Signal, identify, inspect, liveness, processes, signal};
