//! Builds the rows from one read of the home.

mod locks;
mod reminders;
mod sessions;

use super::runs::Run;
use super::state::State;
use super::state::sessions::VERIFIED_SCHEMA;
use super::{HERMES, act};
use crate::model::Snapshot;
use crate::sources::support::system::SystemInfo;
use crate::sources::support::warnings::Warnings;

pub(super) fn snapshot(state: &State, runs: &[Run], mut warnings: Warnings) -> Snapshot {
    let schema = state.sessions.as_ref().and_then(|sessions| sessions.schema);
    if let Some(newer) = schema.filter(|schema| *schema > VERIFIED_SCHEMA) {
        warnings.add(format!(
            "state.db has schema {newer}, and the newest that was verified is {VERIFIED_SCHEMA}: runs may be missed"
        ));
    }
    let info = SystemInfo {
        version: schema.map(|schema| format!("schema {schema}")),
        verified: schema == Some(VERIFIED_SCHEMA),
        running: state.gateway.running,
        warnings,
    };
    let mut snapshot = Snapshot {
        sessions: sessions::rows(state, runs),
        reminders: state.jobs.all.iter().map(|job| reminders::row(job, state, runs)).collect(),
        locks: locks::rows(state, runs),
        ..HERMES.snapshot(state.spec, state.now, Ok(info))
    };
    for source in &mut snapshot.sources {
        source.outage = state.gateway.outage.clone();
        source.cannot.extend(act::unavailable(state).map(|(verb, why)| (verb.to_string(), why)));
    }
    snapshot
}
