//! Cancel, archive and wake. Each is planned from a fresh read, and reported once its effect is confirmed.

use serde_json::json;

use super::host_status::HostStatus;
use super::rows::Observation;
use super::session::Session;
use super::{DSH, Dsh, no_session};
use crate::model::{Action, Done, Error, Preview, Result, text};
use crate::sources::support::actions::{NO_RUN, await_effect};

/// An action that the current state allows, and what it would affect.
pub(super) struct Plan {
    step: Step,
    session: String,
    /// The session's name for display, with its title if it has one.
    label: String,
    /// The run id of its current turn.
    run: Option<String>,
    /// How many of its reminders would stay armed after archiving.
    armed: usize,
    first_generation: bool,
}

enum Step {
    Cancel,
    Archive,
    Wake { cwd: String, overdue: usize, dispatched: u64 },
}

impl Plan {
    pub fn preview(&self) -> Preview {
        let Self { session, label, run, .. } = self;
        let session = session.clone();
        let run = run.clone();
        let mut effects: Vec<_> = run.iter().map(|run| format!("The host aborts run {run}")).collect();
        let (title, action) = match &self.step {
            Step::Cancel => {
                effects.push("The session stays, with its queued messages and its reminders".to_owned());
                (format!("Terminate the turn of {label}"), Action::Kill { session, run })
            }
            Step::Archive => {
                effects.push("The host hides the session from its lists".to_owned());
                effects.extend(self.first_generation.then(|| "This version has no way to undo that".to_owned()));
                effects.extend(self.still_armed());
                (format!("Archive {label}"), Action::Archive { session, run: run.or_else(|| Some(NO_RUN.to_owned())) })
            }
            Step::Wake { overdue, .. } => {
                effects.push("The host loads the session, closes an interrupted turn and arms its timers".to_owned());
                let reminders = text::count(overdue, "overdue reminder");
                effects.extend((*overdue > 0).then(|| format!("{reminders} will fire at once and spend model tokens")));
                (format!("Wake {label}"), Action::Retry { session, run })
            }
        };
        Preview::of(action, title, effects)
    }

    fn still_armed(&self) -> Option<String> {
        let reminders = text::count(self.armed, "reminder");
        (self.armed > 0).then(|| format!("Its {reminders} will still fire, until the host restarts"))
    }
}

impl Dsh {
    pub(super) fn plan(&mut self, action: Action) -> Result<Plan> {
        let (Action::Kill { session: name, run: pinned_run }
        | Action::Archive { session: name, run: pinned_run }
        | Action::Retry { session: name, run: pinned_run }) = &action
        else {
            return Err(DSH.refuse(action.verb()));
        };
        let observation = self.observe_uncached()?;
        let session = &observation.logs.get(name).ok_or_else(|| no_session(observation.source, name))?.session;
        let first_generation = observation.host_status.reachable()?.first_generation;
        let run = observation.run_of(session);
        let archived = observation.archive.contains(name);
        check_pin(name, pinned_run.as_deref(), run.as_deref())?;
        let step = match action {
            Action::Kill { .. } if run.is_none() => {
                return Err(Error::refused(format!("{name} has no turn in flight")));
            }
            Action::Kill { .. } => Step::Cancel,
            _ if archived => return Err(Error::refused(format!("{name} is archived"))),
            Action::Archive { .. } => Step::Archive,
            _ if run.is_some() => return Err(Error::refused(format!("{name} has a turn in flight: terminate it"))),
            _ => plan_wake(&observation, session)?,
        };
        let timers_run = observation.tasks.is_none() && observation.is_resident(name) != Some(false);
        Ok(Plan {
            step,
            session: name.clone(),
            label: session.title.as_ref().map_or_else(|| name.clone(), |title| format!("\"{title}\" ({name})")),
            run,
            armed: if timers_run { session.reminders.pending.len() } else { 0 },
            first_generation,
        })
    }

    pub(super) fn execute(&mut self, plan: &Plan) -> Result<Done> {
        match &plan.step {
            Step::Cancel => {
                Ok(Done { run: plan.run.clone(), ..Done::with_message(self.cancel(plan)?.unwrap_or_default()) })
            }
            Step::Archive => self.archive(plan),
            Step::Wake { cwd, overdue, dispatched } => self.wake(&plan.session, cwd, *overdue, *dispatched),
        }
    }

    /// Polls until `check` returns `Some` for the session. Reads in which the host does not answer are skipped.
    fn wait_until<T>(
        &mut self,
        name: &str,
        timeout_message: String,
        check: impl Fn(&Observation, &Session) -> Option<T>,
    ) -> Result<T> {
        await_effect(timeout_message, || {
            let observation = self
                .observe_uncached()
                .ok()
                .filter(|observation| matches!(observation.host_status, HostStatus::Answering(_)))?;
            check(&observation, &observation.logs.get(name)?.session)
        })
    }

    /// Cancels the plan's run, if it has one, and returns a message that says how the run ended.
    fn cancel(&mut self, Plan { session: name, run, .. }: &Plan) -> Result<Option<String>> {
        let Some(run) = run else { return Ok(None) };
        self.host.call("session.cancel", json!({"sessionId": name}))?;
        let timeout_message = format!("the host took the cancel, but run {run} has not ended");
        self.wait_until(name, timeout_message, |observation, session| {
            let ended = session.ended.iter().find(|turn| session.run_id(turn.number) == *run);
            let how = match ended {
                Some(turn) => turn.outcome.as_str(),
                // The log has no record of the turn, so rely on the host's report.
                None if session.turn.is_none() && observation.run_of(session).is_none() => "no longer running",
                None => return None,
            };
            Some(Some(format!("run {run} of {name} ended: {how}")))
        })
    }

    fn archive(&mut self, plan: &Plan) -> Result<Done> {
        let name = &plan.session;
        // The second generation refuses to archive a running session.
        let cancelled = if plan.first_generation { None } else { self.cancel(plan)? };
        self.host.call("workspace.archiveSession", json!({"sessionId": name}))?;
        let timeout_message = format!("the host agreed, but {name} is not archived");
        let run = self.wait_until(name, timeout_message, |observation, session| {
            observation.archive.contains(name).then(|| observation.run_of(session))
        })?;
        let mut done = Done { run: plan.run.clone(), ..Done::with_message(format!("{name} is archived")) };
        match if run == plan.run { self.cancel(plan) } else { Ok(cancelled) } {
            Ok(Some(ended)) => done.message += &format!("; {ended}"),
            Ok(None) => {}
            Err(error) => done.warnings.push(error.message),
        }
        done.warnings.extend(plan.still_armed());
        Ok(done)
    }

    fn wake(&mut self, name: &str, cwd: &str, overdue: usize, dispatched: u64) -> Result<Done> {
        self.host.call("session.create", json!({"sessionId": name, "cwd": cwd}))?;
        let timeout_message = format!("the host agreed, but {name} is not awake");
        let known = self.wait_until(name, timeout_message, |observation, _| {
            Some(observation.is_resident(name)).filter(|&is| is != Some(false))
        })?;
        let mut done = Done::with_message(match known {
            Some(_) => format!("{name} is awake"),
            None => format!("the host took the call to wake {name}, but does not say which sessions are awake"),
        });
        if overdue > 0 {
            let timeout_message = "no overdue reminder has fired (is the schedule plugin loaded?)".to_owned();
            let fired = |_: &Observation, session: &Session| session.reminders.dispatched.checked_sub(dispatched + 1);
            match self.wait_until(name, timeout_message, fired) {
                Ok(more) => done.message += &format!("; {} fired", text::count(more + 1, "overdue reminder")),
                Err(error) => done.warnings.push(error.message),
            }
        }
        Ok(done)
    }
}

/// Fails unless the session's current run is the one that the action was previewed for.
fn check_pin(name: &str, pinned: Option<&str>, current: Option<&str>) -> Result<()> {
    Err(Error::refused(match (pinned, current) {
        (None, _) | (Some(NO_RUN), None) => return Ok(()),
        _ if pinned == current => return Ok(()),
        (Some(NO_RUN), Some(run)) => format!("{name} has started run {run} since"),
        (Some(pinned), Some(run)) => format!("run {pinned} is not the current one of {name}: it is on {run}"),
        (Some(pinned), None) => format!("run {pinned} is not the current one of {name}: it has none"),
    }))
}

fn plan_wake(observation: &Observation, session: &Session) -> Result<Step> {
    let name = &session.id;
    if observation.is_resident(name) == Some(true) {
        return Err(Error::refused(format!("{name} is awake and idle: send it a prompt in DeepSeek Harness")));
    }
    let cwd = session.header.cwd.clone();
    let cwd = cwd.ok_or_else(|| Error::refused(format!("{name} can't be woken: its log gives no directory")))?;
    let due = session
        .reminders
        .pending
        .iter()
        .filter(|pending| observation.tasks.is_none() && pending.due <= observation.now);
    Ok(Step::Wake { cwd, overdue: due.count(), dispatched: session.reminders.dispatched })
}
