//! Starting supervised runs, and the life of a registered one.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Answer, State};
use crate::client::wire::{self, Empty, Heard, Note, RunResult};
use crate::daemon::api::extract::{Body, Id, Peer, Query};
use crate::daemon::driver::AwaitedPhase;
use crate::model::{Admission, Caller, Done, Registration, RunId, RunMessage, RunStatus, SessionSpec};

/// Create or update a session, and start a supervised run in it.
#[utoipa::path(post, path = wire::RUNS, request_body = SessionSpec, responses((status = OK, body = Done)))]
pub(super) async fn start(api: State, caller: Caller, Body(spec): Body<SessionSpec>) -> Answer<Done> {
    api.handle.start_run(&caller, spec).await.map(Json)
}

/// Register a run that lives in your program. The answer comes once it has its locks.
#[utoipa::path(post, path = wire::REGISTER, request_body = Registration, responses((status = OK, body = Admission)))]
pub(super) async fn register(
    api: State,
    peer: Peer,
    caller: Caller,
    Body(request): Body<Registration>,
) -> Answer<Admission> {
    peer.check_pid(request.pid)?;
    api.handle.register(&caller, request).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// Answer only once the run has come this far.
    until: Option<AwaitedPhase>,
}

/// Where a run stands.
#[utoipa::path(get, path = "/v1/runs/{id}", params(("id" = String, Path), Wait), responses((status = OK, body = RunStatus)))]
pub(super) async fn status(api: State, Id(run): Id<RunId>, Query(wait): Query<Wait>) -> Answer<RunStatus> {
    match wait.until {
        Some(until) => api.handle.await_run(run, until).await.map(Json),
        None => api.handle.read(move |view| view.run(run)).await.map(Json),
    }
}

async fn handle_message(api: State, caller: Caller, run: RunId, message: RunMessage) -> Answer<Heard> {
    Ok(Json(Heard { stop: api.handle.handle_message(&Caller::named(&caller.actor), run, message).await? }))
}

/// The run is making progress. Refused once the run has ended or was revoked.
#[utoipa::path(post, path = "/v1/runs/{id}/beat", params(("id" = String, Path)), request_body = Note, responses((status = OK, body = Heard)))]
pub(super) async fn beat(api: State, caller: Caller, Id(run): Id<RunId>, Body(body): Body<Note>) -> Answer<Heard> {
    handle_message(api, caller, run, RunMessage::Beat(body.note)).await
}

/// The run waits for a person, until its next beat.
#[utoipa::path(post, path = "/v1/runs/{id}/waiting", params(("id" = String, Path)), request_body = Note, responses((status = OK, body = Heard)))]
pub(super) async fn waiting(api: State, caller: Caller, Id(run): Id<RunId>, Body(body): Body<Note>) -> Answer<Heard> {
    handle_message(api, caller, run, RunMessage::Waiting(body.note)).await
}

/// The run has its result. If it has not ended after its grace, it is ended with that result.
#[utoipa::path(post, path = "/v1/runs/{id}/done", params(("id" = String, Path)), request_body = RunResult, responses((status = OK, body = Heard)))]
pub(super) async fn done(
    api: State,
    caller: Caller,
    Id(run): Id<RunId>,
    Body(result): Body<RunResult>,
) -> Answer<Heard> {
    handle_message(api, caller, run, RunMessage::Done { ok: !result.failed }).await
}

/// A registered run is over. Its locks and its guard are freed.
#[utoipa::path(post, path = "/v1/runs/{id}/end", params(("id" = String, Path)), request_body = RunResult, responses((status = OK, body = Empty)))]
pub(super) async fn end(
    api: State,
    caller: Caller,
    Id(run): Id<RunId>,
    Body(result): Body<RunResult>,
) -> Answer<Empty> {
    api.handle.change(&caller, move |engine| engine.end_registered(run, !result.failed, result.why)).await?;
    Ok(Json(Empty {}))
}
