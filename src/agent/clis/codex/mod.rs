//! Codex.

mod rollout;
mod stream;

use std::path::{Path, PathBuf};

use crate::agent::cli::{AgentProcess, Cli, Sessions};
use crate::agent::event::{Event, Line};
use crate::agent::files;
use crate::agent::json::Json;
use crate::agent::resume::{Flags, words};

/// Below `sessions`: year, month, day, file.
const ROLLOUT_DEPTH: usize = 4;
/// The length of the part before the thread id in the name of a rollout, which is Codex's transcript file.
const ROLLOUT_PREFIX_BYTES: usize = "rollout-2026-01-02T03-04-05-".len();

const FLAGS: Flags = Flags {
    switches: "--json --oss --search --full-auto --yolo --cloud --last --all --trust --worktree --ephemeral \
        --strict-config --approve-for-me --skip-git-repo-check --ignore-user-config --ignore-rules --no-alt-screen \
        --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust",
    lists: "-i --image",
    dropped: "-i --image --last --all",
};

pub(super) struct Codex;

impl Cli for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["codex", "codex.js"]
    }

    fn own_paths(&self) -> &'static [&'static str] {
        &["/.codex/"]
    }

    fn cost_warning(&self) -> Option<&'static str> {
        Some("codex reports no cost, so --max-cost does not limit it; use --max-tokens")
    }

    fn read_stream<'a>(&self, json: &'a Json, is_known: bool) -> Option<Line<'a>> {
        stream::read(json, is_known)
    }

    fn read_text<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        let error = line.strip_prefix("ERROR: ").unwrap_or(line);
        error.starts_with(stream::RECONNECTING).then(|| stream::retry(error))
    }

    fn root(&self, folder: &dyn Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
        folder("CODEX_HOME").or_else(|| Some(folder("HOME")?.join(".codex")))
    }

    /// Codex keeps the rollout file of each of its threads open.
    fn sessions(&self, _root: &Path, process: &AgentProcess) -> Sessions {
        Sessions::Certain(process.open_files.iter().filter_map(|file| thread_of(file)).map(str::to_owned).collect())
    }

    fn find_transcript(&self, root: &Path, session: &str) -> Option<PathBuf> {
        newest_ending_in(&root.join("sessions"), &format!("-{session}.jsonl"), ROLLOUT_DEPTH)
    }

    fn resume_arguments(&self, arguments: &[String], session: &str, message: &str) -> Vec<String> {
        // Some flags are valid only before `exec`, so each stays on its side of it.
        let flags = match arguments.iter().position(|word| word == "exec" || word == "e") {
            Some(at) => [FLAGS.keep(&arguments[..at]), words(["exec"]), FLAGS.keep(&arguments[at..])].concat(),
            None => FLAGS.keep(arguments),
        };
        [flags, words(["resume", session, message])].concat()
    }

    fn headless_arguments(&self) -> &'static [&'static str] {
        &["exec", "--json", "--skip-git-repo-check"]
    }

    fn open_argument(&self) -> &'static str {
        "resume"
    }

    fn read_transcript<'a>(&self, _line: &'a str, json: &'a Json, session: &str) -> Line<'a> {
        rollout::read(json, session)
    }
}

/// The id in the name of a rollout.
pub(crate) fn thread_of(rollout: &Path) -> Option<&str> {
    let name = rollout.file_name()?.to_str().filter(|name| name.starts_with("rollout-"))?;
    name.strip_suffix(".jsonl")?.get(ROLLOUT_PREFIX_BYTES..)
}

/// Folders are named by date, so the last name is the newest.
fn newest_ending_in(folder: &Path, ending: &str, depth: usize) -> Option<PathBuf> {
    let mut paths: Vec<PathBuf> = files::entries(folder).collect();
    paths.sort_unstable();
    paths.into_iter().rev().find_map(|path| match depth {
        _ if path.to_string_lossy().ends_with(ending) => Some(path),
        ..=1 => None,
        _ => newest_ending_in(&path, ending, depth - 1),
    })
}
