//! How every run ends: a request to stop it, then confirmation that it is gone.

use crate::engine::state::journal::entry;
use crate::engine::state::records::{RetryTarget, Run, Stop};
use crate::engine::{Effect, Engine, Finished, Topic, Write};
use crate::model::{Awake, EventKind, Evidence, Exit, LastRun, Millis, Outcome, PastRun, Phase, RunId, Span};

/// A request to end a run.
pub(in crate::engine) struct StopRequest {
    pub outcome: Outcome,
    pub rule: &'static str,
    pub why: String,
    pub measured: Option<(Millis, Span)>,
    needs_commit: bool,
    interrupts_work: bool,
}

impl StopRequest {
    /// A kill, which goes ahead even if the store can't record it.
    pub fn new(outcome: Outcome, rule: &'static str, why: impl Into<String>) -> Self {
        Self { outcome, rule, why: why.into(), measured: None, needs_commit: false, interrupts_work: false }
    }

    /// Sends the stop only if the commit succeeds. For a stop that only makes way for another change.
    pub fn only_if_committed(self) -> Self {
        Self { needs_commit: true, ..self }
    }

    /// Marks the stop as interrupting work, so that the agent's last result does not decide the outcome. Used for caps.
    pub fn interrupting(self) -> Self {
        Self { interrupts_work: true, ..self }
    }

    pub fn measured(self, value: Millis, limit: Span) -> Self {
        Self { measured: Some((value, limit)), ..self }
    }
}

/// How a run ended.
pub(in crate::engine) struct End {
    outcome: Outcome,
    why: Option<String>,
    exit: Option<Exit>,
    /// When it ended. `None` if that was not recorded in this boot.
    at: Option<Awake>,
    may_retry: bool,
}

impl End {
    /// The end of a run that has no process of its own.
    pub fn at(at: Awake, outcome: Outcome, why: Option<String>) -> Self {
        Self { outcome, why, exit: None, at: Some(at), may_retry: true }
    }
}

impl Engine {
    /// Begins to end a run. Every stop goes through here. The run has ended only once it is confirmed gone.
    pub(in crate::engine) fn stop_run(&mut self, id: RunId, request: StopRequest) {
        let StopRequest { outcome, rule, why, measured, needs_commit, interrupts_work } = request;
        let Some(facts) = self.facts_of(id) else { return };
        let now = self.now.awake;
        let saved_tree = facts.signs.tree.filter(|_| outcome == Outcome::TimedOut);
        let stop = Stop {
            at: now,
            outcome,
            rule: rule.to_owned(),
            why: why.clone(),
            wanted: outcome == Outcome::Terminated,
            survivors: None,
            then: None,
            interrupts_work: interrupts_work || facts.has_work_pending(),
            processes: saved_tree.map(|tree| tree.processes.clone()).unwrap_or_default(),
        };
        let has_process = self.has_process(id);
        if has_process && !needs_commit {
            self.out.kills.push((id, stop.clone()));
        }
        let Some(run) = self.state.runs.edit(id) else { return };
        let was_queued = run.phase == Phase::Queued;
        let grace = run.limits.term_grace;
        if !run.apply_stop(stop) {
            return;
        }
        run.probed_at = Some(now);
        let mut event = entry(EventKind::RunStopping, format!("ending {id}: {why}")).cause(rule).run(id);
        if let Some((value, limit)) = measured {
            event = event.measured(value, limit);
        }
        self.record(event);
        self.out.topics.insert(Topic::Run(id));
        self.drop_claims_of(id);
        if was_queued {
            self.end_run(id, End::at(now, outcome, Some(why)));
        } else if has_process {
            self.out.effects.push(Effect::Stop { run: id, grace });
        }
    }

    /// Records what to start once a run that is being stopped is gone.
    pub(in crate::engine) fn run_after(&mut self, id: RunId, target: RetryTarget) {
        if let Some(stop) = self.state.runs.edit(id).and_then(|run| run.stop.as_mut()) {
            stop.then = Some(target);
        }
    }

    pub(in crate::engine) fn run_gone(
        &mut self,
        id: RunId,
        exit: &Exit,
        stopped: bool,
        at: Option<Awake>,
        evidence: Option<Evidence>,
    ) {
        let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| run.phase != Phase::Queued) else { return };
        if let Some(evidence) = evidence {
            run.set_evidence(evidence);
        }
        if let Some(at) = at.filter(|_| run.probed_at.is_none()) {
            run.record_silence_until(at);
        }
        let (outcome, why) = outcome_of(run, exit, stopped);
        // If it was stopped but no stop is recorded, an operator may have done it, so it is not retried.
        let may_retry = !stopped || run.stop.is_some();
        self.end_run(id, End { outcome, why, exit: Some(exit.clone()), at, may_retry });
    }

    /// Records the end of a run. Every run ends here, and only once none of its processes is left.
    pub(super) fn end_run(&mut self, id: RunId, end: End) {
        self.drop_claims_of(id);
        self.free_locks_of_run(id);
        let Some(run) = self.state.runs.remove(id) else { return };
        self.index.catch_up_runs.remove(&id);
        self.unwatch_process(run.awaiting_process());
        if run.is_registered() {
            self.unwatch_process(run.process.as_ref());
        } else {
            self.out.effects.push(Effect::Release(id));
        }
        let mut past = self.past_run(id, &run, &end);
        let last = LastRun {
            id: past.id.clone(),
            outcome: end.outcome,
            exit_code: past.exit_code,
            ended_at: past.ended_at,
            warning: past.warning.clone(),
        };
        let message = match &end.why {
            Some(why) => format!("{id} {}: {why}", end.outcome),
            None => format!("{id} {}", last.summary()),
        };
        let message = past.warning.iter().fold(message, |message, warning| format!("{message}; warning: {warning}"));
        let conversation = run.conversation();
        let message = conversation.iter().fold(message, |message, conversation| format!("{message}; {conversation}"));
        let error = end.why.unwrap_or_else(|| last.summary());
        // An exit code says little, and the cause is usually the last thing that the run printed.
        let last_words = run.evidence.last_line.iter().filter(|line| !line.trim().is_empty());
        let error = last_words.fold(error, |error, line| format!("{error}: {line}"));
        if let Some(session) = self.state.sessions.edit(run.session) {
            session.run = None;
            session.last_run = Some(last);
            session.last_agent = run.agent_at_rest().map(Box::new);
            session.active_at = self.now.wall;
            if let Some(duration) = past.duration_ms.filter(|_| end.outcome == Outcome::Succeeded) {
                session.history.add(duration, run.longest_silence);
            }
        }
        let event = entry(EventKind::RunEnded, message).cause(end.outcome.as_str()).conversation(conversation);
        self.record(event.run(id).session(run.session).reminder(run.origin.reminder));

        let retry = if end.may_retry { self.retry(id, &run, end.outcome) } else { None };
        self.transfer_or_free_guard(&run, retry, end.outcome, error);
        self.mark_reminders_dirty(run.session);
        if !self.read_only {
            let target = run.stop.as_ref().and_then(|stop| stop.then);
            past.next = retry.or_else(|| self.replace_run(&run, target?));
            self.fire_queued(&run);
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
        let began = run.evidence != Evidence::default() && !matches!(end.exit, Some(Exit::NotStarted(_)));
        PastRun {
            id: id.to_string(),
            outcome: end.outcome,
            exit_code,
            signal,
            started_at: began.then_some(run.started_at),
            ended_at: Some(self.now.wall - self.now.awake.since(end.at.unwrap_or(self.now.awake))),
            duration_ms: end.at.filter(|_| began && end.outcome != Outcome::Lost).map(|at| at.since(run.since)),
            reminder: run.origin.reminder.and_then(|id| Some(self.state.reminders.get(id)?.name.to_string())),
            why: end.why.clone(),
            agent: run.evidence.agent.clone(),
            next: None,
            warning: run
                .evidence
                .warnings
                .iter()
                .chain(&run.revoked)
                .cloned()
                .reduce(|one, other| format!("{one}; {other}")),
            processes: run.stop.as_ref().map(|stop| stop.processes.clone()).unwrap_or_default(),
        }
    }
}

/// The outcome and its explanation. An exit or a reported result that came before our stop takes priority over it.
fn outcome_of(run: &Run, exit: &Exit, stopped: bool) -> (Outcome, Option<String>) {
    let reported = run.evidence.reported;
    let by_report = |ok| if ok { Outcome::Succeeded } else { Outcome::Failed };
    if stopped {
        // Ignore a result that it gave only in response to our TERM.
        let is_own = |at, stop: &Stop| at <= stop.at && (run.evidence.said_done || !stop.interrupts_work);
        let own = reported.filter(|reported| run.stop.as_ref().is_none_or(|stop| is_own(reported.at, stop)));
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
