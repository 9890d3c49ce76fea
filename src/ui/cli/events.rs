//! `events`.

use clap::Args;

use super::{Context, output};
use crate::client::{Connection, wire};
use crate::model::{ErrorKind, Event, EventKind, EventQuery, LOCAL, NameIndex, Result, Span, text};
use crate::sources::Provider;

const PAGE: u32 = 1000;

#[derive(Args)]
pub(super) struct EventsArgs {
    /// Only those of this session
    #[arg(value_name = "NAME")]
    session: Option<String>,
    /// Keep printing as more happen
    #[arg(short, long)]
    follow: bool,
    /// How many of the latest to print
    #[arg(short = 'n', long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=i64::from(PAGE)))]
    limit: u32,
    /// Print every event that is kept
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

pub(super) async fn events(context: &Context, args: EventsArgs) -> Result<()> {
    if args.follow {
        context.refuse_other_source()?;
    }
    if context.flags.on.as_ref().is_some_and(|source| source != LOCAL) {
        let mut events = context.snapshot().await?.events;
        events.retain(|event| args.session.is_none() || event.session == args.session);
        let too_old = if args.all { 0 } else { events.len().saturating_sub(args.limit as usize) };
        return events.iter().skip(too_old).try_for_each(|event| print(context, event));
    }
    context.warn_if_no_engine();
    if !args.follow {
        return print_stored(context, &args).await.map(drop);
    }
    // Read before printing, so that no event is lost between the stored ones and the followed ones.
    let newest = stored(context, EventQuery { limit: Some(1), ..EventQuery::default() }).await?.pop();
    let last = print_stored(context, &args).await?;
    let after = newest.iter().chain(&last).map(|event| event.seq).max().unwrap_or(0);
    let session = match (args.session, last) {
        (None, _) => None,
        (Some(_), Some(last)) => last.session,
        (Some(typed), None) => {
            let names = context.local.snapshot().await.sessions.into_iter().map(|row| (row.name.clone(), row.name));
            Some(names.collect::<NameIndex<_>>().find("session", &typed)?)
        }
    };
    follow(context, session, after).await
}

/// Returns the last one that it printed.
async fn print_stored(context: &Context, args: &EventsArgs) -> Result<Option<Event>> {
    let (after, limit) = if args.all { (Some(0), PAGE) } else { (None, args.limit) };
    let mut query = EventQuery { session: args.session.clone(), after, limit: Some(limit), wait: false };
    let mut last = None;
    loop {
        let mut events = stored(context, query.clone()).await?;
        events.iter().try_for_each(|event| print(context, event))?;
        match events.pop() {
            Some(event) if args.all => {
                query.after = Some(event.seq);
                last = Some(event);
            }
            event => return Ok(event.or(last)),
        }
    }
}

/// A name can move to another session at any time, so this reads all events and tracks the session's renames.
async fn follow(context: &Context, mut session: Option<String>, mut after: u64) -> Result<()> {
    loop {
        let query = EventQuery { session: None, after: Some(after), limit: Some(PAGE), wait: true };
        for event in next(context, &query).await? {
            after = event.seq;
            if session.is_some() && event.renamed_from == session {
                session.clone_from(&event.session);
            }
            if session.is_some() && event.session != session {
                continue;
            }
            print(context, &event)?;
            if session.is_some() && event.kind == EventKind::SessionDeleted {
                return Ok(());
            }
        }
    }
}

async fn stored(context: &Context, query: EventQuery) -> Result<Vec<Event>> {
    context.local.read(wire::EVENTS, &query.clone(), move |view| view.events(&query)).await
}

/// Waits for events, and for an engine if there is none.
async fn next(context: &Context, query: &EventQuery) -> Result<Vec<Event>> {
    loop {
        match Connection::local(&context.home) {
            Ok(engine) => return engine.with_timeout(Span::NEVER).get(wire::EVENTS, query).await,
            Err(error) if error.kind == ErrorKind::Unavailable => tokio::time::sleep(Span::secs(1).into()).await,
            Err(error) => return Err(error),
        }
    }
}

fn print(context: &Context, event: &Event) -> Result<()> {
    context.print(event, || {
        let session = event.session.as_ref().map(|session| format!("{session}: ")).unwrap_or_default();
        let line = format!(
            "{}  {:<18}  {session}{}  [{}]",
            output::local_time(event.at),
            event.kind,
            event.message,
            event.actor
        );
        text::sanitize(&line).into_owned() + "\n"
    })
}
