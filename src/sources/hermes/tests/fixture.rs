//! A Hermes home that a test writes, with a shell that stands in for the gateway.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use chrono::Utc;
use rusqlite::{Connection, Params};
use serde_json::{Value, json};

use super::server::{Response, Server};

const SESSIONS: &str = "
    CREATE TABLE schema_version(version);
    INSERT INTO schema_version VALUES (22);
    CREATE TABLE sessions(id PRIMARY KEY, source, session_key, chat_id, display_name, title, parent_session_id,
                          started_at, ended_at, end_reason, archived);
    CREATE TABLE messages(id INTEGER PRIMARY KEY, session_id, role, content, tool_call_id, tool_calls, timestamp);
    CREATE TABLE compression_locks(session_id, holder, acquired_at, expires_at)";
const EXECUTIONS: &str = "
    CREATE TABLE executions(id, job_id, source, pid, process_started_at, status, claimed_at, started_at, finished_at,
                            error)";

pub struct Install {
    pub home: PathBuf,
    gateway: Child,
    start_ticks: u64,
}

pub fn seconds() -> f64 {
    Utc::now().timestamp_micros() as f64 / 1e6
}

fn now() -> String {
    Utc::now().to_rfc3339()
}

impl Install {
    /// A home with no sessions and no jobs, whose gateway has just started.
    pub fn new(home: &Path) -> Self {
        let mut bash = Command::new("bash");
        let gateway = bash.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::piped()).stdout(Stdio::null());
        let gateway = gateway.stderr(Stdio::null()).process_group(0).spawn().unwrap();
        let stat = fs::read_to_string(format!("/proc/{}/stat", gateway.id())).unwrap();
        let start_ticks = stat.rsplit_once(") ").unwrap().1.split(' ').nth(19).unwrap().parse().unwrap();
        let install = Self { home: home.to_owned(), gateway, start_ticks };
        install.write("cron/jobs.json", json!({"jobs": []}));
        for (file, tables) in [("state.db", SESSIONS), ("cron/executions.db", EXECUTIONS)] {
            Connection::open(home.join(file)).unwrap().execute_batch(tables).unwrap();
        }
        install.write("gateway.pid", json!({"pid": install.pid(), "start_time": start_ticks}));
        install.report(json!({"gateway_state": "running"}));
        install.beat();
        install.log("INFO gateway.run: Starting Hermes Gateway...");
        install
    }

    pub fn pid(&self) -> u32 {
        self.gateway.id()
    }

    pub fn write(&self, file: &str, content: impl ToString) {
        let path = self.home.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        replace(&path, &content.to_string());
    }

    /// Writes `gateway_state.json` with these fields.
    pub fn report(&self, fields: Value) {
        let record = json!({"pid": self.pid(), "start_time": self.start_ticks, "updated_at": now()});
        self.write("gateway_state.json", merged(record, fields));
    }

    /// With no reading of the awake clock, its age is by the wall clock alone.
    pub fn beat_at(&self, at: &str, monotonic: Option<f64>) {
        self.write("state/gateway.heartbeat", json!({"pid": self.pid(), "updated_at": at, "monotonic": monotonic}));
    }

    pub fn beat(&self) {
        self.beat_at(&now(), None);
    }

    pub fn log(&self, line: &str) {
        fs::create_dir_all(self.home.join("logs")).unwrap();
        let mut log = fs::File::options().create(true).append(true).open(self.home.join("logs/agent.log")).unwrap();
        // The gateway's zone is not that of the reader.
        let local = Utc::now() + chrono::TimeDelta::minutes(345);
        log.write_all(format!("{} {line}\n", local.format("%F %T,%3f")).as_bytes()).unwrap();
    }

    pub fn sql(&self, statement: &str, values: impl Params) {
        let file = if statement.contains("executions") { "cron/executions.db" } else { "state.db" };
        Connection::open(self.home.join(file)).unwrap().execute(statement, values).unwrap();
    }

    /// Has the gateway run a line of shell.
    pub fn shell(&self, line: &str) {
        writeln!(self.gateway.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Ends the gateway and all that it started.
    pub fn crash(&mut self) {
        if self.gateway.try_wait().unwrap().is_none() {
            Command::new("bash").args(["-c", &format!("kill -KILL -- -{}", self.pid())]).status().unwrap();
            self.gateway.wait().unwrap();
        }
    }

    /// Opens a chat, whose session's id is its name and whose row is `chat:NAME`, and starts a turn in it.
    pub fn chat(&self, name: &str, prompt: &str) {
        let statement = "INSERT INTO sessions(id, source, session_key, chat_id, display_name, started_at)
                         VALUES (?1, 'irc', 'chat:' || ?1, ?1, ?1, ?2)";
        self.sql(statement, (name, seconds()));
        self.prompt(name, prompt);
    }

    pub fn prompt(&self, session: &str, text: &str) {
        self.log(&format!("INFO [{session}] agent.turn_context: conversation turn: session={session}"));
        self.message(session, "user", text);
    }

    pub fn message(&self, session: &str, role: &str, text: &str) {
        let statement = "INSERT INTO messages(session_id, role, content, timestamp) VALUES (?, ?, ?, ?)";
        self.sql(statement, (session, role, text, seconds()));
    }

    pub fn call(&self, session: &str, tool: &str, arguments: Value) {
        let calls = json!([{"id": "c1", "function": {"name": tool, "arguments": arguments.to_string()}}]);
        let statement = "INSERT INTO messages(session_id, role, tool_calls, timestamp) VALUES (?, 'assistant', ?, ?)";
        self.sql(statement, (session, calls.to_string(), seconds()));
    }

    /// Adds a job that is due in an hour. Its name is its id with `Job ` before it.
    pub fn job(&self, id: &str, fields: Value) {
        let job = json!({
            "id": id, "name": format!("Job {id}"), "enabled": true, "schedule": {"kind": "interval", "minutes": 1},
            "next_run_at": (Utc::now() + chrono::TimeDelta::hours(1)).to_rfc3339(), "repeat": {"completed": 0},
        });
        edit_jobs(&self.home, |jobs| jobs.push(merged(job, fields)));
    }

    pub fn fire(&self, job: &str, run: &str) {
        let statement = "INSERT INTO executions VALUES (?1, ?2, 'builtin', ?3, ?4, 'running', ?5, ?5, NULL, NULL)";
        self.sql(statement, (run, job, self.pid(), self.start_ticks as i64, now()));
    }

    /// Gives a run that was fired its session, and returns that session's id.
    pub fn begin(&self, job: &str, run: &str) -> String {
        let session = format!("cron_{job}_20260102_{run}");
        self.sql("INSERT INTO sessions(id, source, started_at) VALUES (?, 'cron', ?)", (&session, seconds()));
        self.prompt(&session, "go");
        session
    }

    pub fn finish(&self, run: &str, error: Option<&str>) {
        let statement = "UPDATE executions SET status = ?, error = ?, finished_at = ? WHERE id = ?";
        self.sql(statement, (if error.is_some() { "failed" } else { "completed" }, error, now(), run));
        self.sql("UPDATE sessions SET ended_at = ? WHERE id LIKE 'cron%' || ?", (seconds(), run));
    }

    pub fn skip(&self, job: &str) {
        self.log(&format!("INFO cron.scheduler: Job 'Job {job}' already running — skipping"));
    }

    /// Adds a job that only runs `file`, fires it, and starts the script as Hermes would.
    pub fn script(&self, job: &str, run: &str, file: &str, text: &str) {
        self.write(&format!("scripts/{file}"), text);
        self.job(job, json!({"script": file, "no_agent": true}));
        self.fire(job, run);
        self.shell(&format!("bash '{}' &", self.home.join("scripts").join(file).canonicalize().unwrap().display()));
    }

    /// An API that wants the key `a-key`, and changes the jobs.
    pub fn serve(&self) -> Server {
        self.write(".env", "API_SERVER_KEY=a-key\n");
        let home = self.home.clone();
        Server::start(move |request| {
            let (id, fields) = match request.path.split('/').collect::<Vec<_>>()[..] {
                ["", "health"] => return Response::Json(200, json!({})),
                _ if request.header("authorization") != Some("Bearer a-key") => return Response::Json(401, json!({})),
                ["", "api", "jobs", id, "run"] => (id, json!({"next_run_at": now()})),
                ["", "api", "jobs", id, verb] => (id, json!({"enabled": verb == "resume"})),
                _ => return Response::Json(404, json!({})),
            };
            edit_jobs(&home, |jobs| {
                jobs.iter_mut().filter(|job| job["id"] == id).for_each(|job| *job = merged(job.take(), fields.clone()));
            });
            Response::Json(200, json!({}))
        })
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        self.crash();
    }
}

fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn edit_jobs(home: &Path, edit: impl FnOnce(&mut Vec<Value>)) {
    let path = home.join("cron/jobs.json");
    let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(file["jobs"].as_array_mut().unwrap());
    replace(&path, &file.to_string());
}

fn replace(path: &Path, content: &str) {
    let new = path.with_extension("new");
    fs::write(&new, content).and_then(|()| fs::rename(new, path)).unwrap();
}
