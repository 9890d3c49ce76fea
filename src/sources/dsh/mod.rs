//! The DeepSeek Harness adapter. It rebuilds sessions and reminders from the logs, and asks the host for their state.

mod actions;
mod host;
mod logs;
mod rows;
mod schedule;
mod session;
mod storage;
#[cfg(test)]
mod tests;
mod transcript;

use std::path::PathBuf;
use std::sync::Arc;

use self::host::{Host, HostStatus};
use self::logs::Logs;
use self::rows::Observation;
use self::schedule::Task;
use self::storage::{Archive, Storage};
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
    })
}

struct Dsh {
    spec: SourceSpec,
    logs: Logs,
    storage: Storage,
    archive: Arc<Archive>,
    /// The second generation's reminders, which replace those in the logs.
    tasks: Option<Arc<Vec<Task>>>,
    host: Host,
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
        let host_status = self.host.refresh(&self.logs, changed, now);
        if let HostStatus::Foreign(error) | HostStatus::Unusable(error) = host_status {
            warnings.add(error);
        }
        Ok(Observation {
            source: &self.spec.name,
            stall: self.spec.stall.unwrap_or(DEFAULT_STALL),
            now,
            logs: &self.logs,
            archive: &self.archive,
            tasks: self.tasks.as_deref().map(Vec::as_slice),
            host_status,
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
        let observation = match self.observe(now, &mut warnings) {
            Ok(observation) => observation,
            Err(error) => return DSH.snapshot(&self.spec, now, Err(error)),
        };
        let reminders = observation.reminder_rows();
        let first = observation.is_first_generation();
        let sessions = observation.session_rows(&reminders);
        let running = match observation.host_status {
            HostStatus::Answering(_) => Some(true),
            HostStatus::Absent(_) | HostStatus::Foreign(_) => Some(false),
            HostStatus::Unusable(_) => None,
        };
        let version = Some(if first { "first generation" } else { "second generation" }.to_owned());
        let info = SystemInfo { version, verified: first, running, warnings };
        Snapshot { sessions, reminders, ..DSH.snapshot(&self.spec, now, Ok(info)) }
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
