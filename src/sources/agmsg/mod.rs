//! agmsg: watchers, backlogs and role locks, from its files and the table of processes.

mod actions;
mod backlog;
mod daemon;
mod locks;
mod processes;
mod reclaim;
mod rows;
mod run_folder;
mod teams;
#[cfg(test)]
mod tests;
mod watchers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::backlog::{Backlogs, Stores};
use self::daemon::Daemon;
use self::processes::{OsProcesses, Processes};
use self::run_folder::RunFolder;
use self::teams::{Roster, Teams};
use self::watchers::Watcher;
use super::support::files::{self, Cache};
use super::support::strings::one_line;
use super::support::system::{System, SystemInfo, user_home};
use super::support::versions::warn_if_newer;
use super::support::warnings::Warnings;
use super::{Env, Source, SourceSpec};
use crate::model::{Action, Detail, Done, LockRow, Preview, ProcessId, Result, Snapshot, Timestamp, Verb};

/// Version prefixes of the releases that this adapter was tested against.
const VERIFIED: [&str; 2] = ["1.0.", "1.2."];
/// The newest series that this adapter was written for.
const NEWEST_KNOWN: (u32, u32) = (1, 5);
const LOG_BYTES: u64 = 1 << 20;
const SUBSHELL_LIFETIME: Duration = Duration::from_millis(150);

const AGMSG: System = System {
    kind: "agmsg",
    markers: &[".agmsg", "teams", "db/messages.db"],
    unsupported: &[
        (
            &[Verb::Kill, Verb::Close],
            "agmsg runs no agents: stop an extra or orphaned watcher, or end the agent in its terminal",
        ),
        (&[Verb::Retry], "only its agent can start a watcher: run `/agmsg actas NAME` in that agent's session"),
        (&[Verb::Archive, Verb::Unarchive, Verb::Delete], "agmsg has no archive: run `/agmsg drop NAME` in the agent"),
        (&[Verb::Fire, Verb::Pause, Verb::Resume], "agmsg has no reminders"),
        (&[Verb::Extend, Verb::SetLimits], "agmsg has no runs and no limits"),
        (&[Verb::MarkSeen], "agmsg does not mark roles as unseen"),
    ],
};

/// Each install is a skill folder that is named after its command and contains an `.agmsg` marker file.
pub(super) fn discover(env: Env) -> Vec<(String, PathBuf)> {
    let skills = user_home(env).and_then(|home| files::list(&home.join(".agents/skills")).ok());
    let named = |folder: PathBuf| match folder.file_name()?.to_str()? {
        "agmsg" => Some(("agmsg".to_owned(), folder)),
        command => Some((format!("agmsg-{command}"), folder)),
    };
    skills.into_iter().flatten().filter(|folder| folder.join(".agmsg").exists()).filter_map(named).collect()
}

pub(super) fn open(spec: SourceSpec) -> Box<dyn Source> {
    let custom_path = std::env::var_os("AGMSG_STORAGE_PATH").filter(|path| !path.is_empty());
    let db = custom_path.map_or_else(|| spec.path.join("db"), PathBuf::from);
    Box::new(Agmsg::new(spec, db, Box::new(OsProcesses)))
}

struct Agmsg {
    spec: SourceSpec,
    /// The folder of its message stores.
    db: PathBuf,
    processes: Box<dyn Processes>,
    /// The watchers found by the previous read.
    known_watchers: Vec<ProcessId>,
    texts: Cache<String>,
    teams: Teams,
    stores: Stores,
    daemon: Daemon,
}

/// The result of one read of the installation.
struct Observation {
    version: Option<String>,
    roster: Roster,
    run: RunFolder,
    locks: Vec<locks::RoleLock>,
    watchers: Vec<Watcher>,
    backlogs: Backlogs,
}

impl Agmsg {
    fn new(spec: SourceSpec, db: PathBuf, processes: Box<dyn Processes>) -> Self {
        Self {
            spec,
            db,
            processes,
            known_watchers: Vec::new(),
            texts: Cache::default(),
            teams: Teams::default(),
            stores: Stores::default(),
            daemon: Daemon::default(),
        }
    }

    fn observe(&mut self, warnings: &mut Warnings) -> Result<Observation> {
        let home = &self.spec.path;
        AGMSG.check(home)?;
        let version = warnings.ok_or_warn(self.texts.get(&home.join("VERSION"), read_short_text)).flatten();
        let roster = self.teams.read(home, warnings);
        let run = RunFolder::read(&home.join("run"), &mut self.texts, warnings)?;
        self.texts.sweep();
        let locks = locks::all(&run, &roster, &*self.processes);
        let scan = || watchers::all(home, &run, &roster, &locks, &*self.processes);
        let mut watchers = scan();
        // A subshell whose parent has just exited looks like a watcher. So a new watcher that no pid file names counts
        // only if a second scan finds it too.
        let recorded = |it: &Watcher| run.recorded_watcher(&it.instance) == Some(it.process.pid);
        if watchers.iter().any(|it| !recorded(it) && !self.known_watchers.contains(&it.process)) {
            std::thread::sleep(SUBSHELL_LIFETIME);
            let first = std::mem::replace(&mut watchers, scan());
            watchers.retain(|it| first.iter().any(|earlier| earlier.process == it.process));
        }
        self.known_watchers = watchers.iter().map(|it| it.process.clone()).collect();
        let backlogs = self.stores.read(&self.db, &roster, warnings);
        Ok(Observation { version: version.map(|text| one_line(&text)), roster, run, locks, watchers, backlogs })
    }
}

impl Source for Agmsg {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let mut warnings = Warnings::default();
        let observation = match self.observe(&mut warnings) {
            Ok(observation) => observation,
            Err(error) => return AGMSG.snapshot(&self.spec, now, Err(error)),
        };
        let source = &self.spec.name;
        let locks: Vec<LockRow> = observation.locks.iter().map(|lock| lock.row(source, now)).collect();
        let watchers = observation.watcher_rows(source);
        let verified = observation.version.as_ref().is_some_and(|it| VERIFIED.iter().any(|line| it.starts_with(line)));
        if let Some(warning) = warn_if_newer(observation.version.as_deref(), NEWEST_KNOWN) {
            warnings.add(warning);
        }
        let daemon = warnings.ok_or_warn(self.daemon.check(&self.spec.path, &self.db, now)).unwrap_or_default();
        let info = SystemInfo { version: observation.version, verified, running: daemon.running, warnings };
        let mut snapshot = Snapshot { locks, watchers, ..AGMSG.snapshot(&self.spec, now, Ok(info)) };
        snapshot.sources.iter_mut().for_each(|row| row.outage.clone_from(&daemon.outage));
        snapshot
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        match action {
            Action::StopWatcher { session, pid } => self.preview_stop(session, pid),
            Action::Unlock { lock, lease, .. } => self.preview_unlock(&lock, lease.as_deref()),
            other => Err(AGMSG.refuse(other.verb())),
        }
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        match action {
            Action::StopWatcher { session, pid } => self.stop(&session, pid),
            Action::Unlock { lock, lease, .. } => self.unlock(&lock, lease.as_deref()),
            other => Err(AGMSG.refuse(other.verb())),
        }
    }

    /// A role has no runs, so this is what its watchers have logged.
    fn detail(&mut self, session: &str) -> Result<Detail> {
        let observation = self.observe(&mut Warnings::default())?;
        let log =
            |instance| files::last_lines(&self.spec.path.join(format!("run/watch.{instance}.log")), LOG_BYTES).ok();
        let output = observation.instances_of(session).into_iter().filter_map(log).flatten().collect();
        Ok(Detail { output, ..Detail::default() })
    }
}

fn read_short_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&files::read(path, 64 << 10)?).trim().to_owned())
}
