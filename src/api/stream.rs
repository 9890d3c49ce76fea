//! Updates as server-sent events, from both ends. Each has a number, so a gap can't go unseen.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{Event, Sse};
use futures_util::{Stream, stream};
use tokio::sync::mpsc;

use super::bulk;
use super::extract::Peer;
use crate::model::{Error, Result, Update};
use crate::snapshot::Provider;

const BUFFERED_UPDATES: usize = 16;
pub(crate) const MAX_UPDATE_BYTES: usize = 512 << 20;
pub(crate) const PULSE: Duration = Duration::from_secs(2);

pub(super) fn send(provider: Arc<dyn Provider>, peer: Peer) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let (sender, receiver) = mpsc::channel(BUFFERED_UPDATES);
    tokio::spawn(async move { provider.follow(sender).await });
    Sse::new(stream::unfold((receiver, 1_u64), move |(mut receiver, number)| async move {
        let mut update = tokio::select! {
            update = receiver.recv() => update?,
            () = tokio::time::sleep(PULSE), if peer.wants_pulse => Update::Changes(Vec::new()),
        };
        if peer.is_read_only() {
            update.forbid_all("the token is read-only; `unstuck token add NAME --operator` there makes one that acts");
        }
        let is_large = matches!(update, Update::Snapshot(_));
        let write = move || Some(Event::default().id(number.to_string()).data(serde_json::to_string(&update).ok()?));
        let event = if is_large { bulk::aside(write).await.ok()? } else { write() }?;
        Some((Ok(event), (receiver, number + 1)))
    }))
}

/// The receiving end.
pub(crate) struct Updates {
    response: reqwest::Response,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line end.
    searched: usize,
    number: u64,
}

impl Updates {
    pub(crate) fn new(response: reqwest::Response) -> Self {
        Self { response, received: Vec::new(), searched: 0, number: 0 }
    }

    /// After an error, subscribe again. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Update> {
        loop {
            let line = self.line().await?;
            if let Some(number) = line.strip_prefix(b"id:") {
                self.number += 1;
                if number.trim_ascii() != self.number.to_string().as_bytes() {
                    return Err(Error::unavailable("an update was lost"));
                }
            } else if let Some(data) = line.strip_prefix(b"data:") {
                return super::lenient::update(data);
            }
        }
    }

    /// How much of the next update has come.
    pub fn partial(&self) -> usize {
        self.received.len()
    }

    async fn line(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.received[self.searched..]) {
                let rest = self.received.split_off(std::mem::take(&mut self.searched) + at + 1);
                return Ok(std::mem::replace(&mut self.received, rest));
            }
            self.searched = self.received.len();
            if self.searched > MAX_UPDATE_BYTES {
                return Err(Error::too_large(format!("an update is over {} MiB", MAX_UPDATE_BYTES >> 20)));
            }
            let chunk = self.response.chunk().await.map_err(|cause| Error::unavailable(crate::net::cause(cause)))?;
            self.received.extend(chunk.ok_or_else(|| Error::unavailable("the engine stopped"))?);
        }
    }
}
