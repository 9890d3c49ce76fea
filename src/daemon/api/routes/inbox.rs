//! Messages and watchers.

use axum::Json;

use super::{Answer, State};
use crate::client::wire::{self, Delivered, Empty, NewMessage, NewWatcher, Sent, SessionQuery, Watching};
use crate::daemon::api::extract::{Body, Id, Peer, Query};
use crate::engine::Engine;
use crate::model::{Caller, Error, Inbox, WatcherId};

/// Put a message in a session's inbox.
#[utoipa::path(post, path = wire::MESSAGES, request_body = NewMessage, responses((status = OK, body = Sent)))]
pub(super) async fn send(api: State, caller: Caller, Body(message): Body<NewMessage>) -> Answer<Sent> {
    let (seq, inbox) = api.handle.change(&caller, move |engine| engine.send(&message.session, message.text)).await?;
    Ok(Json(Sent { seq, watched: inbox.watched }))
}

/// The oldest messages that wait. Reading moves nothing.
#[utoipa::path(get, path = wire::MESSAGES, params(SessionQuery), responses((status = OK, body = Inbox)))]
pub(super) async fn waiting_messages(api: State, Query(of): Query<SessionQuery>) -> Answer<Inbox> {
    api.handle.read(move |view| view.inbox(&of.session)).await.map(Json)
}

/// Mark messages as delivered, once they have been written out.
#[utoipa::path(post, path = wire::ACKNOWLEDGE, request_body = Delivered, responses((status = OK, body = Empty)))]
pub(super) async fn acknowledge(api: State, caller: Caller, Body(delivered): Body<Delivered>) -> Answer<Empty> {
    let acknowledge = move |engine: &mut Engine| match (delivered.watcher, delivered.session) {
        (Some(watcher), None) => engine.acknowledge(watcher, delivered.seq),
        (None, Some(session)) => engine.acknowledge_pull(&session, delivered.seq),
        _ => Err(Error::invalid("give either a watcher or a session")),
    };
    api.handle.change(&Caller::named(&caller.actor), acknowledge).await?;
    Ok(Json(Empty {}))
}

/// Become the session's one watcher, retiring any other.
#[utoipa::path(post, path = wire::WATCHERS, request_body = NewWatcher, responses((status = OK, body = Watching)))]
pub(super) async fn watch(api: State, peer: Peer, caller: Caller, Body(request): Body<NewWatcher>) -> Answer<Watching> {
    peer.check_pid(Some(request.pid))?;
    Ok(Json(Watching { watcher: api.handle.watch(&caller, request.session, request.pid, request.owner).await? }))
}

/// Wait for messages. Refused, with the reason, once the watcher is retired.
#[utoipa::path(get, path = "/v1/watchers/{id}", params(("id" = u64, Path)), responses((status = OK, body = Inbox)))]
pub(super) async fn next_messages(api: State, Id(watcher): Id<WatcherId>) -> Answer<Inbox> {
    api.handle.await_messages(watcher).await.map(Json)
}

/// Stop watching, in a process that lives on.
#[utoipa::path(delete, path = "/v1/watchers/{id}", params(("id" = u64, Path)), responses((status = OK, body = Empty)))]
pub(super) async fn unwatch(api: State, caller: Caller, Id(watcher): Id<WatcherId>) -> Answer<Empty> {
    let retire = move |engine: &mut Engine| {
        engine.retire_watcher(watcher, "it stopped watching");
        Ok(Empty {})
    };
    api.handle.change(&caller, retire).await.map(Json)
}
