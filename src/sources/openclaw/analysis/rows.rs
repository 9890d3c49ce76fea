//! Converts an `Observation` to the rows of a snapshot.

use std::collections::BTreeMap;

use super::{Observation, Owner, ResolvedLock, Run, reminders, retention, runs};
use crate::model::{
    LastRun, Liveness, LockRow, LockState, Millis, Outcome, Result, RunRow, SessionRow, SessionState, Snapshot,
};
use crate::sources::SourceSpec;
use crate::sources::openclaw::SYSTEM;
use crate::sources::openclaw::state::{Entry, Generation, Status};
use crate::sources::support::stall::attach_run;
use crate::sources::support::system::SystemInfo;

/// The releases that this adapter was tested against.
const VERIFIED: [(&str, Generation); 2] = [("2026.6.11", Generation::Json), ("2026.9.6", Generation::Sqlite)];

impl Observation {
    pub fn into_snapshot(mut self, spec: &SourceSpec, cannot: &BTreeMap<String, String>) -> Snapshot {
        let mut snapshot = SYSTEM.snapshot(spec, self.now, self.info());
        snapshot.sources.iter_mut().for_each(|row| row.cannot.extend(cannot.clone()));
        let state = &self.state;
        let source = spec.name.as_str();
        let is_merged = |entry: &Entry| self.runs.iter().any(|run| run.merged_key.as_ref() == Some(&entry.key));
        let mut sessions = Vec::with_capacity(state.registries().map(|registry| registry.entries.len()).sum());
        sessions.extend(state.entries().filter(|entry| !is_merged(entry)).map(|entry| self.session_row(entry, source)));
        // A job can run before it has a row, or without ever having one.
        let mut unlisted: Vec<_> = self.runs.iter().filter(|run| state.entry(&run.session).is_none()).collect();
        unlisted.sort_by_key(|run| &run.session);
        unlisted.dedup_by_key(|run| &run.session);
        let entries = unlisted.into_iter().map(|run| Entry { key: run.session.clone(), ..Entry::default() });
        sessions.extend(entries.map(|entry| self.session_row(&entry, source)));
        Snapshot {
            sessions,
            reminders: state.shared.jobs.iter().map(|job| reminders::row(&self, job, source)).collect(),
            locks: self.locks.iter().map(|lock| self.lock_row(lock, source)).collect(),
            ..snapshot
        }
    }

    fn session_row(&self, entry: &Entry, source: &str) -> SessionRow {
        let run = self.run_in(&entry.key);
        let mut row = SessionRow {
            source: source.to_owned(),
            name: entry.key.clone(),
            title: entry.label.as_ref().map(|label| self.state.settings.redact(label)),
            state: if entry.archived_at.is_some() { SessionState::Archived } else { SessionState::Cold },
            last_run: self.last_run(entry),
            warning: self.warning(entry, run),
            ..SessionRow::default()
        };
        if let Some(run) = run {
            attach_run(&mut row, self.run_row(run), self.stall);
        }
        row
    }

    fn run_row(&self, run: &Run) -> RunRow {
        RunRow {
            id: run.id.clone(),
            pid: self.state.gateway.pid,
            registered: true,
            reminder: run.job.clone(),
            age_ms: run.started_at.map(|start| self.now.since(start)),
            quiet_ms: Some(self.now.since(run.active_at)),
            ..RunRow::default()
        }
    }

    pub fn last_run(&self, entry: &Entry) -> Option<LastRun> {
        let outcome = match entry.status {
            None => return self.last_run_of_job(&entry.key),
            Some(Status::Running) if self.run_in(&entry.key).is_some() => return None,
            Some(Status::Running) => Outcome::Lost,
            Some(Status::Done) => Outcome::Succeeded,
            Some(Status::Failed) => Outcome::Failed,
            Some(Status::Killed) => Outcome::Terminated,
            Some(Status::Timeout) => Outcome::TimedOut,
            Some(Status::Other) => Outcome::Unknown,
        };
        let ended_at = entry.ended_at.filter(|_| outcome != Outcome::Lost);
        Some(LastRun { id: runs::chat_run_id(entry), outcome, exit_code: None, ended_at, warning: None })
    }

    /// A job's own row has no status, so its last run comes from the job's state and tasks.
    fn last_run_of_job(&self, key: &str) -> Option<LastRun> {
        let job = self.job_of(key).filter(|job| job.session(&self.state.settings) == key)?;
        if let Some(start) = job.state.running_at.filter(|_| self.run_of(job).is_none()) {
            let task = self.state.shared.current_task(job);
            let answered = self.state.answered_jobs.contains(&job.id).then_some(Outcome::Succeeded);
            let lost = self.is_abandoned(job).then_some(Outcome::Lost);
            let outcome = task.and_then(|task| task.outcome()).or(answered).or(lost)?;
            let ended_at = task.and_then(|task| task.ended_at);
            return Some(LastRun { id: job.run_id(start), outcome, exit_code: None, ended_at, warning: None });
        }
        let start = job.state.last_at?;
        let task = self.state.shared.tasks_of(job).find(|task| task.started_at == Some(start));
        let outcome = task.and_then(|task| task.outcome()).or(match job.state.last_run_status.as_deref() {
            Some("ok") => Some(Outcome::Succeeded),
            Some("error") => Some(Outcome::Failed),
            _ => None,
        })?;
        let ended_at = job.state.last_duration_ms.map(|took| start + Millis(took));
        Some(LastRun { id: job.run_id(start), outcome, exit_code: None, ended_at, warning: None })
    }

    fn warning(&self, entry: &Entry, run: Option<&Run>) -> Option<String> {
        let mut warnings = Vec::new();
        let own_row = run.and_then(|run| self.state.entry(run.merged_key.as_ref()?));
        warnings.extend(retention::warning(self, own_row.unwrap_or(entry), run.is_some()));
        if run.is_none() && entry.is_running() {
            let cause = if self.state.gateway.liveness == Liveness::Dead { "its gateway" } else { "its run" };
            warnings.push(format!("marked as running, but {cause} is gone"));
        }
        for lock in self.locks.iter().filter(|lock| lock.session.as_ref() == Some(&entry.key)) {
            warnings.extend(match lock.state(self.now) {
                LockState::Held => None,
                _ if lock.owner == Owner::EndedRun => Some("blocked: its run is gone, but not its lock".to_owned()),
                state => Some(format!("its lock is {state}")),
            });
        }
        (!warnings.is_empty()).then(|| warnings.join("; "))
    }

    fn lock_row(&self, lock: &ResolvedLock, source: &str) -> LockRow {
        LockRow {
            source: source.to_owned(),
            name: lock.file.name(),
            session: lock.session.clone(),
            run: lock.run().map(str::to_owned),
            pid: lock.holder().map(|holder| holder.pid),
            state: lock.state(self.now),
            age_ms: Some(self.now.since(lock.file.taken_at)),
            max_hold_ms: lock.holder().and_then(|holder| holder.max_hold_ms),
            lease: Some(lock.file.lease.clone()),
            note: lock.note(),
            ..LockRow::default()
        }
    }

    fn info(&mut self) -> Result<SystemInfo> {
        let warnings = std::mem::take(&mut self.state.problems);
        let state = &self.state;
        let version = state.version();
        let generation = state.generation();
        let store = generation.map(|generation| if generation == Generation::Json { "JSON" } else { "SQLite" });
        let is_tested = |(release, kind)| version == Some(release) && generation.is_none_or(|found| found == kind);
        let info = SystemInfo {
            version: match (version, store) {
                (Some(version), Some(store)) => Some(format!("{version} ({store})")),
                _ => version.or(store).map(str::to_owned),
            },
            verified: !state.has_newer_schema && VERIFIED.into_iter().any(is_tested),
            running: (state.gateway.liveness != Liveness::Unknown).then_some(state.gateway.liveness == Liveness::Alive),
            warnings,
        };
        state.failure.clone().map_or(Ok(info), Err)
    }
}
