//! The actions that are safe: ending a job's script, and pausing, resuming or firing a job.

mod control;
mod execute;
mod script;

use self::control::Control;
pub(super) use self::script::script_to_end;
use super::HERMES;
use super::api::Api;
use super::runs::{Run, cron};
use super::state::State;
use super::state::jobs::Job;
use crate::model::{Action, Error, Preview, ProcessId, Result, Verb};
use crate::sources::support::actions::NO_RUN;

const ONLY_SCRIPTS: &str = "Hermes lets no outsider end an agent's run: send /stop in a chat; a cron run ends after \
                            10m of silence, or with `hermes gateway restart`, which interrupts every run";

/// An action that has passed its checks, with all that it needs.
pub(super) struct Plan {
    /// Names the run that it was checked against.
    action: Action,
    job: String,
    label: String,
    /// Comes before the change.
    script: Option<Script>,
    change: Option<(Change, Control)>,
    /// A run of the job that the action leaves alone.
    goes_on: Option<String>,
}

struct Script {
    run: String,
    root: ProcessId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Pause,
    Resume,
    Fire,
}

/// The actions that this home does not allow at present, though another might.
pub(super) fn unavailable(state: &State) -> impl Iterator<Item = (Verb, String)> {
    let has_script = state.jobs.all.iter().any(Job::is_script_only);
    let kill = (!has_script).then(|| (Verb::Kill, ONLY_SCRIPTS.to_owned()));
    let why_not = |verbs: [Verb; 2], control: Result<Control>| {
        control.err().into_iter().flat_map(move |error| verbs.map(|verb| (verb, error.message.clone())))
    };
    let fire = why_not([Verb::Fire, Verb::Retry], api_to_fire(state));
    kill.into_iter().chain(fire).chain(why_not([Verb::Pause, Verb::Resume], Control::of(state)))
}

fn api_to_fire(state: &State) -> Result<Control> {
    let api = match state.gateway.is_up() {
        true => Api::of(state.spec, &state.gateway),
        false => Err(Error::refused("its gateway is not up")),
    };
    api.map(Control::Api).map_err(|why| {
        Error::refused(format!("{why}, so wait for the job's next slot; `hermes cron run` can start a second copy"))
    })
}

impl Plan {
    pub fn of(action: &Action, state: &State, runs: &[Run]) -> Result<Self> {
        match action {
            Action::Kill { session, run } => Self::kill(session, run.as_deref(), runs),
            Action::Pause { reminder } => Self::set_paused(action, job(state, reminder)?, true, state, runs),
            Action::Resume { reminder } => Self::set_paused(action, job(state, reminder)?, false, state, runs),
            Action::Fire { reminder, run } => Self::fire(job(state, reminder)?, run.as_deref(), state, runs),
            Action::Retry { session, run } => match cron::job_of_row(session) {
                Some(id) => Self::fire(job(state, id)?, run.as_deref(), state, runs),
                None => Err(Error::refused("Hermes lets no outsider start a turn: send the message again in its chat")),
            },
            other => Err(HERMES.refuse(other.verb())),
        }
    }

    fn kill(session: &str, pinned: Option<&str>, runs: &[Run]) -> Result<Self> {
        let run = pinned_run(session, pinned, runs)?.ok_or_else(|| Error::refused(format!("{session} has no run")))?;
        Ok(Self {
            action: Action::Kill { session: session.to_owned(), run: Some(run.id.clone()) },
            job: run.cron.map(|cron| cron.job_id.to_owned()).unwrap_or_default(),
            label: run.label(),
            script: Some(Script { run: run.id.clone(), root: script_to_end(run, runs)? }),
            change: None,
            goes_on: None,
        })
    }

    fn set_paused(action: &Action, job: &Job, pause: bool, state: &State, runs: &[Run]) -> Result<Self> {
        let label = job.label();
        match (pause, job.is_paused()) {
            _ if job.is_finished() => return Err(Error::refused(format!("{label} has no fires left"))),
            (true, true) => return Err(Error::refused(format!("{label} is already paused"))),
            (false, false) => return Err(Error::refused(format!("{label} is not paused"))),
            _ => {}
        }
        Ok(Self {
            action: action.clone(),
            job: job.id.clone(),
            label,
            script: None,
            change: Some((if pause { Change::Pause } else { Change::Resume }, Control::of(state)?)),
            goes_on: pinned_run(&cron::row_name(&job.id), None, runs)?.map(|run| run.id.clone()),
        })
    }

    fn fire(job: &Job, pinned: Option<&str>, state: &State, runs: &[Run]) -> Result<Self> {
        let label = job.label();
        let control = api_to_fire(state)?;
        if job.is_paused() {
            return Err(Error::refused(format!("{label} is paused, and firing it would unpause it: resume it first")));
        }
        let row = cron::row_name(&job.id);
        // A job that waits names the run ahead of it as its blocker, so that one is as good a pin as its own.
        let is_holder =
            |run: &Run| run.row == row && run.behind.and_then(|it| runs.get(it)).map(|it| &*it.id) == pinned;
        let pinned = pinned.filter(|_| !runs.iter().any(is_holder));
        let skipped = |why: &dyn std::fmt::Display| Error::refused(format!("{label} would skip this fire: {why}"));
        let script = match pinned_run(&row, pinned, runs)? {
            Some(run) if run.verdict.is_none() && run.behind.is_none() => {
                return Err(skipped(&format!("its run {} is not stuck", run.id)));
            }
            Some(run) => {
                Some(Script { run: run.id.clone(), root: script_to_end(run, runs).map_err(|it| skipped(&it))? })
            }
            None => None,
        };
        let run = Some(script.as_ref().map_or(NO_RUN, |script| &script.run).to_owned());
        let action = Action::Fire { reminder: job.id.clone(), run };
        Ok(Self { action, job: job.id.clone(), label, script, change: Some((Change::Fire, control)), goes_on: None })
    }

    pub fn preview(self) -> Preview {
        let label = &self.label;
        let mut effects = Vec::new();
        if let Some(Script { run, root }) = &self.script {
            effects.push(format!("The script of run {run} (pid {}) and all below it get TERM, then KILL", root.pid));
        }
        let (title, effect) = match self.change.as_ref().map(|(change, _)| change) {
            None => {
                (format!("Terminate the run of {label}"), "Hermes records a failure, and fires it at its next slot")
            }
            Some(Change::Pause) => (format!("Pause {label}"), "It fires no more until it is resumed"),
            Some(Change::Resume) => (format!("Resume {label}"), "It fires again from its next slot"),
            Some(Change::Fire) => (format!("Fire {label}"), "Hermes starts it at its next tick, within a minute"),
        };
        effects.push(effect.to_owned());
        effects.extend(self.goes_on.map(|run| format!("Its run {run} goes on")));
        Preview::of(self.action, title, effects)
    }
}

fn job<'a>(state: &'a State, id: &str) -> Result<&'a Job> {
    state.jobs.get(id).ok_or_else(|| Error::not_found(format!("{} has no job {id:?}", state.spec.name)))
}

/// The row's run in flight. It is an error if the action names a run and the row has only another.
fn pinned_run<'a>(row: &str, pinned: Option<&str>, runs: &'a [Run]) -> Result<Option<&'a Run<'a>>> {
    let in_row = || runs.iter().filter(|run| run.row == row);
    match (in_row().find(|run| pinned.is_none_or(|id| id == run.id)), in_row().next()) {
        (None, Some(other)) => Err(Error::refused(format!("{} has another run by now: {}", other.label(), other.id))),
        (run, _) => Ok(run),
    }
}
