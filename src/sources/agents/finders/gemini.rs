//! Gemini CLI writes a file for each session in `tmp/PROJECT/chats`, and nothing that names its process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::pairing::{self, Running, Times};
use crate::agent::{self, Cli};
use crate::model::{Awake, Millis, Result, Timestamp};
use crate::os;
use crate::sources::agents::finder::{Finder, FinderKind, Found, Mode, Status};
use crate::sources::agents::processes::{ProcessList, has_started_tool};
use crate::sources::agents::recent::RecentFiles;
use crate::sources::agents::tmux;
use crate::sources::agents::transcript::Transcript;
use crate::sources::agents::turn::Turn;
use crate::sources::support::files::{self, Cache, describe_json_error, unreadable};
use crate::sources::support::warnings::Warnings;

const MAX_PATH_BYTES: u64 = 4096;
/// Reading a pane's title runs tmux, so an answer that it asks is kept for this long.
const TITLE_MAX_AGE: Millis = Millis::secs(3);

pub(in crate::sources::agents) struct Gemini {
    root: PathBuf,
    recent: RecentFiles,
    headers: Cache<Header>,
    processes: ProcessList,
    running: Vec<Running>,
    /// The sessions that were last seen to be open, and when each was last seen to ask.
    open: HashMap<String, Option<Awake>>,
}

/// The first line of a session's file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    session_id: String,
    start_time: Option<Timestamp>,
    kind: Option<String>,
    #[serde(skip)]
    directory: Option<String>,
}

impl FinderKind for Gemini {
    const CLI: &'static str = "gemini";

    fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            recent: RecentFiles::default(),
            headers: Cache::default(),
            processes: ProcessList::default(),
            running: Vec::new(),
            open: HashMap::new(),
        }
    }
}

impl Finder for Gemini {
    fn cli(&self) -> &'static dyn Cli {
        agent::GEMINI
    }

    fn find(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<Found> {
        let mut sessions = self.sessions(since, warnings);
        let newest_closed =
            sessions.iter().filter(|(it, _)| !self.open.contains_key(&it.id)).map(|(it, _)| it.modified);
        if self.processes.refresh(agent::GEMINI, newest_closed.max()) {
            self.running = pairing::running(&self.processes, agent::GEMINI, &self.root, &["-p", "--prompt"]);
        }
        if let Some(oldest) = self.running.iter().map(|process| process.started_at).min().filter(|at| *at < since) {
            sessions = self.sessions(oldest, &mut Warnings::default());
        }
        pairing::pair(&mut sessions, &self.running, Times::OfSession);
        let mut found: Vec<Found> = sessions.into_iter().map(|(found, _)| found).collect();
        found.retain(|found| found.process().is_some() || found.modified > since);
        let open = found.iter().filter(|found| found.process().is_some());
        self.open = open.map(|found| (found.id.clone(), self.open.get(&found.id).copied().flatten())).collect();
        self.headers.sweep();
        found
    }

    fn records_pid(&self) -> bool {
        false
    }

    fn clear_cache(&mut self) {
        self.recent.clear();
        self.processes.clear();
        self.open.values_mut().for_each(|asked_at| *asked_at = None);
    }

    /// Its file looks the same while it asks and while the tool runs. Only a tool's process or its pane's title tells.
    fn status(&mut self, found: &Found, turn: Option<&Turn>) -> (Status, Option<Timestamp>) {
        let (Some(process), Some(asked_at)) = (found.process(), self.open.get_mut(&found.id)) else {
            return (Status::Idle, None);
        };
        let status = match found.current_turn(turn) {
            _ if found.mode() == Some(&Mode::Headless) => Status::Working,
            Some(turn) if turn.open_tool().is_some() && !has_started_tool(process, turn.moved_at) => {
                if asked_at.is_some_and(|at| os::awake().since(at) < TITLE_MAX_AGE) {
                    return (Status::AsksPermission, None);
                }
                match tmux::pane_of(process).map(|pane| pane.title) {
                    Ok(title) if title.contains("Action Required") => Status::AsksPermission,
                    Ok(title) if title.contains("Working") => Status::Working,
                    Ok(title) if title.contains("Ready") => Status::Idle,
                    _ => Status::Unclear(
                        "can't tell whether it asks for permission: only a tmux pane's title shows that".into(),
                    ),
                }
            }
            Some(turn) if turn.open_tool().is_some() || !turn.has_just_answered => Status::Working,
            _ => Status::Idle,
        };
        *asked_at = (status == Status::AsksPermission).then(os::awake);
        (status, None)
    }
}

impl Gemini {
    /// A resumed session goes on in its first file, and leaves a newer one that shows when that process began.
    fn sessions(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<(Found, Option<Timestamp>)> {
        let mut chats = self.recent.list(&self.root.join("tmp"), 2, since, warnings);
        chats.retain(|(path, _)| {
            path.parent().is_some_and(|it| it.ends_with("chats")) && path.extension().is_some_and(|it| it == "jsonl")
        });
        chats.sort();
        let mut sessions: HashMap<String, (Found, Option<Timestamp>)> = HashMap::new();
        for (path, listed) in chats {
            let Some(header) = warnings.ok_or_warn(self.headers.get(&path, Header::read)).flatten() else { continue };
            if header.kind.as_deref().is_some_and(|kind| kind != "main") {
                continue;
            }
            let modified = files::Stamp::of(&path).ok().flatten().map_or(listed, files::Stamp::modified);
            let id = header.session_id.clone();
            let directory = header.directory.clone();
            let first =
                Found { id: id.clone(), transcript: Some(Transcript::File(path)), directory, ..Found::default() };
            let (found, began_at) = sessions.entry(id).or_insert((first, None));
            found.modified = found.modified.max(modified);
            *began_at = header.start_time.max(*began_at);
        }
        sessions.into_values().collect()
    }
}

impl Header {
    fn read(chat: &Path) -> Result<Self> {
        let mut first = String::new();
        Transcript::File(chat.to_owned()).read("", 0, |line| {
            line.clone_into(&mut first);
            std::ops::ControlFlow::Break(())
        })?;
        let header: Self =
            serde_json::from_str(&first).map_err(|cause| unreadable(chat, describe_json_error(&cause)))?;
        let project = chat.ancestors().nth(2).map(|project| project.join(".project_root"));
        let directory = project.and_then(|file| files::read_text(&file, MAX_PATH_BYTES).ok());
        Ok(Self { directory: directory.map(|directory| directory.trim_end().to_owned()), ..header })
    }
}
