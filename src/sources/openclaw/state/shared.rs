//! What all agents share: cron jobs, their runs and the gateway's lease.

use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, Row};
use serde::Deserialize;
use serde_json::Value;

use super::{Job, Task, schema_of, time_in};
use crate::model::{Result, Timestamp, text};
use crate::sources::openclaw::discover::Install;
use crate::sources::support::files::{self, Cache, Stamp, unreadable};
use crate::sources::support::sqlite;
use crate::sources::support::strings::one_line;

const MAX_JOBS_BYTES: u64 = 64 << 20;
const MAX_NAMED: usize = 5;
/// The runs in flight, and enough ended ones for a short history. Newest first.
const TASKS: &str = "SELECT task_id, source_id, status, child_session_key, started_at, ended_at, error FROM task_runs
    WHERE runtime = 'cron' AND source_id IS NOT NULL AND rowid IN (
        SELECT rowid FROM task_runs WHERE status = 'running'
        UNION SELECT * FROM (SELECT rowid FROM task_runs ORDER BY rowid DESC LIMIT 1000))
    ORDER BY started_at DESC";

#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub schema: u32,
    pub version: Option<String>,
    pub jobs: Vec<Job>,
    /// Newest first.
    pub tasks: Vec<Task>,
    pub(super) lease: Option<Lease>,
    /// Each agent's id, and its database's path from the state folder.
    pub(super) agent_databases: Vec<(String, String)>,
    /// A warning that says how many jobs were skipped.
    pub(super) problem: Option<String>,
}

/// The SQLite generation's record of its gateway.
#[derive(Debug)]
pub(super) struct Lease {
    pub payload: Value,
    pub taken_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

impl Shared {
    pub fn tasks_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Task> {
        self.tasks.iter().filter(|task| task.job == job.id)
    }

    /// The task of the job's current run. A scheduled task starts a little after the job is marked as running.
    pub fn current_task<'a>(&'a self, job: &'a Job) -> Option<&'a Task> {
        let marked_at = job.state.running_at?;
        self.tasks_of(job).find(|task| task.started_at >= Some(marked_at))
    }

    pub fn job(&self, id: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| job.id == id)
    }

    fn with_jobs(self, path: &Path, stored: Vec<Value>) -> Self {
        let mut jobs: Vec<Job> = Vec::new();
        let mut bad = Vec::new();
        for job in stored.into_iter().map(with_id) {
            match Job::deserialize(&job) {
                Ok(job) => jobs.push(job),
                Err(_) => bad.push(job),
            }
        }
        let problem = (!bad.is_empty())
            .then(|| format!("{} has {} of an unknown shape, left out", path.display(), count_and_name(&bad)));
        // A moved state folder has each job twice, once for each path. The newer copy comes first and is kept.
        jobs.sort_by(|one, other| one.id.cmp(&other.id));
        jobs.dedup_by(|one, other| one.id == other.id);
        Self { jobs, problem, ..self }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    database: Cache<Shared, sqlite::Stamp>,
    files: Cache<Shared, (Stamp, Option<Stamp>)>,
    old_file: Cache<Value>,
}

impl Reader {
    pub fn read(&mut self, install: &Install) -> Result<Arc<Shared>> {
        let database = install.shared_database();
        if let Some(stamp) = sqlite::Stamp::of(&database)? {
            return self.database.get_at(&database, stamp, from_database);
        }
        let [jobs, states] = ["jobs.json", "jobs-state.json"].map(|name| install.root.join("cron").join(name));
        match Stamp::of(&jobs)? {
            Some(stamp) => self.files.get_at(&jobs, (stamp, Stamp::of(&states)?), |jobs| from_files(jobs, &states)),
            None => Ok(Arc::default()),
        }
    }

    /// A warning about jobs that are still in `jobs.json`, which a release with a database no longer reads.
    pub fn not_imported(&mut self, install: &Install, shared: &Shared) -> Option<String> {
        let path = install.root.join("cron").join("jobs.json");
        let file = self.old_file.get(&path, |path| files::json(path, MAX_JOBS_BYTES)).ok()??;
        let is_left_out = |job: &Value| job["enabled"] != false && id_of(job).is_none_or(|id| shared.job(id).is_none());
        let jobs: Vec<_> = file["jobs"].as_array()?.iter().filter(|job| is_left_out(job)).cloned().collect();
        (!jobs.is_empty() && install.shared_database().exists()).then(|| {
            format!(
                "OpenClaw has not imported {} from {}; run `openclaw doctor --fix`",
                count_and_name(&jobs),
                path.display()
            )
        })
    }
}

/// Before 2026.6.1, jobs are in one file and their states in another.
fn from_files(path: &Path, states: &Path) -> Result<Shared> {
    let states: Value = if states.exists() { files::json(states, MAX_JOBS_BYTES)? } else { Value::Null };
    let file: Value = files::json(path, MAX_JOBS_BYTES)?;
    let jobs = file["jobs"].as_array().ok_or_else(|| unreadable(path, "it has no list of jobs"))?;
    let jobs = jobs.iter().map(|job| with_state(job.clone(), &states["jobs"][id_of(job).unwrap_or("")]["state"]));
    Ok(Shared::default().with_jobs(path, jobs.collect()))
}

/// OpenClaw also accepts `jobId`, the name under which its tools take a job's id.
fn id_of(job: &Value) -> Option<&str> {
    job["id"].as_str().or(job["jobId"].as_str())
}

fn with_id(mut job: Value) -> Value {
    if let Some(id) = id_of(&job).map(Value::from) {
        job["id"] = id;
    }
    job
}

/// As in `2 jobs (Backup, Report)`.
fn count_and_name(jobs: &[Value]) -> String {
    let names: Vec<_> = jobs.iter().filter_map(|job| job["name"].as_str().or(id_of(job))).take(MAX_NAMED).collect();
    let count = text::count(jobs.len(), "job");
    if names.is_empty() { count } else { format!("{count} ({})", one_line(&names.join(", "))) }
}

fn with_state(mut job: Value, state: &Value) -> Value {
    if job.is_object() && state.is_object() {
        job["state"] = state.clone();
    }
    job
}

fn from_database(path: &Path) -> Result<Shared> {
    sqlite::read(path, |connection| {
        let json = |row: &Row, column| {
            row.get(column).map(|text: String| serde_json::from_str::<Value>(&text).unwrap_or_default())
        };
        let jobs = connection
            .prepare("SELECT job_json, state_json FROM cron_jobs ORDER BY rowid DESC")?
            .query_map([], |row| Ok(with_state(json(row, 0)?, &json(row, 1)?)))?
            .collect::<rusqlite::Result<_>>()?;
        let version = "SELECT app_version FROM schema_meta WHERE meta_key = 'primary'";
        let lease = "SELECT payload_json, created_at, expires_at FROM state_leases WHERE scope = 'gateway-owner'";
        let to_lease = |row: &Row| -> rusqlite::Result<Lease> {
            Ok(Lease { payload: json(row, 0)?, taken_at: time_in(row, 1)?, expires_at: time_in(row, 2)? })
        };
        let agents = "SELECT agent_id, path FROM agent_databases";
        let shared = Shared {
            schema: schema_of(connection)?,
            version: if_present(connection, version, |row| row.get(0))?.pop().flatten(),
            tasks: if_present(connection, TASKS, task)?,
            lease: if_present(connection, lease, to_lease)?.pop(),
            agent_databases: if_present(connection, agents, |row| row.try_into())?,
            ..Shared::default()
        };
        Ok(shared.with_jobs(path, jobs))
    })
}

fn task(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        id: row.get(0)?,
        job: row.get(1)?,
        status: row.get(2)?,
        session_key: row.get(3)?,
        started_at: time_in(row, 4)?,
        ended_at: time_in(row, 5)?,
        error: row.get(6)?,
    })
}

/// The rows of a query on a table that not every version has.
fn if_present<T>(
    connection: &Connection,
    query: &str,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare(query).map_or(Ok(Vec::new()), |mut query| query.query_map([], read)?.collect())
}
