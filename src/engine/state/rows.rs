//! Shows the engine's records as rows. Every state is derived here.

use std::collections::BTreeMap;

use super::records::{RetryTarget, Run, Session};
use crate::engine::runs::history::History;
use crate::engine::runs::watchdog::expected_end;
use crate::engine::sessions::inbox::BLOCKED_AFTER;
use crate::engine::{Engine, Write};
use crate::model::{
    Agent, Awake, Change, LOCAL, LaunchId, Limits, LimitsPatch, LockRow, LockState, Millis, Now, PastRun, Phase,
    ReminderId, ReminderRow, Result, RunId, RunRow, RunStatus, SessionId, SessionRow, SessionState, Snapshot, Span,
    TimedWait, Token, WatcherRow, WatcherState,
};
use crate::verdict::{self, Limit, Rule};

/// A slot that has not been handled after this long shows as overdue.
const OVERDUE_AFTER: Millis = Millis::secs(2);

impl Engine {
    /// Every row, in no order, with no source row and no events.
    pub fn rows(&self, now: Now) -> Snapshot {
        let state = &self.state;
        Snapshot {
            sessions: state.sessions.iter().map(|(_, session)| self.session_row(session, now)).collect(),
            reminders: state.reminders.iter().filter_map(|(id, _)| self.reminder_row(id, now)).collect(),
            locks: state.leases.iter().filter_map(|(token, _)| self.lock_row(token, now)).collect(),
            watchers: state.sessions.iter().filter_map(|(_, session)| self.watcher_row(session)).collect(),
            ..Snapshot::new(String::new(), now.wall)
        }
    }

    /// Whether anything would go unattended without an engine.
    pub fn has_work(&self) -> bool {
        let state = &self.state;
        state.runs.len() + state.reminders.len() + state.leases.len() + state.watchers.len() > 0
    }

    pub(super) fn session_row(&self, session: &Session, now: Now) -> SessionRow {
        let run = session.run.and_then(|id| Some((id, self.state.runs.get(id)?)));
        let reason = run.and_then(|(_, run)| run.reason);
        let state = match run {
            _ if session.archived => SessionState::Archived,
            Some(_) if reason.is_some() => SessionState::Stuck,
            Some(_) => SessionState::Live,
            None => SessionState::Cold,
        };
        SessionRow {
            source: LOCAL.to_owned(),
            name: session.name.as_str().to_owned(),
            state,
            reason,
            unseen: session.unseen,
            run: run.map(|(id, run)| Box::new(self.run_row(id, run, now.awake))),
            last_run: session.last_run.clone(),
            last_agent: session.last_agent.clone(),
            warning: run.and_then(|(_, run)| run.revoked.clone()),
            ..SessionRow::default()
        }
    }

    fn run_row(&self, id: RunId, run: &Run, now: Awake) -> RunRow {
        let evidence = &run.evidence;
        let limits = self.limits_of(id);
        let flagged = verdict::flagged(&limits, run.judged_at).filter(|limit| limit.reason() == run.reason);
        let has_begun = matches!(run.phase, Phase::Active | Phase::Stopping) && evidence.as_of >= run.since;
        RunRow {
            id: id.to_string(),
            pid: run.process.as_ref().map(|process| process.pid),
            phase: run.phase,
            registered: run.is_registered(),
            reminder: run.origin.reminder.and_then(|id| Some(self.state.reminders.get(id)?.name.to_string())),
            age_ms: Some(now.since(run.since)),
            quiet_ms: has_begun.then(|| now.since(evidence.alive_at.max(run.tree.progress_at))),
            value_ms: flagged.map(|limit| limit.value(now)),
            limit_ms: flagged.and_then(|limit| limit.allowed.finite()).filter(|limit| limit.0 > 0),
            cause: run.cause,
            detail: flagged.and_then(|limit| limit.detail.clone()),
            left_running: flagged
                .filter(|_| run.phase == Phase::Active)
                .and_then(|limit| left_running(limit, &run.limits)),
            waiting_until: timed_wait(run).map(|wait| wait.until_wall).or(run.reset_at),
            memory_bytes: run.usage.map(|usage| usage.memory.0),
            cpu_percent: run.usage.map(|usage| usage.cpu_percent),
            ends_in_ms: self.ends_in(id, now),
            waiting_for: self.waiting_for(id),
            needs_person: evidence.waiting.is_some(),
            note: evidence.waiting.as_ref().map_or(&evidence.note, |waiting| &waiting.note).clone(),
            last_line: evidence.last_line.clone(),
            agent: evidence.agent.clone(),
            cannot: Default::default(),
        }
    }

    pub(in crate::engine) fn ends_in(&self, id: RunId, now: Awake) -> Option<Millis> {
        let run = self.state.runs.get(id).filter(|run| run.phase == Phase::Active && !self.read_only)?;
        expected_end(&self.limits_of(id), run.judged_at).map(|at| at.since(now))
    }

    pub(in crate::engine) fn waiting_for(&self, id: RunId) -> Option<String> {
        let run = self.state.runs.get(id).filter(|run| run.stop.is_none())?;
        let claim = self.index.claims_of.of(&id).first().and_then(|claim| self.state.claims.get(*claim));
        if run.evidence.waiting.is_some() {
            Some("a person".to_owned())
        } else if let Some(wait) = timed_wait(run) {
            Some(wait.what.clone())
        } else if run.reset_at.is_some() {
            Some(format!("the usage limit's reset, for retry {} of {}", run.origin.retry, run.limits.retries))
        } else if run.not_before.is_some() {
            Some(format!("retry {} of {}", run.origin.retry, run.limits.retries))
        } else {
            claim.map(|claim| {
                format!("lock {}", claim.locks.iter().map(|lock| lock.as_str()).collect::<Vec<_>>().join(", "))
            })
        }
    }

    pub(super) fn reminder_row(&self, id: ReminderId, now: Now) -> Option<ReminderRow> {
        let reminder = self.state.reminders.get(id)?;
        let session = self.state.sessions.get(reminder.session)?;
        let stats = &reminder.tally;
        let next_at = self.next_slot(id);
        let unhandled = next_at.filter(|slot| now.wall.since(*slot) > OVERDUE_AFTER);
        let may_be_blocked = stats.skip_streak > 0 || reminder.pending.is_some() || reminder.guard.is_some();
        let row = ReminderRow {
            source: LOCAL.to_owned(),
            name: reminder.name.to_string(),
            session: Some(session.name.to_string()),
            schedule: reminder.schedule.as_ref().map(ToString::to_string),
            paused: reminder.paused,
            fired: Some(stats.fired),
            next_at,
            skipped_duplicates: Some(stats.skipped),
            skip_streak: Some(stats.skip_streak),
            missed: Some(stats.missed),
            failure_streak: Some(stats.failure_streak),
            blocked_by: self
                .blocker(reminder)
                .filter(|_| may_be_blocked && reminder.message.is_none())
                .map(|run| run.to_string()),
            guard_age_ms: reminder.guard.map(|guard| now.awake.since(guard.taken)),
            overdue: unhandled.is_some() || reminder.pending.is_some_and(|pending| pending.until.is_held()),
            late_ms: reminder.pending.map(|pending| pending.slot).or(unhandled).map(|slot| now.wall.since(slot)),
            last_error: stats.last_error.clone(),
            warning: reminder
                .pending
                .map(|pending| format!("it {}", pending.until.describe()))
                .or_else(|| session.archived.then(|| "its session is archived".to_owned())),
            recent: stats.recent.clone(),
            ..ReminderRow::default()
        };
        Some(self.with_shared_facts(row, reminder))
    }

    pub(super) fn lock_row(&self, token: Token, now: Now) -> Option<LockRow> {
        let lease = self.state.leases.get(token)?;
        let run = lease.holder.run.and_then(|run| self.state.runs.get(run));
        Some(LockRow {
            source: LOCAL.to_owned(),
            name: lease.lock.to_string(),
            session: run.and_then(|run| self.state.sessions.get(run.session)).map(|session| session.name.to_string()),
            run: lease.holder.run.map(|run| run.to_string()),
            pid: lease.holder.process.as_ref().or_else(|| run?.process.as_ref()).map(|process| process.pid),
            state: if lease.granted + lease.max_hold <= now.awake { LockState::Overdue } else { LockState::Held },
            age_ms: Some(now.awake.since(lease.granted)),
            max_hold_ms: lease.max_hold.finite(),
            token: Some(token.0),
            lease: Some(token.to_string()),
            waiters: u32::try_from(self.waiters(&lease.lock)).ok(),
            box_name: lease.fleet.and(self.fleet.box_name.as_ref()).map(ToString::to_string),
            ..LockRow::default()
        })
    }

    fn watcher_row(&self, session: &Session) -> Option<WatcherRow> {
        let watcher = session.watcher.and_then(|id| self.state.watchers.get(id));
        if watcher.is_none() && (session.backlog() == 0 || session.archived) {
            return None;
        }
        let (state, note) = match watcher {
            None => (WatcherState::Missing, Some("arm one with `unstuck watch`, or pull with `unstuck inbox`".into())),
            Some(watcher) if watcher.is_blocked => (
                WatcherState::Blocked,
                Some(format!("it has delivered nothing for {BLOCKED_AFTER}; is its reader hung?")),
            ),
            Some(_) => (WatcherState::Armed, None),
        };
        Some(WatcherRow {
            source: LOCAL.to_owned(),
            session: session.name.to_string(),
            state,
            pid: watcher.map(|watcher| watcher.process.pid),
            backlog: Some(session.backlog()),
            note,
        })
    }

    pub(super) fn watchers_change(&self, id: SessionId) -> Option<Change> {
        let session = self.state.sessions.get(id)?;
        let rows = self.watcher_row(session).into_iter().collect();
        Some(Change::Watchers { source: LOCAL.to_owned(), session: session.name.to_string(), rows })
    }

    /// Whether the run has, or may have, a process that a stop would reach.
    pub fn has_process(&self, id: RunId) -> bool {
        self.state.runs.get(id).is_some_and(|run| !run.is_registered() && run.phase != Phase::Queued)
    }

    /// The runs that a read-only engine made by `look` found to have ended.
    pub fn ended_runs(&self) -> BTreeMap<RunId, PastRun> {
        let finished = self.out.writes.iter().filter_map(|write| match write {
            Write::Finished(finished) => Some((finished.id, finished.run.clone())),
            _ => None,
        });
        finished.collect()
    }

    /// `None` once it has ended.
    pub fn run_status(&self, id: RunId) -> Option<RunStatus> {
        let run = self.state.runs.get(id)?;
        Some(RunStatus {
            id,
            session: self.state.sessions.get(run.session).map(|session| session.name.to_string()),
            phase: run.phase,
            stop: run.stop.is_some(),
            survivors: run.stop.as_ref().and_then(|stop| stop.survivors.clone()).unwrap_or_default(),
            waiting_for: self.waiting_for(id),
            pid: run.process.as_ref().map(|process| process.pid),
            ended: None,
        })
    }

    pub fn history(&self, id: SessionId) -> Result<&History> {
        Ok(&self.session(id)?.history)
    }

    /// The agent of the session's last run, unless it has another in flight.
    pub fn last_agent(&self, id: SessionId) -> Option<Agent> {
        self.state.sessions.get(id).filter(|session| session.run.is_none())?.last_agent.as_deref().cloned()
    }

    /// The session's run in flight, else its last.
    pub fn latest_run(&self, id: SessionId) -> Option<RunId> {
        let session = self.state.sessions.get(id)?;
        session.run.or_else(|| session.last_run.as_ref()?.id.parse().ok())
    }

    /// The limits and the command of the session's run, or of the one that a retry would start.
    pub fn settings(&self, id: SessionId) -> Result<(Limits, Option<LaunchId>)> {
        let session = self.session(id)?;
        if let Some(run) = session.run.and_then(|run| self.state.runs.get(run)) {
            return Ok((run.limits.clone(), run.origin.launch));
        }
        let reminder = match self.retry_target(id) {
            Ok(RetryTarget::Reminder(reminder)) => Some(reminder),
            _ => None,
        };
        let launch = reminder.and_then(|id| self.state.reminders.get(id)?.launch).or(session.launch);
        Ok((self.limits_for(id, reminder, &LimitsPatch::default()), launch))
    }
}

/// The timed wait that the run is currently in.
fn timed_wait(run: &Run) -> Option<&TimedWait> {
    run.evidence.timed_wait.as_ref().filter(|wait| wait.until > run.judged_at && run.stop.is_none())
}

/// Describes what would end a run that `flagged` itself will not end. `None` if it will, or for an overdue lock.
fn left_running(flagged: &Limit, limits: &Limits) -> Option<String> {
    let is_left_running = flagged.run_may_be_working() || flagged.ends_at == Awake::NEVER;
    if !is_left_running || flagged.rule == Rule::LockOverdue {
        return None;
    }
    Some(match limits.max_stuck {
        Some(max_stuck) => format!("left running until --max-stuck {max_stuck}"),
        None if limits.timeout != Span::NEVER => format!("left running until --timeout {}", limits.timeout),
        None => "left running; --max-stuck or --timeout would end it".to_owned(),
    })
}
