//! A DeepSeek Harness home that a test writes, and a host that serves and changes it.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::server::{Request, Response, Server};

/// Silent in a turn for half an hour.
pub const HUNG: &str = "session-hung";
/// Cold, with a reminder that was due ten minutes ago.
pub const COLD: &str = "session-cold";
/// Archived and resident, with a reminder for tomorrow.
pub const ARMED: &str = "session-armed";

#[derive(Clone)]
pub struct Install {
    pub home: PathBuf,
    /// The methods that the host was asked for.
    pub calls: Arc<Mutex<Vec<String>>>,
}

impl Install {
    pub fn new(home: &Path) -> Self {
        let install = Self { home: home.to_owned(), calls: Arc::default() };
        for session in [HUNG, COLD, ARMED] {
            install.write(session, &json!({"type": "session", "version": 0, "id": session, "cwd": "/srv/app"}));
        }
        install.event(HUNG, 31, "session/title", json!({"title": "Migrate\u{1b}[2J"}));
        install.event(HUNG, 31, "turn/start", json!({"turn": 1}));
        install.event(
            HUNG,
            30,
            "tool/call",
            json!({"callId": "c1", "name": "bash", "arguments": r#"{"command": "make migrate"}"#}),
        );
        for (session, minutes_ahead) in [(COLD, -10), (ARMED, 24 * 60)] {
            let due = Utc::now() + TimeDelta::minutes(minutes_ahead);
            let schedule = json!({"id": "schedule-1", "kind": "at", "prompt": "check", "scheduledAt": due});
            install.event(
                session,
                60,
                "schedule/change",
                json!({"version": 1, "operation": "create", "schedule": schedule}),
            );
        }
        install.set_archive(&BTreeSet::from([ARMED.to_owned()]));
        install
    }

    pub fn log(&self, session: &str) -> PathBuf {
        let name = if cfg!(feature = "zstd") { "session.jsonl.zstd" } else { "session.jsonl" };
        self.home.join("sessions/--srv-app--").join(session).join(name)
    }

    /// Appends one line, as a frame of its own.
    pub fn write(&self, session: &str, line: &Value) {
        let path = self.log(session);
        let bytes = format!("{line}\n").into_bytes();
        #[cfg(feature = "zstd")]
        let bytes = zstd::encode_all(&bytes[..], 0).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::File::options().create(true).append(true).open(path).unwrap().write_all(&bytes).unwrap();
    }

    pub fn event(&self, session: &str, minutes_ago: i64, kind: &str, data: Value) {
        let time = (Utc::now() - TimeDelta::minutes(minutes_ago)).timestamp_millis();
        self.write(session, &json!({"type": kind, "seq": 9, "time": time, "data": data}));
    }

    fn set_archive(&self, ids: &BTreeSet<String>) {
        let unit = json!({"unit": {"name": "workspace", "version": 2}, "global": {"archivedSessionIds": ids}});
        fs::create_dir_all(self.home.join("storages")).unwrap();
        fs::write(self.home.join("storages/new"), unit.to_string()).unwrap();
        fs::rename(self.home.join("storages/new"), self.home.join("storages/workspace.json")).unwrap();
    }

    /// With a token, the host is of the second generation.
    pub fn serve(&self, token: Option<&'static str>) -> Server {
        let ids = |ids: &[&str]| ids.iter().map(ToString::to_string).collect();
        let running = ids(&[HUNG]);
        let resident = ids(&[HUNG, ARMED]);
        let archived = ids(&[ARMED]);
        let mut host = Host { install: self.clone(), token, running, resident, archived };
        Server::start(move |request| host.answer(request))
    }
}

struct Host {
    install: Install,
    token: Option<&'static str>,
    running: BTreeSet<String>,
    resident: BTreeSet<String>,
    archived: BTreeSet<String>,
}

impl Host {
    fn answer(&mut self, request: &Request) -> Response {
        let method = request.path.trim_start_matches("/api/");
        let payload = &request.body["payload"];
        self.install.calls.lock().unwrap().push(method.to_owned());
        let result = match self.token {
            None if method == "events.mux" => {
                let subscribed = |id| json!({"payload": {"type": "session/subscribed", "sessionId": id}});
                return Response::Socket(self.resident.iter().map(subscribed).collect());
            }
            None => self.call(method, payload),
            Some(token) if request.path == format!("/?token={token}") => return Response::Cookie("auth=signed"),
            Some(_) if request.header("cookie") != Some("auth=signed") => return Response::Json(401, Value::Null),
            Some(_) if !method.contains('/') => return Response::Json(404, Value::Null),
            Some(_) => self.call(&method.replace('/', "."), &payload["args"]["request"]),
        };
        let result = match result {
            Ok(value) => json!({"ok": true, "value": value}),
            Err(code) => json!({"ok": false, "error": {"code": code}}),
        };
        Response::Json(200, json!({"type": "server-response", "rpcId": request.body["rpcId"], "result": result}))
    }

    fn call(&mut self, method: &str, payload: &Value) -> Result<Value, &'static str> {
        let id = payload["sessionId"].as_str().unwrap_or_default();
        match method {
            "host.describe" => return Ok(json!({"attachedSessions": self.resident.len()})),
            "session.list" => {
                let item = |id: &str| {
                    let available = self.token.map(|_| self.resident.contains(id));
                    json!({"sessionId": id, "running": self.running.contains(id), "agentAvailable": available})
                };
                return Ok(json!({"items": ([HUNG, COLD, ARMED].map(item))}));
            }
            "session.cancel" if self.running.remove(id) => {
                self.install.event(id, 0, "turn/end", json!({"turn": 1, "reason": {"kind": "aborted"}}));
            }
            "workspace.archiveSession" if self.token.is_some() && self.running.contains(id) => {
                return Err("workspace/session-active");
            }
            "workspace.archiveSession" => {
                self.archived.insert(id.to_owned());
                self.install.set_archive(&self.archived);
            }
            "session.create" if id == COLD && payload["cwd"] == "/srv/app" => {
                self.resident.insert(id.to_owned());
                let dispatch = json!({"version": 1, "operation": "dispatch", "id": "schedule-1"});
                self.install.event(id, 0, "schedule/change", dispatch);
                self.install.event(id, 0, "turn/start", json!({"turn": 1}));
                self.install.event(id, 0, "turn/end", json!({"turn": 1, "reason": {"kind": "completed"}}));
            }
            _ => return Err("session-not-found"),
        }
        Ok(json!({}))
    }
}
