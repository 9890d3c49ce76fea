//! Converts an `Observation` to the rows of a snapshot.

use std::collections::BTreeMap;

use super::{Observation, Owner, ResolvedLock, Run, reminders, retention};
use crate::model::{Liveness, LockRow, LockState, Result, RunRow, SessionRow, SessionState, Snapshot};
use crate::sources::SourceSpec;
use crate::sources::openclaw::state::{Entry, Generation};
use crate::sources::openclaw::{SYSTEM, keys};
use crate::sources::support::system::SystemInfo;

/// The releases that this adapter was tested against.
const VERIFIED: [(&str, Generation); 2] = [("2026.6.11", Generation::Json), ("2026.9.6", Generation::Sqlite)];

impl Observation {
    pub fn into_snapshot(mut self, spec: &SourceSpec, cannot: &BTreeMap<String, String>) -> Snapshot {
        let mut snapshot = SYSTEM.snapshot(spec, self.now, self.info());
        for row in &mut snapshot.sources {
            row.cannot.extend(cannot.clone());
            row.outage = self.health.outage.clone();
        }
        let state = &self.state;
        let source = spec.name.as_str();
        let mut sessions = Vec::with_capacity(state.registries().map(|registry| registry.entries.len()).sum());
        sessions.extend(self.listed_entries().map(|entry| self.session_row(entry, source)));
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
        SessionRow {
            source: source.to_owned(),
            name: entry.key.clone(),
            title: self.title(entry).map(|title| self.state.settings.redact(title)),
            state: match run {
                Some(run) if run.is_stuck() => SessionState::Stuck,
                Some(_) => SessionState::Live,
                None if entry.archived_at.is_some() => SessionState::Archived,
                None => SessionState::Cold,
            },
            reason: run.and_then(|run| run.verdict.reason),
            run: run.map(|run| self.run_row(run).into()),
            last_run: self.last_run(entry),
            warning: self.warning(entry, run),
            ..SessionRow::default()
        }
    }

    /// A job's session has the job's name, from before OpenClaw has labelled it.
    fn title<'a>(&'a self, entry: &'a Entry) -> Option<&'a String> {
        let base = keys::own_base_of_run(&entry.key).unwrap_or(&entry.key);
        let is_for_jobs =
            keys::split(base).is_some_and(|(_, rest)| rest.starts_with("cron:") && !rest.contains(":run:"));
        let job = is_for_jobs.then(|| self.job_of(base)?.name.as_ref()).flatten();
        job.or(entry.label.as_ref()).or(entry.display_name.as_ref())
    }

    fn run_row(&self, run: &Run) -> RunRow {
        let verdict = &run.verdict;
        let quiet = self.now.since(verdict.progress_at);
        let silence = self.now.since(verdict.progress_at.max(self.health.working_since));
        RunRow {
            id: run.id.clone(),
            pid: self.state.gateway.pid,
            registered: true,
            reminder: run.job.clone(),
            age_ms: run.started_at.map(|start| self.now.since(start)),
            quiet_ms: Some(quiet),
            value_ms: run.is_stuck().then_some(silence),
            limit_ms: self.stall.finite().filter(|_| run.is_stuck()),
            cause: verdict.cause,
            detail: verdict.detail.clone(),
            waiting_for: self.health.outage.as_ref().map(|outage| format!("its gateway, which is {}", outage.kind)),
            note: verdict.inside.clone(),
            ..RunRow::default()
        }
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
            warnings.extend(match self.lock_state(lock) {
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
            state: self.lock_state(lock),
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
