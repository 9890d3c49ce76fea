//! Small state folders of both generations.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde_json::{Value, json};

pub const TOKEN: &str = "token-that-must-stay-unseen";
pub const MINUTE: i64 = 60_000;

const SHARED_TABLES: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE cron_jobs (job_id PRIMARY KEY, job_json, state_json);
    CREATE TABLE task_runs (task_id, runtime, source_id, status, child_session_key, started_at, ended_at, error);";
const AGENT_TABLES: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS session_nodes
        (session_key PRIMARY KEY, current_session_id, entry_json, updated_at, status, archived_at, entry_valid DEFAULT 1);
    CREATE TABLE IF NOT EXISTS session_windows (session_id PRIMARY KEY, started_at, ended_at, transcript_updated_at);
    CREATE TABLE IF NOT EXISTS transcript_events (seq INTEGER PRIMARY KEY, session_id, event_json);";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Generation {
    Json,
    Sqlite,
}

/// A process as OpenClaw records it: pid and start time.
#[derive(Clone, Copy)]
pub struct Process(u32, u64);

impl Process {
    /// The test process, which stands in for the gateway.
    pub fn alive() -> Self {
        Self::with_pid(std::process::id())
    }

    pub fn with_pid(pid: u32) -> Self {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let start = stat.rsplit_once(')').unwrap().1.split_whitespace().nth(19).unwrap();
        Self(pid, start.parse().unwrap())
    }

    /// A dead process whose pid the test process has reused.
    pub fn replaced() -> Self {
        Self(std::process::id(), 1)
    }
}

pub fn ago(millis: i64) -> i64 {
    chrono::Utc::now().timestamp_millis() - millis
}

fn iso(time: i64) -> String {
    chrono::DateTime::from_timestamp_millis(time).unwrap().to_rfc3339()
}

/// Replaces a file in one step, as OpenClaw does.
pub fn write(path: &Path, text: impl ToString) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path.with_extension("draft"), text.to_string()).unwrap();
    fs::rename(path.with_extension("draft"), path).unwrap();
}

fn append(path: &Path, line: Value) -> fs::File {
    let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
    file
}

fn merge(into: &mut Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        into[name] = value.clone();
    }
}

#[derive(Clone)]
pub struct Folder {
    pub root: PathBuf,
    pub generation: Generation,
}

impl Folder {
    pub fn new(root: PathBuf, generation: Generation) -> Self {
        let folder = Self { root, generation };
        fs::create_dir_all(folder.root.join("state")).unwrap();
        folder.shared().execute_batch(SHARED_TABLES).unwrap();
        folder.configure(json!({}));
        folder
    }

    pub fn configure(&self, fields: Value) {
        let version = if self.generation == Generation::Json { "2026.6.11" } else { "2026.9.6" };
        let mut config = json!({"gateway": {"auth": {"token": TOKEN}}, "meta": {"lastTouchedVersion": version}});
        config["logging"] = json!({"file": self.root.join("gateway.log")});
        merge(&mut config, fields);
        write(&self.root.join("openclaw.json"), config);
    }

    /// Writes the pid file of a gateway that started a month ago.
    pub fn set_gateway(&self, process: Process) {
        self.set_gateway_aged(process, 43_200 * MINUTE);
    }

    pub fn set_gateway_aged(&self, Process(pid, start): Process, age: i64) {
        let record = json!({"pid": pid, "startTime": start, "createdAt": iso(ago(age)), "stateDir": self.root});
        write(&self.pid_file(), record);
    }

    pub fn pid_file(&self) -> PathBuf {
        self.root.join("tmp/openclaw-1000/gateway.state.lock")
    }

    /// Logs the gateway's report, written `age` ms ago, that a run's model call had then been silent for `silence` ms.
    /// `label` is `long-running` or `stalled`.
    pub fn report(&self, label: &str, key: &str, age: i64, silence: i64) {
        let fields = format!("state=processing activeWorkKind=model_call lastProgressAge={}s", silence / 1000);
        let message = format!("{label} session: sessionId=unknown sessionKey={key} {fields}");
        let line = json!({"0": r#"{"subsystem":"diagnostic"}"#, "1": message, "time": iso(ago(age))});
        append(&self.root.join("gateway.log"), line);
    }

    /// Adds a call of the shell tool to the transcript of a session of the main agent, `age` ms ago.
    pub fn call_tool(&self, key: &str, command: &str, age: i64) {
        let call = json!({"type": "toolCall", "id": "c1", "name": "exec", "arguments": {"command": command}});
        let event = json!({"timestamp": iso(ago(age)), "message": {"role": "assistant", "content": [call]}});
        let id = key.rsplit(':').next().unwrap();
        if self.generation == Generation::Json {
            let file = append(&self.registry("main").with_file_name(format!("{id}.jsonl")), event);
            return file.set_modified(chrono::DateTime::from_timestamp_millis(ago(age)).unwrap().into()).unwrap();
        }
        let insert = "INSERT INTO transcript_events (session_id, event_json) VALUES (?1, ?2)";
        self.database(key).execute(insert, [id, &event.to_string()]).unwrap();
    }

    pub fn shared(&self) -> Connection {
        Connection::open(self.root.join("state/openclaw.sqlite")).unwrap()
    }

    /// The file that holds an agent's sessions.
    pub fn registry(&self, agent: &str) -> PathBuf {
        let file =
            if self.generation == Generation::Json { "sessions/sessions.json" } else { "agent/openclaw-agent.sqlite" };
        self.root.join("agents").join(agent).join(file)
    }

    fn registry_of(&self, key: &str) -> PathBuf {
        self.registry(key.split(':').nth(1).unwrap())
    }

    fn entries(&self, key: &str) -> Value {
        fs::read(self.registry_of(key)).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    fn database(&self, key: &str) -> Connection {
        fs::create_dir_all(self.registry_of(key).parent().unwrap()).unwrap();
        let database = Connection::open(self.registry_of(key)).unwrap();
        database.execute_batch(AGENT_TABLES).unwrap();
        database
    }

    pub fn entry(&self, key: &str) -> Value {
        if self.generation == Generation::Json {
            return self.entries(key)[key].take();
        }
        let query = "SELECT entry_json FROM session_nodes WHERE session_key = ?1";
        self.database(key)
            .query_row(query, [key], |row| row.get(0))
            .map_or(Value::Null, |text: String| text.parse().unwrap())
    }

    /// Sets fields of a session's entry.
    pub fn patch(&self, key: &str, fields: Value) {
        let mut entry = self.entry(key);
        merge(&mut entry, fields);
        if self.generation == Generation::Json {
            let mut entries = self.entries(key);
            entries[key] = entry;
            return write(&self.registry_of(key), format!("{entries:#}"));
        }
        let statements = [
            "REPLACE INTO session_nodes VALUES (?1, ?2->>'sessionId', ?2, ?2->>'updatedAt', ?2->>'status', ?2->>'archivedAt', 1)",
            "REPLACE INTO session_windows VALUES (?2->>'sessionId', ?2->>'startedAt', ?2->>'endedAt', ?2->>'startedAt')",
        ];
        let mut database = self.database(key);
        let change = database.transaction().unwrap();
        for statement in statements {
            change.execute(statement, [key, &entry.to_string()]).unwrap();
        }
        change.commit().unwrap();
    }

    /// Writes a session whose id is the last segment of its key, and whose latest run started `age` ms ago.
    pub fn session(&self, key: &str, status: &str, age: i64) {
        let id = key.rsplit(':').next().unwrap();
        let at = ago(age);
        let ended = (status != "running").then_some(at + 1000);
        self.patch(key, json!({"sessionId": id, "status": status, "startedAt": at, "updatedAt": at, "endedAt": ended}));
    }

    pub fn lock_path(&self, session_id: &str) -> PathBuf {
        self.root.join(format!("agents/main/sessions/{session_id}.jsonl.lock"))
    }

    pub fn lock(&self, session_id: &str, Process(pid, start): Process, age: i64, max_hold: i64) {
        let holder = json!({"pid": pid, "starttime": start, "createdAt": iso(ago(age)), "maxHoldMs": max_hold});
        write(&self.lock_path(session_id), holder);
    }

    /// An isolated job that fires every 10 minutes, unless `fields` say otherwise.
    pub fn job(&self, id: &str, fields: Value) {
        let mut job = json!({"id": id, "enabled": true, "sessionTarget": "isolated", "state": {}});
        job["schedule"] = json!({"kind": "every", "everyMs": 10 * MINUTE});
        merge(&mut job, fields);
        let state = job["state"].take();
        job["state"] = json!({});
        self.shared()
            .execute("INSERT INTO cron_jobs VALUES (?1, ?2, ?3)", [id, &job.to_string(), &state.to_string()])
            .unwrap();
    }

    pub fn patch_job_state(&self, id: &str, fields: Value) {
        let update = "UPDATE cron_jobs SET state_json = json_patch(state_json, ?2) WHERE job_id = ?1";
        assert_eq!(self.shared().execute(update, [id, &fields.to_string()]), Ok(1));
    }

    /// Writes what each generation writes when a job starts a run under `base`. Its session id is `run`.
    pub fn start_job(&self, id: &str, base: &str, age: i64) {
        let at = ago(age);
        let own = format!("{base}:run:run");
        let child = (self.generation == Generation::Sqlite).then_some(&own);
        let insert = "INSERT INTO task_runs VALUES (?1 || ?3, 'cron', ?1, 'running', ?2, ?3, NULL, NULL)";
        self.shared().execute(insert, params![id, child, at]).unwrap();
        self.patch_job_state(id, json!({"runningAtMs": at}));
        if self.generation == Generation::Json {
            self.patch(base, json!({"updatedAt": at}));
            self.lock("run", Process::alive(), age - 1, 5 * MINUTE);
        } else {
            self.patch(base, json!({"updatedAt": at, "sessionId": "run"}));
            self.patch(&own, json!({"updatedAt": at, "startedAt": at, "sessionId": "run", "status": "running"}));
        }
    }

    /// Writes what OpenClaw keeps of a job's run that failed, or was cancelled, `age` ms ago.
    pub fn fail_job(&self, id: &str, task_status: &str, error: &str, age: i64) {
        let at = ago(age);
        let insert = "INSERT INTO task_runs VALUES (?1 || ?3, 'cron', ?1, ?2, NULL, ?3, ?3, ?4)";
        self.shared().execute(insert, params![id, task_status, at, error]).unwrap();
        let errors: i64 = self.shared().query_row("SELECT count(*) FROM task_runs", [], |row| row.get(0)).unwrap();
        let state =
            json!({"lastRunAtMs": at, "lastRunStatus": "error", "lastError": error, "consecutiveErrors": errors});
        self.patch_job_state(id, state);
        self.patch(&format!("agent:main:cron:{id}"), json!({"updatedAt": at, "sessionId": "latest"}));
        self.session(&format!("agent:main:cron:{id}:run:{at}"), "failed", age);
    }

    /// Every file, with its bytes.
    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    files.insert(path.clone(), fs::read(path).unwrap());
                }
            }
        }
        files
    }
}
