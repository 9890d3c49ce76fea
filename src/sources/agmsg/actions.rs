//! The two safe actions: stopping a watcher that is not armed, and freeing a lock whose owner is dead.

use std::fs;
use std::time::Duration;

use super::locks::RoleLock;
use super::reclaim::Guards;
use super::watchers::Watcher;
use super::{Agmsg, Observation};
use crate::model::{Action, Done, Error, Liveness, Preview, Result, UnlockMode, WatcherState};
use crate::sources::support::actions::await_effect;
use crate::sources::support::warnings::Warnings;

/// A new watcher looks like a duplicate until it has written its pid file.
const LAUNCH_TIME: Duration = Duration::from_secs(1);

impl Agmsg {
    fn observe_uncached(&mut self) -> Result<Observation> {
        self.texts = Default::default();
        self.observe(&mut Warnings::default())
    }

    pub(super) fn preview_stop(&mut self, session: String, pid: Option<u32>) -> Result<Preview> {
        let observation = self.observe_uncached()?;
        let watcher = stoppable_watcher(&observation, &session, pid)?;
        let pid = watcher.process.pid;
        let mut effects = vec![format!("Process {pid} gets TERM; its agent and the role's lock are left alone")];
        effects.push(match other_armed_watcher(&observation, &session, pid) {
            Some(other) => format!("Watcher {other} keeps streaming the messages"),
            None => "Messages wait in the store until an agent watches again".to_owned(),
        });
        let title = format!("Stop {} watcher {pid} of {session}", watcher.state);
        Ok(Preview::of(Action::StopWatcher { session, pid: Some(pid) }, title, effects))
    }

    pub(super) fn stop(&mut self, session: &str, pid: Option<u32>) -> Result<Done> {
        let process = stoppable_watcher(&self.observe_uncached()?, session, pid)?.process.clone();
        let pid = process.pid;
        std::thread::sleep(LAUNCH_TIME);
        let state = stoppable_watcher(&self.observe_uncached()?, session, Some(pid))?.state;
        self.processes.terminate(&process).map_err(Error::context(format!("can't signal watcher {pid}")))?;
        let observation = await_effect(format!("watcher {pid} was sent TERM, but is still there"), || {
            self.observe_uncached()
                .ok()
                .filter(|observation| observation.watchers.iter().all(|watcher| watcher.process != process))
        })?;
        let rest = other_armed_watcher(&observation, session, pid).map(|other| format!("; watcher {other} is armed"));
        Ok(Done::with_message(format!("{state} watcher {pid} of {session} has exited{}", rest.unwrap_or_default())))
    }

    /// Rereads the lock. Fails unless it still matches `lease` and its owner is dead.
    fn reclaimable_lock(&mut self, name: &str, lease: Option<&str>) -> Result<RoleLock> {
        let lock = self.observe_uncached()?.locks.into_iter().find(|lock| lock.role.to_string() == name);
        let lock = lock.ok_or_else(|| Error::not_found(format!("{} has no lock {name:?}", self.spec.name)))?;
        let owner = lock.describe_owner();
        let agent = &lock.role.agent;
        let refusal = match (&lock.owner, lock.liveness) {
            _ if lease.is_some_and(|lease| lease != lock.lease) => format!("lock {name} has changed hands: look again"),
            (_, Liveness::Dead) => return Ok(lock),
            (Err(error), _) => format!("lock {name} is left alone: {error}"),
            (_, Liveness::Unknown) => format!("lock {name} is left alone: can't tell whether {owner} is alive"),
            (_, Liveness::Alive) => {
                format!("{owner} is alive and would go on acting as {name}: run `/agmsg drop {agent}` in it")
            }
        };
        Err(Error::refused(refusal))
    }

    pub(super) fn preview_unlock(&mut self, name: &str, lease: Option<&str>) -> Result<Preview> {
        let lock = self.reclaimable_lock(name, lease)?;
        let effects = vec![
            format!("Its owner, {}, is gone; no process is signalled", lock.describe_owner()),
            format!("{} is removed under agmsg's own reclaim guard", lock.path.display()),
        ];
        let action = Action::Unlock { lock: name.to_owned(), lease: Some(lock.lease), mode: UnlockMode::IfDead };
        Ok(Preview::of(action, format!("Free the role lock {name}"), effects))
    }

    /// Follows agmsg's protocol: take its guards, check the owner again, and only then remove the lock.
    pub(super) fn unlock(&mut self, name: &str, lease: Option<&str>) -> Result<Done> {
        let lock = self.reclaimable_lock(name, lease)?;
        let guards = Guards::take(&lock.path, name)?;
        let removed = self.reclaimable_lock(name, Some(&lock.lease)).and_then(|_| {
            fs::remove_file(&lock.path).map_err(Error::context(format!("can't remove {}", lock.path.display())))
        });
        let warnings = guards.release();
        removed?;
        let message = match self.observe_uncached()?.locks.iter().find(|seen| seen.role == lock.role) {
            Some(new) => format!("lock {name} was freed, and {} has taken it", new.describe_owner()),
            None => format!("lock {name} is free"),
        };
        Ok(Done { warnings, ..Done::with_message(message) })
    }
}

fn watchers_of<'a>(observation: &'a Observation, session: &'a str) -> impl Iterator<Item = &'a Watcher> {
    observation.watchers.iter().filter(move |watcher| watcher.sessions().iter().any(|name| name == session))
}

/// The pid of another armed watcher of the session, if there is one.
fn other_armed_watcher(observation: &Observation, session: &str, stopped: u32) -> Option<u32> {
    let armed = watchers_of(observation, session).filter(|watcher| watcher.state == WatcherState::Armed);
    armed.map(|watcher| watcher.process.pid).find(|&pid| pid != stopped)
}

fn stoppable_watcher<'a>(observation: &'a Observation, session: &'a str, pid: Option<u32>) -> Result<&'a Watcher> {
    let named = watchers_of(observation, session).filter(|watcher| pid.is_none_or(|pid| pid == watcher.process.pid));
    let (armed, not_armed): (Vec<_>, Vec<_>) = named.partition(|watcher| watcher.state == WatcherState::Armed);
    match (not_armed.first(), armed.first(), pid) {
        (Some(watcher), ..) => Ok(watcher),
        (None, Some(watcher), _) => Err(Error::refused(format!(
            "watcher {} of {session} is armed, and only its agent could start another: end it there",
            watcher.process.pid
        ))),
        (None, None, Some(pid)) => Err(Error::refused(format!("process {pid} is no longer a watcher of {session}"))),
        (None, None, None) => Err(Error::not_found(format!("{session} has no watcher to stop"))),
    }
}
