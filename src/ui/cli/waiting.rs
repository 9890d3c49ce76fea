//! A command that waits for a lock or a run. It tells its user of an outage, and tells the run that it is
//! a part of, if any, that this is no silence.

use std::convert::Infallible;

use super::{Context, output};
use crate::model::{RunMessage, Span};
use crate::supervisor::keeper;

const POLL_INTERVAL: Span = Span::millis(500);
/// An engine that is only being restarted is back sooner.
const LOOKS_BEFORE_NOTICE: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaitFor {
    /// The engine knows of this wait, so the keeper need only hear of it while there is none.
    Lock,
    /// That run has limits of its own, and is the one to flag if it hangs.
    Run,
}

pub(super) async fn with_progress_note<T>(context: &Context, awaited: WaitFor, work: impl Future<Output = T>) -> T {
    tokio::select! {
        done = work => done,
        never = report_progress(context, awaited) => match never {},
    }
}

async fn report_progress(context: &Context, awaited: WaitFor) -> Infallible {
    let own_run = context.own_run();
    let mut looks_without_engine = 0;
    loop {
        let has_engine = context.home.has_engine();
        looks_without_engine = if has_engine { 0 } else { looks_without_engine + 1 };
        if looks_without_engine == LOOKS_BEFORE_NOTICE {
            output::notice("no engine is running, so nothing is granted or started; still waiting");
        }
        let note = match awaited {
            WaitFor::Lock => (!has_engine).then_some("waits for a lock, with no engine"),
            WaitFor::Run => Some("waits for another run"),
        };
        if let Some((run, note)) = own_run.zip(note) {
            let _ = keeper::tell(&context.home, run, RunMessage::Beat(Some(note.to_owned())));
        }
        tokio::time::sleep(POLL_INTERVAL.into()).await;
    }
}
