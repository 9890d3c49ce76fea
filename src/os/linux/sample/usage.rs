//! Walking a tree, with one read of `stat` for each process.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::time::{ClockId, clock_gettime};

use super::procfs;
use crate::model::{Millis, ProcessId, ProcessState, ProcessUsage};
use crate::os::linux::own_namespace;
use crate::os::unix::is_absent;
use crate::os::{all_members, boot};

static KERNEL_LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

#[derive(Debug, Clone)]
pub(super) struct Stat {
    pub usage: ProcessUsage,
    pub threads: u64,
    /// The kernel's letter for the state of its first thread.
    pub state_letter: char,
    /// Its first thread is in `exit`, or past it.
    is_exiting: bool,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let mut line = [0; 2048];
        let length = rustix::io::read(procfs::open(format!("/proc/{pid}/stat"))?, &mut line).ok()?;
        Self::parse(pid, &String::from_utf8_lossy(&line[..length]))
    }

    pub(super) fn parse(pid: u32, line: &str) -> Option<Self> {
        // The name in brackets may hold anything, so fields are counted from its end.
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().take(22).collect();
        // The positions are those of proc_pid_stat(5), in which the state is the third.
        let number = |position: usize| fields.get(position - 3)?.parse::<u64>().ok();
        let sum = |first: usize, second: usize| Some(number(first)?.saturating_add(number(second)?));
        let state_letter = fields.first()?.chars().next()?;
        let start = number(22)?;
        let uptime = Millis::from(Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?);
        let usage = ProcessUsage {
            id: ProcessId { pid, start, boot: boot(), namespace: own_namespace() },
            parent: number(4)?.try_into().ok()?,
            name: name.to_owned(),
            state: state(state_letter),
            memory_bytes: number(24)?.saturating_mul(page_size() as u64),
            age: uptime - from_ticks(start),
            cpu: from_ticks(sum(14, 15)?),
            children_cpu: from_ticks(sum(16, 17)?),
            children_faults: sum(11, 13)?,
        };
        Some(Self { usage, threads: number(20)?, state_letter, is_exiting: number(9)? & libc::PF_EXITING as u64 != 0 })
    }

    pub fn pid(&self) -> u32 {
        self.usage.id.pid
    }

    /// Whether the process still lives, so that what was read under its pid in the meantime is its own.
    pub fn is_current(&self) -> bool {
        // An exiting process already hides its counters. It counts as gone, so that it is not mistaken for one that we
        // may not read.
        stat_of(&self.usage.id).is_some_and(|now| !(now.is_exiting && now.state_letter == 'R'))
    }

    /// A zombie that has other threads is still alive: only its main thread has exited.
    fn has_exited(&self) -> bool {
        matches!(self.state_letter, 'Z' | 'X') && self.threads <= 1
    }
}

fn state(state_letter: char) -> ProcessState {
    match state_letter {
        'R' => ProcessState::Running,
        'S' | 'I' => ProcessState::Sleeping,
        'D' => ProcessState::Blocked,
        'T' | 't' => ProcessState::Stopped,
        _ => ProcessState::Unknown,
    }
}

fn from_ticks(ticks: u64) -> Millis {
    Millis(ticks.saturating_mul(1000) / clock_ticks_per_second().max(1))
}

/// `None` unless this very process is alive and visible.
pub(super) fn stat_of(process: &ProcessId) -> Option<Stat> {
    if process.boot != boot() || (process.namespace.is_some() && process.namespace != own_namespace()) {
        return None;
    }
    Stat::read(process.pid).filter(|stat| stat.usage.id.start == process.start && !stat.has_exited())
}

pub(super) fn tree(root: &ProcessId) -> Option<Vec<Stat>> {
    if *KERNEL_LISTS_CHILDREN { walk(root, listed_children) } else { scanned_tree(root) }
}

/// For a kernel that keeps no lists of children. It costs a read for every process of the system.
pub(super) fn scanned_tree(root: &ProcessId) -> Option<Vec<Stat>> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for member in all_members() {
        children.entry(member.parent).or_default().push(member.id.pid);
    }
    walk(root, |parent| Some(children.get(&parent.pid()).cloned().unwrap_or_default()))
}

pub(super) fn walk(root: &ProcessId, children: impl Fn(&Stat) -> Option<Vec<u32>>) -> Option<Vec<Stat>> {
    let mut found = vec![stat_of(root)?];
    let mut seen = HashSet::from([root.pid]);
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let listed = match children(parent) {
            Some(listed) => listed,
            None if is_absent(parent.pid()) => Vec::new(),
            // Try once more, then fail: an unreadable list, as when we are out of descriptors, must not count as empty.
            None => children(parent)?,
        };
        for pid in listed {
            let child = match Stat::read(pid) {
                Some(child) => child,
                None if is_absent(pid) => continue,
                // Try once more, then fail: the process exists but is hidden, so the tree may be doing work that we
                // can't see.
                None => Stat::read(pid)?,
            };
            // A pid can be reused after it was listed, and an orphan can be reparented, so the parent is checked again.
            if !child.has_exited() && seen.contains(&child.usage.parent) && seen.insert(pid) {
                found.push(child);
            }
        }
        next += 1;
    }
    Some(found)
}

/// The kernel keeps a list for each thread.
fn listed_children(parent: &Stat) -> Option<Vec<u32>> {
    let pid = parent.pid();
    if parent.threads == 1 {
        return pids_in(procfs::open(format!("/proc/{pid}/task/{pid}/children"))?);
    }
    let folder = procfs::open(format!("/proc/{pid}/task"))?;
    let mut children = Vec::new();
    for thread in procfs::numbers_in(&folder, usize::MAX)? {
        match procfs::open_at(&folder, &format!("{thread}/children")).and_then(pids_in) {
            Some(listed) => children.extend(listed),
            None if is_absent(thread) => {}
            None => return None,
        }
    }
    Some(children)
}

fn pids_in(list: OwnedFd) -> Option<Vec<u32>> {
    let bytes = procfs::read(list, procfs::MAX_TABLE_BYTES)?;
    Some(String::from_utf8_lossy(&bytes).split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}
