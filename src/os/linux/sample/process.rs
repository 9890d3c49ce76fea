//! All that is read from one process's own folder in /proc.

use std::path::PathBuf;

use super::blocking::{self, Call, Source};
use super::descriptors::{self, Descriptor};
use super::procfs::{self, PAGE_BYTES};
use super::usage::Stat;
use crate::model::IoCounters;

pub(super) const MAX_DESCRIPTORS: usize = 4096;
const MAX_THREADS: usize = 64;
const MAX_ARGV_BYTES: usize = 128 << 10;

/// How much is read of each process. It is less in a large tree, so that the whole stays bounded.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    descriptors: usize,
    threads: usize,
    argv_bytes: usize,
}

impl Limits {
    pub fn for_tree(processes: usize) -> Self {
        /// Up to this many processes, each gets the full limits.
        const FULL_SHARES: usize = 64;
        let share = |min: usize, max: usize| (max * FULL_SHARES / processes.max(1)).clamp(min, max);
        Self {
            descriptors: share(64, MAX_DESCRIPTORS),
            threads: share(1, MAX_THREADS),
            argv_bytes: share(1024, MAX_ARGV_BYTES),
        }
    }
}

#[derive(Debug)]
pub(super) struct Process {
    pub stat: Stat,
    pub argv: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub io: Option<IoCounters>,
    pub descriptors: Vec<Descriptor>,
    /// What each thread is blocked in, the main one first.
    pub calls: Vec<Call>,
}

impl Process {
    /// `None` if it has ended.
    pub fn read(stat: &Stat, limits: Limits, source: Source) -> Option<Self> {
        let pid = stat.pid();
        let descriptors = descriptors::read(pid, limits.descriptors);
        // If some descriptors were not read, it may be working through those, so its I/O counters are reported as
        // unknown. The kernel lists no descriptors for a process whose main thread has exited.
        let is_complete = stat.state_letter != 'Z' && descriptors.as_ref().is_some_and(|list| list.is_complete);
        let process = Self {
            stat: stat.clone(),
            argv: argv(pid, limits.argv_bytes).unwrap_or_default(),
            cwd: procfs::link(format!("/proc/{pid}/cwd")),
            io: io_counters(pid).filter(|_| is_complete),
            descriptors: descriptors.map(|list| list.open).unwrap_or_default(),
            calls: blocking::calls(stat, limits.threads, source),
        };
        stat.is_current().then_some(process)
    }

    pub fn unread(stat: Stat) -> Self {
        Self { stat, argv: Vec::new(), cwd: None, io: None, descriptors: Vec::new(), calls: Vec::new() }
    }

    pub fn pid(&self) -> u32 {
        self.stat.pid()
    }

    /// How often its main thread has slept and been woken.
    pub fn wake_ups(&self) -> Option<u64> {
        let status = procfs::read_text(format!("/proc/{}/status", self.pid()), 4 * PAGE_BYTES)?;
        procfs::field(&status, "voluntary_ctxt_switches")?.parse().ok()
    }

    pub fn descriptor(&self, number: u32) -> Option<&Descriptor> {
        self.descriptors.iter().find(|open| open.number == number)
    }
}

fn argv(pid: u32, max_bytes: usize) -> Option<Vec<String>> {
    let line = procfs::read_text(format!("/proc/{pid}/cmdline"), max_bytes)?;
    // A program that sets its own title pads the rest of the space with zeros.
    Some(line.trim_end_matches('\0').split_terminator('\0').map(str::to_owned).collect())
}

fn io_counters(pid: u32) -> Option<IoCounters> {
    let text = procfs::read_text(format!("/proc/{pid}/io"), PAGE_BYTES)?;
    let counter = |name| procfs::field(&text, name)?.parse().ok();
    Some(IoCounters {
        read: counter("rchar")?,
        written: counter("wchar")?,
        write_calls: counter("syscw")?,
        disk_read: counter("read_bytes")?,
        disk_written: counter("write_bytes")?,
    })
}
