//! The process table, behind a trait so that tests can use a recorded one.

use std::io;

use crate::model::{Liveness, ProcessId};
use crate::os::{self, ProcessInfo, Signal};

pub(super) trait Processes: Send {
    fn all(&self) -> Vec<ProcessInfo>;

    fn liveness(&self, pid: u32) -> Liveness;

    /// Sends TERM to exactly that process, never to a later one that reuses its pid.
    fn terminate(&self, process: &ProcessId) -> io::Result<()>;
}

pub(super) struct OsProcesses;

impl Processes for OsProcesses {
    fn all(&self) -> Vec<ProcessInfo> {
        os::processes()
    }

    fn liveness(&self, pid: u32) -> Liveness {
        os::identify(pid).err().unwrap_or(Liveness::Alive)
    }

    fn terminate(&self, process: &ProcessId) -> io::Result<()> {
        os::signal(process, Signal::Term)
    }
}
