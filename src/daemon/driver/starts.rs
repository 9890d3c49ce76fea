//! Joins the engine's order to start a run with its command, which only the store keeps.

use crate::engine::{Effect, Output, Start, Write};
use crate::model::{Error, Launch, Result};
use crate::store::Store;
use crate::supervisor::runner::Job;

fn job(start: Start, launch: Launch) -> Job {
    let Start { run, session, launch: _, env, term_grace, watch_files, env_file, tty, leftovers } = start;
    Job { run, session, launch, extra_env: env, term_grace, watch_files, env_file, tty, leftovers }
}

pub(super) fn stored(start: Start, store: &Store) -> Result<Job> {
    let launch = store.launch(start.launch).map_err(Error::failed)?.ok_or_else(|| Error::failed("it is missing"))?;
    Ok(job(start, launch))
}

/// The runs that `output` starts, before it is committed.
pub(super) fn expected(output: &Output, store: &Store) -> impl Iterator<Item = Job> {
    output.effects.iter().filter_map(|effect| {
        let Effect::Start(start) = effect else { return None };
        let new = output.writes.iter().find_map(|write| match write {
            Write::Launch(id, launch) if *id == start.launch => Some(job(start.clone(), launch.clone())),
            _ => None,
        });
        new.or_else(|| stored(start.clone(), store).ok())
    })
}
