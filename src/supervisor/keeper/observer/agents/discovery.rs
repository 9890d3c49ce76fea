//! What is needed to find the processes and transcripts of a run's agents.

use std::path::{Path, PathBuf};

use super::processes::Processes;
use crate::agent::{self, CLIS, Cli};
use crate::model::{Launch, Now, ProcessId, Timestamp};
use crate::os::{self, Home, Markers};

pub(super) struct Discovery {
    /// The command line, or a script that it runs, mentions an agent CLI.
    pub is_agent_named: bool,
    pub is_command_an_agent: bool,
    pub directory: PathBuf,
    pub run_started_at: Timestamp,
    /// The keeper and the command's process, once the command has started.
    pub roots: Option<(ProcessId, ProcessId)>,
    pub processes: Processes,
    /// When the transcripts were last read.
    pub scanned_at: Now,
    /// Where to record the run's conversations, so that they are not also listed as sessions that we did not start.
    pub markers: Option<Markers>,
    /// Each CLI's data folder, by the CLI's name.
    folders: Vec<(&'static str, PathBuf)>,
}

impl Discovery {
    /// The CLIs' folders come from the run's environment, not from the keeper's.
    pub fn new(launch: &Launch) -> Self {
        let directory = PathBuf::from(&launch.cwd);
        let folder = |key: &str| launch.env.get(key).filter(|path| !path.is_empty()).map(|path| directory.join(path));
        let folders = CLIS.iter().filter_map(|cli| Some((cli.name(), cli.root(&folder)?))).collect();
        let now = os::now();
        Self {
            is_agent_named: agent::names_an_agent(launch),
            is_command_an_agent: agent::is_agent(&launch.command),
            directory: directory.clone(),
            run_started_at: now.wall,
            roots: None,
            processes: Processes::default(),
            scanned_at: now,
            markers: folder("UNSTUCK_HOME").and_then(|home| Some(Home::locate(Some(&home)).ok()?.conversations())),
            folders,
        }
    }

    /// Whether a keeper has, during this run, found the conversation to be certainly that of its own run.
    pub fn is_claimed(&self, id: &str) -> bool {
        let markers = self.markers.as_ref().filter(|_| agent::is_session_id(id));
        markers.is_some_and(|markers| markers.is_set_since(id, self.run_started_at))
    }

    pub fn root(&self, cli: &dyn Cli) -> Option<&Path> {
        self.folders.iter().find(|(name, _)| *name == cli.name()).map(|(_, folder)| folder.as_path())
    }
}
