//! Takes a sample of a process tree, and assigns each process its role.

use std::collections::HashMap;

use crate::model::{ProcessDetails, ProcessId};
use crate::verdict::{Role, Sample};
use crate::{agent, os};

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "dash", "ash", "ksh", "fish"];

/// Samples every descendant of the keeper `root`.
pub(super) fn sample(root: &ProcessId) -> Option<Sample> {
    let at = os::awake();
    let mut processes: Vec<(ProcessDetails, Role)> = Vec::new();
    let mut positions = HashMap::new();
    for process in os::tree_details(root)?.into_iter().filter(|process| process.usage.id != *root) {
        let parent = positions.get(&process.usage.parent).and_then(|&position: &usize| processes.get(position));
        let role = role_of(&process, parent);
        positions.insert(process.usage.id.pid, processes.len());
        processes.push((process, role));
    }
    Some(Sample { at, processes })
}

fn role_of(process: &ProcessDetails, parent: Option<&(ProcessDetails, Role)>) -> Role {
    // A shell script with an agent's name is a wrapper. What it starts are steps of the job, and not tools.
    if agent::is_agent(&process.argv) && !is_shell(process) {
        return Role::Agent;
    }
    match parent {
        None => Role::Job,
        // An agent talks to its servers over their standard input.
        Some((_, Role::Agent)) if process.has_piped_input && script_of(process).is_none() => Role::Server,
        Some((_, Role::Agent)) => Role::Tool,
        Some((_, role)) => *role,
    }
}

fn is_shell(process: &ProcessDetails) -> bool {
    let program = process.argv.first().and_then(|path| path.rsplit('/').next());
    program.is_some_and(|program| SHELLS.contains(&program))
}

/// The text that a shell was given with `-c`.
pub(super) fn script_of(process: &ProcessDetails) -> Option<&str> {
    let is_script_flag = |flag: &String| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('c');
    let has_script = is_shell(process) && process.argv.iter().skip(1).any(is_script_flag);
    process.argv.last().filter(|_| has_script).map(String::as_str)
}
