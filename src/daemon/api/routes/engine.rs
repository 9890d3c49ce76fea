//! The engine itself.

use std::io::Write;

use axum::Json;
use axum::http::header;
use axum::response::IntoResponse;

use super::{Answer, State};
use crate::client::wire::{self, Prune};
use crate::daemon::api::bulk;
use crate::daemon::api::extract::Body;
use crate::model::{Caller, EngineInfo, Pruned, Result};

/// Which engine answers.
#[utoipa::path(get, path = wire::ENGINE, responses((status = OK, body = EngineInfo)))]
pub(super) async fn engine(api: State) -> Answer<EngineInfo> {
    let source = api.handle.read(|view| Ok(view.source_row())).await?;
    Ok(Json(EngineInfo {
        listening: api.listening.borrow().clone(),
        warnings: source.error.into_iter().chain(source.warnings).collect(),
        ..api.info.clone()
    }))
}

/// Stop the engine. Runs are left alone. The connection may close before the answer.
#[utoipa::path(post, path = wire::STOP, responses((status = OK, body = EngineInfo)))]
pub(super) async fn stop(api: State, caller: Caller) -> Json<EngineInfo> {
    tracing::info!(actor = caller.actor, "asked to stop");
    api.stop.notify_one();
    Json(api.info.clone())
}

/// Report or remove old history and idle sessions.
#[utoipa::path(post, path = wire::PRUNE, request_body = Prune, responses((status = OK, body = Pruned)))]
pub(super) async fn prune(api: State, caller: Caller, Body(request): Body<Prune>) -> Answer<Pruned> {
    let older_than = request.older_than.unwrap_or_else(|| api.config.borrow().retention.history);
    match request.apply {
        true => api.handle.prune(&caller, older_than).await.map(Json),
        false => api.handle.read(move |view| view.prunable(older_than)).await.map(Json),
    }
}

/// Prometheus metrics of every source.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
pub(super) async fn metrics(api: State) -> Result<impl IntoResponse> {
    let text =
        bulk::snapshot_body(&api.hub, |rows, body| body.write_all(crate::export::metrics::render(rows).as_bytes()))
            .await?;
    Ok(([(header::CONTENT_TYPE, crate::export::metrics::CONTENT_TYPE)], text))
}
