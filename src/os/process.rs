//! Who a process is, whether it lives, and signals that can't land on its successor.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal, test_kill_process};

use crate::model::{Liveness, ProcessId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ProcessInfo {
    pub id: ProcessId,
    pub parent: u32,
    pub argv: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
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

pub(super) fn stat(pid: u32) -> Option<Stat> {
    let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name in brackets may hold anything, so fields are counted from its end.
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    Some(Stat {
        // A zombie with other threads has only lost its first one.
        exited: matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1",
        parent: fields.get(1)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        start: fields.get(19)?.parse().ok()?,
    })
}

fn own_namespace() -> Option<u64> {
    static OWN: LazyLock<Option<u64>> =
        LazyLock::new(|| std::fs::metadata("/proc/self/ns/pid").ok().map(|file| file.ino()));
    *OWN
}

fn kernel_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

/// The process that has this pid now, or why there is none to name: `Dead` or `Unknown`.
pub(crate) fn identify(pid: u32) -> Result<ProcessId, Liveness> {
    match stat(pid) {
        Some(stat) if stat.exited => Err(Liveness::Dead),
        Some(stat) => Ok(stat.identity(pid)),
        // Another user's process can be hidden from /proc, so only the kernel's "no such process" counts.
        None => match kernel_pid(pid).map(test_kill_process) {
            None | Some(Err(Errno::SRCH)) => Err(Liveness::Dead),
            Some(_) => Err(Liveness::Unknown),
        },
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
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let argv = String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect();
    Some(ProcessInfo { id, parent: stat(pid)?.parent, argv })
}

/// Every process that can be seen.
pub(crate) fn processes() -> Vec<ProcessInfo> {
    pids().filter_map(inspect).collect()
}

pub(super) fn pids() -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Resolves once the process is known to be dead, which for some is never.
pub(crate) async fn death(process: &ProcessId) {
    /// For when the kernel gives no handle, or hides the process from us.
    const RECHECK: Duration = Duration::from_millis(500);
    // The handle is taken before the check, so it can't be a successor's.
    let handle = kernel_pid(process.pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    match liveness(process) {
        Liveness::Dead => return,
        Liveness::Unknown if process.namespace.is_some() && process.namespace != own_namespace() => {
            return std::future::pending().await;
        }
        Liveness::Alive | Liveness::Unknown => {}
    }
    if let Some(handle) = handle {
        let _ = super::poll::until_readable(handle).await;
    }
    while liveness(process) != Liveness::Dead {
        tokio::time::sleep(RECHECK).await;
    }
}

/// Does nothing if the process is gone, and fails if that can't be told.
pub(crate) fn signal(process: &ProcessId, signal: Signal) -> io::Result<()> {
    let pid = kernel_pid(process.pid).ok_or(io::ErrorKind::InvalidInput)?;
    // The handle is taken before the check, so the pid can't change hands in between.
    let handle = pidfd_open(pid, PidfdFlags::empty());
    match liveness(process) {
        Liveness::Dead => return Ok(()),
        Liveness::Unknown => return Err(io::Error::other(format!("can't tell who process {} is", process.pid))),
        Liveness::Alive => {}
    }
    let signal = match signal {
        Signal::Term => rustix::process::Signal::TERM,
        Signal::Kill => rustix::process::Signal::KILL,
        Signal::Continue => rustix::process::Signal::CONT,
    };
    let sent = match handle {
        Ok(handle) => pidfd_send_signal(handle, signal),
        Err(_) => rustix::process::kill_process(pid, signal),
    };
    sent.or_else(|cause| if cause == Errno::SRCH { Ok(()) } else { Err(cause.into()) })
}
