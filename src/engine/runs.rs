//! A run's life from its creation to the one path by which every run ends.

use super::journal::entry;
use super::records::{Again, LockWaits, Origin, Run, Stop, next};
use super::verdict::Rule;
use super::{Effect, Engine, Finished, Start, Topic, Write};
use crate::model::{
    Awake, EventKind, Evidence, Exit, LastRun, Limits, Millis, Outcome, PastRun, Phase, ProcessId, RunId, SessionId,
    Span,
};

const FIRST_BACK_OFF: Millis = Millis::secs(1);
const LONGEST_BACK_OFF: Millis = Millis::secs(600);
/// A run that goes silent after the same line this many times in a row is not tried again.
const MAX_SAME_STALLS: u32 = 3;

/// An order to end a run.
pub(super) struct Order {
    pub outcome: Outcome,
    pub rule: &'static str,
    pub why: String,
    pub measured: Option<(Millis, Span)>,
}

impl Order {
    pub fn new(outcome: Outcome, rule: &'static str, why: impl Into<String>) -> Self {
        Self { outcome, rule, why: why.into(), measured: None }
    }
}

/// How a run ended.
pub(super) struct End {
    pub outcome: Outcome,
    pub why: Option<String>,
    pub exit: Option<Exit>,
    pub at: Awake,
}

impl Engine {
    /// Gives a session that has no run a new one. It starts as soon as it has its locks.
    pub(super) fn begin_run(
        &mut self,
        session: SessionId,
        origin: Origin,
        limits: Limits,
        back_off: Option<Millis>,
    ) -> RunId {
        let (id, now) = (RunId(next(&mut self.state.counters.run)), self.now);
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
            not_before: back_off.map(|wait| now.awake + wait),
            process: None,
            evidence: Evidence::default(),
            lock_waits: LockWaits::default(),
            extension: Millis(0),
            spared_until: Awake(0),
            reason: None,
            stop: None,
            judged_at: Awake(0),
            probed_at: None,
        };
        self.state.runs.insert(id, run);
        if let Some(session) = self.state.sessions.edit(session) {
            (session.run, session.active_at) = (Some(id), now.wall);
        }
        if back_off.is_none() {
            self.leave_back_off(id);
        }
        if let Some(what) = self.waiting_for(id) {
            self.record(entry(EventKind::RunQueued, format!("{id} waits for {what}")).run(id));
        }
        id
    }

    pub(super) fn leave_back_off(&mut self, id: RunId) {
        let Some(run) = self.state.runs.edit(id) else { return };
        run.not_before = None;
        if run.limits.locks.is_empty() {
            self.launch_run(id);
        } else {
            self.claim_for_run(id);
        }
    }

    /// The run has its locks, so its age begins.
    pub(super) fn launch_run(&mut self, id: RunId) {
        let now = self.now;
        let Some(run) = self.state.runs.edit(id) else { return };
        (run.since, run.started_at) = (now.awake, now.wall);
        self.out.topics.insert(Topic::Run(id));
        if run.is_registered() {
            (run.phase, run.evidence) = (Phase::Active, Evidence::starting_at(now.awake));
            self.record(entry(EventKind::RunStarted, format!("{id} registered")).run(id));
        } else {
            (run.phase, run.probed_at) = (Phase::Starting, Some(now.awake));
            self.out.effects.extend(self.start_order(id).map(Effect::Start));
        }
    }

    pub(super) fn start_order(&self, id: RunId) -> Option<Start> {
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
        })
    }

    pub(super) fn run_started(&mut self, id: RunId, process: ProcessId, at: Awake) {
        if self.state.runs.get(id).is_none_or(|run| run.process.is_some() || run.phase == Phase::Queued) {
            return;
        }
        let Some(run) = self.state.runs.edit(id) else { return };
        let message = format!("{id} started as pid {}", process.pid);
        (run.process, run.since) = (Some(process), at);
        if run.evidence.as_of < at {
            run.evidence = Evidence::starting_at(at);
        }
        if run.phase == Phase::Starting {
            (run.phase, run.probed_at) = (Phase::Active, None);
        }
        self.out.topics.insert(Topic::Run(id));
        self.record(entry(EventKind::RunStarted, message).run(id));
    }

    /// Starts to end a run, whoever wants it and why. It has ended only once it is seen to be gone.
    pub(super) fn stop_run(&mut self, id: RunId, order: Order) {
        let (now, wanted) = (self.now.awake, order.outcome == Outcome::Terminated);
        let Some(run) = self.state.runs.edit(id) else { return };
        let (was, grace, registered) = (run.phase, run.limits.term_grace, run.is_registered());
        if let Some(stop) = &mut run.stop {
            stop.wanted |= wanted;
            stop.then = stop.then.filter(|_| !wanted);
            return;
        }
        let Order { outcome, rule, why, measured } = order;
        let mut event = entry(EventKind::RunStopping, format!("ending {id}: {why}")).cause(rule).run(id);
        if let Some((value, limit)) = measured {
            event = event.measured(value, limit);
        }
        run.stop = Some(Stop {
            at: now,
            outcome,
            rule: rule.to_owned(),
            why: why.clone(),
            wanted,
            survivors: None,
            then: None,
        });
        (run.phase, run.probed_at) = (Phase::Stopping, Some(now));
        self.out.topics.insert(Topic::Run(id));
        self.record(event);
        self.drop_claims_of(id);
        if was == Phase::Queued {
            self.end_run(id, End { outcome, why: Some(why), exit: None, at: now });
        } else if !registered {
            self.out.effects.push(Effect::Stop { run: id, grace });
        }
    }

    pub(super) fn run_gone(
        &mut self,
        id: RunId,
        exit: &Exit,
        stopped: bool,
        at: Option<Awake>,
        evidence: Option<Evidence>,
    ) {
        let Some(run) = self.state.runs.touch(id).filter(|run| run.phase != Phase::Queued) else { return };
        if let Some(evidence) = evidence {
            run.evidence = evidence;
        }
        let (outcome, why) = outcome_of(run, exit, stopped);
        self.end_run(id, End { outcome, why, exit: Some(exit.clone()), at: at.unwrap_or(self.now.awake) });
    }

    /// The one path by which a run ends. Nothing of it is left running when this is called.
    pub(super) fn end_run(&mut self, id: RunId, end: End) {
        self.drop_claims_of(id);
        self.free_locks_of_run(id);
        let Some(run) = self.state.runs.remove(id) else { return };
        self.index.catch_up_runs.remove(&id);
        if run.is_registered() {
            self.unfollow(run.process.as_ref());
        } else {
            self.out.effects.push(Effect::Release(id));
        }
        let mut past = self.past_run(id, &run, &end);
        let last =
            LastRun { id: past.id.clone(), outcome: end.outcome, exit_code: past.exit_code, ended_at: past.ended_at };
        let message = match &end.why {
            Some(why) => format!("{id} {}: {why}", end.outcome),
            None => format!("{id} {}", last.summary()),
        };
        let error = end.why.unwrap_or_else(|| last.summary());
        if let Some(session) = self.state.sessions.edit(run.session) {
            (session.run, session.last_run, session.active_at) = (None, Some(last), self.now.wall);
        }
        let event = entry(EventKind::RunEnded, message).cause(end.outcome.as_str());
        self.record(event.run(id).session(run.session).reminder(run.origin.reminder));

        let retry = self.retry(id, &run, end.outcome);
        self.hand_on_guard(id, &run, retry, (end.outcome, error));
        if !self.looking {
            let again = run.stop.as_ref().and_then(|stop| stop.then);
            past.next = retry.or_else(|| self.run_again(run.session, again?).ok().flatten());
            self.fire_queued(run.session);
        }
        self.out.writes.push(Write::Finished(Finished { id, session: run.session, run: past }));
        self.out.topics.insert(Topic::Run(id));
    }

    fn past_run(&self, id: RunId, run: &Run, end: &End) -> PastRun {
        let (exit_code, signal) = match end.exit {
            Some(Exit::Code(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            _ => (None, None),
        };
        PastRun {
            id: id.to_string(),
            outcome: end.outcome,
            exit_code,
            signal,
            started_at: (run.evidence != Evidence::default() && !matches!(end.exit, Some(Exit::NotStarted(_))))
                .then_some(run.started_at),
            ended_at: Some(self.now.wall - self.now.awake.since(end.at)),
            duration_ms: (end.outcome != Outcome::Lost).then(|| end.at.since(run.since)),
            reminder: run.origin.reminder.and_then(|id| Some(self.state.reminders.get(id)?.name.to_string())),
            why: end.why.clone(),
            agent: run.evidence.agent.clone(),
            next: None,
        }
    }

    /// Queues the next attempt, if the run has earned one.
    fn retry(&mut self, id: RunId, run: &Run, outcome: Outcome) -> Option<RunId> {
        let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut);
        let wanted_over = run.stop.as_ref().is_some_and(|stop| stop.wanted);
        if !failed || wanted_over || run.is_registered() || run.origin.retry >= run.limits.retries || self.looking {
            return None;
        }
        let went_silent = run.stop.as_ref().is_some_and(|stop| stop.rule == Rule::Silent.word());
        let line = &run.evidence.last_line;
        let before = run.origin.stalls.as_ref().filter(|(_, earlier)| earlier == line).map_or(0, |(times, _)| *times);
        if went_silent && before + 1 >= MAX_SAME_STALLS {
            let message =
                format!("{id} is not retried: {MAX_SAME_STALLS} attempts in a row went silent at the same step");
            self.record(entry(EventKind::RetriesStopped, message).run(id).session(run.session));
            return None;
        }
        let stalls = went_silent.then(|| (before + 1, line.clone()));
        let back_off = Millis(FIRST_BACK_OFF.0 << run.origin.retry.min(16)).min(LONGEST_BACK_OFF);
        let origin = Origin { retry: run.origin.retry + 1, stalls, ..run.origin.clone() };
        Some(self.begin_run(run.session, origin, run.limits.clone(), Some(back_off)))
    }

    /// Notes what to run once a run that is being stopped is gone.
    pub(super) fn run_after(&mut self, id: RunId, again: Again) {
        if let Some(stop) = self.state.runs.edit(id).and_then(|run| run.stop.as_mut()) {
            stop.then = Some(again);
        }
    }
}

/// An exit that came before our stop wins over it, and so does a result that the run reported.
fn outcome_of(run: &Run, exit: &Exit, stopped: bool) -> (Outcome, Option<String>) {
    let reported = run.evidence.reported;
    let by_report = |ok| if ok { Outcome::Succeeded } else { Outcome::Failed };
    if stopped {
        // A result that it gave only in answer to our TERM is not its own.
        let own = reported.filter(|reported| run.stop.as_ref().is_none_or(|stop| reported.at <= stop.at));
        return match (&run.stop, own) {
            (Some(stop), Some(reported)) => (by_report(reported.ok), Some(stop.why.clone())),
            (Some(stop), None) => (stop.outcome, Some(stop.why.clone())),
            (None, Some(reported)) => (by_report(reported.ok), None),
            (None, None) => (Outcome::Terminated, Some("stopped while the store could not record why".to_owned())),
        };
    }
    match (exit, &run.stop) {
        (Exit::NotStarted(_) | Exit::Lost(_), Some(stop)) if run.process.is_none() => {
            (stop.outcome, Some(stop.why.clone()))
        }
        (Exit::NotStarted(why), _) => (Outcome::Failed, Some(why.clone())),
        (Exit::Lost(why), _) => (Outcome::Lost, Some(why.clone())),
        (Exit::Signal(signal), _) => (Outcome::Failed, Some(format!("killed by signal {signal}"))),
        (Exit::Code(0), _) if reported.is_some_and(|reported| !reported.ok) => {
            (Outcome::Failed, Some("it reported a failure".to_owned()))
        }
        (Exit::Code(code), _) => (by_report(*code == 0), None),
    }
}
