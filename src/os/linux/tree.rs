//! Trees of processes, through the kernel's lists of children.

use std::fs;
use std::path::Path;

use crate::model::ProcessId;
use crate::os::tree::{Member, member, scan, walk};

/// Those of `roots` that are alive, and all below them, as `walk` orders them.
pub(crate) fn trees<'a>(roots: impl IntoIterator<Item = &'a ProcessId>) -> Vec<Member> {
    if Path::new("/proc/thread-self/children").exists() { walk(roots, listed_children) } else { scan(roots) }
}

/// The kernel keeps a list of children for each thread.
fn listed_children(parent: u32) -> Vec<Member> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        // A pid can be reused after it was listed, so the parent is checked again.
        let listed = list.split_whitespace().filter_map(|pid| member(pid.parse().ok()?));
        children.extend(listed.filter(|child| child.parent == parent));
    }
    children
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
        let scanned = scan([&root]);
        let listed = trees([&root]);
        let successor = trees([&ProcessId { start: root.start + 1, ..root.clone() }]);
        scanned.iter().for_each(|member| signal(&member.id, Signal::Kill).unwrap());
        shell.wait().unwrap();
        assert_eq!(listed, scanned);
        assert_eq!((listed.len(), listed[2].id.pid.to_string()), (3, sleep));
        assert_eq!(successor, []);
    }
}
