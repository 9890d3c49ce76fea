//! Codex keeps a lock file and a rollout open for each open thread. Its terminal sessions all live in one daemon.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;

use super::Daemon;
use crate::agent::{self, Cli, Delay};
use crate::model::{Awake, Millis, Pane, Result, Timestamp};
use crate::os::{self, ProcessInfo};
use crate::sources::agents::finder::{Finder, FinderKind, Found, Holder, Mode, Retry, Status};
use crate::sources::agents::processes::{ProcessList, is_server, mode_of};
use crate::sources::agents::recent::RecentFiles;
use crate::sources::agents::tmux;
use crate::sources::agents::transcript::Transcript;
use crate::sources::agents::turn::Turn;
use crate::sources::support::files::{self, Cache};
use crate::sources::support::sqlite;
use crate::sources::support::warnings::Warnings;

const LOCKS: &str = "thread-writer-locks";
const LOGS: &str = "logs_2.sqlite";
const MAX_INDEX_BYTES: u64 = 256 << 10;
const RECONNECT_AFTER: Millis = Millis::secs(10);
/// Codex logs all the time, so its retries are read no more often than this.
const RETRIES_MAX_AGE: Millis = Millis(1500);
const LATEST_RETRY: &str = "SELECT ts * 1000 + ts_nanos / 1000000, feedback_log_body FROM logs
    WHERE thread_id = ?1 AND target = 'codex_core::responses_retry' ORDER BY ts DESC, ts_nanos DESC LIMIT 1";

pub(in crate::sources::agents) struct Codex {
    root: PathBuf,
    recent: RecentFiles,
    processes: ProcessList,
    /// For each open thread, its process and its rollout.
    open: HashMap<String, (ProcessInfo, Option<PathBuf>)>,
    names: Cache<HashMap<String, String>>,
    daemon: Option<(Result<Daemon>, Awake)>,
    /// The state of the logs when each thread's retry was last looked for.
    logs_read: HashMap<String, (sqlite::Stamp, Awake)>,
}

impl FinderKind for Codex {
    const CLI: &'static str = "codex";

    fn new(root: &Path) -> Self {
        Self {
            root: root.canonicalize().unwrap_or_else(|_| root.to_owned()),
            recent: RecentFiles::default(),
            processes: ProcessList::default(),
            open: HashMap::new(),
            names: Cache::default(),
            daemon: None,
            logs_read: HashMap::new(),
        }
    }
}

impl Finder for Codex {
    fn cli(&self) -> &'static dyn Cli {
        agent::CODEX
    }

    fn find(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<Found> {
        let closed = |(path, modified): (PathBuf, Timestamp)| {
            let id = agent::codex::thread_of(&path)?.to_owned();
            Some((id.clone(), Found { id, transcript: Some(Transcript::File(path)), modified, ..Found::default() }))
        };
        let rollouts = self.recent.list(&self.root.join("sessions"), 3, since, warnings);
        let mut found: HashMap<String, Found> = rollouts.into_iter().filter_map(closed).collect();
        let locks = self.recent.list(&self.root.join(LOCKS), 0, Timestamp::default(), warnings);
        let newest_closed = found.values().filter(|it| !self.open.contains_key(&it.id)).map(|it| it.modified).max();
        if self.processes.refresh(agent::CODEX, (locks, newest_closed)) {
            self.find_open_threads();
        }
        for (id, (process, rollout)) in &self.open {
            let session = found.entry(id.clone()).or_insert_with(|| Found { id: id.clone(), ..Found::default() });
            session.transcript = session.transcript.take().or(rollout.clone().map(Transcript::File));
            let is_daemon = is_server(&process.argv) && process.argv.iter().any(|word| word.ends_with("unix://"));
            let mode = if is_daemon { Mode::Daemon } else { mode_of(&process.argv, &["exec", "e", "review"]) };
            session.holder = Holder::Process(process.id.clone(), mode);
        }
        let names = warnings.ok_or_warn(self.names.get(&self.root.join("session_index.jsonl"), read_names)).flatten();
        found.values_mut().for_each(|it| it.name = names.as_ref().and_then(|names| names.get(&it.id).cloned()));
        found.into_values().collect()
    }

    fn clear_cache(&mut self) {
        self.recent.clear();
        self.processes.clear();
    }

    /// The rollout looks the same while a call waits for approval and while it runs. Only the daemon can tell.
    fn status(&mut self, found: &Found, turn: Option<&Turn>) -> (Status, Option<Timestamp>) {
        let status = match (found.mode(), found.current_turn(turn).map(Turn::open_tool)) {
            (Some(Mode::Headless), _) => Status::Working,
            (_, None) => Status::Idle,
            (_, Some(None)) => Status::Working,
            (Some(Mode::Daemon), _) => self.ask_daemon(&found.id).unwrap_or_else(|why| unclear(&why.message)),
            _ => unclear("only Codex's daemon shows that"),
        };
        (status, None)
    }

    fn latest_retry(&mut self, session: &str) -> Option<Retry> {
        let path = self.root.join(LOGS);
        let now = os::awake();
        let last = self.logs_read.get(session);
        if last.is_some_and(|(_, at)| now.since(*at) < RETRIES_MAX_AGE) {
            return None;
        }
        let stamp = sqlite::Stamp::of(&path).ok()?.filter(|stamp| last.is_none_or(|(read, _)| read != stamp))?;
        self.logs_read.insert(session.to_owned(), (stamp, now));
        let query = |logs: &rusqlite::Connection| {
            logs.query_row(LATEST_RETRY, [session], |row| Ok((row.get(0)?, row.get::<_, String>(1)?))).optional()
        };
        let (at, line) = sqlite::read(&path, query).ok()??;
        let field = |name| agent::logfmt::field(&line, name);
        let attempt =
            field("retries").zip(field("max_retries")).map(|(count, max)| format!(", attempt {count} of {max}"));
        let why = field("error_kind").unwrap_or("no answer").replace('_', " ") + &attempt.unwrap_or_default();
        Some(Retry { at: Timestamp::from_unix_ms(at), why, delay: Delay::Of(Millis(0)) })
    }

    fn terminals(&self) -> Vec<u32> {
        self.processes.processes.iter().filter(|process| !is_server(&process.argv)).map(|it| it.id.pid).collect()
    }

    /// The terminal of a thread in the daemon is another process. Only its title ties it to the thread.
    fn pane(&mut self, found: &Found) -> Option<Pane> {
        if found.mode()? != &Mode::Daemon {
            return tmux::pane_of(found.process()?).ok().map(|pane| pane.address);
        }
        let name = format!("{} | ", found.name.as_ref()?);
        let terminals = self.processes.processes.iter().filter(|process| !is_server(&process.argv));
        let panes = terminals.filter_map(|process| tmux::pane_of(&process.id).ok());
        let mut panes: Vec<Pane> = panes.filter(|pane| pane.title.contains(&name)).map(|pane| pane.address).collect();
        panes.dedup();
        panes.pop().filter(|_| panes.is_empty())
    }
}

fn unclear(why: &str) -> Status {
    Status::Unclear(format!("can't tell whether it asks for permission: {why}"))
}

impl Codex {
    /// A lock file that a kill left behind is open in no process.
    fn find_open_threads(&mut self) {
        let locks = self.root.join(LOCKS);
        let rollouts = self.root.join("sessions").canonicalize().unwrap_or_default();
        self.open.clear();
        for process in &self.processes.processes {
            let files = os::open_files(process.id.pid);
            let is_rollout = |file: &&PathBuf| rollouts.is_absolute() && file.starts_with(&rollouts);
            let rollouts: HashMap<&str, &PathBuf> = files
                .iter()
                .filter(is_rollout)
                .filter_map(|file| Some((agent::codex::thread_of(file)?, file)))
                .collect();
            let locked =
                files.iter().filter_map(|file| file.strip_prefix(&locks).ok()?.to_str()?.strip_suffix(".lock"));
            // Versions without lock files show their threads only by the rollouts.
            let threads: Vec<&str> = if locks.is_dir() { locked.collect() } else { rollouts.keys().copied().collect() };
            for id in threads.into_iter().filter(|id| agent::is_session_id(id)) {
                let rollout = rollouts.get(id).map(|path| (*path).clone());
                let rollout = rollout.or_else(|| agent::CODEX.find_transcript(&self.root, id));
                self.open.insert(id.to_owned(), (process.clone(), rollout));
            }
        }
        self.logs_read.retain(|id, _| self.open.contains_key(id));
    }

    fn ask_daemon(&mut self, thread: &str) -> Result<Status> {
        let now = os::awake();
        self.daemon.take_if(|(daemon, at)| daemon.is_err() && now.since(*at) > RECONNECT_AFTER);
        let (daemon, _) = self.daemon.get_or_insert_with(|| (Daemon::connect(&self.root), now));
        let status = daemon.as_mut().map_err(|error| error.clone())?.status(thread);
        status.inspect_err(|error| *daemon = Err(error.clone()))
    }
}

/// A later line for the same thread renames it.
fn read_names(index: &Path) -> Result<HashMap<String, String>> {
    let name = |line: &String| {
        let entry: serde_json::Value = serde_json::from_str(line).ok()?;
        Some((entry["id"].as_str()?.to_owned(), entry["thread_name"].as_str()?.to_owned()))
    };
    Ok(files::last_lines(index, MAX_INDEX_BYTES)?.iter().filter_map(name).collect())
}
