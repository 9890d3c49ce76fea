//! The ground truth: which trees and processes exist, whatever the engine believes.

use std::collections::BTreeMap;

use super::agent::Agent;
use crate::model::{Awake, BootId, Exit, Millis, Now, ProcessId, Report, RunId, SessionId};

/// A supervised run's processes, and its keeper.
#[derive(Debug)]
pub struct Tree {
    pub session: SessionId,
    pub agent: Agent,
    pub leader: ProcessId,
    pub gone_at: Awake,
    /// When a stop reached it, if one did before it exited.
    pub stopped_at: Option<Awake>,
    /// When it will be seen to have survived KILL.
    pub survives_at: Awake,
    /// Whether its keeper died or the machine rebooted while it ran.
    pub lost: bool,
    /// Whether its keeper's folder was lost in a power failure.
    pub files_lost: bool,
    /// Its keeper answers no probe before this.
    pub frozen_until: Awake,
}

impl Tree {
    pub fn gone_report(&self, run: RunId, boot: &BootId) -> Report {
        let exit = match self.stopped_at {
            _ if self.lost => Exit::Lost("nothing recorded it".to_owned()),
            Some(_) => Exit::Signal(15),
            None => Exit::Code(i32::from(!self.agent.succeeds)),
        };
        let recorded = !self.lost && self.leader.boot == *boot;
        Report::Gone {
            run,
            exit,
            stopped: self.stopped_at.is_some() && !self.lost,
            at: recorded.then_some(self.gone_at),
            evidence: recorded.then(|| self.agent.evidence(self.stopped_at.unwrap_or(self.gone_at))),
        }
    }
}

/// A run inside a gateway.
#[derive(Debug)]
pub struct RegisteredRun {
    pub gateway: ProcessId,
    /// `None` until it has its locks.
    pub agent: Option<Agent>,
    pub next_message_at: Awake,
    /// When it last sent a message, whether or not an engine received it.
    pub last_message_at: Awake,
    pub is_over: bool,
}

/// A gateway, a watcher, or the holder of a lock.
struct Process {
    dies_at: Awake,
    inside: Option<RunId>,
}

#[derive(Default)]
pub struct Machine {
    pub now: Now,
    pub boot: BootId,
    pub trees: BTreeMap<RunId, Tree>,
    pub registered_runs: BTreeMap<RunId, RegisteredRun>,
    processes: BTreeMap<ProcessId, Process>,
    spawned: u32,
}

impl Machine {
    pub fn advance(&mut self, time: Millis) {
        self.now = Now { awake: self.now.awake + time, wall: self.now.wall + time };
    }

    /// A new process id. Pids are reused on purpose.
    pub fn new_process_id(&mut self) -> ProcessId {
        self.spawned += 1;
        ProcessId { pid: 100 + self.spawned % 16, start: self.spawned.into(), boot: self.boot.clone(), namespace: None }
    }

    pub fn spawn(&mut self, lives_for: Millis, inside: Option<RunId>) -> ProcessId {
        let id = self.new_process_id();
        self.processes.insert(id.clone(), Process { dies_at: self.now.awake + lives_for, inside });
        id
    }

    pub fn kill(&mut self, process: &ProcessId, after: Millis) {
        if let Some(process) = self.processes.get_mut(process) {
            process.dies_at = process.dies_at.min(self.now.awake + after);
        }
    }

    pub fn dies_at(&self, process: &ProcessId) -> Awake {
        let Some(Process { dies_at, inside }) = self.processes.get(process) else { return Awake(0) };
        inside.map_or(*dies_at, |run| self.trees[&run].gone_at.min(*dies_at))
    }

    pub fn is_alive(&self, process: &ProcessId) -> bool {
        self.now.awake < self.dies_at(process)
    }

    pub fn living_trees(&self) -> impl Iterator<Item = (RunId, &Tree)> {
        self.trees.iter().filter(|(_, tree)| self.now.awake < tree.gone_at).map(|(run, tree)| (*run, tree))
    }

    /// Whether any part of the run is still executing.
    pub fn is_running(&self, run: RunId) -> bool {
        let is_executing = |registered: &RegisteredRun| {
            registered.agent.is_some() && !registered.is_over && self.is_alive(&registered.gateway)
        };
        self.trees.get(&run).is_some_and(|tree| self.now.awake < tree.gone_at)
            || self.registered_runs.get(&run).is_some_and(is_executing)
    }

    pub fn reboot(&mut self, awake: Awake) {
        for tree in self.trees.values_mut() {
            tree.lost |= self.now.awake < tree.gone_at;
            tree.gone_at = Awake(0);
            tree.survives_at = Awake::NEVER;
        }
        self.registered_runs.clear();
        self.processes.clear();
        self.boot.0.push('+');
        self.now.awake = awake;
    }
}
