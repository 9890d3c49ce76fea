//! Removes and adds variables in a run's environment, so that the run starts clean and its output is not held back.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::model::HOLDER_ENV_PREFIX;

type Environment = BTreeMap<String, String>;

/// The variables that an agent CLI sets for its children. An agent that inherits them assumes that it is part of that
/// session, which may be long over, or refuses to start. A user's settings and API keys have the same prefixes, so each
/// name is listed in full.
const AGENT_MARKERS: &[&str] = &[
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SESSION_KIND",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_PID",
    "CODEX_CI",
    "CODEX_MANAGED_BY_BUN",
    "CODEX_MANAGED_BY_NPM",
    "CODEX_MANAGED_BY_PNPM",
    "CODEX_MANAGED_PACKAGE_ROOT",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "GEMINI_CLI",
    "GEMINI_CLI_IN_SHELL",
    "OPENCODE",
    "OPENCODE_PID",
];

/// Variables that a user may have set too. Each is removed only if the marker that is paired with it is also set.
const AMBIGUOUS_MARKERS: &[(&str, &str)] = &[
    ("AGENT", "OPENCODE"),
    ("CLAUDE_EFFORT", "CLAUDECODE"),
    ("CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS", "CODEX_THREAD_ID"),
    ("CODEX_VERSION", "CODEX_THREAD_ID"),
    ("GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI"),
];

/// At a terminal a pager waits for a key, and nobody is there to press one.
const WITHOUT_PAGING: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("AWS_PAGER", "cat"),
    ("BAT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("PSQL_PAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    // For a script that names its pager: scroll through all of the text, and exit at its end.
    ("LESS", "-dERX +g9999999j"),
    ("MORE", "-e -32767"),
];

/// These describe the run or the lock that the caller is in, not the new one.
const NOT_INHERITED: [&str; 8] = [
    "UNSTUCK_RESUME",
    "UNSTUCK_RUN",
    "UNSTUCK_SESSION",
    "UNSTUCK_REMINDER",
    "UNSTUCK_WOKEN_BY",
    "UNSTUCK_MESSAGE",
    "UNSTUCK_LOCK_TOKEN",
    "UNSTUCK_LOCKS_HELD",
];

/// This process's environment as a run should get it, and the names of the variables that are not UTF-8.
pub(crate) fn own_environment() -> (Environment, Vec<OsString>) {
    let mut env = Environment::new();
    let mut left_out = Vec::new();
    for (key, value) in std::env::vars_os() {
        match (key.to_str(), value.into_string()) {
            (Some(key), _) if NOT_INHERITED.contains(&key) || key.starts_with(HOLDER_ENV_PREFIX) => {}
            (Some(key), Ok(value)) => drop(env.insert(key.to_owned(), value)),
            _ => left_out.push(key),
        }
    }
    remove_agent_markers(&mut env);
    (env, left_out)
}

pub(super) fn remove_agent_markers(env: &mut Environment) {
    for (name, marker) in AMBIGUOUS_MARKERS {
        if env.contains_key(*marker) {
            env.remove(*name);
        }
    }
    env.retain(|name, _| !AGENT_MARKERS.contains(&name.as_str()));
}

/// Keeps programs from holding their output back: in a buffer if it goes to a pipe, or in a pager if to a terminal.
pub(super) fn prevent_held_output(env: &mut Environment, tty: bool) {
    if tty {
        env.extend(WITHOUT_PAGING.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        env.entry("TERM".to_owned()).or_insert_with(|| "xterm".to_owned());
    } else {
        env.entry("PYTHONUNBUFFERED".to_owned()).or_insert_with(|| "1".to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_left(names: &[&str]) -> Vec<String> {
        let mut env = names.iter().map(|&name| (name.to_owned(), "1".to_owned())).collect();
        remove_agent_markers(&mut env);
        env.into_keys().collect()
    }

    #[test]
    fn settings_and_keys_are_not_markers() {
        let own = ["CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_API_KEY", "OPENCODE_CONFIG"];
        assert_eq!(names_left(&[&own, AGENT_MARKERS].concat()), own);
    }

    #[test]
    fn a_common_name_is_removed_only_with_its_agents_marker() {
        assert_eq!(names_left(&["AGENT", "CLAUDECODE"]), ["AGENT"]);
        assert!(names_left(&["AGENT", "OPENCODE"]).is_empty());
    }
}
