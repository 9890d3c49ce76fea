//! Tracks a tree's orphans without a subreaper: by their process session, and by remembering earlier scans.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::kernel;
use super::process::{pids, session};
use super::queue::Queue;
use crate::model::ProcessId;
use crate::os::identify;
use crate::os::tree::{Member, member, walk};

/// The descendants of this process at the last scan. It is global, as being a subreaper is on Linux.
static DESCENDANTS: Mutex<BTreeSet<ProcessId>> = Mutex::new(BTreeSet::new());

fn descendants() -> MutexGuard<'static, BTreeSet<ProcessId>> {
    DESCENDANTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The living `roots` and all their descendants, in the order of `walk`. Tracked orphans count as our descendants.
pub(crate) fn trees<'a>(roots: impl IntoIterator<Item = &'a ProcessId>) -> Vec<Member> {
    let mut roots: Vec<ProcessId> = roots.into_iter().cloned().collect();
    if roots.iter().any(|root| root.pid == std::process::id()) {
        let mut descendants: Vec<ProcessId> =
            descendants().iter().filter(|ward| !roots.contains(ward)).cloned().collect();
        // Parents first.
        descendants.sort_by_key(|ward| ward.start);
        roots.extend(descendants);
    }
    walk(&roots, children)
}

fn children(parent: u32) -> Vec<Member> {
    // A pid can be reused after it was listed, so the parent is checked again.
    let listed = kernel::child_pids(parent.cast_signed()).into_iter().filter_map(|pid| member(pid.cast_unsigned()));
    listed.filter(|child| child.parent == parent).collect()
}

/// Readable when a child has ended, or a tracked descendant has forked or ended.
pub(in crate::os) struct OrphanTracker(Queue);

impl OrphanTracker {
    /// This process must lead its session.
    pub fn take() -> io::Result<Self> {
        let queue = Queue::new()?;
        queue.watch_child_signal()?;
        queue.watch_process(std::process::id(), libc::NOTE_FORK)?;
        Ok(Self(queue))
    }

    /// Consumes the events that made it readable.
    pub fn catch_up(&mut self) {
        // A new descendant may have forked before it was watched, which the second scan finds.
        if self.0.drain() && self.look() {
            self.look();
        }
    }

    /// Whether descendants remain once there are no children.
    pub fn has_orphans(&mut self) -> bool {
        // One scan can miss a process that forks and exits during it.
        (0..2).any(|_| {
            self.look();
            !descendants().is_empty()
        })
    }

    /// Scans for descendants, and returns whether any is new.
    fn look(&self) -> bool {
        let own = std::process::id();
        let in_session = pids().filter(|&pid| session(pid) == Some(own)).filter_map(|pid| identify(pid).ok());
        let found: BTreeSet<_> = trees(&in_session.collect::<Vec<_>>()).into_iter().map(|member| member.id).collect();
        let mut descendants = descendants();
        for newcomer in found.difference(&descendants) {
            // This fails for a process that has just ended, which the next scan drops.
            let _ = self.0.watch_process(newcomer.pid, libc::NOTE_FORK | libc::NOTE_EXIT);
        }
        let has_grown = !found.is_subset(&descendants);
        *descendants = found;
        has_grown
    }
}

impl AsFd for OrphanTracker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
