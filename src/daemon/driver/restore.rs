//! Completes a restore of the store, before the engine takes any request.

use crate::engine::{ENGINE, Engine};
use crate::model::{LimitsPatch, Result};
use crate::os::{self, Home};
use crate::store::Opened;
use crate::supervisor::runner;

const OUTDATED: &str = "the store is new, or older than the folders of runs; live runs that it lacks are adopted without \
                        their limits, locks or guards";

/// Its effects are left to the engine that then adopts the store.
pub(super) fn complete(home: &Home, opened: Opened) -> Result<Opened> {
    let newest_run = home.run_folders().map(|(run, _)| run.0).max().unwrap_or(0);
    let outdated = (newest_run > opened.saved.counters.run).then(|| OUTDATED.to_owned());
    let Some(notice) = opened.set_aside.clone().or(outdated) else { return Ok(opened) };

    let Opened { mut store, mut saved, .. } = opened;
    saved.counters.run = saved.counters.run.max(newest_run);
    let mut engine = Engine::recover(saved, LimitsPatch::default(), os::boot(), os::now());
    engine.step(os::now(), ENGINE, |engine| engine.after_restore(notice.clone(), runner::unreleased_runs(home)));
    store.commit(&engine.take_output(false).writes, &[], u32::MAX)?;
    store.finish_restore(home)?;
    Ok(Opened { saved: store.load()?, store, set_aside: Some(notice) })
}
