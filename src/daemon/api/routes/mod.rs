//! The table of routes, and the OpenAPI document that is made from the same handlers and types.

mod actions;
mod engine;
mod inbox;
mod locks;
mod reminders;
mod rows;
mod runs;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::sync::{Notify, watch};
use utoipa::OpenApi;
use utoipa::openapi::{Content, Ref, ResponseBuilder};

use super::extract::MAX_BODY_BYTES;
use crate::client::wire;
use crate::config::Config;
use crate::daemon::driver::Handle;
use crate::model::{EngineInfo, Error, Result};
use crate::sources::Hub;

/// What the handlers work with.
pub(crate) struct Api {
    pub handle: Handle,
    /// The engine and every other source of this box.
    pub hub: Arc<Hub>,
    pub config: watch::Receiver<Config>,
    pub info: EngineInfo,
    /// The URL of its TCP port, while that is open.
    pub listening: watch::Receiver<Option<String>>,
    /// Notified when a client asks the engine to stop.
    pub stop: Arc<Notify>,
}

type State = axum::extract::State<Arc<Api>>;
type Answer<T> = Result<Json<T>>;

pub(crate) fn router(api: Api) -> Router {
    Router::new()
        .route(wire::ENGINE, get(engine::engine))
        .route(wire::STOP, post(engine::stop))
        .route(wire::PRUNE, post(engine::prune))
        .route("/metrics", get(engine::metrics))
        .route("/openapi.json", get(async || Json(Document::openapi())))
        .route(wire::SNAPSHOT, get(rows::snapshot))
        .route(wire::UPDATES, get(rows::updates))
        .route(wire::EVENTS, get(rows::events))
        .route(wire::SESSION, get(rows::session))
        .route(wire::LOG, get(rows::log))
        .route(wire::PREVIEW, post(actions::preview))
        .route(wire::ACTIONS, post(actions::act))
        .route(wire::SOURCE_ACTIONS, post(actions::record))
        .route(wire::RENAME, post(actions::rename))
        .route(wire::RUNS, post(runs::start))
        .route(wire::REGISTER, post(runs::register))
        .route("/v1/runs/{id}", get(runs::status))
        .route("/v1/runs/{id}/beat", post(runs::beat))
        .route("/v1/runs/{id}/waiting", post(runs::waiting))
        .route("/v1/runs/{id}/done", post(runs::done))
        .route("/v1/runs/{id}/end", post(runs::end))
        .route(wire::REMINDERS, post(reminders::add))
        .route(wire::EDIT_REMINDER, post(reminders::edit))
        .route(wire::REMOVE_REMINDER, post(reminders::remove))
        .route(wire::ACQUIRE, post(locks::acquire))
        .route(wire::RELEASE, post(locks::release))
        .route(wire::CHECK_LOCK, get(locks::check))
        .route(wire::MESSAGES, get(inbox::waiting_messages).post(inbox::send))
        .route(wire::ACKNOWLEDGE, post(inbox::acknowledge))
        .route(wire::WATCHERS, post(inbox::watch))
        .route("/v1/watchers/{id}", get(inbox::next_messages).delete(inbox::unwatch))
        .fallback(async |uri: Uri| {
            Error::not_found(format!("there is no route {}; /openapi.json lists them", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            (StatusCode::METHOD_NOT_ALLOWED, Json(Error::invalid(format!("{} does not take {method}", uri.path()))))
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(api))
}

#[derive(OpenApi)]
#[openapi(
    info(title = "unstuck", description = "The engine's API. A POST that repeats an Idempotency-Key acts once."),
    paths(
        engine::engine, engine::stop, engine::prune, engine::metrics,
        rows::snapshot, rows::updates, rows::events, rows::session, rows::log,
        actions::preview, actions::act, actions::record, actions::rename,
        runs::start, runs::register, runs::status, runs::beat, runs::waiting, runs::done, runs::end,
        reminders::add, reminders::edit, reminders::remove,
        locks::acquire, locks::release, locks::check,
        inbox::waiting_messages, inbox::send, inbox::acknowledge, inbox::watch, inbox::next_messages, inbox::unwatch,
    ),
    components(schemas(Error, crate::daemon::driver::AwaitedPhase)),
    modifiers(&EveryRouteCanFail),
)]
struct Document;

struct EveryRouteCanFail;

impl utoipa::Modify for EveryRouteCanFail {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let body = Content::new(Some(Ref::from_schema_name("Error")));
        let failure =
            ResponseBuilder::new().description("Why it was not done").content("application/json", body).build();
        for path in document.paths.paths.values_mut() {
            for operation in [&mut path.get, &mut path.post, &mut path.delete].into_iter().flatten() {
                operation.responses.responses.insert("default".to_owned(), failure.clone().into());
            }
        }
    }
}
