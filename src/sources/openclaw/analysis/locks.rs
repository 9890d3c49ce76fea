//! Works out which run holds each lock. A lock file names a process, but neither a session nor a run.

use super::{Run, StopMethod};
use crate::model::{Liveness, LockState, Millis, Timestamp};
use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Entry, Holder, Lock, State, Status};

/// A run holds its lock for a moment before its row says `running`, and for a moment after.
const HANDOVER_GRACE: Millis = Millis::secs(15);
/// An idle session is locked while it is compacted. `maxHoldMs` is that time limit plus this.
const HOLD_BEYOND_COMPACTION: Millis = Millis::secs(120);
const COMPACTION_TIMEOUT: Millis = Millis::secs(180);

#[derive(Debug, Clone)]
pub(crate) struct ResolvedLock {
    pub file: Lock,
    pub session: Option<String>,
    pub owner: Owner,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Owner {
    /// The lock file can't be read or parsed.
    Unreadable,
    DeadProcess,
    /// The gateway holds it for a run that is over.
    EndedRun,
    /// A run in flight holds it. `by_time` is set if the match rests only on timestamps.
    Run {
        id: String,
        by_time: bool,
    },
    /// The gateway holds it, either for one of several possible runs or for work that is not a run.
    Unclear,
    /// A process that is not the gateway, or that can't be seen.
    OtherProcess,
}

impl ResolvedLock {
    pub fn holder(&self) -> Option<&Holder> {
        self.file.holder.as_ref().ok()
    }

    pub fn run(&self) -> Option<&str> {
        match &self.owner {
            Owner::Run { id, .. } => Some(id),
            _ => None,
        }
    }

    pub fn state(&self, now: Timestamp) -> LockState {
        let max_hold = self.holder().and_then(|holder| holder.max_hold_ms);
        match self.owner {
            Owner::Unreadable => LockState::Unreadable,
            Owner::DeadProcess | Owner::EndedRun => LockState::Orphaned,
            _ if max_hold.is_some_and(|limit| now.since(self.file.taken_at) > limit) => LockState::Overdue,
            _ => LockState::Held,
        }
    }

    pub fn note(&self) -> Option<String> {
        let pid = match &self.file.holder {
            Ok(holder) => holder.pid,
            Err(error) => return Some(error.message.clone()),
        };
        Some(match self.owner {
            Owner::Unreadable | Owner::Run { by_time: false, .. } => return None,
            Owner::DeadProcess => format!("its owner, process {pid}, is gone"),
            Owner::EndedRun => format!("its run is gone, though the gateway (pid {pid}) lives"),
            Owner::Run { by_time: true, .. } => "tied to its run by time alone".to_owned(),
            Owner::Unclear => "the files do not show which run holds it".to_owned(),
            Owner::OtherProcess => format!("held by process {pid}, which is not seen to be the gateway"),
        })
    }
}

/// Finds the owner of each lock. Also updates `active_at` of the runs that may hold a lock, since taking the lock or
/// writing its transcript counts as activity.
pub(super) fn resolve_owners(state: &State, runs: &mut [Run], now: Timestamp) -> Vec<ResolvedLock> {
    let mut files: Vec<&Lock> = state.locks.iter().collect();
    // Match the locks that a row or a transcript identifies first. The others are matched to the remaining cron runs.
    files.sort_by_cached_key(|file| (entry_of(state, file).is_none() && file.cron_tag.is_none(), file.taken_at));
    let mut resolved: Vec<ResolvedLock> = Vec::new();
    for file in files {
        let entry = entry_of(state, file);
        let mut lock = ResolvedLock {
            file: file.clone(),
            session: entry.map(|entry| entry.key.clone()),
            owner: Owner::Unreadable,
        };
        if let Ok(holder) = &file.holder {
            let liveness = holder.liveness();
            let is_free = |run: &Run| entry.is_some() || !resolved.iter().any(|lock| lock.run() == Some(&run.id));
            let may_be = |run: &&mut Run| liveness != Liveness::Dead && may_hold(run, file, entry) && is_free(run);
            let mut candidates: Vec<&mut Run> = runs.iter_mut().filter(may_be).collect();
            for run in &mut candidates {
                run.active_at = run.active_at.max(file.taken_at).max(file.written_at.unwrap_or_default());
            }
            let is_gateway = liveness == Liveness::Alive && state.gateway.pid == Some(holder.pid);
            lock.owner = match &candidates[..] {
                _ if liveness == Liveness::Dead => Owner::DeadProcess,
                [run] => {
                    lock.session = Some(run.session.clone());
                    Owner::Run { id: run.id.clone(), by_time: entry.is_none() && file.cron_tag.is_none() }
                }
                _ if !is_gateway => Owner::OtherProcess,
                [] if has_outlived_run(state, file, holder, entry, now) => Owner::EndedRun,
                _ => Owner::Unclear,
            };
        }
        resolved.push(lock);
    }
    resolved
}

fn entry_of<'a>(state: &'a State, lock: &Lock) -> Option<&'a Entry> {
    let registry = state.agents.iter().find(|agent| agent.id == lock.agent)?.registry.as_ref()?;
    registry.entries.iter().filter(|entry| entry.writes_to(&lock.transcript)).max_by_key(|entry| entry.is_running())
}

/// Whether the run could hold the lock. No row names a cron run's transcript until the run ends.
fn may_hold(run: &Run, lock: &Lock, entry: Option<&Entry>) -> bool {
    match (entry, &run.stop) {
        (Some(entry), _) => run.session == entry.key || run.merged_key.as_ref() == Some(&entry.key),
        (None, StopMethod::Abort { .. }) => false,
        (None, StopMethod::Cancel { job, .. }) => {
            keys::split(&run.session).is_some_and(|(agent, _)| agent == lock.agent)
                && run.started_at <= Some(lock.taken_at)
                && may_be_for(lock, job)
        }
    }
}

fn may_be_for(lock: &Lock, job: &str) -> bool {
    lock.cron_tag.as_ref().is_none_or(|tag| tag.strip_prefix(job).is_some_and(|name| name.starts_with(' ')))
}

/// Whether the files show that the lock's run has ended. For a gateway lock that matches no run in flight.
fn has_outlived_run(state: &State, lock: &Lock, holder: &Holder, entry: Option<&Entry>, now: Timestamp) -> bool {
    let last_used = lock.taken_at.max(lock.written_at.unwrap_or_default());
    let is_over = |end: Timestamp| now.since(end.max(last_used)) > HANDOVER_GRACE;
    let Some(entry) = entry.filter(|_| state.jobs_known) else {
        let registries_known = state.agents.iter().all(|agent| agent.registry.is_some());
        let jobs = state.shared.jobs.iter().filter(|job| registries_known && may_be_for(lock, &job.id));
        let mut ended =
            jobs.flat_map(|job| state.shared.tasks_of(job)).filter_map(|task| task.started_at.zip(task.ended_at));
        return ended.any(|(start, end)| (start..=end + HANDOVER_GRACE).contains(&lock.taken_at) && is_over(end));
    };
    let end = entry.ended_at.or(entry.updated_at).unwrap_or_default();
    let ended_abnormally = matches!(entry.status, Some(Status::Killed | Status::Timeout | Status::Failed));
    let compaction = COMPACTION_TIMEOUT.max(holder.max_hold_ms.unwrap_or_default() - HOLD_BEYOND_COMPACTION);
    is_over(end) && (lock.taken_at <= end || ended_abnormally || now.since(lock.taken_at) > compaction)
}
