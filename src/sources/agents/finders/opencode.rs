//! opencode keeps its sessions in one database. Its log shows which process works on which, and what that asks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pairing::{self, Running, Times};
use crate::agent::logfmt::{field, written_at};
use crate::agent::{self, Cli, Event, Json, Tokens};
use crate::model::{Result, Timestamp};
use crate::os::Signal;
use crate::sources::agents::finder::{Finder, FinderKind, Found, Mode, Retry, Status};
use crate::sources::agents::processes::{ProcessList, has_started_tool};
use crate::sources::agents::transcript::Transcript;
use crate::sources::agents::turn::Turn;
use crate::sources::support::files::{self, Cache};
use crate::sources::support::sqlite;
use crate::sources::support::warnings::Warnings;

const DATABASE: &str = "opencode.db";
const LOG: &str = "log/opencode.log";
const MAX_LOG_BYTES: u64 = 1 << 20;
/// Far more than are listed, so that one that has sat open for days is among them.
const NEWEST_SESSIONS: &str = "SELECT id, directory, title, time_updated, cost,
        tokens_input + tokens_cache_read + tokens_cache_write, tokens_output + tokens_reasoning
    FROM session WHERE parent_id IS NULL ORDER BY time_updated DESC LIMIT 500";

pub(in crate::sources::agents) struct Opencode {
    root: PathBuf,
    stored: Cache<Vec<Found>, sqlite::Stamp>,
    logs: Cache<HashMap<String, Logged>>,
    /// What the log says of each session.
    logged: Arc<HashMap<String, Logged>>,
    processes: ProcessList,
    running: Vec<Running>,
    open: Vec<String>,
}

#[derive(Default)]
struct Logged {
    /// When the process that last worked on the session began.
    began_at: Option<Timestamp>,
    /// Set only for a process that has worked on no session. Its key is then no session's id.
    directory: Option<String>,
    written_at: Timestamp,
    asked_at: Option<Timestamp>,
    /// The line of its latest failed request.
    error: Option<String>,
}

impl FinderKind for Opencode {
    const CLI: &'static str = "opencode";

    fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            stored: Cache::default(),
            logs: Cache::default(),
            logged: Arc::default(),
            processes: ProcessList::default(),
            running: Vec::new(),
            open: Vec::new(),
        }
    }
}

impl Finder for Opencode {
    fn cli(&self) -> &'static dyn Cli {
        agent::OPENCODE
    }

    fn find(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<Found> {
        let database = self.root.join(DATABASE);
        let Some(stamp) = warnings.ok_or_warn(sqlite::Stamp::of(&database)).flatten() else { return Vec::new() };
        let written_at = stamp.modified();
        let stored = warnings.ok_or_warn(self.stored.get_at(&database, stamp, read_sessions)).unwrap_or_default();
        self.logged = warnings.ok_or_warn(self.logs.get(&self.root.join(LOG), read_log)).flatten().unwrap_or_default();
        let logged = |found: &Found| self.logged.get(&found.id);
        let modified = |found: &Found| found.modified.max(logged(found).map(|it| it.written_at).unwrap_or_default());
        let newest_closed = stored.iter().filter(|found| !self.open.contains(&found.id)).map(modified).max();
        if self.processes.refresh(agent::OPENCODE, newest_closed) {
            self.running = pairing::running(&self.processes, agent::OPENCODE, &self.root, &["run"]);
        }
        let oldest = self.running.iter().map(|process| process.started_at).fold(since, Timestamp::min);
        let with_times =
            |it: &Found| (Found { modified: modified(it), ..it.clone() }, logged(it).and_then(|it| it.began_at));
        let mut sessions: Vec<_> = stored.iter().filter(|found| modified(found) > oldest).map(with_times).collect();
        // Such a process must not be taken for the one that began a later session.
        sessions.extend(self.logged.iter().filter(|(_, it)| it.directory.is_some()).map(|(key, it)| {
            let directory = it.directory.clone();
            (Found { id: key.clone(), directory, modified: it.written_at, ..Found::default() }, it.began_at)
        }));
        pairing::pair(&mut sessions, &self.running, Times::OfProcess);
        let mut found: Vec<Found> = sessions.into_iter().map(|(found, _)| found).collect();
        found.retain(|found| found.process().is_some() || found.modified > since);
        self.open = found.iter().filter(|found| found.process().is_some()).map(|found| found.id.clone()).collect();
        found.iter_mut().filter(|found| found.process().is_some()).for_each(|found| found.modified = written_at);
        found
    }

    fn records_pid(&self) -> bool {
        false
    }

    fn clear_cache(&mut self) {
        self.processes.clear();
    }

    /// A call is stored as running while it asks, too. The log has the question, and nothing of the answer.
    fn status(&mut self, found: &Found, turn: Option<&Turn>) -> (Status, Option<Timestamp>) {
        let asked_at = self.logged.get(&found.id).and_then(|logged| logged.asked_at);
        let status = match (found.current_turn(turn).map(Turn::open_tool), found.process().zip(asked_at)) {
            _ if found.mode() == Some(&Mode::Headless) => Status::Working,
            (None, _) => Status::Idle,
            (Some(Some(tool)), _) if tool == "question" => Status::Asks("an answer".to_owned()),
            (Some(Some(_)), Some((process, at))) if !has_started_tool(process, at) => Status::AsksPermission,
            _ => Status::Working,
        };
        (status, None)
    }

    fn latest_retry(&mut self, session: &str) -> Option<Retry> {
        let line = agent::OPENCODE.read_transcript(self.logged.get(session)?.error.as_ref()?, &Json::Null, session);
        let Event::Retry { why, delay } = line.events.into_iter().next()? else { return None };
        Some(Retry { at: line.written_at?, why, delay })
    }

    fn escapes_to_interrupt(&self) -> usize {
        2
    }

    fn headless_signal(&self) -> Signal {
        Signal::Term
    }
}

fn read_sessions(database: &Path) -> Result<Vec<Found>> {
    let session = |row: &rusqlite::Row| {
        let count = |column| row.get(column).map(i64::unsigned_abs);
        Ok(Found {
            id: row.get(0)?,
            directory: row.get(1)?,
            name: row.get(2)?,
            modified: Timestamp::from_unix_ms(row.get(3)?),
            spend: Some((Tokens { input: count(5)?, output: count(6)? }, row.get(4)?)),
            transcript: Some(Transcript::Database(database.to_owned())),
            ..Found::default()
        })
    };
    sqlite::read(database, |database| database.prepare(NEWEST_SESSIONS)?.query_map([], session)?.collect())
}

/// Each line names its process by a `run` of its own making, and some name a session too.
fn read_log(log: &Path) -> Result<HashMap<String, Logged>> {
    let lines = files::last_lines(log, MAX_LOG_BYTES)?;
    let mut began_at = HashMap::new();
    let mut directories = HashMap::new();
    let mut parents = HashMap::new();
    let mut working_on: HashMap<&str, &str> = HashMap::new();
    let mut sessions: HashMap<String, Logged> = HashMap::new();
    for line in &lines {
        let (Some(run), Some(message), Some(at)) = (field(line, "run"), field(line, "message"), written_at(line))
        else {
            continue;
        };
        if message == "creating instance" {
            began_at.entry(run).or_insert(at);
            directories.extend(field(line, "directory").map(|directory| (run, directory)));
        }
        parents.extend(field(line, "id").zip(field(line, "parentID")).filter(|(_, parent)| parent.starts_with("ses")));
        let named = field(line, "session.id");
        working_on.extend(named.map(|id| (run, *parents.get(id).unwrap_or(&id))));
        let Some(id) = working_on.get(run).filter(|_| named.is_some() || message == "asking") else { continue };
        let session = sessions.entry((*id).to_owned()).or_default();
        session.began_at = began_at.get(run).copied();
        session.written_at = at;
        session.asked_at = (message == "asking").then_some(at);
        if message == "stream error" && field(line, "small") != Some("true") {
            session.error = Some(line.clone());
        }
    }
    for (run, directory) in directories.into_iter().filter(|(run, _)| !working_on.contains_key(run)) {
        let began_at = began_at.get(run).copied();
        let written_at = began_at.unwrap_or_default();
        let process = Logged { began_at, written_at, directory: Some(directory.to_owned()), ..Logged::default() };
        sessions.insert(format!("process {run}"), process);
    }
    Ok(sessions)
}
