//! Turns the command that began a conversation into one that continues it.

use std::path::{Path, PathBuf};

use super::cli::Cli;
use super::clis::named;
use super::command::{cli_named, cli_of, program};
use crate::model::Agent;
use crate::os;

/// The message that makes an agent go on. Its first prompt is not sent again, since it would do that work again.
pub(crate) const CONTINUE: &str = "Continue from where you stopped.";

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: [&str; 14] = [
    "bunx", "chronic", "env", "flock", "ionice", "nice", "nohup", "npx", "pnpx", "setsid", "stdbuf", "taskset", "time",
    "timeout",
];

/// Whether an id is safe in a path and as an argument. Ids come from agents' output and from their files.
pub(crate) fn is_session_id(id: &str) -> bool {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    (1..=128).contains(&id.len()) && !id.starts_with('-') && id.chars().all(is_safe)
}

/// `None` if the command is not that CLI, run directly or through a wrapper. A script must continue by itself.
pub(crate) fn resume_command(cli: &dyn Cli, command: &[String], session: &str) -> Option<Vec<String>> {
    let is_cli = |word: &str| cli_named(word).is_some_and(|named| named.name() == cli.name());
    let mut expects_lock_file = false;
    for (index, word) in command.iter().enumerate() {
        let is_option = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
        if is_option || std::mem::take(&mut expects_lock_file) {
            continue;
        }
        let is_its_interpreter = cli_of(&command[index..]).is_some() && !is_cli(word);
        if is_cli(word) && !word.contains(char::is_whitespace) {
            let (program, arguments) = command.split_at(index + 1);
            return Some([program, &cli.resume_arguments(arguments, session, CONTINUE)].concat());
        }
        // A signal's name may be the value of a flag, as in `timeout -s INT`.
        if !is_its_interpreter && !WRAPPERS.contains(&program(word)) && word.contains(char::is_lowercase) {
            return None;
        }
        expects_lock_file = program(word) == "flock";
    }
    None
}

/// The conversation that a command continues, with its CLI.
pub(crate) fn conversation_in(command: &[String]) -> Option<(&'static dyn Cli, &str)> {
    let cli = cli_of(command)?;
    let id = &command.windows(2).find(|pair| pair[0] == cli.open_argument())?[1];
    is_session_id(id).then_some((cli, id))
}

/// A shell command that opens the agent's conversation in a terminal.
pub(crate) fn terminal_command(agent: &Agent) -> Option<String> {
    let cli = named(&agent.kind)?;
    let session = agent.conversation.as_deref().filter(|id| is_session_id(id))?;
    let open = format!("{} {} {session}", cli.name(), cli.open_argument());
    Some(match &agent.directory {
        Some(directory) => format!("cd {} && {open}", shlex::try_quote(directory).ok()?),
        None => open,
    })
}

/// A process that is seen to have the session open.
pub(crate) fn holder_of(cli: &dyn Cli, root: &Path, session: &str) -> Option<u32> {
    let names_it = |argv: &[String]| {
        cli_of(argv).is_some_and(|other| other.name() == cli.name()) && argv.iter().any(|word| word.ends_with(session))
    };
    // A process with another data folder has at most a copy of the session.
    let may_share_root = |pid: &u32| {
        let folder = |key: &str| os::environment_variable(*pid, key).filter(|it| !it.is_empty()).map(PathBuf::from);
        let other = cli.root(&folder).filter(|other| other.is_absolute());
        other.is_none_or(|other| other.canonicalize().ok() == root.canonicalize().ok())
    };
    let by_arguments = || os::processes_where(names_it).into_iter().map(|member| member.id.pid).find(may_share_root);
    cli.holder(root, session).or_else(by_arguments)
}

/// What must be known of a CLI's flags to tell their values from its prompt. Each list is separated by spaces.
pub(super) struct Flags {
    /// Flags with no value. A flag that is in no list has one, unless another flag follows it.
    pub switches: &'static str,
    /// Flags whose values go on until the next flag.
    pub lists: &'static str,
    /// Flags that give a prompt or choose a session, and so are left out.
    pub dropped: &'static str,
}

impl Flags {
    /// The flags with their values, without the other arguments.
    pub fn keep(&self, arguments: &[String]) -> Vec<String> {
        let mut kept = Vec::new();
        let mut words = arguments.iter().take_while(|word| *word != "--").peekable();
        while let Some(word) = words.next() {
            if !is_flag(word) {
                continue;
            }
            let name = word.split('=').next().unwrap_or(word);
            let is_in = |list: &str| list.split_whitespace().any(|listed| listed == name);
            let max_values = match () {
                () if word.contains('=') || is_in(self.switches) => 0,
                () if is_in(self.lists) => usize::MAX,
                () => 1,
            };
            let values = std::iter::from_fn(|| words.next_if(|next| !is_flag(next))).take(max_values);
            let flag: Vec<String> = std::iter::once(word).chain(values).cloned().collect();
            if !is_in(self.dropped) {
                kept.extend(flag);
            }
        }
        kept
    }
}

/// A text that starts with a dash, such as a list in Markdown, has a space in what would be its name.
fn is_flag(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    name.len() > 1 && name.starts_with('-') && !name.contains(char::is_whitespace)
}

pub(super) fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resumed(cli: &str, command: &str) -> Option<String> {
        let command = resume_command(named(cli).unwrap(), &shlex::split(command).unwrap(), "ID")?;
        Some(command.join(" ").replace(CONTINUE, "GO"))
    }

    #[test]
    fn the_flags_are_kept_and_the_prompt_is_replaced() {
        for (cli, command, expected) in [
            ("claude", "claude -p deploy --model opus --verbose", "claude GO --resume ID -p --model opus --verbose"),
            (
                "claude",
                "claude --allowedTools Bash Edit --session-id X -p -- deploy",
                "claude GO --resume ID --allowedTools Bash Edit -p",
            ),
            ("claude", "timeout 1h claude -c --print '- deploy'", "timeout 1h claude GO --resume ID --print"),
            ("claude", "claude GO --resume=OLD -p", "claude GO --resume ID -p"),
            ("codex", "codex -a never exec --json deploy -m o5", "codex -a never exec --json -m o5 resume ID GO"),
            ("codex", "npx @openai/codex exec -c a=1 resume --last more", "npx @openai/codex exec -c a=1 resume ID GO"),
            ("codex", "env CODEX_HOME=/srv/codex codex exec go", "env CODEX_HOME=/srv/codex codex exec resume ID GO"),
            ("claude", "flock -w 5 /run/claude claude -p go", "flock -w 5 /run/claude claude GO --resume ID -p"),
            ("codex", "codex --search deploy", "codex --search resume ID GO"),
            ("gemini", "gemini -y -p deploy -o stream-json", "gemini -y -o stream-json --resume ID -p GO"),
            ("gemini", "node /bin/gemini --yolo deploy it", "node /bin/gemini --yolo --resume ID -p GO"),
            ("opencode", "opencode run deploy it --format json -c", "opencode run GO --session ID --format json"),
        ] {
            assert_eq!(resumed(cli, command).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_script_is_left_as_it_is() {
        for command in [
            "sh -c 'claude -p hi'",
            "./job.sh claude",
            "timeout 1h ./job.sh claude",
            "env A=1 sh -c 'exec $0' claude",
            "codex exec hi",
        ] {
            assert_eq!(resumed("claude", command), None, "{command}");
        }
    }

    #[test]
    fn an_id_can_be_neither_a_path_nor_a_flag() {
        assert!(is_session_id("ses_d52-A"));
        assert!(!["", "../x", "--help", "a b"].into_iter().any(is_session_id));
    }
}
