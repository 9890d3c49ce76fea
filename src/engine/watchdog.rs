//! Judges runs against their limits. No verdict is given before fresh evidence is in.

use super::ending::Order;
use super::journal::entry;
use super::verdict::{self, Limit, Rule};
use super::{Effect, Engine, Topic};
use crate::model::{Awake, EventKind, Evidence, Millis, Outcome, Phase, RunId, Span, StuckReason};

/// How long to wait for evidence before asking again.
const PATIENCE: Span = Span::secs(5);
/// A timer this late means that the engine itself stood still, with beats unread in its sockets.
const STOOD_STILL: Millis = Millis::secs(1);

impl Engine {
    pub(super) fn limits_of(&self, id: RunId) -> Vec<Limit> {
        let Some(run) = self.state.runs.get(id) else { return Vec::new() };
        let mut limits = verdict::limits_of(run, self.leases_of(id).map(|lease| (lease, self.is_wanted(&lease.lock))));
        for limit in &mut limits {
            limit.ends_at = limit.ends_at.max(self.no_ends_before);
        }
        limits
    }

    pub(super) fn run_deadline(&self, id: RunId) -> Option<Awake> {
        let run = self.state.runs.get(id)?;
        match (run.phase, run.probed_at) {
            (Phase::Queued, _) => run.not_before,
            (Phase::Stopping, _) if run.is_registered() => Some(run.stop.as_ref()?.at + run.limits.term_grace),
            (_, Some(probed_at)) => Some(probed_at + PATIENCE),
            (Phase::Active, None) => {
                let flags_at =
                    |limit: &Limit| if limit.flags_at > run.judged_at { limit.flags_at } else { Awake::NEVER };
                self.limits_of(id).iter().map(|limit| limit.ends_at.min(flags_at(limit))).min()
            }
            _ => None,
        }
    }

    pub(super) fn run_timer(&mut self, id: RunId, due: Awake) {
        let now = self.now.awake;
        let Some(run) = self.state.runs.touch(id) else { return };
        match (run.phase, run.is_registered()) {
            (Phase::Queued, _) => self.leave_back_off(id),
            (Phase::Stopping, true) => self.revoke_registered(id),
            (Phase::Active, true) if now.since(due) > STOOD_STILL && run.probed_at.is_none() => {
                run.probed_at = Some(now)
            }
            (Phase::Active, true) => {
                run.probed_at = None;
                self.judge(id, now, |_| true);
            }
            (Phase::Active, false) => {
                run.probed_at = Some(now);
                self.out.effects.push(Effect::Probe(id));
            }
            // A start or a stop that has gone unanswered is sent again; neither can act twice.
            _ => self.pursue(id),
        }
    }

    pub(super) fn weigh(&mut self, id: RunId, evidence: Evidence) {
        let as_of = evidence.as_of;
        let Some(run) = self.state.runs.touch(id).filter(|run| as_of >= run.evidence.as_of) else { return };
        let wait_changed = (&evidence.waiting, evidence.waited) != (&run.evidence.waiting, run.evidence.waited);
        run.evidence = evidence;
        if run.phase == Phase::Active {
            run.probed_at = run.probed_at.filter(|&asked| asked > as_of);
        }
        // Waits put off the timeout, which the next engine may have to judge with no word from the keeper.
        if wait_changed {
            self.state.runs.edit(id);
        }
        self.judge(id, as_of, |_| true);
    }

    /// With no word from the keeper a run is flagged, but silence can't be held against it.
    pub(super) fn judge_unanswered(&mut self, id: RunId) {
        self.judge(id, self.now.awake, Rule::is_unconditional);
    }

    /// Flags the run as of `at`, and ends it if a rule that `may_end` allows has run out by then.
    pub(super) fn judge(&mut self, id: RunId, at: Awake, may_end: impl Fn(Rule) -> bool) {
        let Some(run) = self.state.runs.touch(id).filter(|run| run.phase == Phase::Active) else { return };
        run.judged_at = run.judged_at.max(at);
        self.reflag(id);
        let breached = self.limits_of(id).into_iter().find(|limit| limit.ends_at <= at && may_end(limit.rule));
        if let Some(limit) = breached.filter(|_| !self.looking) {
            let order = Order::new(Outcome::TimedOut, limit.rule.word(), limit.describe_end(at));
            self.stop_run(id, order.measured(limit.value(at), limit.allowed_in_all()));
        }
    }

    /// Brings the stuck reason in line with the facts. A run that is being stopped keeps its reason.
    pub(super) fn reflag(&mut self, id: RunId) {
        let Some(run) = self.state.runs.get(id).filter(|run| run.phase == Phase::Active) else { return };
        let (at, limits) = (run.judged_at, self.limits_of(id));
        let flagged = verdict::flagged(&limits, at);
        let reason = flagged.and_then(|limit| limit.rule.reason());
        if reason == run.reason {
            return;
        }
        self.set_reason(id, reason);
        self.record(match flagged {
            Some(limit) => entry(EventKind::RunStuck, format!("{id} is stuck: {}", limit.describe(at)))
                .cause(limit.rule.word())
                .measured(limit.value(at), limit.allowed)
                .run(id),
            None => entry(EventKind::RunRecovered, format!("{id} is live again")).run(id),
        });
    }

    pub(super) fn kill_failed(&mut self, id: RunId, pids: Vec<u32>) {
        if self.state.runs.get(id).is_none_or(|run| run.reason == Some(StuckReason::Unkillable)) {
            return;
        }
        let listed = pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        // The keeper also kills on its own, to clear up after a command that has exited.
        self.stop_run(id, Order::new(Outcome::Failed, "leftovers", "its command exited and left processes behind"));
        if let Some(stop) = self.state.runs.edit(id).and_then(|run| run.stop.as_mut()) {
            stop.survivors = Some(pids);
        }
        self.set_reason(id, Some(StuckReason::Unkillable));
        self.out.topics.insert(Topic::Run(id));
        let message = format!("{id} is still there after KILL (pid {listed}); its locks and guard stay held");
        self.record(entry(EventKind::KillFailed, message).cause("unkillable").run(id));
    }

    fn set_reason(&mut self, id: RunId, reason: Option<StuckReason>) {
        self.state.runs.update(id, |run| run.reason = reason);
    }

    /// Sends a start or a stop (again), and expects an answer.
    pub(super) fn pursue(&mut self, id: RunId) {
        let start = self.start_order(id);
        let Some(run) = self.state.runs.touch(id) else { return };
        run.probed_at = Some(self.now.awake);
        self.out.effects.push(Effect::Adopt(id, start.filter(|_| run.phase == Phase::Starting)));
        if run.phase == Phase::Stopping {
            self.out.effects.push(Effect::Stop { run: id, grace: run.limits.term_grace });
        }
    }
}
