//! An operator's actions, on any source of this box.

use axum::Json;

use super::{Answer, State};
use crate::client::wire::{self, OnSource, Rename};
use crate::daemon::api::extract::{Body, Query};
use crate::daemon::driver::Caller;
use crate::model::{Action, Done, EventKind, LOCAL, Preview};
use crate::sources::Provider;

/// What an action would do. Nothing is changed.
#[utoipa::path(post, path = wire::PREVIEW, params(OnSource), request_body = Action, responses((status = OK, body = Preview)))]
pub(super) async fn preview(api: State, Query(on): Query<OnSource>, Body(action): Body<Action>) -> Answer<Preview> {
    api.hub.preview(on.source.as_deref().unwrap_or(LOCAL), action).await.map(Json)
}

/// Do it. The answer comes once its effect has been seen.
#[utoipa::path(post, path = wire::ACTIONS, params(OnSource), request_body = Action, responses((status = OK, body = Done)))]
pub(super) async fn act(
    api: State,
    caller: Caller,
    Query(on): Query<OnSource>,
    Body(action): Body<Action>,
) -> Answer<Done> {
    let Some(source) = on.source.filter(|source| source != LOCAL) else {
        return api.host.act(&caller, action).await.map(Json);
    };
    let mut done = api.hub.act(&source, action, &caller.actor).await?;
    let message = format!("{source}: {}", done.message);
    let record = move |engine: &mut crate::engine::Engine| {
        engine.note(EventKind::SourceAction, message);
        Ok(())
    };
    done.warnings.extend(api.host.change(&Caller::named(&caller.actor), record).await.err().map(|error| error.message));
    Ok(Json(done))
}

/// Rename a session, during a run too.
#[utoipa::path(post, path = wire::RENAME, request_body = Rename, responses((status = OK, body = Done)))]
pub(super) async fn rename(api: State, caller: Caller, Body(asked): Body<Rename>) -> Answer<Done> {
    api.host.change(&caller, move |engine| engine.rename(&asked.session, asked.to)).await.map(Json)
}
