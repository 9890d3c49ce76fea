//! `lock`. This process acquires the lock and then execs the command, so the command is the holder.

use std::process::Command;

use clap::Args;

use super::waiting::{WaitFor, with_progress_reports};
use super::{Context, fleet, launch, output};
use crate::client::Connection;
use crate::client::wire::{self, Grant};
use crate::model::{Error, LockRequest, Name, Result, Span, Token, is_fleet_lock};
use crate::{client, os};

/// Lists the locks already held for this process, as `TOKEN TOKEN@HOME`, so that a nested `lock` does not deadlock.
const HELD_LOCKS_VARIABLE: &str = "UNSTUCK_LOCKS_HELD";
/// The engine enforces `--wait-for`. If none is running, this process gives up by itself this much later.
const TIMEOUT_MARGIN: Span = Span::secs(5);
/// A free fleet lock is granted sooner than this.
const FLEET_NOTICE_DELAY: Span = Span::secs(1);

#[derive(Args)]
pub(super) struct LockArgs {
    /// The lock; fleet:NAME is one lock for a whole fleet
    name: Name,
    /// Flag the lock when held this long; if set, end the holder once another waits [default: 15m]
    #[arg(long, value_name = "D")]
    max_hold: Option<Span>,
    /// Give up after waiting this long; 0s does not wait [default: 24h]
    #[arg(long, value_name = "D")]
    wait_for: Option<Span>,
    /// For a fleet lock: once this box is silent this long, let another take it [default: never]
    #[arg(long, value_name = "D")]
    takeover: Option<Span>,
    /// The command, which gets the token in UNSTUCK_LOCK_TOKEN
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<String>,
}

pub(super) fn inherited_tokens(context: &Context) -> Vec<Token> {
    let inherited = std::env::var(HELD_LOCKS_VARIABLE).unwrap_or_default();
    let ours = inherited.split_once('@').filter(|(_, home)| std::path::Path::new(home) == context.home.path());
    ours.into_iter()
        .flat_map(|(tokens, _)| tokens.split(' '))
        .filter_map(|token| token.parse().ok())
        .map(Token)
        .collect()
}

pub(super) async fn lock(context: &Context, args: LockArgs) -> Result<()> {
    let argv = launch::launch_from_caller(args.command, None)?.command;
    let request = LockRequest {
        lock: args.name,
        run: context.own_run(),
        pid: Some(std::process::id()),
        max_hold: args.max_hold,
        wait_for: args.wait_for,
        within: inherited_tokens(context),
        takeover: args.takeover,
    };
    start_engine_detached(context)?;
    let engine = context.engine_to_wait_on().await?;
    let granted = tokio::time::timeout(
        (args.wait_for.unwrap_or(Span::NEVER) + TIMEOUT_MARGIN).into(),
        with_progress_reports(context, WaitFor::Lock, acquire(context, &engine, &request)),
    )
    .await;
    let why = || match context.home.has_engine() {
        true => "gave up waiting: the engine did not answer; `unstuck check` may say why",
        false => "gave up waiting: no engine is running",
    };
    let Grant { token, .. } = granted.map_err(|_| Error::unavailable(why()))??;

    let (program, arguments) = argv.split_first().ok_or_else(|| Error::invalid("the command is empty"))?;
    let tokens: Vec<_> = request.within.iter().chain([&token]).map(Token::to_string).collect();
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env("UNSTUCK_LOCK_TOKEN", token.to_string())
        .env(HELD_LOCKS_VARIABLE, format!("{}@{}", tokens.join(" "), context.home.path().display()));
    command.envs(os::identify(std::process::id()).ok().map(|this| (this.holder_env_var(), "1")));
    Err(Error::failed(format!("can't run {program}: {}", os::exec(&mut command))))
}

async fn acquire(context: &Context, engine: &Connection, request: &LockRequest) -> Result<Grant> {
    let explain_wait = async {
        tokio::time::sleep(FLEET_NOTICE_DELAY.into()).await;
        fleet::warn_if_unusable(context).await;
        std::future::pending().await
    };
    tokio::select! {
    granted = engine.post(wire::ACQUIRE, request) => granted,
    never = explain_wait, if is_fleet_lock(request.lock.as_str()) => never,
    }
}

/// An engine started from here would become the command's child, and a command that waits for all its
/// children would never end. So a process in between starts it, and exits.
fn start_engine_detached(context: &Context) -> Result<()> {
    context.refuse_if_read_only().and(context.refuse_other_source())?;
    if context.home.has_engine() || client::check_can_start(&context.home).is_err() {
        return Ok(());
    }
    let mut launcher = Command::new(os::own_executable());
    let result = launcher
        .arg("--home")
        .arg(context.home.path())
        .arg("start-engine")
        .output()
        .map_err(Error::context("can't start the engine"))?;
    // If it failed, the next step fails in the same way, and says why.
    if result.status.success() {
        String::from_utf8_lossy(&result.stderr)
            .lines()
            .for_each(|line| output::notice(line.trim_start_matches("unstuck: ")));
    }
    Ok(())
}
