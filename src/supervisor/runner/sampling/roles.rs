//! Takes a sample of a process tree, and assigns each process its role.

use std::collections::{HashMap, HashSet};

use crate::model::{Awake, ProcessDetails, ProcessId};
use crate::verdict::{Role, Sample};
use crate::{agent, os};

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "dash", "ash", "ksh", "fish"];

/// Samples every descendant of the keeper `root`.
pub(super) fn sample(root: &ProcessId) -> Option<Sample> {
    let at = os::awake();
    Some(sample_of(at, os::tree_details(root)?.into_iter().filter(|process| process.usage.id != *root), None))
}

/// Samples an agent that no keeper looks after, with those of its children that are wanted, and all below those.
pub(crate) fn sample_agent(agent: &ProcessId, is_wanted_child: impl Fn(u32) -> bool) -> Option<Sample> {
    let at = os::awake();
    let mut kept = HashSet::new();
    let is_kept = |process: &ProcessDetails| {
        let pid = process.usage.id.pid;
        let is_kept = match process.usage.parent {
            parent if parent == agent.pid => is_wanted_child(pid),
            parent => pid == agent.pid || kept.contains(&parent),
        };
        is_kept && kept.insert(pid)
    };
    Some(sample_of(at, os::tree_details(agent)?.into_iter().filter(is_kept), Some(Role::Agent)))
}

/// A parent must come before its children.
fn sample_of(at: Awake, tree: impl IntoIterator<Item = ProcessDetails>, root_role: Option<Role>) -> Sample {
    let mut processes: Vec<(ProcessDetails, Role)> = Vec::new();
    let mut positions = HashMap::new();
    for process in tree {
        let parent = positions.get(&process.usage.parent).and_then(|&position: &usize| processes.get(position));
        let role = root_role.filter(|_| processes.is_empty()).unwrap_or_else(|| role_of(&process, parent));
        positions.insert(process.usage.id.pid, processes.len());
        processes.push((process, role));
    }
    Sample { at, processes }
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
