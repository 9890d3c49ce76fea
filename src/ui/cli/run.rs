//! `run`.

use std::process::ExitCode;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::launch::LimitArgs;
use super::waiting::{WaitFor, with_progress_reports};
use super::{Context, completion, lock, logs, output};
use crate::client::wire;
use crate::model::{
    Done, Error, LOCAL, LockRow, LogCursor, Name, Outcome, PastRun, Result, RunId, RunStatus, SessionSpec,
};
use crate::sources::Provider;

#[derive(Args)]
pub(super) struct RunArgs {
    /// The session
    #[arg(add = ArgValueCandidates::new(completion::sessions))]
    name: Name,
    /// Stream the output, and exit with the run's code
    #[arg(long)]
    wait: bool,
    /// Let reminders wake the session at most this often in 24 hours
    #[arg(long, value_name = "N")]
    wake_budget: Option<u32>,
    /// The command; without one, the session's own is run again
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
    #[command(flatten)]
    limits: LimitArgs,
}

pub(super) async fn run(context: &Context, args: RunArgs) -> Result<ExitCode> {
    let (launch, limits) = args.limits.with_command(args.command)?;
    if launch.is_none() && !context.home.store().exists() {
        return Err(Error::invalid(format!("session {} has no command yet; give one after --", args.name)));
    }
    if args.wait {
        refuse_own_locks(context, limits.locks.as_deref().unwrap_or_default()).await?;
    }
    let spec = SessionSpec { name: args.name, launch, limits, wake_budget: args.wake_budget };
    let done: Done = context.engine().await?.post(wire::RUNS, &spec).await?;
    let Some(run) = done.run.as_ref().filter(|_| args.wait) else {
        return context.report(&done).map(|()| ExitCode::SUCCESS);
    };
    done.warnings.iter().chain([&done.message]).for_each(output::notice);
    with_progress_reports(context, WaitFor::Run, wait(context, spec.name.as_str(), run.parse()?)).await
}

/// Refuses locks that the caller holds. They are not freed until this command returns, so the run would deadlock.
async fn refuse_own_locks(context: &Context, wanted: &[String]) -> Result<()> {
    let tokens = lock::inherited_tokens(context);
    let run = context.own_run().map(|run| run.to_string());
    if wanted.is_empty() || (tokens.is_empty() && run.is_none()) {
        return Ok(());
    }
    let rows = context.local.snapshot().await;
    // Only locks held by our run's main process count: those of its other processes can be freed while we wait.
    let leader = rows
        .sessions
        .iter()
        .filter_map(|row| row.run.as_ref())
        .find(|row| Some(&row.id) == run.as_ref())
        .map(|row| row.pid);
    let is_ours = |row: &&LockRow| {
        tokens.iter().any(|token| Some(token.0) == row.token) || (row.run == run && Some(row.pid) == leader)
    };
    match rows.locks.iter().filter(is_ours).find(|row| wanted.contains(&row.name)) {
        Some(row) => Err(Error::refused(format!("that wait would deadlock: this command holds lock {}", row.name))),
        None => Ok(()),
    }
}

/// Follows the run and its retries. It reads the keeper's files, so it needs no engine.
async fn wait(context: &Context, session: &str, mut run: RunId) -> Result<ExitCode> {
    loop {
        logs::stream(
            context,
            LOCAL,
            session,
            Some(LogCursor { run: run.to_string(), offset: 0 }),
            logs::Follow::ToTheEnd,
        )
        .await?;
        let status: RunStatus = context.local.read(&wire::run(run, ""), &(), move |view| view.run(run)).await?;
        let past = status.ended.ok_or_else(|| Error::failed(format!("lost track of run {run}")))?;
        if let Some(why) = &past.why {
            output::notice(format!("run {run} {}: {why}", past.outcome));
        }
        if let Some(warning) = &past.warning {
            output::notice(format!("run {run} has a warning: {warning}"));
        }
        match past.next {
            Some(next) => run = next,
            None if context.flags.json => {
                let _ = output::try_write(output::json_line(&past)?.as_bytes());
                return Ok(exit_code(&past));
            }
            None => return Ok(exit_code(&past)),
        }
        output::notice(format!("trying again as run {run}"));
    }
}

/// The exit code as a shell would report it, except that only a run that succeeded gives 0.
fn exit_code(past: &PastRun) -> ExitCode {
    let code = past.exit_code.or(past.signal.map(|signal| 128 + signal)).and_then(|code| u8::try_from(code).ok());
    match past.outcome {
        Outcome::Succeeded => ExitCode::SUCCESS,
        _ => ExitCode::from(code.unwrap_or(1).max(1)),
    }
}
