//! The two ends of the alerts task: a provider of rows, and an HTTP server on loopback.

use std::sync::Mutex;
use std::time::Duration;

use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{mpsc, watch};

use crate::model::{Action, Caller, Detail, Done, LogChunk, LogCursor, Preview, Result, Snapshot, Update};
use crate::sources::Provider;

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Sends a snapshot whenever the test replaces it.
pub struct FakeProvider(pub watch::Sender<Snapshot>);

impl Provider for FakeProvider {
    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        let mut rows = self.0.subscribe();
        rows.mark_changed();
        Box::pin(async move {
            while rows.changed().await.is_ok() {
                let snapshot = Box::new(rows.borrow_and_update().clone());
                updates.send(Update::Snapshot(snapshot)).await.unwrap();
            }
        })
    }

    fn owns(&self, _: &str) -> bool {
        unreachable!("alerts only follow and preview")
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        unreachable!("alerts only follow and preview")
    }

    fn preview<'a>(&'a self, _: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        Box::pin(async { Ok(Preview::without_confirmation(action, "")) })
    }

    fn act<'a>(&'a self, _: &'a str, _: Action, _: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        unreachable!("alerts only follow and preview")
    }

    fn detail<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<Detail>> {
        unreachable!("alerts only follow and preview")
    }

    fn log<'a>(&'a self, _: &'a str, _: &'a str, _: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        unreachable!("alerts only follow and preview")
    }
}

#[derive(Clone, Copy)]
pub enum Reply {
    Hang,
    Status(u16),
    /// Status 200 with this text.
    Text(&'static str),
}

/// A port that refuses connections until it is served.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self) -> String {
        format!("http://{}/hush", self.0.local_addr().unwrap())
    }

    /// Gives these replies in turn, and then 200.
    pub fn serve(self, replies: &[Reply]) -> Requests {
        let listener: TcpListener = self.0.listen(16).unwrap();
        let (seen, requests) = mpsc::unbounded_channel();
        let replies = std::sync::Arc::new(Mutex::new(Vec::from(replies).into_iter()));
        let handler = async move |body: String| {
            let _ = seen.send(serde_json::from_str(&body).unwrap_or(Value::Null));
            let reply = replies.lock().unwrap().next();
            match reply.unwrap_or(Reply::Status(200)) {
                Reply::Hang => std::future::pending().await,
                Reply::Status(code) => (StatusCode::from_u16(code).unwrap(), ""),
                Reply::Text(text) => (StatusCode::OK, text),
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Requests(requests)
    }
}

pub struct Requests(mpsc::UnboundedReceiver<Value>);

impl Requests {
    pub async fn next(&mut self) -> Value {
        tokio::time::timeout(TIMEOUT, self.0.recv()).await.unwrap().unwrap()
    }
}
