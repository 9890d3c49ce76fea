//! Claude Code.

mod messages;
mod stream;
mod transcript;

use std::path::{Path, PathBuf};

use crate::agent::cli::{AgentProcess, Cli, Sessions};
use crate::agent::event::Line;
use crate::agent::files;
use crate::agent::json::Json;
use crate::agent::resume::{Flags, words};
use crate::model::Timestamp;
use crate::os;

/// How deep to search a session's folder for the transcripts of subagents.
const SUBAGENT_DEPTH: usize = 4;
const MAX_PROCESS_FILE_BYTES: u64 = 64 << 10;

const FLAGS: Flags = Flags {
    switches: "-p --print -c --continue --verbose --bare --brief --chrome --no-chrome --ide --fork-session --restricted \
        --safe-mode --strict-mcp-config --dangerously-skip-permissions --allow-dangerously-skip-permissions \
        --allow-account-switch --ax-screen-reader --disable-slash-commands --exclude-dynamic-system-prompt-sections \
        --forward-subagent-text --include-hook-events --include-partial-messages --no-session-persistence \
        --replay-user-messages --bg --background",
    lists: "--add-dir --allowedTools --allowed-tools --disallowedTools --disallowed-tools --betas --file --mcp-config \
        --tools",
    dropped: "-c --continue -r --resume --session-id --fork-session --from-pr",
};

pub(super) struct Claude;

impl Cli for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["claude", "claude.exe", "claude-code", "claude-code/cli.js", "claude-agent-sdk/cli.js"]
    }

    fn own_paths(&self) -> &'static [&'static str] {
        &["/.claude/", "/.claude.json"]
    }

    fn cost_warning(&self) -> Option<&'static str> {
        Some("claude reports its cost only when a turn ends, so --max-cost can't stop a turn; add --max-tokens")
    }

    fn is_interactive(&self, argv: &[String]) -> bool {
        argv.iter().any(|word| word == "--input-format=stream-json")
            || argv.windows(2).any(|pair| pair == ["--input-format", "stream-json"])
    }

    fn read_stream<'a>(&self, json: &'a Json, is_known: bool) -> Option<Line<'a>> {
        stream::read(json, is_known)
    }

    fn root(&self, folder: &dyn Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
        folder("CLAUDE_CONFIG_DIR").or_else(|| Some(folder("HOME")?.join(".claude")))
    }

    fn sessions(&self, root: &Path, process: &AgentProcess) -> Sessions {
        if let Some(session) = session_in_process_file(root, process.pid, process.started_at) {
            return Sessions::Certain(vec![session]);
        }
        let project = process.cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let transcripts = files::transcripts_in(&root.join("projects").join(project), 1);
        let recent = transcripts.iter().filter(|file| files::is_written_since(file, process.started_at));
        Sessions::Likely(recent.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect())
    }

    fn find_transcript(&self, root: &Path, session: &str) -> Option<PathBuf> {
        files::entries(&root.join("projects"))
            .map(|project| project.join(format!("{session}.jsonl")))
            .find(|file| file.exists() || file.with_extension("").exists())
    }

    fn subagent_transcripts(&self, transcript: &Path, _session: &str) -> Vec<PathBuf> {
        files::transcripts_in(&transcript.with_extension(""), SUBAGENT_DEPTH)
    }

    fn holder(&self, root: &Path, session: &str) -> Option<u32> {
        let holds_it = |pid: &u32| {
            let started_at = os::identify(*pid).ok().and_then(|process| os::started_at(&process));
            started_at.and_then(|at| session_in_process_file(root, *pid, at)).is_some_and(|held| held == session)
        };
        files::entries(&root.join("sessions"))
            .filter_map(|file| file.file_stem()?.to_str()?.parse().ok())
            .find(holds_it)
    }

    fn resume_arguments(&self, arguments: &[String], session: &str, message: &str) -> Vec<String> {
        [words([message, "--resume", session]), FLAGS.keep(arguments)].concat()
    }

    fn headless_arguments(&self) -> &'static [&'static str] {
        &["-p", "--output-format", "stream-json", "--verbose"]
    }

    fn open_argument(&self) -> &'static str {
        "--resume"
    }

    fn read_transcript<'a>(&self, _line: &'a str, json: &'a Json, _session: &str) -> Line<'a> {
        transcript::read(json)
    }
}

/// A killed process leaves its file behind, so an older file is that of another process with the same pid.
fn session_in_process_file(root: &Path, pid: u32, started_at: Timestamp) -> Option<String> {
    let file = root.join(format!("sessions/{pid}.json"));
    let text = files::head(&file, MAX_PROCESS_FILE_BYTES)?;
    let json = Json::object(&text).filter(|_| files::is_written_since(&file, started_at))?;
    json["sessionId"].text().map(str::to_owned)
}
