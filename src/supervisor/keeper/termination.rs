//! Ending a tree of processes: TERM, a grace, then KILL for as long as any is left.

use std::collections::BTreeSet;

use crate::agent;
use crate::model::{Awake, Millis, ProcessId};
use crate::os::{self, Member, Signal};

const UNKILLABLE_AFTER: Millis = Millis::secs(5);
const MIN_PAUSE_MS: u64 = 5;
const MAX_PAUSE_MS: u64 = 1000;

/// The caller lists the tree and calls `signal_tree` at each `next_check`, until the tree is empty.
pub(crate) struct Termination {
    kill_at: Awake,
    next_check: Awake,
    termed_at: Option<Awake>,
    killed_at: Option<Awake>,
    termed: BTreeSet<ProcessId>,
    gave_up: bool,
    keeps_turns: bool,
}

impl Termination {
    pub fn new() -> Self {
        Self {
            kill_at: Awake::NEVER,
            next_check: Awake(0),
            termed_at: None,
            killed_at: None,
            termed: BTreeSet::new(),
            gave_up: false,
            keeps_turns: false,
        }
    }

    /// With `keeps_turns`, an agent CLI that would forget its turn on TERM gets KILL in its place.
    pub fn keeping_turns(keeps_turns: bool) -> Self {
        Self { keeps_turns, ..Self::new() }
    }

    /// The grace can be cut short, but never made longer.
    pub fn kill_by(&mut self, deadline: Awake) {
        self.kill_at = self.kill_at.min(deadline);
        self.next_check = self.next_check.min(deadline);
    }

    pub fn next_check(&self) -> Awake {
        self.next_check
    }

    /// Signals the tree. Returns the surviving pids once, when KILL has had no effect for `UNKILLABLE_AFTER`.
    pub fn signal_tree(&mut self, tree: &[Member]) -> Option<Vec<u32>> {
        let keeps_turns = self.keeps_turns;
        self.signal_tree_with(tree, os::awake(), |process, signal| {
            let signal =
                if signal == Signal::Term && keeps_turns && would_forget(process) { Signal::Kill } else { signal };
            // A signal that fails leaves the process in the tree, which is how the failure gets reported.
            let _ = os::signal(process, signal);
        })
    }

    fn signal_tree_with(
        &mut self,
        tree: &[Member],
        now: Awake,
        mut send: impl FnMut(&ProcessId, Signal),
    ) -> Option<Vec<u32>> {
        let check_again = |since: Awake| now + Millis((now.since(since).0 / 4).clamp(MIN_PAUSE_MS, MAX_PAUSE_MS));
        if self.termed_at.is_none() || now < self.kill_at {
            for process in self.due_for_term(tree) {
                send(process, Signal::Term);
                // A stopped process acts on TERM only once it runs again.
                send(process, Signal::Continue);
            }
            self.next_check = check_again(*self.termed_at.get_or_insert(now)).min(self.kill_at);
            return None;
        }
        for member in tree {
            send(&member.id, Signal::Kill);
        }
        let killed_at = *self.killed_at.get_or_insert(now);
        self.next_check = check_again(killed_at);
        let overdue = !self.gave_up && now.since(killed_at) >= UNKILLABLE_AFTER;
        self.gave_up |= overdue;
        overdue.then(|| tree.iter().map(|member| member.id.pid).collect())
    }

    /// Each process gets one TERM. One that is forked during the grace may be cleaning up for its parent, so it gets
    /// none until that parent is gone.
    fn due_for_term<'a>(&mut self, tree: &'a [Member]) -> Vec<&'a ProcessId> {
        let mut spared: BTreeSet<u32> =
            tree.iter().filter(|member| self.termed.contains(&member.id)).map(|member| member.id.pid).collect();
        let mut due = Vec::new();
        for member in tree {
            if spared.contains(&member.parent) {
                spared.insert(member.id.pid);
            } else if self.termed.insert(member.id.clone()) {
                due.push(&member.id);
            }
        }
        due
    }
}

fn would_forget(process: &ProcessId) -> bool {
    os::inspect(process.pid).and_then(|it| agent::cli_of(&it.argv)).is_some_and(|cli| cli.forgets_turn_on_signal())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::BootId;

    /// Signals a fake tree of `(pid, parent)`. Returns the signals that were sent, and the survivors.
    fn signal_tree(
        termination: &mut Termination,
        at: u64,
        tree: &[(u32, u32)],
    ) -> (Vec<(u32, Signal)>, Option<Vec<u32>>) {
        let member = |&(pid, parent): &(u32, u32)| Member {
            id: ProcessId { pid, start: 1, boot: BootId::default(), namespace: None },
            parent,
            session: 1,
        };
        let tree = tree.iter().map(member).collect::<Vec<_>>();
        let mut sent = Vec::new();
        let survivors =
            termination.signal_tree_with(&tree, Awake(at), |process, signal| sent.push((process.pid, signal)));
        sent.retain(|&(_, signal)| signal != Signal::Continue);
        (sent, survivors)
    }

    #[test]
    fn a_clean_up_is_spared_until_its_parent_is_gone() {
        let mut termination = Termination::new();
        termination.kill_by(Awake(1000));
        assert_eq!(signal_tree(&mut termination, 0, &[(2, 1), (3, 2)]).0, [(2, Signal::Term), (3, Signal::Term)]);
        assert_eq!(signal_tree(&mut termination, 10, &[(2, 1), (4, 2), (5, 4)]).0, []);
        assert_eq!(signal_tree(&mut termination, 20, &[(4, 1), (5, 4)]).0, [(4, Signal::Term), (5, Signal::Term)]);
        assert_eq!(signal_tree(&mut termination, 1000, &[(4, 1), (6, 4)]).0, [(4, Signal::Kill), (6, Signal::Kill)]);
    }

    #[test]
    fn what_outlives_kill_is_reported_once_and_still_signalled() {
        let mut termination = Termination::new();
        termination.kill_by(Awake(100));
        termination.kill_by(Awake(9000));
        signal_tree(&mut termination, 99, &[(2, 1)]);
        assert_eq!(termination.next_check(), Awake(100));
        let killed = vec![(2, Signal::Kill)];
        assert_eq!(signal_tree(&mut termination, 100, &[(2, 1)]), (killed.clone(), None));
        assert_eq!(signal_tree(&mut termination, 5099, &[(2, 1)]), (killed.clone(), None));
        assert_eq!(signal_tree(&mut termination, 5100, &[(2, 1)]), (killed.clone(), Some(vec![2])));
        assert_eq!(signal_tree(&mut termination, 6100, &[(2, 1)]), (killed, None));
    }
}
