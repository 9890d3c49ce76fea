//! A gateway on loopback that checks the handshake, and changes a state folder as the real one does.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signature, Verifier, VerifyingKey};
use serde_json::{Value, json};
use tungstenite::Message;

use super::folder::{Folder, Generation, MINUTE, Process, TOKEN, ago};

const NONCE: &str = "n0nce";

/// How it misbehaves.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    None,
    /// An aborted run keeps its lock.
    LeaksLocks,
    /// Another run takes the lock as soon as one is aborted.
    RetakesLocks,
    /// It has no handle on the runs that its files show.
    CannotAbort,
    /// It has a run that its files don't show yet.
    HasUnwrittenRun,
    /// It knows another token, and repeats the one that it was given.
    RejectsToken,
    /// It runs no job, for a reason that repeats its token.
    DeclinesJobs,
    /// It has no `tasks.*` calls, like the newest releases.
    HasNoTasks,
}

#[derive(Clone)]
pub struct Gateway {
    folder: Folder,
    flaw: Flaw,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Gateway {
    pub fn start(folder: &Folder, flaw: Flaw) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        folder.configure(json!({"gateway": {"port": listener.local_addr().unwrap().port(), "auth": {"token": TOKEN}}}));
        folder.set_gateway(Process::alive());
        let gateway = Self { folder: folder.clone(), flaw, requests: Arc::default() };
        let server = gateway.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        gateway
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    pub fn methods(&self) -> Vec<String> {
        self.requests().iter().map(|request| request["method"].as_str().unwrap().to_owned()).collect()
    }

    fn serve(&self, mut stream: TcpStream) {
        let mut start = [0; 256];
        if stream.peek(&mut start).is_ok() && start.starts_with(b"GET /healthz") {
            return drop(stream.read(&mut start).and_then(|_| stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")));
        }
        let mut socket = tungstenite::accept(stream).unwrap();
        let event = |name: &str| {
            Message::text(json!({"type": "event", "event": name, "payload": {"nonce": NONCE}}).to_string())
        };
        socket.send(event("connect.challenge")).unwrap();
        while let Ok(Message::Text(text)) = socket.read() {
            let request: Value = text.parse().unwrap();
            self.requests.lock().unwrap().push(request.clone());
            let reply = match self.answer(request["method"].as_str().unwrap(), &request["params"]) {
                Ok(payload) => json!({"type": "res", "id": request["id"], "ok": true, "payload": payload}),
                Err(message) => json!({"type": "res", "id": request["id"], "ok": false, "error": {"message": message}}),
            };
            socket.send(event("tick")).and_then(|()| socket.send(Message::text(reply.to_string()))).unwrap();
        }
    }

    fn answer(&self, method: &str, params: &Value) -> Result<Value, String> {
        let text = |name: &str| params[name].as_str().unwrap();
        match method {
            "connect" if self.flaw == Flaw::RejectsToken => Err(format!("unauthorized: {}", params["auth"]["token"])),
            "connect" => check_signature(params),
            "sessions.list" => {
                let is_active =
                    self.flaw == Flaw::HasUnwrittenRun || self.folder.entry(text("search"))["status"] == "running";
                Ok(json!({"sessions": [{"key": text("search"), "hasActiveRun": is_active}]}))
            }
            "sessions.abort" => {
                Ok(json!({"status": if self.abort(text("key")) { "aborted" } else { "no-active-run" }}))
            }
            "sessions.patch" => self.archive(text("key"), params),
            "cron.update" => {
                let update = "UPDATE cron_jobs SET job_json = json_patch(job_json, ?2) WHERE job_id = ?1";
                self.folder.shared().execute(update, [text("id"), &params["patch"].to_string()]).unwrap();
                Ok(json!({}))
            }
            "tasks.cancel" if self.flaw != Flaw::HasNoTasks => Ok(json!({"cancelled": self.cancel(text("taskId"))})),
            "cron.run" if self.flaw == Flaw::DeclinesJobs => Ok(json!({"reason": format!("{TOKEN} has expired")})),
            "cron.run" => {
                self.folder.start_job(text("id"), &format!("agent:main:cron:{}", text("id").to_lowercase()), 0);
                Ok(json!({"ok": true, "enqueued": true}))
            }
            _ => Err(format!("unknown method: {method}")),
        }
    }

    fn abort(&self, key: &str) -> bool {
        let entry = self.folder.entry(key);
        if self.flaw == Flaw::HasNoTasks {
            let query = "SELECT task_id FROM task_runs WHERE child_session_key = ?1";
            return self
                .folder
                .shared()
                .query_row(query, [key], |row| row.get(0))
                .is_ok_and(|id: String| self.cancel(&id));
        }
        if entry["status"] != "running" || key.contains(":cron:") || self.flaw == Flaw::CannotAbort {
            return false;
        }
        self.end(key);
        self.release(entry["sessionId"].as_str().unwrap());
        true
    }

    fn end(&self, key: &str) {
        self.folder
            .patch(key, json!({"status": "killed", "abortedLastRun": true, "endedAt": ago(0), "updatedAt": ago(0)}));
    }

    fn release(&self, session_id: &str) {
        match self.flaw {
            Flaw::LeaksLocks => {}
            Flaw::RetakesLocks => self.folder.lock(session_id, Process::alive(), 0, 5 * MINUTE),
            _ => drop(std::fs::remove_file(self.folder.lock_path(session_id))),
        }
    }

    fn archive(&self, key: &str, params: &Value) -> Result<Value, String> {
        if self.folder.generation == Generation::Json
            || params["expectedSessionId"] != self.folder.entry(key)["sessionId"]
        {
            return Err("invalid sessions.patch params".to_owned());
        }
        self.abort(key);
        self.folder.patch(key, json!({"archivedAt": (params["archived"] == true).then(|| ago(0))}));
        Ok(json!({"ok": true}))
    }

    fn cancel(&self, task: &str) -> bool {
        let update =
            "UPDATE task_runs SET status = 'cancelled', ended_at = ?2 WHERE task_id = ?1 AND status = 'running'
            RETURNING source_id, child_session_key, started_at";
        let cancelled = self.folder.shared().query_row(update, (task, ago(0)), |row| row.try_into());
        let Ok((job, own_row, started_at)): Result<(String, Option<String>, i64), _> = cancelled else { return false };
        own_row.inspect(|key| self.end(key));
        self.release("run");
        self.folder
            .patch_job_state(&job, json!({"runningAtMs": null, "lastRunAtMs": started_at, "lastRunStatus": "error"}));
        true
    }
}

fn check_signature(params: &Value) -> Result<Value, String> {
    let device = &params["device"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let bytes = |name: &str| URL_SAFE_NO_PAD.decode(text(&device[name])).unwrap();
    let scopes = params["scopes"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(",");
    let id = text(&device["id"]);
    let at = &device["signedAt"];
    let platform = text(&params["client"]["platform"]);
    let claim = format!("v3|{id}|cli|cli|operator|{scopes}|{at}|{TOKEN}|{NONCE}|{platform}|");
    let key = VerifyingKey::try_from(&bytes("publicKey")[..]).unwrap();
    let signed = key.verify(claim.as_bytes(), &Signature::from_slice(&bytes("signature")).unwrap()).is_ok();
    if signed && params["auth"]["token"] == TOKEN { Ok(json!({})) } else { Err("unauthorized".to_owned()) }
}
