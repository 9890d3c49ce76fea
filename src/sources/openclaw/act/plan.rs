//! Turns an action on a session or a job into a plan, or refuses it.

use crate::model::{Action, Error, Preview, Result};
use crate::sources::openclaw::analysis::{Observation, Run, StopMethod};
use crate::sources::openclaw::state::{Generation, Job};
use crate::sources::openclaw::{SYSTEM, keys};
use crate::sources::support::actions::NO_RUN;

pub(super) enum Plan<'a> {
    Kill(&'a Run),
    Archive {
        key: String,
        run: Option<&'a Run>,
    },
    Unarchive {
        key: String,
    },
    /// Run a job now, after ending its stuck run if it has one.
    Fire {
        job: &'a Job,
        stuck: Option<&'a Run>,
    },
    /// `ends` is the stuck run that pausing the job would end.
    SetPaused {
        job: &'a Job,
        paused: bool,
        ends: Option<&'a Run>,
    },
}

impl<'a> Plan<'a> {
    pub fn make(observation: &'a Observation, action: Action) -> Result<Self> {
        if let Some(why) = super::unavailable_actions(observation).get(action.verb().as_str()) {
            return Err(Error::refused(why));
        }
        match action {
            Action::Kill { session, run } => match target(observation, &session, run.as_deref())? {
                (_, Some(run)) => Ok(Self::Kill(run)),
                (key, None) => Err(Error::refused(format!("{key} has no run"))),
            },
            Action::Archive { session, run } => match target(observation, &session, run.as_deref())? {
                (key, _) if is_archived(observation, &key) => Err(Error::refused(format!("{key} is already archived"))),
                (key, _) if keys::split(&key).is_some_and(|(_, rest)| rest == observation.state.settings.main_key) => {
                    Err(Error::refused("OpenClaw does not archive an agent's main session; terminate its run instead"))
                }
                (key, run) => Ok(Self::Archive { key, run }),
            },
            Action::Unarchive { session } => match observation.session_named(&session)? {
                key if is_archived(observation, &key) => Ok(Self::Unarchive { key }),
                key => Err(Error::refused(format!("{key} is not archived"))),
            },
            Action::Retry { session, run } => Self::retry(observation, target(observation, &session, run.as_deref())?),
            Action::Fire { reminder, .. } => Self::fire(observation, observation.job_named(&reminder)?),
            Action::Pause { reminder } => Self::set_paused(observation, observation.job_named(&reminder)?, true),
            Action::Resume { reminder } => Self::set_paused(observation, observation.job_named(&reminder)?, false),
            other => Err(SYSTEM.refuse(other.verb())),
        }
    }

    fn fire(observation: &Observation, job: &'a Job) -> Result<Self> {
        match observation.run_of(job).or_else(|| observation.blocking_run_in_batch(job)) {
            Some(run) => Err(Error::refused(format!(
                "job {} is marked as running; terminate {} first",
                job.title(),
                run.session
            ))),
            None => Ok(Self::Fire { job, stuck: None }),
        }
    }

    fn set_paused(observation: &'a Observation, job: &'a Job, paused: bool) -> Result<Self> {
        let name = job.title();
        if job.is_paused() == paused {
            return Err(Error::refused(format!("job {name} is {} paused", if paused { "already" } else { "not" })));
        }
        // The SQLite generation cancels the run of a job that is disabled.
        let cancels = paused && observation.state.generation() != Some(Generation::Json);
        match observation.run_of(job).filter(|_| cancels) {
            Some(run) if !run.is_stuck() => Err(Error::refused(format!(
                "pausing job {name} would end its run, which is not stuck; wait for it, or terminate {} first",
                run.session
            ))),
            ends => Ok(Self::SetPaused { job, paused, ends }),
        }
    }

    fn retry(observation: &'a Observation, (key, run): (String, Option<&'a Run>)) -> Result<Self> {
        if is_archived(observation, &key) {
            return Err(Error::refused(format!("{key} is archived; unarchive it first")));
        }
        // A chat can share its session with a job. Retrying the chat must not run that job.
        let job = match run {
            Some(run) => run.job.as_ref().and_then(|id| observation.state.shared.job(id)),
            None => observation
                .job_of(&key)
                .filter(|job| key.contains(":cron:") || job.session(&observation.state.settings) == key),
        };
        let job = job.ok_or_else(|| Error::refused("OpenClaw can't repeat a chat turn; send the message again"))?;
        match run {
            Some(run) if !run.is_stuck() => {
                Err(Error::refused(format!("{key} is live; terminate its run first if you mean to")))
            }
            Some(_) => Ok(Self::Fire { job, stuck: run }),
            None => Self::fire(observation, job),
        }
    }

    /// The action for this plan, pinned to its run so that it fails if the run is replaced.
    pub fn action(&self) -> Action {
        let id = |run: &Run| Some(run.id.clone());
        match self {
            Self::Kill(run) => Action::Kill { session: run.session.clone(), run: id(run) },
            Self::Archive { key, run } => {
                Action::Archive { session: key.clone(), run: run.map_or(Some(NO_RUN.into()), id) }
            }
            Self::Unarchive { key } => Action::Unarchive { session: key.clone() },
            Self::Fire { stuck: Some(run), .. } => Action::Retry { session: run.session.clone(), run: id(run) },
            Self::Fire { job, stuck: None } => Action::Fire { reminder: job.id.clone(), run: None },
            Self::SetPaused { job, paused: true, .. } => Action::Pause { reminder: job.id.clone() },
            Self::SetPaused { job, paused: false, .. } => Action::Resume { reminder: job.id.clone() },
        }
    }

    pub fn preview(&self, observation: &Observation) -> Preview {
        let (title, run, last) = match self {
            Self::Kill(run) => (format!("Terminate run {} of {}", run.id, run.session), Some(*run), None),
            Self::Archive { key, run } => {
                (format!("Archive {key}"), *run, Some("It refuses messages until it is unarchived; its history stays"))
            }
            Self::Unarchive { key } => (format!("Unarchive {key}"), None, Some("It takes messages again")),
            Self::Fire { job, stuck } => (
                format!("Run job {} now", job.title()),
                *stuck,
                Some("The gateway runs the job, which may spend money"),
            ),
            Self::SetPaused { job, paused: true, ends } => {
                (format!("Pause job {}", job.title()), *ends, Some("It does not fire until it is resumed"))
            }
            Self::SetPaused { job, .. } => (format!("Resume job {}", job.title()), None, Some("It fires again")),
        };
        let ending = run.into_iter().flat_map(|run| effects_of_ending(observation, run));
        let preview = Preview::of(self.action(), title, ending.chain(last.map(str::to_owned)).collect());
        let is_harmless = matches!(self, Self::Unarchive { .. } | Self::SetPaused { ends: None, .. });
        Preview { needs_confirmation: !is_harmless, ..preview }
    }
}

pub(super) fn effects_of_ending(observation: &Observation, run: &Run) -> Vec<String> {
    let verb = if matches!(run.stop, StopMethod::Abort { .. }) { "aborts" } else { "cancels" };
    let health = if run.is_stuck() { "stuck" } else { "not stuck" };
    let quiet = observation.now.since(run.verdict.progress_at);
    let mut effects = vec![format!("The gateway {verb} the run, which is {health}: it has been silent for {quiet}")];
    let locks = observation.locks.iter().filter(|lock| lock.run() == Some(&run.id));
    effects.extend(locks.map(|lock| format!("It should then release lock {}", lock.file.name())));
    effects.extend(run.verdict.inside.as_ref().map(|call| format!("It is inside {call}")));
    if let StopMethod::Cancel { job, .. } = &run.stop
        && let Some(job) = observation.state.shared.job(job)
    {
        effects.push(match observation.state.batch_of(job).find_map(|other| observation.run_of(other)) {
            Some(other) => format!("Job {} stays blocked until run {} ends too", job.title(), other.id),
            None => format!("Job {} is no longer blocked", job.title()),
        });
    }
    effects
}

pub(super) fn is_archived(observation: &Observation, key: &str) -> bool {
    observation.state.entry(key).is_some_and(|entry| entry.archived_at.is_some())
}

/// Resolves the session's key and current run. Fails if the run is not the pinned one.
fn target<'a>(observation: &'a Observation, session: &str, pinned: Option<&str>) -> Result<(String, Option<&'a Run>)> {
    let key = observation.session_named(session)?;
    let named = observation.runs.iter().find(|run| run.session == key && Some(run.id.as_str()) == pinned);
    match (pinned, named.or_else(|| observation.run_in(&key))) {
        (Some(NO_RUN), Some(run)) => Err(Error::refused(format!("{key} has started run {} since", run.id))),
        (None | Some(NO_RUN), run) => Ok((key, run)),
        (Some(pinned), Some(run)) if run.id == pinned => Ok((key, Some(run))),
        (Some(pinned), Some(run)) => Err(Error::refused(format!("run {pinned} was replaced by run {}", run.id))),
        (Some(pinned), None) => Err(Error::refused(format!("run {pinned} has already ended"))),
    }
}
