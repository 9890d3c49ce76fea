//! Finds this install's `watch.sh` processes and classifies each as armed, stale, duplicate or orphaned.

use std::collections::HashMap;
use std::path::Path;

use super::locks::RoleLock;
use super::processes::Processes;
use super::run_folder::{Instance, RunFolder};
use super::teams::{Member, Role, Roster};
use crate::model::{Liveness, ProcessId, WatcherState};
use crate::os::ProcessInfo;

const MAX_ANCESTORS: usize = 32;

pub(super) struct Watcher {
    pub process: ProcessId,
    pub instance: Instance,
    pub project: String,
    /// The kind of agent, such as `claude-code`.
    kind: String,
    /// The agent name that it listens for. Without one, it serves every free role of its project.
    pub name: Option<String>,
    /// The roles whose messages it receives, or received before they were renamed or removed.
    pub roles: Vec<Role>,
    pub state: WatcherState,
    pub owner: Liveness,
}

impl Watcher {
    /// The session names of its rows.
    pub fn sessions(&self) -> Vec<String> {
        match self.roles.is_empty() {
            true => vec![self.name.as_ref().unwrap_or(&self.project).clone()],
            false => self.roles.iter().map(Role::to_string).collect(),
        }
    }

    pub fn shares_project_with(&self, member: &Member) -> bool {
        member.registrations.iter().any(|it| it.kind == self.kind && Path::new(&self.project).starts_with(&it.project))
    }

    fn assign_roles(&mut self, roster: &Roster, locks: &[RoleLock]) {
        let holds = |role: &Role| locks.iter().any(|lock| lock.role == *role && lock.is_owned_by(&self.instance));
        let taken =
            |role: &Role| !holds(role) && locks.iter().any(|it| it.role == *role && it.liveness != Liveness::Dead);
        let named = |role: &Role| self.name.as_ref().is_none_or(|name| *name == role.agent);
        // agmsg maps directories to projects by its own rules, so holding the role's lock also counts as a match.
        let known = roster.members().filter(|(role, it)| named(role) && (self.shares_project_with(it) || holds(role)));
        let mut roles: Vec<_> = known.map(|(role, _)| role).collect();
        if let (true, Some(name)) = (roles.is_empty(), &self.name) {
            let in_teams = roster.teams.iter().map(|team| Role { team: team.name.clone(), agent: name.clone() });
            roles = in_teams.filter(|role| holds(role) || roster.renamed_to(role).is_some()).collect();
            if roster.complete {
                self.state = WatcherState::Stale;
            }
        } else if self.name.is_none() {
            roles.retain(|role| !taken(role));
        }
        self.roles = roles;
    }
}

pub(super) fn all(
    home: &Path,
    run: &RunFolder,
    roster: &Roster,
    locks: &[RoleLock],
    processes: &dyn Processes,
) -> Vec<Watcher> {
    let table: HashMap<u32, ProcessInfo> = processes.all().into_iter().map(|info| (info.id.pid, info)).collect();
    // A subshell has its parent's command line.
    let is_subshell = |info: &ProcessInfo| table.get(&info.parent).is_some_and(|parent| parent.argv == info.argv);
    let found = table.values().filter_map(|info| recognise(info, home, run, &table).filter(|_| !is_subshell(info)));
    let mut watchers: Vec<_> = found.collect();
    // Of one instance's watchers, the one in the pid file comes first, else the newest.
    watchers.sort_by_cached_key(|it| {
        let unrecorded = run.recorded_watcher(&it.instance) != Some(it.process.pid);
        (it.instance.clone(), unrecorded, std::cmp::Reverse((it.process.start, it.process.pid)))
    });
    let mut previous = None;
    for watcher in &mut watchers {
        watcher.assign_roles(roster, locks);
        watcher.owner = run.liveness(&watcher.instance, processes).unwrap_or(Liveness::Unknown);
        let is_duplicate = previous.replace(watcher.instance.clone()).as_ref() == Some(&watcher.instance);
        if watcher.owner == Liveness::Dead {
            watcher.state = WatcherState::Orphan;
        } else if is_duplicate {
            watcher.state = WatcherState::Duplicate;
        }
    }
    watchers
}

/// Recognizes a process whose command line is `bash <home>/scripts/watch.sh <instance> <project> <kind> [name]`. Options
/// such as `--max-seconds=N` may come among the arguments.
fn recognise(info: &ProcessInfo, home: &Path, run: &RunFolder, table: &HashMap<u32, ProcessInfo>) -> Option<Watcher> {
    let [shell, script, arguments @ ..] = &info.argv[..] else { return None };
    let script = Path::new(script);
    if !script.ends_with("watch.sh") || !matches!(Path::new(shell).file_stem()?.to_str()?, "bash" | "sh") {
        return None;
    }
    let arguments: Vec<_> = arguments.iter().filter(|word| !word.starts_with("--")).collect();
    let [given, project, kind, ref rest @ ..] = arguments[..] else { return None };
    let pid = info.id.pid;
    let given = Instance(given.clone());
    let pid_suffix = format!(".{pid}");
    let by_pid_file = run.matching("watch.", ".pid").map(|(key, _)| Instance(key.to_owned()));
    let recorded = by_pid_file
        .filter(|instance| run.recorded_watcher(instance) == Some(pid))
        .chain(run.matching(".watch-start.", &pid_suffix).map(|(key, _)| Instance(key.to_owned())))
        .find(|instance| given.0.is_empty() || given.is(&instance.0));
    let install = script.parent().and_then(Path::parent).filter(|_| script.is_absolute());
    let ours = match install {
        Some(install) => install == home || install.canonicalize().is_ok_and(|it| home.canonicalize().ok() == Some(it)),
        None => recorded.is_some(),
    };
    let instance = recorded.unwrap_or_else(|| with_agent_pid(given, info, run, table));
    // The filter file has the project as agmsg resolved it, and ends in the pid of its writer.
    let filter: Vec<_> = run.text(&format!("watch.{instance}.filter")).unwrap_or_default().lines().collect();
    let project = match filter[..] {
        [_, resolved, writer] if writer.parse() == Ok(pid) => resolved,
        _ => project,
    };
    ours.then(|| Watcher {
        process: info.id.clone(),
        instance,
        project: project.to_owned(),
        kind: kind.clone(),
        name: rest.first().copied().filter(|name| !name.is_empty()).cloned(),
        roles: Vec::new(),
        state: WatcherState::Armed,
        owner: Liveness::Unknown,
    })
}

/// Appends the agent's pid to a bare session id, as the watcher itself does. The agent is one of its ancestors.
fn with_agent_pid(given: Instance, info: &ProcessInfo, run: &RunFolder, table: &HashMap<u32, ProcessInfo>) -> Instance {
    let ancestors = std::iter::successors(table.get(&info.parent), |ancestor| table.get(&ancestor.parent));
    let known = ancestors.take(MAX_ANCESTORS).map(|ancestor| ancestor.id.pid).find_map(|pid| {
        let full = format!("{given}.{pid}");
        let current = run.text(&format!("cc-instance.{pid}")) == Some(&full);
        (current || run.get(&format!("watch.{full}.pid")).is_some()).then_some(Instance(full))
    });
    known.unwrap_or(given)
}
