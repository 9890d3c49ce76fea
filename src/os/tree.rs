//! Finding the processes that descend from others.

use std::collections::BTreeSet;

use super::native::{pids, stat};
use crate::model::ProcessId;

/// A living process, with its parent and its process session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Member {
    pub id: ProcessId,
    pub parent: u32,
    pub session: u32,
}

pub(super) fn member(pid: u32) -> Option<Member> {
    let stat = stat(pid).filter(|stat| !stat.exited)?;
    Some(Member { id: stat.identity(pid), parent: stat.parent, session: stat.session })
}

/// Every living process that can be seen. It costs a read for each.
pub(crate) fn all_members() -> Vec<Member> {
    pids().filter_map(member).collect()
}

/// The living `roots` and all their descendants, each root before its descendants. This process is never included, and
/// its descendants are included only if it is a root.
pub(super) fn walk<'a>(
    roots: impl IntoIterator<Item = &'a ProcessId>,
    children: impl Fn(u32) -> Vec<Member>,
) -> Vec<Member> {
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

/// `walk` for where the kernel keeps no lists of children.
#[cfg(not(target_os = "macos"))]
pub(crate) fn scan<'a>(roots: impl IntoIterator<Item = &'a ProcessId>) -> Vec<Member> {
    let everyone = all_members();
    walk(roots, |parent| everyone.iter().filter(|member| member.parent == parent).cloned().collect())
}
