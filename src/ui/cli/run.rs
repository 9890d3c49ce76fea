//! `run`.

use std::process::ExitCode;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::fleet;
use super::launch::LimitArgs;
use super::waiting::{WaitFor, with_progress_reports};
use super::{Context, completion, lock, logs, output};
use crate::client::wire;
use crate::model::{
    Awaiter, Done, Error, LOCAL, LogCursor, NO_WAKE_BUDGET, Name, Outcome, PastRun, Result, RunId, RunStatus,
    SessionSpec, is_fleet_lock,
};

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
    /// Remove the session's wake budget
    #[arg(long, conflicts_with = "wake_budget")]
    no_wake_budget: bool,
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
    let awaiter =
        || Awaiter { pid: std::process::id(), run: context.own_run(), within: lock::inherited_tokens(context) };
    let awaited_by = args.wait.then(awaiter).filter(|awaiter| awaiter.run.is_some() || !awaiter.within.is_empty());
    let wake_budget = args.wake_budget.or(args.no_wake_budget.then_some(NO_WAKE_BUDGET));
    let mut spec = SessionSpec { name: args.name, launch, limits, wake_budget, awaited_by };
    let engine = context.engine_for(&mut spec.launch).await?;
    spec.awaited_by.take_if(|_| !context.engine_is_current());
    let done: Done = engine.post(wire::RUNS, &spec).await?;
    if spec.limits.locks.iter().flatten().any(|lock| is_fleet_lock(lock)) {
        fleet::warn_if_unusable(context).await;
    }
    let Some(run) = done.run.as_ref().filter(|_| args.wait) else {
        return context.report(&done).map(|()| ExitCode::SUCCESS);
    };
    done.warnings.iter().chain([&done.message]).for_each(output::notice);
    with_progress_reports(context, WaitFor::Run, wait(context, spec.name.as_str(), run.parse()?)).await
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
