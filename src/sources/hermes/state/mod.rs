//! Reads the files of one Hermes home.

mod columns;
pub(super) mod executions;
pub(super) mod gateway;
mod gateway_files;
pub(super) mod jobs;
pub(super) mod log;
mod log_line;
pub(super) mod messages;
pub(super) mod process;
pub(super) mod sessions;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use self::executions::Executions;
use self::gateway::Gateway;
use self::jobs::Jobs;
use self::log::{Log, LogReader};
use self::sessions::Sessions;
use super::HERMES;
use crate::model::{Result, Timestamp};
use crate::sources::SourceSpec;
use crate::sources::support::files::Cache;
use crate::sources::support::sqlite;
use crate::sources::support::warnings::Warnings;

/// What the files say at one moment.
pub(super) struct State<'a> {
    pub spec: &'a SourceSpec,
    pub now: Timestamp,
    pub gateway: Gateway,
    pub jobs: Arc<Jobs>,
    pub executions: Arc<Executions>,
    /// `None` if the database can't be read, so that a missing session proves nothing.
    pub sessions: Option<Arc<Sessions>>,
    pub log: &'a Log,
}

/// Keeps what was read, until its file changes.
#[derive(Default)]
pub(super) struct Reader {
    jobs: Cache<Jobs>,
    executions: Cache<Executions, sqlite::Stamp>,
    sessions: Cache<Sessions, (sqlite::Stamp, BTreeSet<String>)>,
    log: LogReader,
}

impl Reader {
    pub fn read<'a>(&'a mut self, spec: &'a SourceSpec, now: Timestamp, warnings: &mut Warnings) -> Result<State<'a>> {
        let home = &spec.path;
        HERMES.check(home)?;
        let jobs = warnings.ok_or_warn(self.jobs.get(&home.join("cron/jobs.json"), Jobs::read)).flatten();
        let jobs = jobs.unwrap_or_default();
        jobs.problems.iter().for_each(|problem| warnings.add(problem));
        let executions = warnings.ok_or_warn(self.executions(spec)).unwrap_or_default();
        // The log says whose messages to read. It is read again afterwards, so that it is never behind them.
        let _ = self.log.read(home);
        let sessions = warnings.ok_or_warn(self.sessions(home));
        warnings.ok_or_warn(self.log.read(home));
        let log = &self.log.log;
        let gateway = Gateway::read(spec, log, now, warnings);
        Ok(State { spec, now, gateway, jobs, executions, sessions, log })
    }

    fn executions(&mut self, spec: &SourceSpec) -> Result<Arc<Executions>> {
        let path = spec.path.join("cron/executions.db");
        let Some(stamp) = sqlite::Stamp::of(&path)? else { return Ok(Arc::default()) };
        self.executions.get_at(&path, stamp, |path| Executions::read(path, &executions::killed(spec)))
    }

    fn sessions(&mut self, home: &Path) -> Result<Arc<Sessions>> {
        let path = home.join("state.db");
        let Some(stamp) = sqlite::Stamp::of(&path)? else { return Ok(Arc::default()) };
        let in_turn = self.log.log.sessions_in_turn();
        self.sessions.get_at(&path, (stamp, in_turn.clone()), |path| Sessions::read(path, &in_turn))
    }
}

/// Hermes keeps many times as seconds since 1970, with a fraction.
fn from_seconds(seconds: f64) -> Timestamp {
    Timestamp::from_unix_ms((seconds * 1000.0) as i64)
}

/// An ISO time. Old releases wrote local times with no offset.
pub(super) fn from_iso(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| Some(crate::os::local_zone().instants(text.parse().ok()?)?.0))
}
