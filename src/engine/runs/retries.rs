//! Whether a run that has ended gets another attempt, and how soon.

use super::BackOff;
use crate::engine::Engine;
use crate::engine::state::journal::entry;
use crate::engine::state::records::{Origin, RetryTarget, Run};
use crate::model::{Conversation, EventKind, LimitsPatch, Millis, Outcome, RunId, SessionId};
use crate::verdict::Rule;

const FIRST_BACK_OFF: Millis = Millis::secs(1);
const MAX_BACK_OFF: Millis = Millis::secs(600);
/// A run that goes silent after the same line this many times in a row is not tried again.
const MAX_SAME_STALLS: u32 = 3;

impl Engine {
    /// The conversation that an operator's retry would continue. A reminder whose last run succeeded starts anew.
    pub(in crate::engine) fn conversation_to_continue(
        &self,
        id: SessionId,
        target: RetryTarget,
    ) -> Option<Conversation> {
        let session = self.state.sessions.get(id)?;
        let reminder = if let RetryTarget::Reminder(reminder) = target { Some(reminder) } else { None };
        if !self.limits_for(id, reminder, &LimitsPatch::default()).resume || session.last_reminder != reminder {
            return None;
        }
        if let Some(run) = session.run {
            return self.state.runs.get(run)?.conversation();
        }
        let is_finished = reminder.is_some() && session.last_run.as_ref()?.outcome == Outcome::Succeeded;
        session.last_agent.as_ref()?.saved_conversation().filter(|_| !is_finished)
    }

    /// Queues the next attempt, if the run should be retried.
    pub(in crate::engine) fn retry(&mut self, id: RunId, run: &Run, outcome: Outcome) -> Option<RunId> {
        let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut);
        let stopped_on_purpose = run.stop.as_ref().is_some_and(|stop| stop.wanted);
        if !failed
            || stopped_on_purpose
            || run.is_registered()
            || run.origin.retry >= run.limits.retries
            || self.read_only
        {
            return None;
        }
        let went_silent = run.stop.as_ref().is_some_and(|stop| stop.rule == Rule::Stall.as_str());
        let line = &run.evidence.last_line;
        let before = run.origin.stalls.as_ref().filter(|(_, earlier)| earlier == line).map_or(0, |(times, _)| *times);
        let usage_limit = run.evidence.timed_wait.as_ref().filter(|wait| wait.is_usage_limit);
        let reset_at = usage_limit.map(|wait| wait.until_wall).filter(|at| *at > self.now.wall);
        let until_reset = reset_at.map_or(Millis(0), |at| at.since(self.now.wall));
        let refusal = if run.origin.fleet.as_ref().is_some_and(|guard| guard.is_revoked) {
            Some("the fleet has revoked its guard".to_owned())
        } else if went_silent && before + 1 >= MAX_SAME_STALLS {
            Some(format!("{MAX_SAME_STALLS} attempts in a row went silent at the same step"))
        } else if run.limits.max_wait.finite().is_some_and(|max_wait| until_reset > max_wait) {
            Some(format!("its usage limit resets in {until_reset}, max-wait {}", run.limits.max_wait))
        } else {
            run.spend().exceeded_cap(&run.limits).map(|exceeded_cap| format!("its attempts have {}", exceeded_cap.why))
        };
        if let Some(refusal) = refusal {
            let message = format!("{id} is not retried: {refusal}");
            self.record(entry(EventKind::RetriesStopped, message).run(id).session(run.session));
            return None;
        }
        let stalls = went_silent.then(|| (before + 1, line.clone()));
        let back_off = Millis(FIRST_BACK_OFF.0 << run.origin.retry.min(16)).min(MAX_BACK_OFF);
        let resume = run.conversation().filter(|_| run.limits.resume);
        let origin = Origin { retry: run.origin.retry + 1, stalls, spent: run.spend(), resume, ..run.origin.clone() };
        Some(self.begin_run(
            run.session,
            origin,
            run.limits.clone(),
            Some(BackOff { length: back_off.max(until_reset), reset_at }),
        ))
    }
}
