//! Ending processes without a keeper's help.

use std::collections::BTreeSet;
use std::path::Path;

use crate::model::{Awake, Liveness, ProcessId};
use crate::os;
use crate::supervisor::keeper::{self, Record, Termination};

/// Terminates some processes and their descendants. There is no subreaper above them, so an orphan is found only if it
/// was seen before its parent died.
pub(super) struct Sweep {
    known: BTreeSet<ProcessId>,
    pub termination: Termination,
}

pub(super) enum SweepStatus {
    Gone,
    NotYet,
    /// Returned only once; the sweep continues.
    Unkillable(Vec<u32>),
}

impl Sweep {
    pub fn new(kill_at: Awake) -> Self {
        let mut termination = Termination::new();
        termination.kill_by(kill_at);
        Self { known: BTreeSet::new(), termination }
    }

    pub fn add(&mut self, processes: impl IntoIterator<Item = ProcessId>) {
        self.known.extend(processes);
    }

    /// Call it at each `next_check` of the termination.
    pub fn signal_tree(&mut self) -> SweepStatus {
        let mut tree = os::trees(&self.known);
        // Parents first, so that a shell does not go on to its next command.
        tree.sort_by_key(|member| member.id.start);
        // One that can't be read, as when descriptors have run out, is not in the tree and yet may live.
        self.known.retain(|process| os::liveness(process) != Liveness::Dead);
        self.known.extend(tree.iter().map(|member| member.id.clone()));
        match self.termination.signal_tree(&tree) {
            _ if self.known.is_empty() => SweepStatus::Gone,
            Some(pids) => SweepStatus::Unkillable(pids),
            None => SweepStatus::NotYet,
        }
    }
}

/// Searches all processes for those of a run whose keeper is dead. `None` if they can't be read. It blocks.
///
/// Their process session's id is the keeper's pid, but an unrelated process may have reused that pid. So the session's
/// members count only if the keeper `just_died`, or if one of them is known to belong to the run.
pub(super) fn orphans_of_run(record: &Record, marker: &[String], just_died: bool) -> Option<Vec<ProcessId>> {
    let mut candidates = other_processes()?;
    candidates.retain(|member| member.id.start >= record.keeper.start && member.id != record.keeper);
    let leader = record.leader.as_ref().map(|leader| &leader.process);
    let (mut found, others): (Vec<_>, Vec<_>) = candidates
        .into_iter()
        .partition(|member| Some(&member.id) == leader || os::has_environment(member.id.pid, marker));
    let in_session = |member: &os::Member| member.session == record.keeper.pid;
    let pid_is_reused = others.iter().any(|member| member.id.pid == record.keeper.pid);
    if !pid_is_reused && (just_died || found.iter().any(in_session)) {
        found.extend(others.into_iter().filter(in_session));
    }
    Some(found.into_iter().map(|member| member.id).collect())
}

/// Finds a run's keeper by its arguments, and the run's processes by their environment. `None` if they can't be read.
/// It blocks.
pub(super) fn unrecorded_processes(folder: &Path, marker: &[String]) -> Option<Vec<ProcessId>> {
    let all = other_processes()?;
    // A keeper with no child has not started the command, and now can't, or has seen it end.
    let parents: BTreeSet<_> = all.iter().map(|member| member.parent).collect();
    let is_its_keeper =
        |pid| parents.contains(&pid) && os::inspect(pid).is_some_and(|it| keeper::is_keeper_of(&it.argv, folder));
    let all = all.iter().map(|member| member.id.clone());
    Some(all.filter(|process| os::has_environment(process.pid, marker) || is_its_keeper(process.pid)).collect())
}

/// `None` if the list lacks this process, since it is then incomplete.
fn other_processes() -> Option<Vec<os::Member>> {
    let mut all = os::all_members();
    all.swap_remove(all.iter().position(|member| member.id.pid == std::process::id())?);
    Some(all)
}
