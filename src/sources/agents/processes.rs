//! The processes of agent CLIs: finding them, and telling which of them may be signalled.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::finder::Mode;
use crate::agent::{self, Cli};
use crate::model::{Awake, Liveness, Millis, ProcessId, Result, Timestamp};
use crate::os::{self, Home, Member, ProcessInfo};
use crate::sources::Env;
use crate::sources::support::actions;
use crate::supervisor::keeper::Termination;

/// Without a sign of change, the list of processes is read again this often.
const MAX_AGE: Millis = Millis::secs(30);
/// Subcommands and flags with which a CLI serves many sessions.
const SERVER_ARGUMENTS: [&str; 9] =
    ["app-server", "mcp-server", "exec-server", "daemon", "serve", "web", "acp", "--acp", "--experimental-acp"];
const DIRECTORY_FLAGS: [&str; 5] = ["--add-dir", "--cd", "-C", "--dir", "--include-directories"];
const MAX_ANCESTORS: usize = 64;

/// The CLI's data folder under an environment.
pub(super) fn root_in(cli: &dyn Cli, env: Env) -> Option<PathBuf> {
    cli.root(&|key| env(key).filter(|path| !path.is_empty()).and_then(|path| std::path::absolute(path).ok()))
}

pub(super) fn uses_root(cli: &dyn Cli, env: Env, root: &Path) -> bool {
    root_in(cli, env)
        .is_some_and(|used| used == root || used.canonicalize().is_ok_and(|it| Some(it) == root.canonicalize().ok()))
}

/// In doubt it is a server, since a server is never signalled.
pub(super) fn is_server(argv: &[String]) -> bool {
    let before_prompt = argv.windows(2).take_while(|pair| !is_headless_argument(&pair[1]));
    let mut arguments = before_prompt.filter(|pair| !DIRECTORY_FLAGS.contains(&pair[0].as_str()));
    agent::is_agent(argv) && arguments.any(|pair| SERVER_ARGUMENTS.contains(&pair[1].as_str()))
}

fn is_headless_argument(word: &str) -> bool {
    matches!(word, "exec" | "run" | "--print" | "--prompt")
}

/// A process of the CLI that takes prompts, and works in the directory or in one that can't be seen.
pub(super) fn terminal_in(cli: &dyn Cli, root: &Path, directory: &str) -> Option<u32> {
    let takes_prompts = |argv: &[String]| {
        agent::cli_of(argv).is_some_and(|it| it.name() == cli.name())
            && !argv.iter().any(|word| word == "-p" || is_headless_argument(word))
    };
    os::processes_where(takes_prompts).into_iter().map(|process| process.id.pid).find(|&pid| {
        uses_root(cli, &|key| os::environment_variable(pid, key), root)
            && os::working_directory(pid).is_none_or(|it| it == Path::new(directory))
    })
}

/// `headless` lists the arguments with which the CLI runs one turn and exits.
pub(super) fn mode_of(argv: &[String], headless: &[&str]) -> Mode {
    match () {
        () if is_server(argv) => Mode::Server,
        () if argv.iter().any(|word| headless.contains(&word.split('=').next().unwrap_or(word))) => Mode::Headless,
        () => Mode::Terminal,
    }
}

/// Whether a keeper of this home is above the process.
pub(super) fn is_in_our_run(process: &ProcessId, home: &Home) -> bool {
    let runs = home.runs().canonicalize().ok();
    let is_keeper = |process: ProcessInfo| {
        let folder = process.argv.last().and_then(|folder| Path::new(folder).parent()?.canonicalize().ok());
        process.argv[0].contains("unstuck") && folder.is_some() && folder == runs
    };
    let ancestors = std::iter::successors(os::inspect(process.pid), |process| os::inspect(process.parent));
    ancestors.take(MAX_ANCESTORS).filter(|process| !process.argv.is_empty()).any(is_keeper)
}

/// Whether the agent has a process below it that began after `since` and is not the CLI itself.
pub(super) fn has_started_tool(agent: &ProcessId, since: Timestamp) -> bool {
    os::trees([agent]).iter().skip(1).any(|member| {
        os::started_at(&member.id) >= Some(since)
            && os::inspect(member.id.pid).is_some_and(|it| !agent::is_agent(&it.argv))
    })
}

/// Whether the process is a command of that thread of Codex.
pub(super) fn is_command_of_thread(pid: u32, thread: &str) -> bool {
    os::environment_variable(pid, "CODEX_THREAD_ID").is_some_and(|id| id == thread)
}

/// The processes and all below them, without any server that other sessions share.
pub(super) fn trees_without_servers(roots: &[ProcessId]) -> Vec<Member> {
    let mut spared = HashSet::new();
    let mut tree = os::trees(roots);
    tree.retain(|member| {
        let is_spared =
            spared.contains(&member.parent) || os::inspect(member.id.pid).is_some_and(|it| is_server(&it.argv));
        !(is_spared && spared.insert(member.id.pid))
    });
    tree
}

/// Ends those trees, and returns once they are gone.
pub(super) fn end_trees(roots: Vec<ProcessId>, mode: &Mode) -> Result<()> {
    // A CLI that gets KILL leaves its terminal unusable.
    actions::end_trees(roots, Termination::keeping_turns(*mode != Mode::Terminal), trees_without_servers)
}

/// The running processes of one CLI. Listing them costs a read for every process of the box, so it is done seldom.
#[derive(Default)]
pub(super) struct ProcessList {
    listed: Option<(u64, Awake)>,
    pub processes: Vec<ProcessInfo>,
}

impl ProcessList {
    /// Lists them again if `signs` differs from the last time. Returns whether it did.
    pub fn refresh(&mut self, cli: &dyn Cli, signs: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        signs.hash(&mut hasher);
        let now = os::awake();
        let is_current = self.listed.is_some_and(|(signs, at)| signs == hasher.finish() && now.since(at) < MAX_AGE)
            && self.processes.iter().all(|process| os::liveness(&process.id) != Liveness::Dead);
        if !is_current {
            self.listed = Some((hasher.finish(), now));
            self.processes = os::processes_where(|argv| agent::cli_of(argv).is_some_and(|it| it.name() == cli.name()));
        }
        !is_current
    }

    pub fn clear(&mut self) {
        self.listed = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_a_prompt_or_a_directory_makes_no_server() {
        let is_one = |command: &str| is_server(&shlex::split(command).unwrap());
        assert!(
            ["codex -p work app-server", "node /bin/gemini --acp", "opencode --pure serve"].into_iter().all(is_one)
        );
        assert!(
            !["claude --add-dir web", "codex exec -C web go", "opencode run fix the web page"].into_iter().any(is_one)
        );
    }
}
