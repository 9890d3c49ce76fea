//! Read-only routes: the snapshot, its changes, events, and one session's details.

use std::sync::Arc;

use axum::Json;
use axum::http::header;
use axum::response::IntoResponse;

use super::{Answer, Api, State};
use crate::client::wire::{self, SessionQuery, SourceQuery};
use crate::daemon::api::extract::{Peer, Query};
use crate::daemon::api::{bulk, stream};
use crate::model::{Detail, Event, EventQuery, LOCAL, LogChunk, LogCursor, Result, Snapshot, Update};
use crate::sources::{Hub, Provider};

fn hub_for(api: &Api, on: &SourceQuery) -> Result<Arc<Hub>> {
    Ok(match &on.source {
        Some(source) => Arc::new(Hub::new(vec![api.hub.provider_of(source)?])),
        None => api.hub.clone(),
    })
}

/// Every row, now.
#[utoipa::path(get, path = wire::SNAPSHOT, params(SourceQuery), responses((status = OK, body = Snapshot)))]
pub(super) async fn snapshot(api: State, Query(on): Query<SourceQuery>) -> Result<impl IntoResponse> {
    let json = bulk::snapshot_body(&*hub_for(&api, &on)?, |rows, body| Ok(serde_json::to_writer(body, rows)?)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], json))
}

/// Server-sent events: a snapshot of each source, then numbered changes.
///
/// A subscriber that falls behind gets a new snapshot. Ages are as of the moment that they arrive.
#[utoipa::path(get, path = wire::UPDATES, params(SourceQuery), responses((status = OK, body = Update, content_type = "text/event-stream")))]
pub(super) async fn updates(api: State, peer: Peer, Query(on): Query<SourceQuery>) -> Result<impl IntoResponse> {
    let handle = api.handle.clone();
    Ok(stream::send(hub_for(&api, &on)?, peer, async move { handle.keep_usage_fresh().await }))
}

/// The engine's events, oldest first.
#[utoipa::path(get, path = wire::EVENTS, params(EventQuery), responses((status = OK, body = Vec<Event>)))]
pub(super) async fn events(api: State, Query(query): Query<EventQuery>) -> Answer<Vec<Event>> {
    api.handle.events(query).await.map(Json)
}

/// A session's command, limits, past runs and last output.
#[utoipa::path(get, path = wire::SESSION, params(SessionQuery), responses((status = OK, body = Detail)))]
pub(super) async fn session(api: State, Query(of): Query<SessionQuery>) -> Answer<Detail> {
    api.hub.detail(of.source.as_deref().unwrap_or(LOCAL), &of.session).await.map(Json)
}

/// A piece of a run's output.
#[utoipa::path(get, path = wire::LOG, params(SessionQuery), responses((status = OK, body = LogChunk)))]
pub(super) async fn log(api: State, Query(of): Query<SessionQuery>) -> Answer<LogChunk> {
    let from = of.run.map(|run| LogCursor { run, offset: of.offset.unwrap_or(0) });
    api.hub.log(of.source.as_deref().unwrap_or(LOCAL), &of.session, from).await.map(Json)
}
