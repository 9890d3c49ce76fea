//! Actions. Each is planned from a fresh read, once for the preview and again when it runs.

mod client;
mod executor;
mod jobs;
mod plan;
mod unlock;

use std::collections::BTreeMap;

use super::OpenClaw;
use super::analysis::Observation;
use super::state::Generation;
use crate::model::{Action, Done, Preview, Result, Verb};
use client::Client;
use executor::Executor;
use plan::Plan;

/// The actions that are unavailable in the current state, each with why and what to do instead.
pub(super) fn unavailable_actions(observation: &Observation) -> BTreeMap<String, String> {
    const NO_ARCHIVE: &str = "this OpenClaw has no archive; it came with 2026.7.1";
    let state = &observation.state;
    let mut cannot = Vec::new();
    if let Some(why) = client::unreachable_reason(observation) {
        let verbs = [Verb::Kill, Verb::Archive, Verb::Unarchive, Verb::Retry, Verb::Fire, Verb::Pause, Verb::Resume];
        cannot.extend(verbs.map(|verb| (verb, why)));
    }
    match state.generation() {
        Some(Generation::Sqlite) if state.locks.is_empty() => {
            cannot.push((Verb::Unlock, "this OpenClaw has no session locks; terminate the run instead"));
        }
        Some(Generation::Json) if state.is_before(7) => {
            cannot.extend([(Verb::Archive, NO_ARCHIVE), (Verb::Unarchive, NO_ARCHIVE)]);
        }
        _ => {}
    }
    cannot.into_iter().map(|(verb, why)| (verb.to_string(), why.to_owned())).collect()
}

pub(super) fn preview(observation: &Observation, action: Action) -> Result<Preview> {
    match action {
        Action::Unlock { lock, lease, mode } => unlock::preview(observation, &lock, lease.as_deref(), mode),
        other => Ok(Plan::make(observation, other)?.preview(observation)),
    }
}

pub(super) fn perform(source: &mut OpenClaw, action: Action) -> Result<Done> {
    if let Action::Unlock { lock, lease, mode } = action {
        return unlock::perform(source, &lock, lease.as_deref(), mode);
    }
    let observation = source.observe();
    let pinned = Plan::make(&observation, action)?.action();
    let client = Client::connect(&source.spec, &observation)?;
    // The handshake can take seconds, in which the run may be replaced.
    let observation = source.observe();
    Executor { source, client }.execute(&observation, Plan::make(&observation, pinned)?)
}
