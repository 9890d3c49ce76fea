//! Sends updates as server-sent events. Each has a number, so a gap can't go unseen.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream;
use tokio::sync::mpsc;

use super::bulk;
use super::extract::Peer;
use crate::client::wire::HEARTBEAT_INTERVAL;
use crate::model::Update;
use crate::sources::Provider;

const BUFFERED_UPDATES: usize = 16;

/// `meanwhile` runs for as long as the subscriber stays.
pub(super) fn send(
    provider: Arc<dyn Provider>,
    peer: Peer,
    meanwhile: impl Future<Output = Infallible> + Send + 'static,
) -> impl IntoResponse {
    let (sender, receiver) = mpsc::channel(BUFFERED_UPDATES);
    tokio::spawn(async move {
        tokio::select! {
            () = provider.follow(sender) => {}
            never = meanwhile => match never {},
        }
    });
    let events = Sse::new(stream::unfold((receiver, 1_u64), move |(mut receiver, number)| async move {
        let mut update = tokio::select! {
            update = receiver.recv() => update?,
            () = tokio::time::sleep(HEARTBEAT_INTERVAL), if peer.wants_heartbeats => Update::Changes(Vec::new()),
        };
        if peer.is_read_only() {
            update.forbid_all("the token is read-only; `unstuck token add NAME --operator` there makes one that acts");
        }
        let is_large = matches!(update, Update::Snapshot(_));
        let write = move || Some(Event::default().id(number.to_string()).data(serde_json::to_string(&update).ok()?));
        let event = if is_large { bulk::run_blocking(write).await.ok()? } else { write() }?;
        Some((Ok::<_, Infallible>(event), (receiver, number + 1)))
    }));
    // Without the header, nginx holds the stream back until its buffer is full. Without the comments that keep it alive,
    // it cuts the stream after a quiet minute.
    ([("x-accel-buffering", "no")], events.keep_alive(KeepAlive::new()))
}
