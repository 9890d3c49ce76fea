//! Whether the daemon runs, has been stopped, or has failed.

use std::path::Path;

use super::daemon::{Contact, Daemon};
use super::lifecycle::End;
use super::log::DaemonLog;
use crate::model::{ErrorKind, Liveness, Millis, Outage, OutageKind, ProcessId, Result, Timestamp};
use crate::sources::SourceSpec;
use crate::sources::support::files::{self, Cache, Stamp, unreadable};
use crate::sources::support::shared_host::{Diagnosis, Unanswered, has_run_lately, process_since};
use crate::sources::support::warnings::Warnings;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// It writes its pid file before it listens.
const START_TIME: Millis = Millis::secs(60);
/// A daemon that logged for longer than this after a crash report survived it.
const CRASH_TIME: Millis = Millis::secs(60);

#[derive(Clone, Default)]
pub(super) struct DaemonStatus {
    pub running: Option<bool>,
    pub pid: Option<u32>,
    /// `None` also if it runs in a container.
    pub process: Option<ProcessId>,
    pub version: Option<String>,
    pub outage: Option<Outage>,
}

#[derive(Default)]
pub(super) struct Health {
    pid_file: Cache<(u32, Option<Timestamp>)>,
    answered_at: Option<Timestamp>,
    seen_alive_at: Option<Timestamp>,
}

impl Health {
    pub fn check(
        &mut self,
        spec: &SourceSpec,
        daemon: &mut Daemon,
        log: &DaemonLog,
        now: Timestamp,
        warnings: &mut Warnings,
    ) -> DaemonStatus {
        let recorded = warnings.ok_or_warn(self.pid_file.get(&spec.path.join("netclaw.pid"), parse_pid_file));
        let found = match &recorded {
            Some(Some(record)) => process_since(record.0, record.1, "netclawd"),
            Some(None) => Err(Liveness::Dead),
            None => Err(Liveness::Unknown),
        };
        let (pid, started_at) = recorded.flatten().map_or((None, None), |record| (Some(record.0), record.1));
        let running = found.as_ref().map_or_else(|it| (*it == Liveness::Dead).then_some(false), |_| Some(true));
        let mut status = DaemonStatus { running, pid, process: found.ok(), ..DaemonStatus::default() };
        let is_starting = started_at.is_some_and(|at| now.since(at) < START_TIME);
        let mut fall_back =
            |error| warnings.add(format!("its API can't be used, so the rows come from its files: {error}"));
        match daemon.contact(spec, pid, running) {
            Contact::Answering(version) => {
                self.answered_at = Some(now);
                status.running = Some(true);
                status.version = version;
            }
            Contact::Absent(_) if running == Some(false) || is_starting => {}
            Contact::Absent(error) => fall_back(error),
            Contact::Unusable(error) => {
                // A daemon in a container has a pid that means nothing here.
                let is_there = running == Some(false) && pid.is_some() && error.kind != ErrorKind::Refused;
                status.running = running.filter(|_| !is_there);
                fall_back(error);
            }
            Contact::Silent { error, .. } if pid.is_none() => fall_back(error),
            Contact::Silent { address, error } => {
                status.running = Some(true);
                let process = status.process.as_ref();
                let (answered_at, wrote_at) = (self.answered_at, log.written_at());
                match (Unanswered { process, address, started_at, answered_at, wrote_at }).diagnose(now) {
                    Diagnosis::Passing => {}
                    Diagnosis::Working => fall_back(error),
                    Diagnosis::Wedged(outage) => status.outage = Some(Outage { pid, ..outage }),
                }
            }
        }
        match status.running {
            Some(true) => self.seen_alive_at = Some(now),
            Some(false) if has_run_lately(self.alive_at(&spec.path, log).max(started_at), now) => {
                status.outage = unclean_stop(pid, log);
            }
            _ => {}
        }
        status
    }

    fn alive_at(&self, home: &Path, log: &DaemonLog) -> Option<Timestamp> {
        let stamps = ["netclaw.db", "netclaw.db-wal"].map(|name| Stamp::of(&home.join(name)).ok().flatten());
        stamps.into_iter().flatten().map(Stamp::modified).max().max(log.written_at()).max(self.seen_alive_at)
    }
}

/// `pid` is from the pid file, which a clean stop removes. So can the way out of a crash.
fn unclean_stop(pid: Option<u32>, log: &DaemonLog) -> Option<Outage> {
    let (pid, detail) = match (&log.lifecycle().end, pid) {
        // Its command line kills a daemon that is slow to stop, which leaves the file.
        (Some(End::Asked), _) => return None,
        (Some(End::Crash { at, pid: logged, why }), _) if log.written_at() < Some(*at + CRASH_TIME) => {
            (pid.or(*logged), format!("its log ends in a crash: {why}"))
        }
        (_, pid) => (pid, format!("pid {} is gone, and left netclaw.pid", pid?)),
    };
    Some(Outage { kind: OutageKind::Down, pid, detail })
}

fn parse_pid_file(path: &Path) -> Result<(u32, Option<Timestamp>)> {
    let text = files::read_text(path, MAX_FILE_BYTES)?;
    let mut lines = text.lines().map(str::trim);
    let pid = lines.next().and_then(|pid| pid.parse().ok()).ok_or_else(|| unreadable(path, "it names no pid"))?;
    Ok((pid, lines.next().and_then(|time| time.parse().ok())))
}
