//! A run's life from its creation until its command is running.

pub(super) mod ending;
pub(super) mod history;
pub(super) mod limits;
pub(super) mod registered;
pub(super) mod retries;
pub(super) mod watchdog;

use super::state::journal::entry;
use super::state::records::{LockWaits, Origin, Run, next};
use super::{Effect, Engine, Start, Topic};
use crate::model::{
    Awake, EventKind, Evidence, Limits, Millis, Phase, ProcessId, RunId, SessionId, Timestamp, TreeEvidence,
};

/// The wait before a retry.
#[derive(Clone, Copy)]
pub(super) struct BackOff {
    pub length: Millis,
    /// Set if it lasts until a usage limit's reset.
    pub reset_at: Option<Timestamp>,
}

impl Engine {
    /// Gives a session that has no run a new one. It starts as soon as it has its locks.
    pub(super) fn begin_run(
        &mut self,
        session: SessionId,
        origin: Origin,
        limits: Limits,
        back_off: Option<BackOff>,
    ) -> RunId {
        let id = RunId(next(&mut self.state.counters.run));
        self.insert_run(id, session, origin, limits, back_off);
        if back_off.is_none() {
            self.leave_back_off(id);
        }
        if let Some(what) = self.waiting_for(id) {
            self.record(entry(EventKind::RunQueued, format!("{id} waits for {what}")).run(id));
        }
        id
    }

    pub(super) fn insert_run(
        &mut self,
        id: RunId,
        session: SessionId,
        origin: Origin,
        limits: Limits,
        back_off: Option<BackOff>,
    ) {
        let now = self.now;
        if origin.catch_up {
            self.index.catch_up_runs.insert(id);
        }
        let run = Run {
            session,
            origin,
            limits,
            phase: Phase::Queued,
            since: now.awake,
            started_at: now.wall,
            not_before: back_off.map(|wait| now.awake + wait.length),
            reset_at: back_off.and_then(|wait| wait.reset_at),
            process: None,
            evidence: Evidence::default(),
            tree: TreeEvidence::default(),
            usage: None,
            longest_silence: Millis(0),
            lock_waits: LockWaits::default(),
            extension: Millis(0),
            spared_until: Awake(0),
            reason: None,
            cause: None,
            stop: None,
            judged_at: Awake(0),
            former_names: Vec::new(),
            revoked: None,
            probed_at: None,
            sample_asked_at: Awake(0),
            adopted_at: None,
        };
        self.watch_process(run.awaiting_process());
        self.state.runs.insert(id, run);
        if let Some(session) = self.state.sessions.edit(session) {
            session.run = Some(id);
            session.active_at = now.wall;
        }
        self.mark_reminders_dirty(session);
    }

    pub(super) fn leave_back_off(&mut self, id: RunId) {
        let Some(run) = self.state.runs.edit(id) else { return };
        run.not_before = None;
        run.reset_at = None;
        if run.limits.locks.is_empty() {
            self.launch_run(id);
        } else {
            self.claim_for_run(id);
        }
    }

    /// Starts a run that has its locks. Its age counts from now.
    pub(super) fn launch_run(&mut self, id: RunId) {
        let now = self.now;
        let Some(run) = self.state.runs.edit(id) else { return };
        run.since = now.awake;
        run.started_at = now.wall;
        self.out.topics.insert(Topic::Run(id));
        if run.is_registered() {
            run.phase = Phase::Active;
            run.evidence = Evidence::starting_at(now.awake);
            self.record(entry(EventKind::RunStarted, format!("{id} registered")).run(id));
        } else {
            run.phase = Phase::Starting;
            run.probed_at = Some(now.awake);
            self.out.effects.extend(self.start_request(id).map(Effect::Start));
        }
    }

    pub(super) fn start_request(&self, id: RunId) -> Option<Start> {
        let run = self.state.runs.get(id)?;
        let tokens: Vec<_> = self.index.leases_of.of(&id).iter().map(ToString::to_string).collect();
        let reminder = run.origin.reminder.and_then(|id| self.state.reminders.get(id));
        let woken_by = reminder.filter(|_| run.origin.woke);
        let env = [
            ("UNSTUCK_LOCK_TOKEN", (!tokens.is_empty()).then(|| tokens.join(" "))),
            ("UNSTUCK_REMINDER", reminder.map(|reminder| reminder.name.to_string())),
            ("UNSTUCK_WOKEN_BY", woken_by.map(|reminder| reminder.name.to_string())),
            ("UNSTUCK_MESSAGE", woken_by.and_then(|reminder| reminder.message.clone())),
        ];
        Some(Start {
            run: id,
            session: self.state.sessions.get(run.session)?.name.to_string(),
            launch: run.origin.launch?,
            env: env.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect(),
            term_grace: run.limits.term_grace,
            watch_files: run.limits.watch_files.clone(),
            env_file: run.limits.env_file.clone(),
            tty: run.limits.tty,
            leftovers: run.limits.leftovers,
            is_resumable: run.limits.resume,
            resume: run.origin.resume.clone(),
        })
    }

    pub(super) fn run_started(&mut self, id: RunId, process: ProcessId, at: Awake) {
        if self.state.runs.get(id).is_none_or(|run| run.process.is_some() || run.phase == Phase::Queued) {
            return;
        }
        let Some(run) = self.state.runs.edit(id) else { return };
        let continuing = run.origin.resume.as_ref().map(|conversation| format!(", to continue {conversation}"));
        let message = format!("{id} started as pid {}{}", process.pid, continuing.unwrap_or_default());
        run.process = Some(process);
        run.since = at;
        if run.evidence.as_of < at {
            run.evidence = Evidence::starting_at(at);
        }
        if run.phase == Phase::Starting {
            run.phase = Phase::Active;
            run.probed_at = None;
        }
        self.mark_leases_dirty(id);
        self.out.topics.insert(Topic::Run(id));
        self.record(entry(EventKind::RunStarted, message).run(id));
    }
}
