//! What becomes of an output that the store could not commit. Kills go ahead; nothing else does.

use std::collections::BTreeSet;

use super::records::{Saved, Stop};
use crate::engine::{ENGINE, Effect, Engine, Finished, Output, Write};
use crate::model::{Now, Phase, RunId, Token};

/// What the engine remembers beyond its store, from a failed commit on.
#[derive(Default)]
pub(in crate::engine) struct Uncommitted {
    /// These went ahead, so each run is still to end for its reason.
    kills: Vec<(RunId, Stop)>,
    /// Leases that the store still has, though their process is gone.
    pub vacated: BTreeSet<Token>,
    /// Questions about runs and processes, which need no commit.
    probes: Vec<Effect>,
}

/// The part of a failed output that still holds.
pub(crate) struct SurvivingEffects {
    pub effects: Vec<Effect>,
    /// Runs that were seen to end, though the store still has them in flight.
    pub ended: Vec<Finished>,
}

impl Engine {
    /// Goes back to what the store holds. If that can't be read, the engine stays ahead of it, and
    /// nothing may be committed until a later call has `stored`.
    pub fn fall_back(&mut self, failed: Output, stored: Option<Saved>, now: Now) -> SurvivingEffects {
        let killed: BTreeSet<_> = failed.kills.iter().map(|(run, _)| *run).collect();
        self.uncommitted.kills.extend(failed.kills);
        self.uncommitted.vacated.extend(failed.vacated);
        if let Some(saved) = stored {
            self.reload(saved, now);
        }
        let goes_ahead = |effect: &Effect| match effect {
            Effect::Stop { run, .. } => killed.contains(run) && self.has_process(*run),
            Effect::Probe(run) | Effect::Sample(run, _) => self.has_process(*run),
            Effect::StopProcess { .. } => true,
            Effect::Start(_) | Effect::Adopt(..) | Effect::Release(_) | Effect::Watch(_) | Effect::Unwatch(_) => false,
        };
        let seen_gone = |write| match write {
            Write::Finished(finished) if self.has_process(finished.id) => Some(finished),
            _ => None,
        };
        SurvivingEffects {
            effects: failed.effects.into_iter().filter(goes_ahead).collect(),
            ended: failed.writes.into_iter().filter_map(seen_gone).collect(),
        }
    }

    fn reload(&mut self, mut saved: Saved, now: Now) {
        let spent = self.state.counters.clone();
        saved.counters.run = spent.run;
        saved.counters.token = spent.token;
        let lost = std::mem::replace(self, Self::from_saved(saved, self.defaults.clone(), self.now));
        self.began_at = lost.began_at;
        self.no_ends_before = lost.no_ends_before;
        self.index.retired = lost.index.retired;
        self.uncommitted.vacated = lost.uncommitted.vacated;
        self.uncommitted.vacated.retain(|token| self.state.leases.get(*token).is_some());
        for (id, stop) in lost.uncommitted.kills {
            if self.has_process(id)
                && let Some(run) = self.state.runs.touch(id)
                && run.stop.as_ref().is_none_or(|first| stop.wanted && !first.wanted)
            {
                run.take_stop(stop.clone());
                self.uncommitted.kills.push((id, stop));
            }
        }
        self.step(now, ENGINE, |engine| engine.take_over(spent.boot));
        let adoptions = self.out.effects.extract_if(.., |effect| matches!(effect, Effect::Adopt(..)));
        // The watches also stay in the output, where one may have to follow an `Unwatch`.
        self.uncommitted.probes = adoptions.chain(self.index.followed.keys().cloned().map(Effect::Watch)).collect();
    }

    /// The questions of an engine that fell back, for once the store has had a rest. They need no commit.
    pub fn take_probes(&mut self) -> Vec<Effect> {
        let mut probes = std::mem::take(&mut self.uncommitted.probes);
        // During the rest a run may have been ended, and it must not be started after that.
        probes.retain(|inquiry| match inquiry {
            Effect::Adopt(run, Some(_)) => self.state.runs.get(*run).is_some_and(|run| run.phase == Phase::Starting),
            Effect::Adopt(run, None) => self.has_process(*run),
            _ => true,
        });
        probes
    }
}
