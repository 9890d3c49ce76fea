//! The agent CLIs among a run's processes.

use std::collections::BTreeMap;
use std::path::Path;

use crate::agent::{self, AgentProcess, Cli};
use crate::model::{Awake, Liveness, Millis, Now, ProcessId, Timestamp};
use crate::os;

/// A younger process may be the next agent of a script, started just after the one that printed the result.
const MIN_AGE_AT_RESULT: Millis = Millis(500);
const MAX_AGENTS: usize = 64;

pub(super) struct Running {
    pub cli: &'static dyn Cli,
    pub id: ProcessId,
    pub is_interactive: bool,
    /// The pids of descendants that run the same CLI, as when a launcher starts the real program.
    copies: Vec<u32>,
    started_at: Timestamp,
    found_at: Awake,
    is_command: bool,
}

#[derive(Default)]
pub(super) struct Processes {
    pub running: Vec<Running>,
    /// When an agent was last found to have exited.
    last_exit_at: Option<Awake>,
}

pub(super) fn is_gone(process: &ProcessId) -> bool {
    os::liveness(process) == Liveness::Dead
}

impl Processes {
    pub fn scan(&mut self, keeper: &ProcessId, command: &ProcessId, now: Now) {
        let mut running: Vec<Running> = Vec::new();
        // Maps each pid to the index of the nearest agent at or above it. Parents come before their children.
        let mut owners: BTreeMap<u32, usize> = BTreeMap::new();
        for member in os::trees([keeper]) {
            let pid = member.id.pid;
            let argv = os::inspect(pid).map(|process| process.argv).unwrap_or_default();
            let mut owner = owners.get(&member.parent).copied();
            let has_room = running.len() < MAX_AGENTS;
            match (agent::cli_of(&argv), owner.and_then(|owner| running.get_mut(owner))) {
                (Some(cli), Some(above)) if above.cli.name() == cli.name() => {
                    above.copies.push(pid);
                    above.is_interactive |= cli.is_interactive(&argv);
                }
                (Some(cli), _) if has_room => {
                    let known = self.running.iter().find(|known| known.id == member.id);
                    owner = Some(running.len());
                    running.push(Running {
                        cli,
                        is_interactive: cli.is_interactive(&argv),
                        copies: Vec::new(),
                        started_at: known.map_or_else(|| start_of(&member.id, now), |known| known.started_at),
                        found_at: known.map_or(now.awake, |known| known.found_at),
                        is_command: member.id == *command,
                        id: member.id,
                    });
                }
                _ => {}
            }
            owners.extend(owner.map(|owner| (pid, owner)));
        }
        if self.running.iter().any(|known| running.iter().all(|agent| agent.id != known.id)) {
            self.last_exit_at = Some(now.awake);
        }
        self.running = running;
    }

    pub fn of(&self, cli: &dyn Cli) -> impl Iterator<Item = &Running> {
        let name = cli.name();
        self.running.iter().filter(move |agent| agent.cli.name() == name)
    }

    /// The process that printed a result, if that is certain. Call it after the first scan that follows the result.
    pub fn author_of_result(&self, cli: &dyn Cli, printed: Now) -> Option<&Running> {
        let [agent] = &self.running[..] else { return None };
        let was_there = agent.found_at < printed.awake || agent.started_at + MIN_AGE_AT_RESULT <= printed.wall;
        let is_only_one = self.last_exit_at.is_none_or(|at| at < printed.awake);
        (agent.cli.name() == cli.name() && is_only_one && (was_there || agent.is_command)).then_some(agent)
    }

    /// Whether no other process on the machine runs this agent's CLI. Another one could have written the same
    /// transcripts.
    pub fn is_alone(agent: &Running) -> bool {
        let is_same_cli = |argv: &[String]| agent::cli_of(argv).is_some_and(|cli| cli.name() == agent.cli.name());
        os::processes().iter().filter(|it| is_same_cli(&it.argv)).all(|it| agent.pids().any(|pid| pid == it.id.pid))
    }
}

fn start_of(process: &ProcessId, now: Now) -> Timestamp {
    os::started_at(process).unwrap_or(now.wall)
}

impl Running {
    fn pids(&self) -> impl Iterator<Item = u32> {
        std::iter::once(self.id.pid).chain(self.copies.iter().copied())
    }

    /// Describes the agent's process and its `copies`, since any of them may own the session.
    pub fn describe(&self, run_directory: &Path) -> impl Iterator<Item = AgentProcess> {
        let cwd = os::working_directory(self.id.pid).unwrap_or_else(|| run_directory.to_owned());
        let started_at = self.started_at;
        self.pids().map(move |pid| AgentProcess { pid, started_at, cwd: cwd.clone(), open_files: os::open_files(pid) })
    }
}
