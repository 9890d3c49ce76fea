//! Processes, through /proc and pidfds.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, kill_process, pidfd_open, pidfd_send_signal};

use crate::os::process::{Signal, Stat};
use crate::os::unix::{deliver, kernel_pid, until_readable};

pub(in crate::os) fn stat(pid: u32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name in brackets may hold anything, so fields are counted from its end.
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    Some(Stat {
        // A zombie that has other threads is still alive: only its main thread has exited.
        exited: matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1",
        parent: fields.get(1)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        start: fields.get(19)?.parse().ok()?,
    })
}

pub(crate) fn own_namespace() -> Option<u64> {
    static OWN: LazyLock<Option<u64>> = LazyLock::new(|| fs::metadata("/proc/self/ns/pid").ok().map(|file| file.ino()));
    *OWN
}

pub(in crate::os) fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(in crate::os) fn argv(pid: u32) -> Option<Vec<String>> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect())
}

/// Whether the process was started with every one of these `KEY=value` entries.
pub(crate) fn has_environment(pid: u32, entries: &[String]) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    entries.iter().all(|wanted| environment.split(|&byte| byte == 0).any(|entry| entry == wanted.as_bytes()))
}

/// One variable of the environment that the process was started with.
pub(crate) fn environment_variable(pid: u32, name: &str) -> Option<String> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(String::from_utf8_lossy(value).into_owned())
}

/// The terminal on the process's standard input, if what is typed there now goes to its process group.
pub(crate) fn foreground_terminal(pid: u32) -> Option<PathBuf> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    let [state, _, group, _, _, foreground_group, ..] = fields[..] else { return None };
    let is_reading = group == foreground_group && !matches!(state, "T" | "t");
    fs::read_link(format!("/proc/{pid}/fd/0")).ok().filter(|_| is_reading)
}

/// A path that runs this very program, even if its file has since been deleted or replaced.
pub(crate) fn own_executable() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// A future that resolves when the process that has this pid now exits.
pub(in crate::os) fn exit_of(pid: u32) -> Option<impl Future<Output = io::Result<()>>> {
    pidfd_open(kernel_pid(pid)?, PidfdFlags::empty()).ok().map(until_readable)
}

/// Where a signal will go: the process that has this pid now.
pub(in crate::os) struct Target {
    pid: Pid,
    handle: Option<OwnedFd>,
}

impl Target {
    pub fn open(pid: u32) -> io::Result<Self> {
        let pid = kernel_pid(pid).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self { pid, handle: pidfd_open(pid, PidfdFlags::empty()).ok() })
    }

    pub fn send(self, signal: Signal) -> io::Result<()> {
        deliver(signal, |signal| match self.handle {
            Some(handle) => pidfd_send_signal(handle, signal),
            None => kill_process(self.pid, signal),
        })
    }
}
