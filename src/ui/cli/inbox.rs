//! `send`, `watch` and `inbox`. A message counts as delivered only after it was written out.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use super::args::SessionName;
use super::{Context, output};
use crate::client::Connection;
use crate::client::wire::{self, Delivered, Empty, NewMessage, NewWatcher, Sent, SessionQuery, Watching};
use crate::model::{
    Error, ErrorKind, Inbox, LOCAL, MAX_MESSAGE_BYTES, Message, NameIndex, Result, RunStatus, WatcherId, WatcherRow,
    WatcherState, text,
};
use crate::os;
use crate::sources::Provider;

/// Enough to tell that a message is too large, without reading an endless stream.
const MAX_READ_BYTES: u64 = (1 << 20) - 1;

/// While its output is blocked, a watcher asks this often whether it has been retired.
const BLOCKED_POLL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct WatchArgs {
    #[command(flatten)]
    session: SessionName,
    /// Exit when this process dies [default: the parent process]
    #[arg(long, value_name = "PID")]
    owner: Option<u32>,
    /// Only say whether the session has a watcher that is alive and armed; exit 1 if not
    #[arg(long)]
    check: bool,
}

pub(super) async fn send(context: &Context, session: String, mut text: String) -> Result<()> {
    if text == "-" {
        let read = os::read_at_most(std::io::stdin(), MAX_READ_BYTES);
        let bytes = read.map_err(Error::context("can't read the message"))?.ok_or_else(|| {
            Error::too_large(format!("the input has 1 MiB or more, and the limit is {MAX_MESSAGE_BYTES} bytes"))
        })?;
        text = text::decode(&bytes)?.trim_end_matches('\n').to_owned();
    }
    Message::check(&text)?;
    let session = current_name(context, &session).await;
    let sent: Sent =
        context.engine().await?.post(wire::MESSAGES, &NewMessage { session: session.clone(), text }).await?;
    let watched = if sent.watched { "" } else { "; it has no watcher, so the message waits" };
    context.print(&sent, || format!("queued message {} for {}{watched}\n", sent.seq, text::sanitize(&session)))
}

/// Inside a run, resolves `$UNSTUCK_SESSION` to the session's current name, in case it was renamed.
pub(super) async fn current_name(context: &Context, typed: &str) -> String {
    let Some(run) = context.own_run().filter(|_| std::env::var("UNSTUCK_SESSION").is_ok_and(|name| name == typed))
    else {
        return typed.to_owned();
    };
    let status: Result<RunStatus> = context.local.read(&wire::run(run, ""), &(), move |view| view.run(run)).await;
    status.ok().and_then(|status| status.session).unwrap_or_else(|| typed.to_owned())
}

pub(super) async fn waiting(context: &Context, session: &str) -> Result<Inbox> {
    context.refuse_other_source()?;
    let name = session.to_owned();
    context.local.read(wire::MESSAGES, &SessionQuery::named(session), move |view| view.inbox(&name)).await
}

pub(super) async fn mark_delivered(engine: &Connection, session: &str, seq: u64) -> Result<()> {
    engine
        .post::<Empty>(wire::ACKNOWLEDGE, &Delivered { watcher: None, session: Some(session.to_owned()), seq })
        .await
        .map(drop)
}

fn as_line(context: &Context, message: &Message) -> Result<String> {
    if context.flags.json {
        return output::json_line(message);
    }
    Ok(text::sanitize(&message.text.replace('\n', "\\n")).into_owned() + "\n")
}

fn write_out(context: &Context, message: &Message) -> Result<()> {
    write_line(message.seq, &as_line(context, message)?)
}

fn write_line(seq: u64, line: &str) -> Result<()> {
    let closed = Error::context(format!("message {seq} and those after it still wait, since the output is closed"));
    output::try_write(line.as_bytes()).map_err(closed)
}

pub(super) async fn pull(context: &Context, typed: &str, peek: bool) -> Result<()> {
    let session = current_name(context, typed).await;
    loop {
        let inbox = waiting(context, &session).await?;
        let Some(last) = inbox.messages.last() else { return Ok(()) };
        if peek || context.flags.read_only || inbox.watched {
            inbox.messages.iter().try_for_each(|message| write_out(context, message))?;
            let why = if inbox.watched { "; only its watcher marks them as delivered" } else { "" };
            output::notice(format!("{} left waiting{why}", text::count(inbox.backlog, "message")));
            return Ok(());
        }
        let engine = context.engine().await?;
        inbox.messages.iter().try_for_each(|message| write_out(context, message))?;
        mark_delivered(&engine, &session, last.seq).await?;
    }
}

pub(super) async fn watch(context: &Context, args: WatchArgs) -> Result<ExitCode> {
    let session = current_name(context, &args.session.name).await;
    context.refuse_other_source()?;
    if args.check {
        return check(context, &session).await;
    }
    let owner = match args.owner {
        Some(pid) => {
            Some(os::identify(pid).map_err(|_| Error::invalid(format!("the owner, pid {pid}, is not running")))?)
        }
        None => os::inspect(std::process::id()).and_then(|this| os::identify(this.parent).ok()),
    };
    let engine = context.engine_to_wait_on().await?;
    let request = NewWatcher { session, pid: std::process::id(), owner: owner.as_ref().map(|owner| owner.pid) };
    let Watching { watcher } = engine.post(wire::WATCHERS, &request).await?;
    // The engine also notices a dead owner or a closed output, but it may not be running.
    let orphaned = async {
        let owner = owner?;
        os::wait_for_exit(&owner).await;
        Some(owner.pid)
    };
    let why = tokio::select! {
        biased;
        Some(pid) = orphaned => format!("its owner, pid {pid}, is gone"),
        () = os::output_closed() => return Err(Error::failed("the output is closed; messages will wait for the next watcher")),
        Err(error) = relay(context, &engine, watcher) => match error.kind {
            ErrorKind::Refused => error.message,
            _ => return Err(error),
        },
    };
    // Standard error may be the same full pipe.
    let notice = os::blocking(move || output::notice(format!("this watcher is done: {why}")));
    let _ = tokio::time::timeout(BLOCKED_POLL, notice).await;
    Ok(ExitCode::SUCCESS)
}

async fn relay(context: &Context, engine: &Connection, watcher: WatcherId) -> Result<std::convert::Infallible> {
    let path = format!("{}/{watcher}", wire::WATCHERS);
    let next = async || engine.get::<Inbox>(&path, &()).await;
    let retired = async || loop {
        tokio::time::sleep(BLOCKED_POLL).await;
        if let Err(error) = next().await {
            return error;
        }
    };
    loop {
        for message in next().await?.messages {
            let line = as_line(context, &message)?;
            tokio::select! {
                written = os::blocking(move || write_line(message.seq, &line)) => written.map_err(Error::failed)??,
                error = retired() => return Err(error),
            }
            engine
                .post::<Empty>(
                    wire::ACKNOWLEDGE,
                    &Delivered { watcher: Some(watcher), session: None, seq: message.seq },
                )
                .await?;
        }
    }
}

async fn check(context: &Context, typed: &str) -> Result<ExitCode> {
    let rows = context.local.snapshot().await;
    super::list::require_local(&rows)?;
    let session = rows
        .sessions
        .iter()
        .map(|row| (row.name.clone(), &row.name))
        .collect::<NameIndex<_>>()
        .find("session", typed)?;
    let missing = WatcherRow {
        source: LOCAL.to_owned(),
        session: session.clone(),
        state: WatcherState::Missing,
        backlog: Some(0),
        ..WatcherRow::default()
    };
    let row = rows.watchers.iter().find(|row| row.session == *session).unwrap_or(&missing);
    let waiting = text::count(row.backlog.unwrap_or(0), "message");
    context.print(row, || match row.pid {
        Some(pid) => format!("{}: pid {pid}, {waiting} waiting\n", row.state),
        None => format!("{}: no watcher, {waiting} waiting\n", row.state),
    })?;
    context.warn_if_no_engine();
    Ok(if row.state == WatcherState::Armed && context.home.has_engine() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
