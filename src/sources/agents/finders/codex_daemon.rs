//! A client of Codex's daemon, which speaks JSON-RPC over a WebSocket on a Unix socket.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::model::{Error, Result, VERSION};
use crate::sources::agents::finder::Status;
use crate::sources::support::websocket::WebSocket;

const SOCKET: &str = "app-server-control/app-server-control.sock";
const TIMEOUT: Duration = Duration::from_secs(3);
/// How long to wait for notices that have already been sent.
const DRAIN: Duration = Duration::from_millis(1);

pub(in crate::sources::agents) struct Daemon {
    socket: WebSocket,
    latest_call: u64,
    /// Kept current by the notices that the daemon sends to every client.
    statuses: HashMap<String, Status>,
}

impl Daemon {
    pub fn connect(root: &Path) -> Result<Self> {
        let socket = WebSocket::connect_local(&root.join(SOCKET), "Codex's daemon", TIMEOUT)?;
        let mut daemon = Self { socket, latest_call: 0, statuses: HashMap::new() };
        daemon.call("initialize", json!({ "clientInfo": { "name": "unstuck", "version": VERSION } }))?;
        daemon.socket.send(&json!({ "method": "initialized" }))?;
        Ok(daemon)
    }

    /// It neither loads the thread nor subscribes to it.
    pub fn status(&mut self, thread: &str) -> Result<Status> {
        let deadline = Instant::now() + DRAIN;
        while let Some(message) = self.socket.receive_by(deadline)? {
            self.note(&message);
        }
        if let Some(status) = self.statuses.get(thread) {
            return Ok(status.clone());
        }
        let status = status_of(&self.call("thread/read", json!({ "threadId": thread }))?["thread"]["status"]);
        self.statuses.insert(thread.to_owned(), status.clone());
        Ok(status)
    }

    pub fn interrupt(&mut self, thread: &str) -> Result<()> {
        let turns = self.call("thread/turns/list", json!({ "threadId": thread, "limit": 1 }))?;
        let turn = &turns["data"][0];
        if turn["status"] != "inProgress" {
            return Err(Error::refused(format!("Codex's daemon says that session {thread} is not in a turn")));
        }
        self.call("turn/interrupt", json!({ "threadId": thread, "turnId": turn["id"] })).map(drop)
    }

    pub fn start_turn(&mut self, thread: &str, message: &str) -> Result<()> {
        self.call("turn/start", json!({ "threadId": thread, "input": [{ "type": "text", "text": message }] })).map(drop)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.latest_call += 1;
        self.socket.send(&json!({ "id": self.latest_call, "method": method, "params": params }))?;
        let deadline = Instant::now() + TIMEOUT;
        while let Some(mut message) = self.socket.receive_by(deadline)? {
            if message["id"] != self.latest_call || !message["method"].is_null() {
                self.note(&message);
            } else if let Some(why) = message["error"]["message"].as_str() {
                return Err(Error::failed(format!("Codex's daemon refused {method}: {why}")));
            } else {
                return Ok(message["result"].take());
            }
        }
        Err(Error::unavailable(format!("Codex's daemon did not answer {method}")))
    }

    fn note(&mut self, notice: &Value) {
        let known = notice["params"]["threadId"].as_str().and_then(|thread| self.statuses.get_mut(thread));
        if let Some(status) = known.filter(|_| notice["method"] == "thread/status/changed") {
            *status = status_of(&notice["params"]["status"]);
        }
    }
}

fn status_of(status: &Value) -> Status {
    let has_flag = |flag: &str| status["activeFlags"].as_array().is_some_and(|flags| flags.iter().any(|it| it == flag));
    match status["type"].as_str() {
        Some("idle" | "systemError") => Status::Idle,
        _ if has_flag("waitingOnApproval") => Status::AsksPermission,
        _ if has_flag("waitingOnUserInput") => Status::Asks("an answer".to_owned()),
        _ => Status::Working,
    }
}
