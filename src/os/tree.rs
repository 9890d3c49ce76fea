//! Finding the processes that descend from others.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::process::{pids, stat};
use crate::model::ProcessId;

/// A living process, and where it hangs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Member {
    pub id: ProcessId,
    pub parent: u32,
    pub session: u32,
}

fn member(pid: u32) -> Option<Member> {
    let stat = stat(pid).filter(|stat| !stat.exited)?;
    Some(Member { id: stat.identity(pid), parent: stat.parent, session: stat.session })
}

/// Every living process that can be seen. It costs a read for each.
pub(crate) fn all_members() -> Vec<Member> {
    pids().filter_map(member).collect()
}

/// Those of `roots` that are alive, and all below them; a root comes before what was found through it.
/// This process is never among them, nor is anything found through it unless it is a root.
pub(crate) fn trees<'a>(roots: impl IntoIterator<Item = &'a ProcessId>) -> Vec<Member> {
    if Path::new("/proc/thread-self/children").exists() {
        return walk(roots, listed_children);
    }
    let everyone = all_members();
    walk(roots, |parent| everyone.iter().filter(|member| member.parent == parent).cloned().collect())
}

fn walk<'a>(roots: impl IntoIterator<Item = &'a ProcessId>, children: impl Fn(u32) -> Vec<Member>) -> Vec<Member> {
    let own = std::process::id();
    let alive = |root: &ProcessId| member(root.pid).filter(|member| member.id == *root);
    let mut found: Vec<Member> = roots.into_iter().filter_map(alive).collect();
    let mut seen: BTreeSet<u32> = found.iter().map(|member| member.id.pid).chain([own]).collect();
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|member| member.id.pid) {
        found.extend(children(parent).into_iter().filter(|child| seen.insert(child.id.pid)));
        next += 1;
    }
    found.retain(|member| member.id.pid != own);
    found
}

/// The kernel keeps a list of children for each thread.
fn listed_children(parent: u32) -> Vec<Member> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        // A pid can change hands after it was listed, so the parent is checked again.
        let listed = list.split_whitespace().filter_map(|pid| member(pid.parse().ok()?));
        children.extend(listed.filter(|child| child.parent == parent));
    }
    children
}

/// Whether the process was started with every one of these `KEY=value` entries.
pub(crate) fn has_environment(pid: u32, entries: &[String]) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    entries.iter().all(|wanted| environment.split(|&byte| byte == 0).any(|entry| entry == wanted.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::os::{Signal, identify, signal};

    #[test]
    fn a_scan_finds_the_same_tree_as_the_kernels_lists() {
        let mut command = Command::new("sh");
        command.args(["-c", "(sleep 600 & echo $!; wait) & wait"]).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        let sleep = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let root = identify(shell.id()).unwrap();
        let everyone = all_members();
        let scanned = walk([&root], |parent| everyone.iter().filter(|m| m.parent == parent).cloned().collect());
        let listed = trees([&root]);
        let successor = trees([&ProcessId { start: root.start + 1, ..root.clone() }]);
        scanned.iter().for_each(|member| signal(&member.id, Signal::Kill).unwrap());
        shell.wait().unwrap();
        assert_eq!(listed, scanned);
        assert_eq!((listed.len(), listed[2].id.pid.to_string()), (3, sleep));
        assert_eq!(successor, []);
    }
}
