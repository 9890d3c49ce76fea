//! What processes cost, as the Linux kernel counts it.

use std::collections::HashMap;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::report::{Kib, Percent};

fn field(file: impl AsRef<Path>, name: &str) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn memory(pids: &[u32], name: &str) -> Kib {
    Kib(pids.iter().map(|pid| field(format!("/proc/{pid}/smaps_rollup"), name).expect("a process is gone")).sum())
}

/// Resident memory, with each shared page divided among those that share it.
pub fn pss(pids: &[u32]) -> Kib {
    memory(pids, "Pss:")
}

/// Heap, stacks and other written pages. Unlike PSS, it does not move when another process maps the same program.
pub fn anonymous(pids: &[u32]) -> Kib {
    memory(pids, "Anonymous:")
}

pub fn descriptors(pid: u32) -> u64 {
    std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64
}

/// How many `read` calls it has made.
pub fn reads(pid: u32) -> u64 {
    field(format!("/proc/{pid}/io"), "syscr:").expect("a process is gone")
}

/// All its CPU time so far, to a clock tick. Unlike a `Meter`, it counts threads that have ended.
pub fn cpu(pid: u32) -> Duration {
    let stat = read_to_string(format!("/proc/{pid}/stat")).expect("a process is gone");
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    let ticks: u64 = user_and_system.map(|count| count.parse::<u64>().unwrap()).sum();
    Duration::from_secs(ticks).div_f64(rustix::param::clock_ticks_per_second() as f64)
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(format!("/proc/{pid}/task")).expect("a process is gone").flatten().map(|entry| entry.path())
}

pub fn children(pid: u32) -> Vec<u32> {
    let lists: String = threads(pid).filter_map(|thread| read_to_string(thread.join("children")).ok()).collect();
    lists.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// Counts from its start, over every thread of some processes.
pub struct Meter {
    pids: Vec<u32>,
    began: Instant,
    before: HashMap<PathBuf, [u64; 2]>,
}

pub struct Used {
    pub cpu: Duration,
    pub share: Percent,
    /// Context switches. Each wake-up ends in one.
    pub switches: u64,
}

/// For each thread, its nanoseconds on a core and its context switches.
fn counters(pids: &[u32]) -> HashMap<PathBuf, [u64; 2]> {
    let read = |thread: PathBuf| {
        let nanos = read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
        let status = thread.join("status");
        let switches = field(&status, "voluntary_ctxt_switches:")? + field(&status, "nonvoluntary_ctxt_switches:")?;
        Some((thread, [nanos, switches]))
    };
    pids.iter().flat_map(|&pid| threads(pid)).filter_map(read).collect()
}

impl Meter {
    pub fn start(pids: &[u32]) -> Self {
        Self { pids: pids.to_vec(), before: counters(pids), began: Instant::now() }
    }

    pub fn read(&self) -> Used {
        let elapsed = self.began.elapsed();
        let after = counters(&self.pids);
        let grown = |at: usize| -> u64 {
            after.iter().map(|(thread, now)| now[at] - self.before.get(thread).map_or(0, |then| then[at])).sum()
        };
        let cpu = Duration::from_nanos(grown(0));
        Used { cpu, share: Percent(100.0 * cpu.div_duration_f64(elapsed)), switches: grown(1) }
    }

    pub fn over(pids: &[u32], window: Duration) -> Used {
        let meter = Self::start(pids);
        std::thread::sleep(window);
        meter.read()
    }
}
