//! Works out which agent CLI a command line runs.

use std::path::Path;

use super::cli::Cli;
use super::clis::CLIS;
use super::files;
use crate::model::Launch;

/// Interpreters, whose script argument may be a CLI. Any other program, as in `grep claude`, only mentions one.
const INTERPRETERS: [&str; 12] =
    ["node", "nodejs", "bun", "deno", "python", "python3", "sh", "bash", "zsh", "dash", "ash", "ksh"];
const MAX_SCRIPTS: usize = 4;
const MAX_SCRIPT_BYTES: u64 = 32 << 10;

/// The agent CLI that a process with these arguments is, run directly or by an interpreter.
pub(crate) fn cli_of(argv: &[String]) -> Option<&'static dyn Cli> {
    let (first, arguments) = argv.split_first()?;
    let interpreter = program(first).split('.').next().unwrap_or_default();
    if !INTERPRETERS.iter().any(|name| name.eq_ignore_ascii_case(interpreter)) {
        return cli_named(first);
    }
    // What follows `-c` is a script's text, and not its name.
    cli_named(arguments.iter().take_while(|word| *word != "-c").find(|word| !word.starts_with('-'))?)
}

pub(crate) fn is_agent(argv: &[String]) -> bool {
    cli_of(argv).is_some()
}

/// Says, for `--max-cost`, that the command's agent CLI reports its cost late or never.
pub(crate) fn cost_warning(command: &[String]) -> Option<String> {
    let mut clis = command.iter().flat_map(|argument| words(argument)).filter_map(cli_named);
    clis.find_map(|cli| cli.cost_warning()).map(str::to_owned)
}

/// Whether the command, or a script file in it, has the name of an agent CLI.
pub(crate) fn names_an_agent(launch: &Launch) -> bool {
    let all_words = || launch.command.iter().flat_map(|argument| words(argument));
    let has_name = |script: String| words(&script).any(|word| cli_named(word).is_some());
    let paths = all_words().filter(|word| word.contains(['/', '.'])).take(MAX_SCRIPTS);
    let files = paths.map(|path| Path::new(&launch.cwd).join(path)).filter(|path| is_small_file(path));
    all_words().any(|word| cli_named(word).is_some())
        || files.filter_map(|file| files::head(&file, MAX_SCRIPT_BYTES)).any(has_name)
}

fn is_small_file(path: &Path) -> bool {
    std::fs::metadata(path).is_ok_and(|file| file.is_file() && (1..=MAX_SCRIPT_BYTES).contains(&file.len()))
}

fn words(script: &str) -> impl Iterator<Item = &str> {
    script.split(|c: char| c.is_whitespace() || ";|&()`'\"=,[]".contains(c))
}

pub(super) fn cli_named(word: &str) -> Option<&'static dyn Cli> {
    // A package's entry point may have a plain name, such as `claude-code/cli.js`.
    let is_named = |name: &&str| program(word) == *name || (name.contains('/') && word.ends_with(name));
    CLIS.into_iter().find(|cli| cli.programs().iter().any(is_named))
}

/// A program's name without its directory or an `@version` suffix.
pub(super) fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    name.split('@').next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argv(command: &str) -> Vec<String> {
        shlex::split(command).unwrap()
    }

    #[test]
    fn a_process_is_an_agent_by_its_program_and_not_by_its_arguments() {
        for (command, name) in [
            ("/opt/bin/claude -p hi", Some("claude")),
            ("node /lib/@anthropic-ai/claude-code/cli.js -p hi", Some("claude")),
            ("/usr/bin/node --max-old-space-size=4096 /opt/bin/gemini -p hi", Some("gemini")),
            ("node /lib/codex/bin/codex.js exec", Some("codex")),
            ("/bin/sh ./opencode run", Some("opencode")),
            ("grep claude notes.txt", None),
            ("sh -c claude", None),
            ("node build.js codex", None),
            ("", None),
        ] {
            assert_eq!(cli_of(&argv(command)).map(Cli::name), name, "{command}");
        }
    }

    #[test]
    fn a_cost_that_comes_late_or_never_is_warned_of() {
        let warning = |command| cost_warning(&argv(command)).unwrap_or_default();
        assert!(warning("sh -c 'out=$(claude -p hi)'").contains("only when a turn ends"));
        assert!(warning("timeout 1h npx @openai/codex@latest exec hi").contains("codex reports no cost"));
        assert_eq!(warning("opencode run hi") + &warning("make test"), "");
    }

    #[test]
    fn an_agent_is_expected_of_a_script_file_that_names_one() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("review.sh"), "#!/bin/sh\nsummary=$(claude -p review)\n").unwrap();
        std::fs::write(folder.path().join("backup.sh"), "#!/bin/sh\ntar cf a.tar .claude\n").unwrap();
        let cwd = folder.path().to_str().unwrap();
        let names = |command| names_an_agent(&Launch { command: argv(command), cwd: cwd.into(), ..Launch::default() });
        assert!(names("sh -c 'cd . && ./review.sh'"));
        assert!(!names("./backup.sh /dev/zero"));
    }
}
