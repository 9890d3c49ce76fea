//! Frees a lock: aborts its holder, rereads the lock, and removes the file only if it is unchanged.
//!
//! The holder does not notice when its file is removed, so removing it during a live run would allow two writers.

use serde_json::json;

use super::client::{Client, unreachable_reason};
use super::executor::Executor;
use super::plan::effects_of_ending;
use crate::model::{Action, Done, Error, Liveness, Millis, Preview, Result, UnlockMode};
use crate::sources::openclaw::OpenClaw;
use crate::sources::openclaw::analysis::{Observation, Owner, ResolvedLock, Run};

/// OpenClaw creates a lock file before writing it, and itself waits this long before giving up on an empty one.
const EMPTY_LOCK_GRACE: Millis = Millis::secs(30);

/// What must happen before the lock file may be removed.
enum Prerequisite<'a> {
    Nothing,
    /// Ask the gateway to abort anything in the session, although the files show no run.
    Abort,
    /// Like `Abort`, but the holder may still be working.
    AbortUnknownWork,
    Stop(&'a Run),
}

fn plan<'a>(
    observation: &'a Observation,
    name: &str,
    lease: Option<&str>,
) -> Result<(&'a ResolvedLock, Prerequisite<'a>)> {
    let lock = observation.lock_named(name)?;
    let name = lock.file.name();
    if lease.is_some_and(|lease| lease != lock.file.lease) {
        return Err(Error::refused(format!("lock {name} has changed hands since it was shown")));
    }
    let refuse = |instead: &str| Error::refused(format!("lock {name}: {}; {instead}", lock.note().unwrap_or_default()));
    let in_session = lock.session.as_ref().and_then(|key| observation.run_in(key));
    let prerequisite = match &lock.owner {
        Owner::DeadProcess => Prerequisite::Nothing,
        Owner::Unreadable if observation.now.since(lock.file.taken_at) < EMPTY_LOCK_GRACE => {
            return Err(refuse(&format!("it may be being written, so wait until it is {EMPTY_LOCK_GRACE} old")));
        }
        Owner::Unreadable if observation.state.gateway.liveness == Liveness::Dead => Prerequisite::Nothing,
        Owner::Unreadable => in_session.map_or(Prerequisite::Abort, Prerequisite::Stop),
        Owner::EndedRun => Prerequisite::Abort,
        Owner::Run { id, .. } => {
            observation.runs.iter().find(|run| run.id == *id).map_or(Prerequisite::Abort, Prerequisite::Stop)
        }
        Owner::Unclear if lock.session.is_some() && in_session.is_none() => Prerequisite::AbortUnknownWork,
        Owner::Unclear => return Err(refuse("terminate the run that is stuck, which releases its lock")),
        Owner::OtherProcess => return Err(refuse("end that process yourself, then unlock")),
    };
    match unreachable_reason(observation) {
        Some(why) if !matches!(prerequisite, Prerequisite::Nothing) => Err(Error::refused(why)),
        _ => Ok((lock, prerequisite)),
    }
}

impl Prerequisite<'_> {
    fn needs_force(&self) -> bool {
        matches!(self, Self::AbortUnknownWork | Self::Stop(_))
    }

    fn allowed_by(&self, mode: UnlockMode, lock: &ResolvedLock) -> Result<()> {
        let holder = match self {
            _ if !self.needs_force() || mode == UnlockMode::Force => return Ok(()),
            Self::Stop(run) => format!("run {} of {}", run.id, run.session),
            _ => "the gateway".to_owned(),
        };
        let note = if mode == UnlockMode::Revoke { "OpenClaw has no token to revoke, so " } else { "" };
        let name = lock.file.name();
        Err(Error::refused(format!(
            "lock {name} is held by {holder}, which is alive; {note}use --force to stop it first"
        )))
    }
}

pub(super) fn preview(observation: &Observation, name: &str, lease: Option<&str>, mode: UnlockMode) -> Result<Preview> {
    let (lock, prerequisite) = plan(observation, name, lease)?;
    if mode == UnlockMode::Revoke {
        prerequisite.allowed_by(mode, lock)?;
    }
    let mut effects: Vec<_> = lock.note().map(|note| format!("The lock: {note}")).into_iter().collect();
    if prerequisite.needs_force() {
        effects.insert(0, "Its holder is alive".to_owned());
    }
    match (&prerequisite, &lock.session) {
        (Prerequisite::Stop(run), _) => effects.extend(effects_of_ending(observation, run)),
        (Prerequisite::Nothing, _) | (_, None) => {}
        (_, Some(key)) => effects.push(format!("The gateway aborts whatever it still has going in {key}")),
    }
    effects.push("The lock's file is removed if it is still there and unchanged".to_owned());
    let mode = if prerequisite.needs_force() { UnlockMode::Force } else { UnlockMode::IfDead };
    let action = Action::Unlock { lock: lock.file.name(), lease: Some(lock.file.lease.clone()), mode };
    let of = lock.session.as_ref().map(|key| format!(" of {key}")).unwrap_or_default();
    let mut preview = Preview::of(action, format!("Unlock {}{of}", lock.file.name()), effects);
    for choice in preview.choices.iter_mut().filter(|_| prerequisite.needs_force()) {
        choice.label = "stop the holder, then release".to_owned();
    }
    Ok(preview)
}

pub(super) fn perform(source: &mut OpenClaw, name: &str, lease: Option<&str>, mode: UnlockMode) -> Result<Done> {
    let observation = source.observe();
    let (lock, prerequisite) = plan(&observation, name, lease)?;
    prerequisite.allowed_by(mode, lock)?;
    if matches!(prerequisite, Prerequisite::Nothing) {
        return remove(lock, Done::default());
    }
    let client = Client::connect(&source.spec, &observation)?;
    // The handshake can take seconds, in which a run may start.
    let fresh = source.observe();
    let (lock, prerequisite) = plan(&fresh, &lock.file.name(), Some(&lock.file.lease))?;
    prerequisite.allowed_by(mode, lock)?;

    let mut executor = Executor { source, client };
    let done = match (&prerequisite, &lock.session) {
        (Prerequisite::Stop(run), _) => executor.stop(run)?,
        (_, Some(key)) => abort(&mut executor, key, mode)?,
        (_, None) => Done::default(),
    };
    let name = lock.file.name();
    let Some(remaining) = executor.wait_for_release(lock) else {
        return Ok(append_message(done, format!("the gateway released lock {name}")));
    };
    // A lock that was matched to the run only by time may belong to another run.
    if matches!(lock.owner, Owner::Run { by_time: true, .. }) && remaining.owner != Owner::EndedRun {
        let next = format!("lock {name} stays, since it may be another run's; unlock it if it shows as orphaned");
        return Err(Error::failed(append_message(done, next).message));
    }
    remove(lock, done)
}

fn abort(executor: &mut Executor, key: &str, mode: UnlockMode) -> Result<Done> {
    if mode != UnlockMode::Force {
        // The files lag behind the gateway, which knows of a run from its first moment.
        let listed = executor.client.call("sessions.list", json!({"search": key}))?;
        let mut rows = listed["sessions"].as_array().into_iter().flatten();
        if rows.any(|row| row["key"] == key && row["hasActiveRun"] == true) {
            return Err(Error::refused(format!("the gateway has a run in {key}; use --force to stop it first")));
        }
    }
    let aborted = executor.abort_session(key, None)?;
    Ok(if aborted { Done::with_message(format!("aborted the run in {key}")) } else { Done::default() })
}

fn remove(lock: &ResolvedLock, done: Done) -> Result<Done> {
    let name = lock.file.name();
    if lock.file.remove_unchanged()? {
        return Ok(append_message(done, format!("removed lock {name}")));
    }
    Err(Error::refused(append_message(done, format!("lock {name} changed, so it was left alone")).message))
}

fn append_message(done: Done, next: String) -> Done {
    Done { message: if done.message.is_empty() { next } else { format!("{}; {next}", done.message) }, ..done }
}
