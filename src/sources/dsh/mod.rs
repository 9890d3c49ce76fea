//! The DeepSeek Harness adapter. It rebuilds sessions and reminders from the logs, and asks the host for their state.

mod actions;
mod health;
mod host;
mod host_status;
mod logs;
mod process;
mod rows;
mod runs;
mod schedule;
mod session;
mod storage;
#[cfg(test)]
mod tests;
mod transcript;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;

use self::host::Host;
use self::host_status::HostStatus;
use self::logs::Logs;
use self::rows::Observation;
use self::storage::{Archive, Storage, Tasks};
use super::support::shared_host::Turns;
use super::support::system::{System, SystemInfo};
use super::support::warnings::Warnings;
use super::{Env, Source, SourceSpec};
use crate::model::{Action, Detail, Done, Error, Preview, Result, Snapshot, Span, Timestamp, Verb};
use crate::os;

const DEFAULT_STALL: Span = Span::secs(10 * 60);

const DSH: System = System {
    kind: "dsh",
    markers: &["sessions", "storages", "profiles"],
    unsupported: &[
        (&[Verb::Unlock], "DeepSeek Harness has no locks to free: terminate the session's turn instead"),
        (&[Verb::Unarchive], "DeepSeek Harness 0.1.0 can't unarchive; later versions do it in their web page"),
        (&[Verb::Fire], "DeepSeek Harness can't fire a reminder now: retry a cold session to fire what is overdue"),
        (&[Verb::Pause, Verb::Resume], "its reminders can't be changed from outside: ask the agent to delete one"),
        (&[Verb::Extend, Verb::SetLimits], "its turns have no limits; this source's stall sets when one is flagged"),
        (&[Verb::Delete], "DeepSeek Harness can't delete a session: archive it instead"),
        (&[Verb::Close], "its sessions share one host: terminate the turn, or archive the session"),
        (&[Verb::MarkSeen], "DeepSeek Harness does not mark sessions as unseen"),
        (&[Verb::StopWatcher], "DeepSeek Harness has no watchers"),
    ],
};

pub(super) fn discover(env: Env) -> Vec<(String, PathBuf)> {
    DSH.discover(env, "DSH_HOME", ".dsh")
}

pub(super) fn open(spec: SourceSpec) -> Box<dyn Source> {
    let host = Host::new(spec.url.as_deref());
    Box::new(Dsh {
        spec,
        logs: Logs::default(),
        storage: Storage::default(),
        archive: Arc::default(),
        tasks: None,
        host,
        turns: Turns::default(),
    })
}

struct Dsh {
    spec: SourceSpec,
    logs: Logs,
    storage: Storage,
    archive: Arc<Archive>,
    /// The second generation's reminders, which replace those in the logs.
    tasks: Option<Arc<Tasks>>,
    host: Host,
    turns: Turns,
}

impl Dsh {
    fn observe(&mut self, now: Timestamp, warnings: &mut Warnings) -> Result<Observation<'_>> {
        let home = &self.spec.path;
        DSH.check(home)?;
        let changed = self.logs.read(home, now, warnings);
        // While a file is unreadable, keep using its last contents.
        if let Some(archive) = warnings.ok_or_warn(self.storage.archive(home)) {
            self.archive = archive;
        }
        if let Some(tasks) = warnings.ok_or_warn(self.storage.tasks(home)) {
            self.tasks = tasks;
        }
        for id in self.tasks.iter().flat_map(|tasks| &tasks.left_out) {
            warnings.add(format!("reminder {id} is left out: its shape in schedule.json is not known"));
        }
        self.host.refresh(&self.logs, changed, now);
        Ok(Observation {
            source: &self.spec.name,
            stall: self.spec.stall.unwrap_or(DEFAULT_STALL),
            now,
            logs: &self.logs,
            archive: &self.archive,
            tasks: self.tasks.as_ref().map(|tasks| tasks.known.as_slice()),
            host_status: &self.host.status,
            process: &self.host.process,
            recovered_at: self.host.recovered_at,
            is_in_use: rows::is_in_use(&self.host.status, &self.logs, now),
        })
    }

    fn observe_uncached(&mut self) -> Result<Observation<'_>> {
        self.host.clear_cache();
        self.observe(os::wall(), &mut Warnings::default())
    }
}

impl Source for Dsh {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let mut warnings = Warnings::default();
        let mut turns = std::mem::take(&mut self.turns);
        let observation = match self.observe(now, &mut warnings) {
            Ok(observation) => observation,
            Err(error) => return DSH.snapshot(&self.spec, now, Err(error)),
        };
        let reminders = observation.reminder_rows();
        let sessions = observation.session_rows(&reminders, &mut turns);
        let outage = observation.check_host(&mut warnings);
        observation.check_reminders(&reminders, &mut warnings);
        let first = observation.is_first_generation();
        if !first && observation.is_in_use {
            warnings.add("it is of the second generation, which is unverified, so its rows may be wrong");
        }
        let running = match observation.host_status {
            HostStatus::Answering(_) => Some(true),
            HostStatus::Absent(_) | HostStatus::Foreign(_) => Some(false),
            HostStatus::Silent { is_ours, .. } => is_ours.then_some(true),
            HostStatus::Unusable(_) => None,
        };
        let unreachable = observation.host_status.reachable().err();
        turns.sweep();
        self.turns = turns;
        let version = Some(if first { "first generation" } else { "second generation" }.to_owned());
        let info = SystemInfo { version, verified: first, running, warnings };
        let mut snapshot = Snapshot { sessions, reminders, ..DSH.snapshot(&self.spec, now, Ok(info)) };
        for row in &mut snapshot.sources {
            row.outage.clone_from(&outage);
            if let Some(error) = &unreachable {
                row.cannot
                    .extend([Verb::Kill, Verb::Archive, Verb::Retry].map(|verb| (verb.to_string(), error.to_string())));
            }
        }
        snapshot
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        Ok(self.plan(action)?.preview())
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        let plan = self.plan(action)?;
        self.execute(&plan)
    }

    fn detail(&mut self, session: &str) -> Result<Detail> {
        self.logs.read(&self.spec.path, os::wall(), &mut Warnings::default());
        let log = self.logs.get(session).ok_or_else(|| no_session(&self.spec.name, session))?;
        Ok(Detail {
            cwd: log.session.header.cwd.clone(),
            runs: log.session.past_runs(),
            output: transcript::last_lines(&log.path),
            ..Detail::default()
        })
    }
}

fn no_session(source: &str, session: &str) -> Error {
    Error::not_found(format!("{source} has no session {session:?}"))
}
