//! Carries out a plan, and reports only what Hermes's files then show.

use std::time::Duration;

use super::{Change, Control, Plan, Script, script};
use crate::model::{Done, Result};
use crate::os;
use crate::sources::hermes::Hermes;
use crate::sources::hermes::runs::Run;
use crate::sources::hermes::state::{State, executions};
use crate::sources::support::actions::await_effect;

const KEEP_MARKERS: Duration = Duration::from_secs(30 * 86_400);

impl Plan {
    pub fn carry_out(self, hermes: &mut Hermes) -> Result<Done> {
        let mut done = Done::default();
        let mut parts = Vec::new();
        if let Some(script) = &self.script {
            self.end(script, hermes, &mut done.warnings)?;
            parts.push(format!("run {} of {} was terminated", script.run, self.label));
            done.run = Some(script.run.clone());
        }
        if let Some((change, control)) = &self.change {
            parts.push(self.change(*change, control, hermes)?);
        }
        done.warnings.extend(self.goes_on.map(|run| format!("its run {run} goes on")));
        Ok(Done { message: parts.join("; "), ..done })
    }

    fn end(&self, script: &Script, hermes: &mut Hermes, warnings: &mut Vec<String>) -> Result<()> {
        let killed = executions::killed(&hermes.spec);
        let marker = executions::marker(&script.run);
        killed.remove_older_than(KEEP_MARKERS);
        // It comes first, so that no reader sees the run's end without it.
        if let Err(cause) = killed.set(&marker) {
            warnings.push(format!("the run may show as failed, since the kill could not be noted: {cause}"));
        }
        script::end_tree(&script.root).inspect_err(|_| drop(killed.remove(&marker)))?;
        let timeout = format!("the script of {} is gone, but Hermes still has its run in flight", self.label);
        wait(hermes, timeout, |_, runs| runs.iter().all(|run| run.id != script.run))
    }

    fn change(&self, change: Change, control: &Control, hermes: &mut Hermes) -> Result<String> {
        let (verb, result) = match change {
            Change::Pause => ("pause", "is paused"),
            Change::Resume => ("resume", "is resumed"),
            Change::Fire => ("run", "fires at Hermes's next tick, within a minute"),
        };
        let asked_at = os::wall();
        control.tell_job(&self.job, verb)?;
        wait(hermes, format!("Hermes agreed to {verb} {}, but its job shows no change", self.label), |state, _| {
            let has_fired = state.executions.of(&self.job).iter().any(|run| run.claimed_at >= asked_at);
            match (change, state.jobs.get(&self.job)) {
                (Change::Fire, job) => has_fired || job.and_then(|job| job.next_at()).is_some_and(|at| at <= state.now),
                (_, job) => job.is_some_and(|job| job.is_paused() == (change == Change::Pause)),
            }
        })?;
        Ok(format!("{} {result}", self.label))
    }
}

fn wait(hermes: &mut Hermes, timeout_message: String, holds: impl Fn(&State, &[Run]) -> bool) -> Result<()> {
    await_effect(timeout_message, || hermes.observe_now(|state, runs| Ok(holds(state, runs).then_some(()))).ok()?)
}
