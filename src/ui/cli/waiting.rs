//! Progress reports for a command that waits for a lock or a run. The user is told if the engine goes down. If the
//! command is inside a run, it sends beats, so that the run is not flagged as silent.

use std::convert::Infallible;

use super::{Context, output};
use crate::model::{RunMessage, Span};
use crate::supervisor::keeper;

const POLL_INTERVAL: Span = Span::millis(500);
/// Long enough that a restart of the engine causes no notice.
const POLLS_BEFORE_NOTICE: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaitFor {
    /// The engine tracks lock waits, so beats are needed only while no engine runs.
    Lock,
    /// Beats are always sent: the awaited run has its own limits, and is the one to flag if it hangs.
    Run,
}

pub(super) async fn with_progress_reports<T>(context: &Context, awaited: WaitFor, work: impl Future<Output = T>) -> T {
    tokio::select! {
        done = work => done,
        never = report_progress(context, awaited) => match never {},
    }
}

async fn report_progress(context: &Context, awaited: WaitFor) -> Infallible {
    let own_run = context.own_run();
    let mut polls_without_engine = 0;
    loop {
        let has_engine = context.home.has_engine();
        polls_without_engine = if has_engine { 0 } else { polls_without_engine + 1 };
        if polls_without_engine == POLLS_BEFORE_NOTICE {
            output::notice("no engine is running, so nothing is granted or started; still waiting");
        }
        let note = match awaited {
            WaitFor::Lock => (!has_engine).then_some("waits for a lock, with no engine"),
            WaitFor::Run => Some("waits for another run"),
        };
        if let Some((run, note)) = own_run.zip(note) {
            let _ = keeper::send_message(&context.home, run, RunMessage::Beat(Some(note.to_owned())));
        }
        tokio::time::sleep(POLL_INTERVAL.into()).await;
    }
}
