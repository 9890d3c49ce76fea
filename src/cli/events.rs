//! `events`.

use clap::Args;

use super::{Context, output};
use crate::api::{Connection, wire};
use crate::model::{ErrorKind, Event, EventQuery, LOCAL, Result, Span, text};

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
    if context.flags.on.as_ref().is_some_and(|source| source != LOCAL) {
        let events = context.snapshot().await?.events;
        let is_wanted = |event: &&Event| args.session.is_none() || event.session == args.session;
        return events.iter().filter(is_wanted).try_for_each(|event| print(context, event));
    }
    context.say_if_no_engine();
    let (after, limit) = if args.all { (Some(0), PAGE) } else { (None, args.limit) };
    let mut query = EventQuery { session: args.session, after, limit: Some(limit), wait: false };
    loop {
        let events = if query.wait { next(context, &query).await? } else { stored(context, query.clone()).await? };
        events.iter().try_for_each(|event| print(context, event))?;
        let has_more = args.all && !events.is_empty();
        if !has_more && !args.follow {
            return Ok(());
        }
        let after = events.last().map(|event| event.seq).or(query.after).or(Some(0));
        query = EventQuery { after, limit: Some(PAGE), wait: !has_more, ..query };
    }
}

async fn stored(context: &Context, query: EventQuery) -> Result<Vec<Event>> {
    context.local.read(wire::EVENTS, &query.clone(), move |view| view.events(&query)).await
}

/// Waits for events, and for an engine if there is none.
async fn next(context: &Context, query: &EventQuery) -> Result<Vec<Event>> {
    loop {
        match Connection::local(&context.home) {
            Ok(engine) => return engine.patient(Span::NEVER).get(wire::EVENTS, query).await,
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
        text::inert(&line).into_owned() + "\n"
    })
}
