//! Handles an output that the store failed to commit. Kills still go ahead, and everything else is rolled back.

use std::collections::{BTreeMap, BTreeSet};

use super::records::{Run, Saved, Stop};
use crate::engine::{ENGINE, Effect, Engine, Finished, Output, Write};
use crate::model::{Now, Phase, RunId, StuckCause, StuckReason, Token};

/// What the engine knows that the store does not, after a failed commit.
#[derive(Default)]
pub(in crate::engine) struct Uncommitted {
    /// Kills that were sent though not stored. Each run must still end with the reason in its `Stop`.
    kills: Vec<(RunId, Stop)>,
    /// Leases that the store still has, though their process is gone.
    pub orphaned_leases: BTreeSet<Token>,
    /// Effects that ask for the state of runs and processes again. They need no commit.
    probes: Vec<Effect>,
    /// What the store has for each run whose verdict has changed since.
    stored_verdicts: BTreeMap<RunId, (Option<StuckReason>, Option<StuckCause>)>,
}

/// The part of an output that still applies after its commit failed.
pub(crate) struct SurvivingEffects {
    pub effects: Vec<Effect>,
    /// Runs that were seen to end, though the store still has them in flight.
    pub ended: Vec<Finished>,
}

impl Engine {
    /// Rolls back to `stored`, the store's contents. If the store can't be read (`None`), the engine stays ahead of it,
    /// and nothing may be committed until a later call passes `Some`.
    pub fn fall_back(&mut self, failed: Output, stored: Option<Saved>, now: Now) -> SurvivingEffects {
        let killed: BTreeSet<_> = failed.kills.iter().map(|(run, _)| *run).collect();
        self.uncommitted.kills.extend(failed.kills);
        self.uncommitted.orphaned_leases.extend(failed.orphaned_leases);
        if let Some(saved) = stored {
            self.reload(saved, now);
        }
        let goes_ahead = |effect: &Effect| match effect {
            Effect::Stop { run, .. } => killed.contains(run) && self.has_process(*run),
            Effect::Probe(run) | Effect::Sample(run, _) => self.has_process(*run),
            Effect::StopProcess { .. } => true,
            Effect::Start(_) | Effect::Adopt(..) | Effect::Release(_) | Effect::Watch(_) | Effect::Unwatch(_) => false,
        };
        let ended_run = |write| match write {
            Write::Finished(finished) if self.has_process(finished.id) => Some(finished),
            _ => None,
        };
        SurvivingEffects {
            effects: failed.effects.into_iter().filter(goes_ahead).collect(),
            ended: failed.writes.into_iter().filter_map(ended_run).collect(),
        }
    }

    fn reload(&mut self, mut saved: Saved, now: Now) {
        let counters = self.state.counters.clone();
        saved.counters.run = counters.run;
        saved.counters.token = counters.token;
        let previous = std::mem::replace(self, Self::from_saved(saved, self.defaults.clone(), self.now));
        self.running_since = previous.running_since;
        self.no_kills_before = previous.no_kills_before;
        self.index.retired = previous.index.retired;
        self.fleet = previous.fleet;
        self.mark_shared_rows_dirty();
        self.uncommitted.orphaned_leases = previous.uncommitted.orphaned_leases;
        self.uncommitted.orphaned_leases.retain(|token| self.state.leases.get(*token).is_some());
        previous.state.runs.iter().for_each(|(id, run)| self.keep_observations(id, run));
        for (id, stop) in previous.uncommitted.kills {
            if self.has_process(id)
                && let Some(run) = self.state.runs.edit_in_memory(id)
                && run.stop.as_ref().is_none_or(|first| stop.wanted && !first.wanted)
            {
                run.apply_stop(stop.clone());
                self.uncommitted.kills.push((id, stop));
            }
        }
        self.step(now, ENGINE, |engine| engine.take_over(counters.boot));
        let adoptions = self.out.effects.extract_if(.., |effect| matches!(effect, Effect::Adopt(..)));
        // The `Watch` effects also stay in the output, where one may be needed to undo an earlier `Unwatch`.
        self.uncommitted.probes =
            adoptions.chain(self.index.watched_processes.keys().cloned().map(Effect::Watch)).collect();
    }

    /// What was seen of a run stays true, and its verdict must show while the store fails.
    fn keep_observations(&mut self, id: RunId, seen: &Run) {
        let Some(run) = self.state.runs.edit_in_memory(id) else { return };
        if (run.phase, seen.phase) != (Phase::Active, Phase::Active) || run.is_registered() {
            return;
        }
        if (run.reason, run.cause) != (seen.reason, seen.cause) {
            self.uncommitted.stored_verdicts.insert(id, (run.reason, run.cause));
        }
        (run.reason, run.cause, run.judged_at) = (seen.reason, seen.cause, seen.judged_at);
        run.sample_asked_at = seen.sample_asked_at;
        (run.evidence, run.tree, run.usage) = (seen.evidence.clone(), seen.tree.clone(), seen.usage);
    }

    /// Records the verdicts that were reached while the store failed.
    pub fn record_kept_verdicts(&mut self) {
        for (id, stored) in std::mem::take(&mut self.uncommitted.stored_verdicts) {
            // The step ends by judging it again, which finds the change and records it.
            if let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| run.phase == Phase::Active) {
                (run.reason, run.cause) = stored;
            }
        }
    }

    /// The effects that re-adopt runs and re-watch processes after `fall_back`. They need no commit. The driver sends
    /// them once its delay after the failed commit is over.
    pub fn take_recovery_effects(&mut self) -> Vec<Effect> {
        let mut probes = std::mem::take(&mut self.uncommitted.probes);
        // A run may have been ended during that delay, and must not be started afterwards.
        probes.retain(|probe| match probe {
            Effect::Adopt(run, Some(_)) => self.state.runs.get(*run).is_some_and(|run| run.phase == Phase::Starting),
            Effect::Adopt(run, None) => self.has_process(*run),
            _ => true,
        });
        probes
    }
}
