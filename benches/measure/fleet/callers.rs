//! Boxes that have no engine, and make the calls that one would.

use std::thread::JoinHandle;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::rig::{scatter, session_name};
use crate::support::postgres::url;

const BEAT: Duration = Duration::from_secs(2);
const CHANGES_PER_BEAT: u64 = 5;

pub struct Caller {
    client: Client,
    name: String,
    seq: u64,
    rev: Value,
}

impl Caller {
    pub async fn connect(port: u16, name: String) -> Self {
        let (client, connection) = tokio_postgres::connect(&url("box", port), NoTls).await.unwrap();
        tokio::spawn(connection);
        Self { client, name, seq: 0, rev: 0.into() }
    }

    pub async fn query(&self, sql: &str) -> Vec<SimpleQueryMessage> {
        self.client.simple_query(sql).await.unwrap()
    }

    pub async fn sync(&mut self, locks: Value, rows: Vec<Value>) -> Value {
        self.seq += 1;
        let request = json!({
            "schema": 1, "box": self.name, "secret": self.name, "boot": "first", "seq": self.seq,
            "version": env!("CARGO_PKG_VERSION"), "is_stopping": false, "takes_actions": false, "can_alert": false,
            "asks": {"reminders": [], "holds": [], "slots": [], "locks": locks}, "results": [],
            "batch": {"edition": 1, "after": self.rev, "rows": rows},
        });
        let sql = format!("SELECT * FROM unstuck.sync('{}')", BASE64_STANDARD.encode(request.to_string()));
        let reply = self.query(&sql).await.into_iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => serde_json::from_str::<Value>(row.get(0)?).ok(),
            _ => None,
        });
        let reply = reply.unwrap();
        assert!(reply["rev"].is_u64(), "{reply}");
        self.rev = reply["rev"].clone();
        reply
    }
}

/// A live session, with every field that an engine sends.
fn row(number: u64) -> Value {
    let name = session_name(number);
    let run = json!({
        "id": format!("r{number}"), "pid": 4242, "phase": "active", "registered": false, "reminder": null,
        "age_ms": scatter(number) / 1000, "quiet_ms": 200, "value_ms": null, "limit_ms": null, "cause": null,
        "detail": null, "ends_in_ms": 1_200_000, "left_running": null, "waiting_until": null, "memory_bytes": null,
        "cpu_percent": null, "waiting_for": null, "needs_person": false, "note": null, "last_line": null, "agent": null,
    });
    let session = json!({
        "source": "local", "name": name, "title": null, "state": "live", "reason": null, "unseen": false, "run": run,
        "last_run": null, "warning": null,
    });
    json!({"key": format!("Session {name}"), "age_ms": 0, "body": json!({"session": session}).to_string()})
}

/// They call until this is dropped.
pub struct Callers(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Callers {
    pub fn start(port: u16, count: u64, rows: u64) -> Self {
        let (stop, stopped) = oneshot::channel();
        let call = move |number: u64| async move {
            tokio::time::sleep(BEAT.mul_f64(number as f64 / count as f64)).await;
            let mut caller = Caller::connect(port, format!("caller-{number}")).await;
            let mut changed = 0..rows;
            let mut beats = tokio::time::interval(BEAT);
            beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
            loop {
                beats.tick().await;
                caller.sync(json!([]), changed.clone().map(|at| row(number * rows + at % rows)).collect()).await;
                changed = changed.end..changed.end + CHANGES_PER_BEAT;
            }
        };
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                tokio::select! {
                    _ = futures_util::future::join_all((0..count).map(call)) => {}
                    _ = stopped => {}
                }
            });
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Callers {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        assert!(thread.join().is_ok() || std::thread::panicking(), "a caller failed");
    }
}
