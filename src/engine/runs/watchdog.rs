//! Judges runs against their limits. No verdict is given before fresh evidence is in.

use super::ending::StopRequest;
use crate::engine::state::journal::entry;
use crate::engine::state::records::Run;
use crate::engine::{Effect, Engine, Topic};
use crate::model::{
    Awake, EventKind, Evidence, Millis, Outcome, Phase, ResourceUsage, RunId, Span, StuckCause, StuckReason,
    TreeEvidence,
};
use crate::verdict::{self, ExceededCap, Facts, Limit, Rule};

/// How long to wait for evidence before asking again.
const PROBE_TIMEOUT: Span = Span::secs(5);
/// A timer this late means that the engine itself was paused, so its sockets may hold unread beats.
const ENGINE_PAUSE: Millis = Millis::secs(1);

const BUFFERING_HINT: &str = "it printed nothing at all, so if it buffers its output, try --tty";

/// When the run will be ended if it keeps behaving as it does at `at`.
pub(in crate::engine) fn expected_end(limits: &[Limit], at: Awake) -> Option<Awake> {
    // A run that shows signs of life keeps postponing its stall deadline, so that limit will not end it.
    let is_looping = limits.iter().any(|limit| limit.rule == Rule::Loop && limit.has_flagged(at));
    let is_postponed = |stall: &Limit| if stall.has_flagged(at) { stall.run_may_be_working() } else { is_looping };
    let applies = |limit: &&Limit| !(limit.rule == Rule::Stall && is_postponed(limit));
    limits.iter().filter(applies).map(|limit| limit.ends_at).min().filter(|at| *at != Awake::NEVER)
}

/// The cap that a run has exceeded. Spend caps are ignored once its agent has given a result, as it spends no more.
pub(super) fn exceeded_cap_of(run: &Run) -> Option<ExceededCap> {
    let of_spend = run.spend().exceeded_cap(&run.limits).filter(|_| run.evidence.reported.is_none());
    of_spend.or_else(|| ExceededCap::of_memory(run.tree.memory?, &run.limits))
}

impl Engine {
    pub(super) fn facts_of(&self, id: RunId) -> Option<Facts<'_>> {
        let leases = self.leases_of(id).map(|lease| (lease, self.is_wanted(&lease.lock)));
        Some(self.state.runs.get(id)?.facts(leases))
    }

    pub(in crate::engine) fn limits_of(&self, id: RunId) -> Vec<Limit> {
        let mut limits = self.facts_of(id).map(|facts| facts.limits()).unwrap_or_default();
        for limit in &mut limits {
            limit.ends_at = limit.ends_at.max(self.no_kills_before);
        }
        limits
    }

    pub(in crate::engine) fn run_deadline(&self, id: RunId) -> Option<Awake> {
        let run = self.state.runs.get(id)?;
        match (run.phase, run.probed_at) {
            (Phase::Queued, _) => run.not_before,
            (Phase::Stopping, _) if run.is_registered() => Some(run.stop.as_ref()?.at + run.limits.term_grace),
            (_, Some(probed_at)) => Some(probed_at + PROBE_TIMEOUT),
            (Phase::Active, None) => {
                let flags_at =
                    |limit: &Limit| if limit.has_flagged(run.judged_at) { Awake::NEVER } else { limit.flags_at };
                let next_sample = self.facts_of(id)?.next_sample(run.reason.is_some());
                self.limits_of(id).iter().map(|limit| limit.ends_at.min(flags_at(limit))).chain(next_sample).min()
            }
            _ => None,
        }
    }

    pub(in crate::engine) fn run_timer(&mut self, id: RunId, due: Awake) {
        let now = self.now.awake;
        let Some(run) = self.state.runs.edit_in_memory(id) else { return };
        match (run.phase, run.is_registered()) {
            (Phase::Queued, _) => self.leave_back_off(id),
            (Phase::Stopping, true) => self.revoke_registered(id),
            (Phase::Active, true) if now.since(due) > ENGINE_PAUSE && run.probed_at.is_none() => {
                run.probed_at = Some(now)
            }
            (Phase::Active, true) => {
                run.probed_at = None;
                self.judge(id, now, |_| true);
            }
            (Phase::Active, false) => {
                run.probed_at = Some(now);
                run.sample_asked_at = now;
                self.out.effects.push(Effect::Probe(id));
                let context = self.facts_of(id).map(|facts| facts.sample_context());
                self.out.effects.extend(context.map(|context| Effect::Sample(id, context)));
            }
            // An unanswered start or stop is sent again. Both are idempotent.
            _ => self.resend(id),
        }
    }

    pub(in crate::engine) fn apply_evidence(&mut self, id: RunId, evidence: Evidence) {
        let as_of = evidence.as_of;
        let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| as_of >= run.evidence.as_of) else { return };
        let waits = |it: &Evidence| (it.waiting.clone(), it.timed_wait.clone(), it.waited);
        let wait_changed = waits(&evidence) != waits(&run.evidence);
        run.set_evidence(evidence);
        // Store the change: waits postpone the timeout, which the next engine may have to judge without the keeper.
        if wait_changed {
            self.state.runs.edit(id);
        }
        self.judge_by_evidence(id);
    }

    pub(in crate::engine) fn apply_tree(&mut self, id: RunId, tree: TreeEvidence) {
        let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| run.phase == Phase::Active) else { return };
        run.tree.merge(tree);
        self.judge_by_evidence(id);
    }

    pub(in crate::engine) fn apply_usage(&mut self, usages: Vec<(RunId, ResourceUsage)>) {
        for (id, usage) in usages {
            if self.state.runs.get(id).is_some_and(|run| run.usage != Some(usage))
                && let Some(run) = self.state.runs.edit_in_memory(id)
            {
                run.usage = Some(usage);
            }
        }
    }

    /// The runs whose processes can be measured.
    pub fn supervised_runs(&self) -> Vec<RunId> {
        self.state.runs.ids_where(|run| run.phase == Phase::Active && !run.is_registered())
    }

    fn judge_by_evidence(&mut self, id: RunId) {
        let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| run.phase == Phase::Active) else { return };
        let as_of = run.evidence.as_of;
        run.record_silence_until(as_of.min(run.tree.as_of));
        // Every limit waits for the sample, so that there is a process tree to save when the run is ended.
        let awaits_sample = run.tree.as_of < run.sample_asked_at;
        run.probed_at = run.probed_at.filter(|&probed_at| probed_at > as_of || awaits_sample);
        // The sample may come first, and the evidence that it would be judged with is then from the last probe.
        let is_current = !awaits_sample && as_of >= run.sample_asked_at;
        self.judge(id, as_of, |_| is_current);
        self.enforce_caps(id);
    }

    fn enforce_caps(&mut self, id: RunId) {
        let may_end = |run: &&Run| run.phase == Phase::Active && run.spared_until <= self.now.awake && !self.read_only;
        if let Some(ExceededCap { cause, why }) = self.state.runs.get(id).filter(may_end).and_then(exceeded_cap_of) {
            self.stop_run(id, StopRequest::new(Outcome::TimedOut, cause, why).interrupting());
        }
    }

    /// Judges a run whose keeper did not answer. It may be flagged, but only rules that need no evidence can end it.
    pub(in crate::engine) fn judge_unanswered(&mut self, id: RunId) {
        self.judge(id, self.now.awake, Rule::is_unconditional);
    }

    /// Flags the run as of `at`, and ends it if a limit has expired by then and `may_end` accepts that limit's rule.
    pub(in crate::engine) fn judge(&mut self, id: RunId, at: Awake, may_end: impl Fn(Rule) -> bool) {
        let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| run.phase == Phase::Active) else { return };
        run.judged_at = run.judged_at.max(at);
        let may_buffer = !run.is_registered() && !run.limits.tty && run.evidence.last_line.is_none();
        self.update_stuck_reason(id);
        let breached = self.limits_of(id).into_iter().find(|limit| limit.has_expired(at) && may_end(limit.rule));
        let Some(limit) = breached.filter(|_| !self.read_only) else { return };
        let mut why = limit.describe_end(at);
        if limit.rule == Rule::Stall && may_buffer {
            why = format!("{why}; {BUFFERING_HINT}");
        }
        let request = StopRequest::new(Outcome::TimedOut, limit.rule.as_str(), why);
        self.stop_run(id, request.measured(limit.value(at), limit.total_allowed()));
    }

    /// Recomputes the stuck reason and its cause. A run that is being stopped keeps its reason.
    pub(in crate::engine) fn update_stuck_reason(&mut self, id: RunId) {
        let Some(run) = self.state.runs.get(id).filter(|run| run.phase == Phase::Active) else { return };
        let at = run.judged_at;
        let limits = self.limits_of(id);
        let flagged = verdict::flagged(&limits, at);
        let reason = flagged.and_then(Limit::reason);
        let cause = flagged.and_then(|limit| limit.cause);
        if (reason, cause) == (run.reason, run.cause) {
            return;
        }
        // No event is recorded when a cause only becomes unknown or known again, as after a restart.
        let needs_event = reason != run.reason || (cause.is_some() && run.cause.is_some());
        self.set_reason(id, reason, cause);
        if !needs_event {
            return;
        }
        self.record(match flagged.zip(reason) {
            Some((limit, reason)) => entry(EventKind::RunStuck, format!("{id} is stuck: {}", limit.describe(at)))
                .cause(reason.as_str())
                .measured(limit.value(at), limit.allowed)
                .run(id),
            None => entry(EventKind::RunRecovered, format!("{id} is live again")).run(id),
        });
    }

    pub(in crate::engine) fn kill_failed(&mut self, id: RunId, pids: Vec<u32>) {
        if self.state.runs.get(id).is_none_or(|run| run.reason == Some(StuckReason::Unkillable)) {
            return;
        }
        let listed = pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        // The keeper also kills on its own, to clear up after a command that has exited.
        self.stop_run(
            id,
            StopRequest::new(Outcome::Failed, "leftovers", "its command exited and left processes behind"),
        );
        if let Some(stop) = self.state.runs.edit(id).and_then(|run| run.stop.as_mut()) {
            stop.survivors = Some(pids);
        }
        self.set_reason(id, Some(StuckReason::Unkillable), None);
        self.out.topics.insert(Topic::Run(id));
        let message = format!("{id} is still there after KILL (pid {listed}); its locks and guard stay held");
        self.record(entry(EventKind::KillFailed, message).cause("unkillable").run(id));
    }

    fn set_reason(&mut self, id: RunId, reason: Option<StuckReason>, cause: Option<StuckCause>) {
        self.state.runs.update(id, |run| {
            run.reason = reason;
            run.cause = cause;
        });
    }

    /// Sends a start or a stop (again), and expects an answer.
    pub(in crate::engine) fn resend(&mut self, id: RunId) {
        let start = self.start_request(id);
        let Some(run) = self.state.runs.edit_in_memory(id) else { return };
        run.probed_at = Some(self.now.awake);
        self.out.effects.push(Effect::Adopt(id, start.filter(|_| run.phase == Phase::Starting)));
        if run.phase == Phase::Stopping {
            self.out.effects.push(Effect::Stop { run: id, grace: run.limits.term_grace });
        }
    }
}
