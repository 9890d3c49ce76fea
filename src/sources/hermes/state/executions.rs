//! The runs of cron jobs, from `cron/executions.db`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use rusqlite::Row;

use super::columns::{Columns, number, text, time};
use super::process::Recorded;
use crate::model::{Outcome, Result, Timestamp};
use crate::os::Markers;
use crate::sources::SourceSpec;
use crate::sources::support::strings::{digest, one_line};
use crate::sources::support::{files, sqlite};

/// Hermes keeps 1,000 runs that have ended.
const MAX_ROWS: usize = 20_000;
/// Hermes's ids have 32 random digits, which would fill a narrow screen.
const ID_LENGTH: usize = 12;
/// How Hermes words the end of a run that someone stopped: by TERM or INT to its script, or by stopping the gateway.
const STOPPED: [&str; 4] = [
    "Script exited with code -15",
    "Script exited with code -2",
    "Gateway shutdown",
    "Interrupted by gateway shutdown",
];

/// The runs of each job, oldest first.
#[derive(Default)]
pub struct Executions(pub BTreeMap<String, Vec<Execution>>);

pub struct Execution {
    pub id: String,
    /// Whether `hermes cron run` started it, which leaves the job's guard free.
    pub is_direct: bool,
    pub owner: Option<Recorded>,
    pub claimed_at: Timestamp,
    /// `None` while it waits for a thread.
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// `None` if it has no end on record, which is also so when its owner died.
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
}

/// The runs that we ended. Hermes records them as failures.
pub fn killed(spec: &SourceSpec) -> Markers {
    Markers(spec.data_dir.join("killed"))
}

/// The name of a run in `killed`.
pub fn marker(run: &str) -> String {
    digest(run, 8)
}

impl Executions {
    pub(super) fn read(path: &Path, killed: &Markers) -> Result<Self> {
        let killed = files::list(&killed.0).unwrap_or_default();
        let killed: HashSet<&str> = killed.iter().filter_map(|path| path.file_name()?.to_str()).collect();
        sqlite::read(path, |connection| {
            let columns = Columns::of(connection, "executions")?;
            let [source, start] = ["source", "process_started_at"].map(|name| columns.or_null(name));
            let mut query = connection.prepare(&format!(
                "SELECT job_id, id, {source}, pid, {start}, status, claimed_at, started_at, finished_at,
                        substr(error, 1, 4000)
                 FROM executions ORDER BY rowid DESC LIMIT {MAX_ROWS}"
            ))?;
            let mut by_job = BTreeMap::<String, Vec<Execution>>::new();
            for row in query.query_map([], |row| Ok(text(row, 0).zip(Execution::of(row, &killed))))? {
                if let Some((job, execution)) = row? {
                    by_job.entry(job).or_default().push(execution);
                }
            }
            by_job.values_mut().for_each(|runs| runs.sort_by_key(|run| run.claimed_at));
            Ok(Self(by_job))
        })
    }

    pub fn of(&self, job: &str) -> &[Execution] {
        self.0.get(job).map_or(&[], Vec::as_slice)
    }
}

impl Execution {
    fn of(row: &Row, killed: &HashSet<&str>) -> Option<Self> {
        let id: String = one_line(&text(row, 1)?).chars().take(ID_LENGTH).collect();
        let error = text(row, 9);
        let first_line = error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default();
        let outcome = match text(row, 5)?.as_str() {
            "claimed" | "running" => None,
            _ if !killed.is_empty() && killed.contains(marker(&id).as_str()) => Some(Outcome::Terminated),
            "completed" => Some(Outcome::Succeeded),
            "failed" if was_stopped(first_line) => Some(Outcome::Terminated),
            "failed" if first_line.starts_with("TimeoutError") || first_line.starts_with("Script timed out") => {
                Some(Outcome::TimedOut)
            }
            "failed" => Some(Outcome::Failed),
            "unknown" => Some(Outcome::Lost),
            _ => Some(Outcome::Unknown),
        };
        let pid = number(row, 3).and_then(|pid| u32::try_from(pid).ok());
        Some(Self {
            id,
            is_direct: text(row, 2).as_deref() == Some("direct"),
            owner: pid.map(|pid| Recorded { pid, start_time: number(row, 4) }),
            claimed_at: time(row, 6)?,
            started_at: time(row, 7),
            ended_at: time(row, 8),
            outcome,
            error: error.as_deref().map(cause),
        })
    }
}

pub fn was_stopped(error: &str) -> bool {
    STOPPED.iter().any(|words| error.strip_prefix(words).is_some_and(|rest| !rest.starts_with(char::is_numeric)))
}

/// An error in one line. A script's error is its exit code followed by its output, and the cause is usually the last
/// thing that it printed to standard error.
pub fn cause(error: &str) -> String {
    let Some((exit, output)) = error.split_once("\nstderr:\n") else { return one_line(&error.replace('\n', " ")) };
    let stderr = output.split("\nstdout:\n").next().unwrap_or_default();
    one_line(
        &stderr.lines().rfind(|line| !line.trim().is_empty()).map_or(exit.to_owned(), |it| format!("{it} ({exit})")),
    )
}
