//! Taking, checking and releasing locks.

use axum::Json;

use super::{Answer, State};
use crate::client::wire::{self, Empty, Grant};
use crate::daemon::api::extract::{Body, Peer, Query};
use crate::model::{Caller, LockRequest};

/// Wait for a lock. Asking again keeps the place in the queue, or returns the same token.
#[utoipa::path(post, path = wire::ACQUIRE, request_body = LockRequest, responses((status = OK, body = Grant)))]
pub(super) async fn acquire(api: State, peer: Peer, caller: Caller, Body(request): Body<LockRequest>) -> Answer<Grant> {
    peer.check_pid(request.pid)?;
    let lock = request.lock.clone();
    Ok(Json(Grant { lock, token: api.handle.acquire(&caller.actor, request).await? }))
}

/// Release a lock. Only its current token can.
#[utoipa::path(post, path = wire::RELEASE, request_body = Grant, responses((status = OK, body = Empty)))]
pub(super) async fn release(api: State, caller: Caller, Body(grant): Body<Grant>) -> Answer<Empty> {
    api.handle.change(&caller, move |engine| engine.release(&grant.lock, grant.token)).await?;
    Ok(Json(Empty {}))
}

/// Refused unless the token still holds the lock.
#[utoipa::path(get, path = wire::CHECK_LOCK, params(Grant), responses((status = OK, body = Empty)))]
pub(super) async fn check(api: State, Query(grant): Query<Grant>) -> Answer<Empty> {
    api.handle.read(move |view| view.engine.check_token(&grant.lock, grant.token)).await?;
    Ok(Json(Empty {}))
}
