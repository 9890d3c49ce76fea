//! The remote end of an ssh link: reads requests from standard input, and writes replies to standard output.
//!
//! It relays to this box's engine. With none it reads the store and the other sources itself,
//! and starts one only for an action.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::protocol::{self, BridgeReply, Json, Request, RequestEnvelope, json};
use crate::client::wire::HEARTBEAT_INTERVAL;
use crate::client::{Connection, wire};
use crate::client::{RESTART_TIMEOUT, ensure_engine};
use crate::model::{Error, ErrorKind, Result, Update, VERSION};
use crate::os::Home;
use crate::sources::{Hub, Provider};

const BUFFERED_LINES: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const READ_ONLY: &str = "this ssh login is read-only";

pub(crate) struct Bridge {
    pub home: Home,
    /// This box's sources, read directly while it has no engine.
    pub hub: Hub,
    pub read_only: bool,
}

impl Bridge {
    /// Serves requests until the client disconnects.
    pub async fn serve(&self) {
        let (replies, mut outbox) = mpsc::channel::<BridgeReply>(BUFFERED_LINES);
        let write = async {
            // Start with a newline, to separate the first reply from anything that the shell has printed.
            let mut output = tokio::io::stdout();
            let mut line = "\n".to_owned();
            while output.write_all(line.as_bytes()).await.is_ok() && output.flush().await.is_ok() {
                line = protocol::line(&outbox.recv().await?).ok()?;
            }
            Some(())
        };
        let read = async {
            let mut input = BufReader::new(tokio::io::stdin()).lines();
            let mut in_flight = FuturesUnordered::new();
            loop {
                tokio::select! {
                    line = input.next_line() => {
                        in_flight.push(self.reply(serde_json::from_str(&line.ok()??).ok()?, &replies));
                    }
                    Some(_) = in_flight.next() => {}
                }
            }
        };
        let _: Option<()> = tokio::select! {
            ended = write => ended,
            ended = read => ended,
        };
    }

    async fn reply(&self, RequestEnvelope { id, ask }: RequestEnvelope, replies: &mpsc::Sender<BridgeReply>) {
        let send = async |answer| drop(replies.send(BridgeReply { to: id, answer }).await);
        if let Some(request) = ask {
            return send(self.answer(&request).await).await;
        }
        let (sender, mut updates) = mpsc::channel::<Update>(1);
        let forward = async {
            while let Some(mut update) = updates.recv().await {
                if self.read_only {
                    update.forbid_all(READ_ONLY);
                }
                send(json(&update)).await;
            }
        };
        let (error, ()) = tokio::join!(self.follow(sender), forward);
        send(Err(error)).await;
    }

    async fn answer(&self, request: &Json) -> Result<Json> {
        let request: Request = serde_json::from_str(request.get())
            .map_err(Error::context(format!("unstuck {VERSION} does not understand the request")))?;
        let is_action = matches!(request, Request::Act { .. });
        if is_action && self.read_only {
            return Err(Error::forbidden(format!("{READ_ONLY}, so nothing was changed")));
        }
        if !self.home.has_engine() {
            return self.answer_without_engine(request).await;
        }
        let engine = Connection::local(&self.home)?;
        match request.send_to(&if is_action { engine.with_timeout(RESTART_TIMEOUT) } else { engine }).await {
            Err(error) if error.kind == ErrorKind::Unavailable && !is_action => {
                self.answer_without_engine(request).await
            }
            answer => answer,
        }
    }

    async fn answer_without_engine(&self, request: Request) -> Result<Json> {
        let hub = &self.hub;
        match request {
            Request::Ping => json(&wire::Empty {}),
            Request::Snapshot { source: None } => json(&hub.snapshot().await),
            Request::Snapshot { source: Some(source) } => json(&hub.provider_of(&source)?.snapshot().await),
            Request::Preview { source, action } => json(&hub.preview(&source, action).await?),
            Request::Detail { source, session } => json(&hub.detail(&source, &session).await?),
            Request::Log { source, session, from } => json(&hub.log(&source, &session, from).await?),
            Request::Act { ref source, ref action, .. } => {
                // A mistyped name is no reason to start an engine.
                if let Err(error @ Error { kind: ErrorKind::NotFound, .. }) = hub.preview(source, action.clone()).await
                {
                    return Err(error);
                }
                let (engine, ..) = ensure_engine(&self.home).await?;
                request.send_to(&engine.with_timeout(RESTART_TIMEOUT)).await
            }
        }
    }

    /// Forwards updates. While an engine runs, the only heartbeats are its own, so that the client notices if it hangs.
    async fn follow(&self, updates: mpsc::Sender<Update>) -> Error {
        loop {
            match async { Connection::local(&self.home)?.updates_with_heartbeat().await }.await {
                Ok(mut stream) => {
                    while let Ok(update) = stream.next().await {
                        let _ = updates.send(update).await;
                    }
                }
                Err(error) if error.kind != ErrorKind::Unavailable => return error,
                Err(_) if self.home.has_engine() => {}
                Err(_) => tokio::select! {
                    () = self.hub.follow(updates.clone()) => {}
                    () = self.heartbeat_until_engine(&updates) => {}
                },
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn heartbeat_until_engine(&self, updates: &mpsc::Sender<Update>) {
        while !self.home.has_engine() {
            let _ = updates.send(Update::Changes(Vec::new())).await;
            sleep(HEARTBEAT_INTERVAL / 2).await;
        }
    }
}
