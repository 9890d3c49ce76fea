//! Claude Code writes `sessions/PID.json` for each of its processes, and a transcript in `projects`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use crate::agent::{self, Cli};
use crate::model::{Liveness, Millis, ProcessId, Result, Timestamp};
use crate::os;
use crate::sources::agents::finder::{Finder, FinderKind, Found, Holder, Mode, Status};
use crate::sources::agents::recent::RecentFiles;
use crate::sources::agents::transcript::Transcript;
use crate::sources::agents::turn::Turn;
use crate::sources::support::files::{self, Cache};
use crate::sources::support::strings::one_line;
use crate::sources::support::warnings::Warnings;

const MAX_RECORD_BYTES: u64 = 64 << 10;
/// Where a record's start time is not in the kernel's unit, its process must have started this close to the record.
const MAX_START_UP: Millis = Millis::secs(120);

pub(in crate::sources::agents) struct Claude {
    root: PathBuf,
    recent: RecentFiles,
    records: Cache<Record>,
    open: HashMap<String, Arc<Record>>,
}

/// The file of one process.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    pid: u32,
    session_id: String,
    cwd: Option<String>,
    proc_start: Option<String>,
    started_at: Option<i64>,
    pid_domain: Option<String>,
    entrypoint: Option<String>,
    job_id: Option<String>,
    name: Option<String>,
    name_source: Option<String>,
    status: Option<String>,
    status_updated_at: Option<i64>,
    waiting_for: Option<String>,
    /// Searched for only if it was not written lately, since that means a look in every project.
    #[serde(skip)]
    transcript: OnceLock<Option<PathBuf>>,
    #[serde(skip)]
    takes_messages: bool,
}

impl FinderKind for Claude {
    const CLI: &'static str = "claude";

    fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), recent: RecentFiles::default(), records: Cache::default(), open: HashMap::new() }
    }
}

impl Finder for Claude {
    fn cli(&self) -> &'static dyn Cli {
        agent::CLAUDE
    }

    fn find(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<Found> {
        let closed = |(path, modified): (PathBuf, Timestamp)| {
            let id = path.file_name()?.to_str()?.strip_suffix(".jsonl").filter(|id| !id.starts_with("agent-"))?;
            let id = id.to_owned();
            Some((id.clone(), Found { id, transcript: Some(Transcript::File(path)), modified, ..Found::default() }))
        };
        let transcripts = self.recent.list(&self.root.join("projects"), 1, since, warnings);
        let mut found: HashMap<String, Found> = transcripts.into_iter().filter_map(closed).collect();
        let mut open = HashMap::new();
        for record in self.records(warnings) {
            let id = record.session_id.clone();
            match record.holder() {
                Holder::Nobody => {}
                _ if open.get(&id).is_some_and(|other: &Arc<Record>| other.status.as_deref() != Some("idle")) => {}
                holder @ Holder::Unknown(_) => {
                    found
                        .get_mut(&id)
                        .filter(|_| !open.contains_key(&id))
                        .into_iter()
                        .for_each(|it| it.holder = holder.clone());
                }
                holder => {
                    let session =
                        found.entry(id.clone()).or_insert_with(|| Found { id: id.clone(), ..Found::default() });
                    session.transcript = session.transcript.take().or_else(|| record.transcript(&self.root));
                    session.holder = holder;
                    session.directory = record.cwd.clone();
                    // A derived name is the directory's with two letters, and says less than the first prompt.
                    session.name = record.name.clone().filter(|_| record.name_source.as_deref() != Some("derived"));
                    open.insert(id, record);
                }
            }
        }
        self.open = open;
        found.into_values().collect()
    }

    fn clear_cache(&mut self) {
        self.recent.clear();
    }

    fn status(&mut self, found: &Found, turn: Option<&Turn>) -> (Status, Option<Timestamp>) {
        let Some(record) = self.open.get(&found.id) else { return (Status::Idle, None) };
        let status = match (record.status.as_deref(), record.waiting_for.as_deref()) {
            (Some("waiting"), Some("permission prompt")) => Status::AsksPermission,
            (Some("waiting"), what) => Status::Asks(one_line(what.unwrap_or("an answer"))),
            _ if found.mode() == Some(&Mode::Headless) => Status::Working,
            (Some("busy"), _) => Status::Working,
            (Some("idle"), _) => Status::Idle,
            (Some("shell"), _) => Status::Background,
            _ if found.current_turn(turn).is_none() => Status::Idle,
            (other, _) => {
                Status::Unclear(format!("its status {:?} is not one that is known", other.unwrap_or_default()))
            }
        };
        (status, record.status_updated_at.map(Timestamp::from_unix_ms))
    }
}

impl Claude {
    /// Only the `.json` files are read: the `.key` files beside them are private.
    fn records(&mut self, warnings: &mut Warnings) -> Vec<Arc<Record>> {
        let mut paths = warnings.ok_or_warn(files::list(&self.root.join("sessions"))).unwrap_or_default();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        let mut records = Vec::new();
        for path in paths {
            let pid = path.file_stem().and_then(|name| name.to_str()?.parse::<u32>().ok());
            match self.records.get(&path, Record::read) {
                Ok(record) => records.extend(record),
                Err(_) if pid.is_none_or(|pid| os::identify(pid) == Err(Liveness::Dead)) => {}
                Err(cause) => {
                    warnings.add(cause);
                    // It may be in the middle of a write, and its session must not look closed.
                    records.extend(self.open.values().find(|record| Some(record.pid) == pid).cloned());
                }
            }
        }
        self.records.sweep();
        records
    }
}

impl Record {
    fn read(path: &Path) -> Result<Self> {
        let mut record: Self = files::json(path, MAX_RECORD_BYTES)?;
        if record.holder() != Holder::Nobody {
            record.takes_messages = os::inspect(record.pid).is_some_and(|it| agent::CLAUDE.is_interactive(&it.argv));
        }
        Ok(record)
    }

    fn transcript(&self, root: &Path) -> Option<Transcript> {
        let id = Some(&self.session_id).filter(|id| agent::is_session_id(id))?;
        let search = || agent::CLAUDE.find_transcript(root, id).filter(|file| file.exists());
        self.transcript.get_or_init(search).clone().map(Transcript::File)
    }

    fn holder(&self) -> Holder {
        let namespace =
            self.pid_domain.as_ref().and_then(|domain| domain.rsplit_once('[')?.1.strip_suffix(']')?.parse().ok());
        if namespace.zip(os::own_namespace()).is_some_and(|(theirs, ours): (u64, u64)| theirs != ours) {
            return Holder::Unknown("its process is in another container".to_owned());
        }
        match os::identify(self.pid) {
            Ok(process) if self.is_of(&process) => Holder::Process(process, self.mode()),
            Ok(_) | Err(Liveness::Dead) => Holder::Nobody,
            Err(_) => Holder::Unknown(format!("pid {} can't be seen", self.pid)),
        }
    }

    /// A kill leaves the file behind, and another process may have its pid by now.
    fn is_of(&self, process: &ProcessId) -> bool {
        let by_clock = || {
            let times = os::started_at(process).zip(self.started_at.map(Timestamp::from_unix_ms));
            times.is_some_and(|(process, record)| (process..process + MAX_START_UP).contains(&record))
        };
        self.proc_start
            .as_ref()
            .and_then(|start| start.parse().ok())
            .map_or_else(by_clock, |start: u64| start == process.start)
    }

    fn mode(&self) -> Mode {
        match (&self.job_id, self.entrypoint.as_deref()) {
            (Some(job), _) if agent::is_session_id(job) => Mode::BackgroundJob(job.clone()),
            (_, Some("sdk-cli")) if !self.takes_messages => Mode::Headless,
            (_, Some("cli") | None) => Mode::Terminal,
            _ => Mode::Sdk,
        }
    }
}
