//! Role locks, which record the agent that currently has each role.

use std::path::PathBuf;

use super::processes::Processes;
use super::run_folder::{Entry, Instance, RunFolder};
use super::teams::{Role, Roster};
use crate::model::{Liveness, LockRow, LockState, Result, Timestamp};
use crate::sources::support::files::Stamp;
use crate::sources::support::strings::digest;

pub(super) struct RoleLock {
    pub role: Role,
    pub path: PathBuf,
    pub owner: Result<Instance>,
    pub liveness: Liveness,
    /// Identifies this lock file. It changes when the file is rewritten or replaced.
    pub lease: String,
    stamp: Option<Stamp>,
    /// Its role is no longer in the team.
    role_removed: bool,
}

pub(super) fn all(run: &RunFolder, roster: &Roster, processes: &dyn Processes) -> Vec<RoleLock> {
    let lock = |(key, Entry { path, stamp, text }): (&str, &Entry)| {
        let owner = text.clone().map(|text| Instance(text.lines().next().unwrap_or_default().to_owned()));
        // agmsg counts a lock as free if it is empty, or names a bare id that no agent has.
        let liveness = match &owner {
            Ok(owner) => run.liveness(owner, processes).unwrap_or(Liveness::Dead),
            Err(_) if stamp.is_some_and(|stamp| stamp.size == 0) => Liveness::Dead,
            Err(_) => Liveness::Unknown,
        };
        let lease = digest(format!("{stamp:?} {:?}", owner.as_ref().ok()), 8);
        let role = roster.role_from_key(key);
        let role_removed = roster.complete && !roster.has(&role);
        RoleLock { role, path: path.clone(), owner, liveness, lease, stamp: *stamp, role_removed }
    };
    run.matching("actas.", ".session").map(lock).collect()
}

impl RoleLock {
    pub fn is_owned_by(&self, instance: &Instance) -> bool {
        self.owner.as_ref() == Ok(instance)
    }

    pub fn describe_owner(&self) -> String {
        match self.owner.as_ref().map(|owner| (owner.pid(), owner)) {
            Ok((Some(pid), _)) => format!("the agent with pid {pid}"),
            Ok((None, owner)) => format!("the agent of session {owner}"),
            Err(_) => "an unknown agent".to_owned(),
        }
    }

    pub fn row(&self, source: &str, now: Timestamp) -> LockRow {
        let owner = self.describe_owner();
        let (state, note) = match (&self.owner, self.liveness) {
            (Err(error), _) => (LockState::Unreadable, Some(error.message.clone())),
            (_, Liveness::Dead) => (LockState::Orphaned, Some(format!("{owner} is gone, or in another session"))),
            (_, Liveness::Unknown) => (LockState::Held, Some(format!("can't tell whether {owner} is alive"))),
            (_, Liveness::Alive) => {
                (LockState::Held, self.role_removed.then(|| "its name is no longer in the team".into()))
            }
        };
        LockRow {
            source: source.to_owned(),
            name: self.role.to_string(),
            session: Some(self.role.to_string()),
            pid: self.owner.as_ref().ok().and_then(Instance::pid),
            state,
            age_ms: self.stamp.map(|stamp| now.since(stamp.modified())),
            lease: Some(self.lease.clone()),
            note,
            ..LockRow::default()
        }
    }
}
