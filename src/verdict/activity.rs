//! Compares two samples of a process tree, to tell work from the timers of an idle runtime.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::{Awake, IoCounters, Millis, ProcessDetails, ProcessId, ProcessState};

/// An idle interpreter or virtual machine uses well under 1% of a core.
const BUSY_CPU_PERCENT: u64 = 3;
/// An agent CLI that only waits for its model uses several percent.
const BUSY_AGENT_CPU_PERCENT: u64 = 25;
/// A shell that starts `sleep` in a loop uses some CPU for every start.
const BUSY_CHILDREN_CPU_PERCENT: u64 = 10;
/// The kernel counts CPU time in ticks of 10 ms, so less than this may be rounding.
const MIN_CPU: Millis = Millis(30);
const BUSY_READ_BYTES_PER_SECOND: u64 = 4 << 10;
const EVENT_FD_WRITE_BYTES: u64 = 8;

/// The role of a process in its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A process with no agent among its ancestors.
    Job,
    /// An agent CLI, whose own reads and writes are bookkeeping.
    Agent,
    /// A command that an agent runs, or a process below one.
    Tool,
    /// Another process below an agent, such as an MCP server.
    Server,
}

/// A process tree at one moment. A parent comes before its children.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sample {
    pub at: Awake,
    pub processes: Vec<(ProcessDetails, Role)>,
}

/// What one process did between two samples.
pub(crate) struct Change<'a> {
    pub process: &'a ProcessDetails,
    pub role: Role,
    before: Option<&'a ProcessDetails>,
}

impl Sample {
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> Vec<Change<'a>> {
        let before: HashMap<&ProcessId, _> = earlier.processes.iter().map(|(it, _)| (&it.usage.id, it)).collect();
        let change = |(process, role): &'a (ProcessDetails, Role)| Change {
            process,
            role: *role,
            before: before.get(&process.usage.id).copied(),
        };
        self.processes.iter().map(change).collect()
    }

    /// Describes the tree's activity since `earlier`, if any. Rates are computed over at least `window`.
    pub fn activity_since(&self, earlier: &Self, window: Millis) -> Option<String> {
        let elapsed = self.at.since(earlier.at).max(Millis(1));
        let period = elapsed.max(window);
        let changes = self.changes_since(earlier);
        let used = |agents: bool| -> u64 {
            changes.iter().filter(|it| (it.role == Role::Agent) == agents).map(|it| it.cpu().0).sum()
        };
        let by_children: u64 = changes.iter().map(|it| it.children_cpu().0).sum();
        let uses = [
            (used(false), BUSY_CPU_PERCENT),
            (used(true), BUSY_AGENT_CPU_PERCENT),
            (by_children, BUSY_CHILDREN_CPU_PERCENT),
        ];
        if uses.iter().any(|&(cpu, percent)| cpu >= MIN_CPU.0 && cpu * 100 >= period.0.saturating_mul(percent)) {
            let total_cpu: u64 = uses.iter().map(|(cpu, _)| cpu).sum();
            return Some(format!("{}% CPU", total_cpu * 100 / elapsed.0));
        }
        let mut sleeps = HashMap::<u32, u64>::new();
        for (parent, bytes) in earlier.sleeps(elapsed).chain(self.sleeps(elapsed)) {
            sleeps.entry(parent).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
        changes.iter().find_map(|change| change.activity(period, sleeps.get(&change.process.usage.id.pid).copied()))
    }

    /// For each parent of a `sleep`, the most bytes that its children would read in `elapsed` if all were `sleep`s.
    /// Starting a program reads its libraries, and that is the only trace of a child that lived between two samples.
    fn sleeps(&self, elapsed: Millis) -> impl Iterator<Item = (u32, u64)> {
        self.processes.iter().filter_map(move |(process, _)| {
            let starts = elapsed.0 / sleep_length(process)?.0.max(1) + 1;
            Some((process.usage.parent, process.io?.read.saturating_mul(starts)))
        })
    }
}

/// How long a `sleep` command sleeps.
fn sleep_length(process: &ProcessDetails) -> Option<Millis> {
    let length = process.argv.get(1).filter(|_| process.usage.name == "sleep")?;
    let in_seconds = length.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let length = in_seconds.or_else(|| humantime::parse_duration(length).ok()).unwrap_or(Duration::MAX);
    Some(Millis(u64::try_from(length.as_millis()).unwrap_or(u64::MAX)))
}

impl Change<'_> {
    pub fn cpu(&self) -> Millis {
        self.process.usage.cpu - self.before.map_or(Millis(0), |before| before.usage.cpu)
    }

    fn children_cpu(&self) -> Millis {
        self.process.usage.children_cpu - self.before.map_or(Millis(0), |before| before.usage.children_cpu)
    }

    fn growth(&self, counter: impl Fn(&IoCounters) -> u64) -> u64 {
        let before = self.before.and_then(|before| before.io.as_ref()).map_or(0, &counter);
        self.process.io.as_ref().map_or(0, counter).saturating_sub(before)
    }

    /// Whether it wrote to anything but the eventfd with which its runtime wakes itself.
    pub fn wrote(&self) -> bool {
        let own_wake_ups = if self.process.has_event_fd { self.growth(|io| io.write_calls) } else { 0 };
        let written = self.growth(|io| io.written);
        (written > 0 && written != own_wake_ups.saturating_mul(EVENT_FD_WRITE_BYTES)) || self.wrote_to_disk()
    }

    pub fn wrote_to_disk(&self) -> bool {
        self.growth(|io| io.disk_written) > 0
    }

    /// Describes its activity, if any.
    /// `read_by_sleeps` is the bytes that repeatedly starting `sleep` would account for.
    fn activity(&self, period: Millis, read_by_sleeps: Option<u64>) -> Option<String> {
        let usage = &self.process.usage;
        if let Some(peer) = self.peer_with_traffic() {
            return Some(format!("traffic with {peer}"));
        }
        if self.role == Role::Agent || sleep_length(self.process).is_some() {
            return None;
        }
        // A busy machine can keep a process that wants the CPU below any threshold.
        let is_running = |process: &ProcessDetails| process.usage.state == ProcessState::Running;
        let reaped = usage.children_faults != self.before.map_or(0, |before| before.usage.children_faults);
        let read = self.growth(|io| io.read).saturating_sub(read_by_sleeps.filter(|_| reaped).unwrap_or(0));
        let exceeds_read_rate =
            |bytes: u64| bytes.saturating_mul(1000) > BUSY_READ_BYTES_PER_SECOND.saturating_mul(period.0);
        let wake_ups = self.process.socket_wake_ups;
        let woke = wake_ups != self.before.and_then(|before| before.socket_wake_ups);
        let doing = if is_running(self.process) && self.before.is_some_and(is_running) {
            "is waiting for the CPU"
        } else if self.process.io.is_none() {
            "can't be looked into"
        } else if self.wrote() {
            "is writing"
        } else if reaped && read > 0 {
            "is running commands"
        } else if wake_ups.is_some() && (woke || read > 0) {
            "may be using a local or UDP socket"
        } else if exceeds_read_rate(read) || exceeds_read_rate(self.growth(|io| io.disk_read)) {
            "is reading"
        } else {
            return None;
        };
        Some(format!("{} {doing}", usage.name))
    }

    /// A connection whose bytes can't be counted may be carrying some.
    fn peer_with_traffic(&self) -> Option<&str> {
        let before = self.before.map_or(&[][..], |before| &before.connections);
        let bytes_before = |inode| before.iter().find(|it| it.inode == inode).map_or(Some(0), |it| it.bytes);
        let moved = self.process.connections.iter().find(|it| it.bytes.is_none() || it.bytes != bytes_before(it.inode));
        moved.map(|connection| connection.peer.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BootId, Connection, ProcessUsage};

    const WINDOW: Millis = Millis::secs(10);

    fn idle_process() -> ProcessDetails {
        let usage = ProcessUsage {
            id: ProcessId { pid: 7, start: 1, boot: BootId::default(), namespace: None },
            parent: 1,
            name: "job".to_owned(),
            state: ProcessState::Sleeping,
            memory_bytes: 0,
            age: Millis(0),
            cpu: Millis::secs(500),
            children_cpu: Millis(0),
            children_faults: 0,
        };
        ProcessDetails {
            usage,
            argv: Vec::new(),
            cwd: None,
            io: Some(IoCounters::default()),
            files: Vec::new(),
            connections: vec![Connection {
                inode: 3,
                peer: "10.0.0.1:443".to_owned(),
                bytes: Some(900),
                idle: None,
                since_sent: None,
            }],
            socket_wake_ups: None,
            has_event_fd: true,
            has_piped_input: false,
            waits_for: None,
        }
    }

    fn activity(role: Role, change: impl FnOnce(&mut ProcessDetails)) -> Option<String> {
        let earlier = Sample { at: Awake(0), processes: vec![(idle_process(), role)] };
        let mut process = idle_process();
        change(&mut process);
        Sample { at: Awake(0) + WINDOW, processes: vec![(process, role)] }.activity_since(&earlier, WINDOW)
    }

    #[test]
    fn an_idle_runtimes_timers_are_no_activity() {
        let timers = |process: &mut ProcessDetails| {
            process.usage.cpu += Millis(50);
            process.io = Some(IoCounters { read: 800, written: 800, write_calls: 100, ..IoCounters::default() });
        };
        assert_eq!(activity(Role::Job, timers), None);
    }

    #[test]
    fn an_agent_may_use_more_cpu_than_a_job_and_still_be_idle() {
        let tenth = |process: &mut ProcessDetails| process.usage.cpu += Millis::secs(1);
        assert_eq!(activity(Role::Job, tenth).as_deref(), Some("10% CPU"));
        assert_eq!(activity(Role::Agent, tenth), None);
    }

    #[test]
    fn one_byte_on_a_connection_is_activity() {
        let byte = |process: &mut ProcessDetails| process.connections[0].bytes = Some(901);
        assert_eq!(activity(Role::Agent, byte).as_deref(), Some("traffic with 10.0.0.1:443"));
    }

    #[test]
    fn a_shell_that_only_starts_sleep_is_idle_and_one_that_starts_more_is_not() {
        let shell_at = |seconds: u64, read: u64| {
            let mut shell = idle_process();
            shell.usage.children_faults = seconds;
            shell.io = Some(IoCounters { read, ..IoCounters::default() });
            let mut sleep = idle_process();
            sleep.usage.id.pid = 100 + seconds as u32;
            sleep.usage.parent = shell.usage.id.pid;
            sleep.usage.name = "sleep".to_owned();
            sleep.usage.cpu = Millis(0);
            sleep.argv = vec!["sleep".to_owned(), "2".to_owned()];
            sleep.connections.clear();
            sleep.io = Some(IoCounters { read: 4000, ..IoCounters::default() });
            Sample { at: Awake(seconds * 1000), processes: vec![(shell, Role::Job), (sleep, Role::Job)] }
        };
        assert_eq!(shell_at(10, 5 * 4000).activity_since(&shell_at(0, 0), WINDOW), None);
        let with_commands = shell_at(10, 10 * 4000).activity_since(&shell_at(0, 0), WINDOW);
        assert_eq!(with_commands.as_deref(), Some("job is running commands"));
    }

    #[test]
    fn a_process_with_unreadable_counters_counts_as_active() {
        assert_eq!(activity(Role::Job, |process| process.io = None).as_deref(), Some("job can't be looked into"));
        assert!(activity(Role::Job, |process| process.connections[0].bytes = None).is_some());
    }
}
