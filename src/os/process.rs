//! Identifies processes, checks whether they are alive, and signals them safely even if pids are reused.

use std::io;
use std::time::Duration;

use super::family::is_absent;
use super::native::{Target, argv, exit_of, own_namespace, pids, stat};
use crate::model::{Liveness, ProcessId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ProcessInfo {
    pub id: ProcessId,
    pub parent: u32,
    pub argv: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    Term,
    Kill,
    /// Wakes a stopped process.
    Continue,
}

pub(super) struct Stat {
    pub exited: bool,
    pub parent: u32,
    pub session: u32,
    pub start: u64,
}

impl Stat {
    pub fn identity(&self, pid: u32) -> ProcessId {
        ProcessId { pid, start: self.start, boot: super::boot(), namespace: own_namespace() }
    }
}

/// The process that has this pid now, or why there is none to name: `Dead` or `Unknown`.
pub(crate) fn identify(pid: u32) -> Result<ProcessId, Liveness> {
    match stat(pid) {
        Some(stat) if stat.exited => Err(Liveness::Dead),
        Some(stat) => Ok(stat.identity(pid)),
        // Another user's process can be hidden from us, so only the kernel's "no such process" counts.
        None if is_absent(pid) => Err(Liveness::Dead),
        None => Err(Liveness::Unknown),
    }
}

pub(crate) fn liveness(process: &ProcessId) -> Liveness {
    if process.boot != super::boot() {
        return Liveness::Dead;
    }
    if process.namespace.is_some() && process.namespace != own_namespace() {
        return Liveness::Unknown;
    }
    match identify(process.pid) {
        Ok(current) if current.start == process.start => Liveness::Alive,
        Ok(_) => Liveness::Dead,
        Err(liveness) => liveness,
    }
}

pub(crate) fn inspect(pid: u32) -> Option<ProcessInfo> {
    let id = identify(pid).ok()?;
    let argv = argv(pid)?;
    Some(ProcessInfo { id, parent: stat(pid)?.parent, argv })
}

/// Every process that can be seen.
pub(crate) fn processes() -> Vec<ProcessInfo> {
    pids().filter_map(inspect).collect()
}

/// The processes whose arguments are wanted. It costs one read for each of the others.
pub(crate) fn processes_where(is_wanted: impl Fn(&[String]) -> bool) -> Vec<ProcessInfo> {
    pids().filter(|pid| argv(*pid).is_some_and(|argv| is_wanted(&argv))).filter_map(inspect).collect()
}

/// Resolves once the process is known to be dead, which for some is never.
pub(crate) async fn wait_for_exit(process: &ProcessId) {
    /// The polling interval for when the kernel gives no handle, or hides the process from us.
    const RECHECK: Duration = Duration::from_millis(500);
    // The handle is opened before the check, so it can't refer to a later process with the same pid.
    let exit = exit_of(process.pid);
    match liveness(process) {
        Liveness::Dead => return,
        Liveness::Unknown if process.namespace.is_some() && process.namespace != own_namespace() => {
            return std::future::pending().await;
        }
        Liveness::Alive | Liveness::Unknown => {}
    }
    if let Some(exit) = exit {
        let _ = exit.await;
    }
    while liveness(process) != Liveness::Dead {
        tokio::time::sleep(RECHECK).await;
    }
}

/// Does nothing if the process is gone, and fails if its liveness is unknown.
pub(crate) fn signal(process: &ProcessId, signal: Signal) -> io::Result<()> {
    // The handle is opened before the check, so the signal can't reach a later process with the same pid.
    let target = Target::open(process.pid)?;
    match liveness(process) {
        Liveness::Dead => return Ok(()),
        Liveness::Unknown => return Err(io::Error::other(format!("can't tell who process {} is", process.pid))),
        Liveness::Alive => {}
    }
    target.send(signal)
}
