//! Ends a job's script, which is the only kind of run that has processes of its own.

use crate::model::{Error, ProcessId, Result};
use crate::os;
use crate::sources::hermes::runs::{Run, Step};
use crate::sources::support::actions::end_trees;
use crate::supervisor::keeper::Termination;

const RESTART: &str = "`hermes gateway restart` interrupts every run";

/// The process whose end would end the run, or else why there is none and what to do instead.
pub fn script_to_end(run: &Run, runs: &[Run]) -> Result<ProcessId> {
    let is_script_only = run.cron.and_then(|cron| cron.job).is_some_and(|job| job.is_script_only());
    let is_chat = run.session.is_some_and(|session| session.key.is_some());
    let why = match (&run.step, run.behind.and_then(|position| runs.get(position))) {
        (_, Some(holder)) => format!("it only waits for {}'s run, which is the one to end", holder.label()),
        (Step::Script { roots, is_shared }, _) if is_script_only => match &roots[..] {
            _ if *is_shared => {
                "another run has the same script, so its process can't be told: end it by pid".to_owned()
            }
            [root] => return Ok(root.clone()),
            _ => format!("its script's process can't be found; Hermes ends a script after 1h, and {RESTART}"),
        },
        _ if run.cron.is_some() => format!("only Hermes can end it, after 10m of silence; {RESTART}"),
        _ if is_chat => "only /stop in its chat ends it".to_owned(),
        _ if run.pid.is_some() => format!("only the client that started it can stop it; {RESTART}"),
        _ => "only Ctrl-C in its terminal ends it".to_owned(),
    };
    Err(Error::refused(why))
}

/// Returns once the tree is gone. A script shares the gateway's process group, so each process is signalled by itself.
pub(super) fn end_tree(root: &ProcessId) -> Result<()> {
    end_trees(vec![root.clone()], Termination::new(), |roots| os::trees(roots))
}
