//! Which file lock a process waits for, and who holds it.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::descriptors::{self, Descriptor, Kind};
use super::process::{MAX_DESCRIPTORS, Process};
use super::procfs;
use crate::os::linux::pids;
use crate::os::unix::is_absent;

/// How many descriptors one sample looks through for the holders of locks.
const MAX_SEARCHED_DESCRIPTORS: usize = 100_000;

/// A request in /proc/locks that has yet to be granted.
#[derive(Debug, Clone, Copy)]
struct Request {
    inode: u64,
    /// The process that took the conflicting lock. `None` for an OFD lock, which names no process.
    taken_by: Option<u32>,
}

#[derive(Default)]
pub(super) struct Requests {
    by_pid: HashMap<u32, Request>,
    /// Requests for OFD locks, which name no process.
    by_inode: HashMap<u64, Request>,
}

impl Requests {
    /// A lock's line is followed by a line with an arrow for each request that waits for it:
    /// `1: -> FLOCK ADVISORY WRITE 4242 fe:00:1234 0 EOF`.
    fn read() -> Self {
        Self::parse(&procfs::read_text("/proc/locks", procfs::MAX_TABLE_BYTES).unwrap_or_default())
    }

    pub fn parse(table: &str) -> Self {
        let mut requests = Self::default();
        let mut taken_by = None;
        for line in table.lines() {
            let [.., pid, file, _, _] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
            let pid = pid.parse::<u32>().ok().filter(|&pid| pid != 0);
            if !line.contains("->") {
                taken_by = pid;
            } else if let Some(inode) = file.rsplit(':').next().and_then(|inode| inode.parse().ok()) {
                let request = Request { inode, taken_by };
                match pid {
                    Some(pid) => requests.by_pid.insert(pid, request),
                    None => requests.by_inode.insert(inode, request),
                };
            }
        }
        requests
    }
}

pub(super) struct LockHolders<'a> {
    tree: &'a [Process],
    requests: LazyCell<Requests>,
    /// A cache of holders, keyed by the file and the pid that took its lock, since many may wait for the same lock.
    holders: HashMap<(PathBuf, Option<u32>), Option<u32>>,
    descriptors_left: usize,
}

impl<'a> LockHolders<'a> {
    pub fn new(tree: &'a [Process]) -> Self {
        Self {
            tree,
            requests: LazyCell::new(Requests::read),
            holders: HashMap::new(),
            descriptors_left: MAX_SEARCHED_DESCRIPTORS,
        }
    }

    pub fn is_waiting(&self, process: &Process) -> bool {
        self.requests.by_pid.contains_key(&process.pid())
    }

    /// `descriptor` is the one that the process asked to lock, if that is known.
    pub fn describe(&mut self, process: &Process, descriptor: Option<u32>) -> String {
        let known = descriptor.and_then(|number| process.descriptor(number));
        let candidates: Vec<&Descriptor> = match known {
            Some(file) => vec![file],
            None => process.descriptors.iter().collect(),
        };
        let anonymous = || candidates.iter().find_map(|file| self.requests.by_inode.get(&file.inode?));
        let request = self.requests.by_pid.get(&process.pid()).or_else(anonymous).copied();
        let requested = request.and_then(|request| candidates.iter().find(|file| file.inode == Some(request.inode)));
        let taken_by = request.and_then(|request| request.taken_by);
        let (name, holder) = match known.or(requested.copied()).or_else(|| only_file(process)) {
            Some(file) => (file.file_name(), self.holder(&file.target, taken_by, process.pid())),
            None => ("a file".to_owned(), taken_by.filter(|&pid| !is_absent(pid))),
        };
        match holder {
            Some(pid) => format!("lock on {name}, held by pid {pid}"),
            None => format!("lock on {name}"),
        }
    }

    fn holder(&mut self, file: &Path, taken_by: Option<u32>, waiter: u32) -> Option<u32> {
        let key = (file.to_owned(), taken_by);
        if let Some(&holder) = self.holders.get(&key) {
            return holder;
        }
        // The lock lives on in whoever inherited the descriptor, after the process that took it has gone.
        let tree = self.tree.iter().map(Process::pid);
        let everyone = std::iter::once_with(pids).flatten();
        let others = tree.chain(everyone).filter(|&pid| pid != waiter);
        let found = taken_by.into_iter().chain(others).find(|&pid| self.holds(pid, file));
        // Another user's descriptors are hidden, and another mount namespace has other paths.
        let holder = found.or(taken_by.filter(|&pid| !is_absent(pid)));
        self.holders.insert(key, holder);
        holder
    }

    fn holds(&mut self, pid: u32, file: &Path) -> bool {
        if self.descriptors_left == 0 {
            return false;
        }
        let Some(folder) = procfs::open(format!("/proc/{pid}/fd")) else { return false };
        let numbers = procfs::numbers_in(&folder, self.descriptors_left.min(MAX_DESCRIPTORS)).unwrap_or_default();
        self.descriptors_left = self.descriptors_left.saturating_sub(numbers.len().max(1));
        numbers.into_iter().any(|number| {
            procfs::link_at(&folder, &number.to_string()).is_some_and(|target| target == file)
                && descriptors::info(pid, number).is_some_and(|info| procfs::field(&info, "lock").is_some())
        })
    }
}

/// The process's only open file besides the standard three. It is a fallback for containers, where /proc/locks omits a
/// lock whose taker has exited, and the requests that wait for it.
fn only_file(process: &Process) -> Option<&Descriptor> {
    let mut files = process.descriptors.iter().filter(|open| open.kind == Kind::File && open.number > 2);
    files.next().filter(|_| files.next().is_none())
}
