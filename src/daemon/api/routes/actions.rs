//! An operator's actions, on any source of this box.

use axum::Json;

use super::{Answer, State};
use crate::client::wire::{self, Empty, Rename, SourceQuery};
use crate::daemon::api::extract::{Body, Query};
use crate::model::{Action, Caller, Done, Error, EventKind, LOCAL, Preview, SourceEvent};
use crate::sources::{LocalEngine, Provider};

/// What an action would do. Nothing is changed.
#[utoipa::path(post, path = wire::PREVIEW, params(SourceQuery), request_body = Action, responses((status = OK, body = Preview)))]
pub(super) async fn preview(api: State, Query(on): Query<SourceQuery>, Body(action): Body<Action>) -> Answer<Preview> {
    api.hub.preview(on.source.as_deref().unwrap_or(LOCAL), action).await.map(Json)
}

/// Do it. The answer comes once its effect has been seen.
#[utoipa::path(post, path = wire::ACTIONS, params(SourceQuery), request_body = Action, responses((status = OK, body = Done)))]
pub(super) async fn act(
    api: State,
    caller: Caller,
    Query(on): Query<SourceQuery>,
    Body(action): Body<Action>,
) -> Answer<Done> {
    api.hub.act(on.source.as_deref().unwrap_or(LOCAL), action, &caller).await.map(Json)
}

/// Record an action that the caller carried out on another system itself, as a `source_action` or `muted` event.
#[utoipa::path(post, path = wire::SOURCE_ACTIONS, request_body = SourceEvent, responses((status = OK, body = Empty)))]
pub(super) async fn record(api: State, caller: Caller, Body(event): Body<SourceEvent>) -> Answer<Empty> {
    if !matches!(event.kind, EventKind::SourceAction | EventKind::Muted) {
        return Err(Error::invalid(format!("only the engine records {} events", event.kind)));
    }
    api.handle.record(event, &caller.actor).await.map(|()| Json(Empty {}))
}

/// Rename a session, during a run too.
#[utoipa::path(post, path = wire::RENAME, request_body = Rename, responses((status = OK, body = Done)))]
pub(super) async fn rename(api: State, caller: Caller, Body(request): Body<Rename>) -> Answer<Done> {
    api.handle.change(&caller, move |engine| engine.rename(&request.session, request.to)).await.map(Json)
}
