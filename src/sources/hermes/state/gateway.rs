//! Whether the gateway is up, stopped, down or wedged.

use std::path::Path;

use super::gateway_files::{Files, Heartbeat, Record};
use super::log::Log;
use super::process::Recorded;
use super::{from_iso, from_seconds};
use crate::model::{Liveness, Millis, Outage, OutageKind, ProcessId, Timestamp};
use crate::os;
use crate::sources::SourceSpec;
use crate::sources::hermes::api::Api;
use crate::sources::support::files;
use crate::sources::support::shared_host::OUT_OF_USE_AFTER;
use crate::sources::support::strings::one_line;
use crate::sources::support::warnings::Warnings;

/// The event loop writes a heartbeat every 30 seconds.
const HEARTBEAT_DUE: Millis = Millis::secs(35);
const WEDGED_AFTER: Millis = Millis::secs(90);
/// A gateway that exits in order to be restarted has this long to come back.
const RESTART_TIME: Millis = Millis::secs(90);

#[derive(Default)]
pub struct Gateway {
    /// Its process, or the one that it last had.
    pub recorded: Option<Recorded>,
    /// `None` also for one that runs where we can't see it, as in a container.
    pub process: Option<ProcessId>,
    pub running: Option<bool>,
    pub started_at: Option<Timestamp>,
    pub outage: Option<Outage>,
    /// How far its heartbeat is behind. Its runs are not blamed for that time.
    pub lateness: Millis,
    /// The first word of its command line.
    pub program: Option<String>,
}

impl Gateway {
    pub(super) fn read(spec: &SourceSpec, log: &Log, now: Timestamp, warnings: &mut Warnings) -> Self {
        let files = Files::read(&spec.path, warnings);
        let records: Vec<&Record> = [&files.pid, &files.status, &files.lock].into_iter().flatten().collect();
        let living = records.iter().find(|record| record.process.find() != Err(Liveness::Dead));
        let Some(record) = living.or(records.first()) else { return Self::default() };
        let found = record.process.find();
        let process = found.clone().ok();
        let process_start = process.as_ref().and_then(os::started_at);
        // In a container each gateway has the same pid, so only the time shows that a heartbeat is an earlier one's.
        let heartbeat = (files.heartbeat.as_ref())
            .filter(|beat| beat.pid == record.process.pid && Some(beat.updated_at) >= process_start);
        let silence = heartbeat.map(|beat| beat.age(now));
        let is_out_of_sight = || silence.is_some_and(|it| it <= OUT_OF_USE_AFTER) && is_locked(&spec.path);
        let is_running = found != Err(Liveness::Dead) || is_out_of_sight();
        let mut gateway = Self {
            recorded: Some(record.process),
            process,
            running: Some(is_running),
            started_at: process_start.or(heartbeat.and_then(|beat| beat.start_time).map(from_seconds)),
            program: record.argv.first().cloned(),
            ..Self::default()
        };
        let status = files.status.as_ref().filter(|status| status.process == record.process);
        let failure = if is_running {
            status.iter().flat_map(|status| status.failed_platforms()).for_each(|line| warnings.add(line));
            gateway.lateness = silence.unwrap_or_default() - HEARTBEAT_DUE;
            let silence = silence.filter(|silence| *silence >= WEDGED_AFTER);
            silence.and_then(|silence| gateway.why_wedged(spec, silence, &files, warnings))
        } else {
            why_down(record.process.pid, status, heartbeat, log, now)
        };
        let kind = if is_running { OutageKind::Wedged } else { OutageKind::Down };
        gateway.outage = failure.map(|detail| Outage { kind, pid: Some(record.process.pid), detail });
        gateway
    }

    /// Whether it should be doing its work at this moment.
    pub fn is_up(&self) -> bool {
        self.running == Some(true) && self.outage.is_none()
    }

    fn why_wedged(&mut self, spec: &SourceSpec, silence: Millis, files: &Files, warn: &mut Warnings) -> Option<String> {
        let pid = self.recorded?.pid;
        // As an outage, this would have a gateway restarted that its owner has just stopped.
        if files.status.as_ref().is_some_and(|status| status.process.pid == pid && status.was_told_to_stop()) {
            warn.add(format!("its gateway was stopped, but pid {pid} is still there and its cron runs may go on"));
            self.running = Some(false);
            return None;
        }
        let api = Api::of(spec, self).ok();
        // A full disk stops the heartbeat of a gateway that still works.
        if api.as_ref().is_some_and(Api::is_answering) {
            warn.add(format!("its gateway answers, but has written no heartbeat for {silence}; is the disk full?"));
            self.lateness = Millis(0);
            return None;
        }
        let state = if files.pid.is_none() { "began to stop and is still there" } else { "is there" };
        let api = if api.is_some() { ", and its API does not answer" } else { "" };
        Some(format!("pid {pid} {state}, but has written no heartbeat for {silence}{api}"))
    }
}

/// `None` if it was stopped on purpose, or long ago.
fn why_down(pid: u32, status: Option<&Record>, beat: Option<&Heartbeat>, log: &Log, now: Timestamp) -> Option<String> {
    let reported_at = status.and_then(|status| from_iso(status.updated_at.as_deref()?));
    let seen_at = reported_at.max(beat.map(|beat| beat.updated_at)).filter(|at| now.since(*at) <= OUT_OF_USE_AFTER)?;
    let reason = status.and_then(|status| status.exit_reason.as_deref()).map(|why| format!(": {}", one_line(why)));
    let reason = reason.unwrap_or_default();
    match status.and_then(|status| status.gateway_state.as_deref()) {
        Some("startup_failed") => Some(format!("pid {pid} failed to start{reason}")),
        Some("stopped") if status.is_some_and(|it| it.restart_requested) && now.since(seen_at) < RESTART_TIME => None,
        Some("stopped") if status.is_some_and(Record::was_told_to_stop) => None,
        Some("stopped") => Some(format!("pid {pid} stopped itself and has not come back{reason}")),
        // After TERM its state stays `running`, and only the log shows that it stopped in good order.
        _ if log.stopped_at.is_some_and(|at| at + HEARTBEAT_DUE >= seen_at) => None,
        _ => Some(format!("pid {pid} is gone and did not shut down; it was last seen at {seen_at}{reason}")),
    }
}

/// Whether any process holds the gateway's lock. The test takes it for an instant, as `hermes gateway status` does.
fn is_locked(home: &Path) -> bool {
    let Ok(file) = files::open(&home.join("gateway.lock")) else { return false };
    let is_held = matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
    let _ = file.unlock();
    is_held
}
