//! Finds the files in which an agent records its session. They can grow while its output has stopped.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Stream;
use super::line::Cli;
use crate::model::Launch;

/// Below `sessions`: year, month, day, file.
const CODEX_DEPTH: usize = 4;
/// Below a session's own folder, where subagents write.
const SUBAGENT_DEPTH: usize = 4;

pub(crate) struct Transcripts {
    claude: Option<PathBuf>,
    codex: Option<PathBuf>,
    found: BTreeMap<String, PathBuf>,
}

impl Transcripts {
    /// Looks where the run's environment says, not ours.
    pub fn of(launch: &Launch) -> Self {
        let folder = |key: &str| {
            launch.env.get(key).filter(|path| !path.is_empty()).map(|path| Path::new(&launch.cwd).join(path))
        };
        let root = |key: &str, in_home: &str| folder(key).or_else(|| Some(folder("HOME")?.join(in_home)));
        Self {
            claude: root("CLAUDE_CONFIG_DIR", ".claude").map(|root| root.join("projects")),
            codex: root("CODEX_HOME", ".codex").map(|root| root.join("sessions")),
            found: BTreeMap::new(),
        }
    }

    /// The files of every session that the stream has named, and of their subagents.
    pub fn files(&mut self, stream: &Stream) -> Vec<PathBuf> {
        let (mut files, mut found) = (Vec::new(), BTreeMap::new());
        for (cli, session) in stream.sessions() {
            let Some(file) = self.found.remove(session).or_else(|| self.search(*cli, session)) else { continue };
            if *cli == Cli::Claude {
                collect(&file.with_extension(""), SUBAGENT_DEPTH, &mut files);
            }
            files.push(file.clone());
            found.insert(session.clone(), file);
        }
        self.found = found;
        files
    }

    fn search(&self, cli: Cli, session: &str) -> Option<PathBuf> {
        // The id comes from the run's output, and must not steer a path.
        if session.is_empty() || !session.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            return None;
        }
        match cli {
            Cli::Claude => entries(self.claude.as_ref()?)
                .map(|project| project.join(format!("{session}.jsonl")))
                .find(|file| file.exists() || file.with_extension("").exists()),
            Cli::Codex => newest_ending_in(self.codex.as_ref()?, &format!("-{session}.jsonl"), CODEX_DEPTH),
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn collect(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    for path in entries(folder) {
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            files.push(path);
        } else if depth > 1 {
            collect(&path, depth - 1, files);
        }
    }
}

/// Folders are named by date, so the last name is the newest.
fn newest_ending_in(folder: &Path, ending: &str, depth: usize) -> Option<PathBuf> {
    let mut paths: Vec<PathBuf> = entries(folder).collect();
    paths.sort_unstable();
    paths.into_iter().rev().find_map(|path| match depth {
        _ if path.to_string_lossy().ends_with(ending) => Some(path),
        1 => None,
        _ => newest_ending_in(&path, ending, depth - 1),
    })
}
