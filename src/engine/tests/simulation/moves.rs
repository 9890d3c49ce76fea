//! The moves that a seed chooses from, and the final check that the engine recovers once the faults stop.

use std::collections::BTreeMap;

use super::world::World;
use crate::engine::state::records::Reminder;
use crate::model::{Awake, Millis, Schedule, WhenCold};

#[derive(Debug, Clone, Copy)]
pub enum Move {
    Wait,
    Run,
    Remind,
    Reconfigure,
    Act,
    Unlock,
    Register,
    TakeLock,
    ReleaseLock,
    Send,
    Watch,
    Read,
    PushEvidence,
    Crash,
    CrashAfterCommit,
    Reboot,
    StoreFails,
    KeeperDies,
    KeeperFreezes,
    ClockJumps,
    Suspend,
}

/// Each with its weight.
pub const COMMANDS: [(Move, usize); 13] = [
    (Move::Wait, 14),
    (Move::Run, 4),
    (Move::Remind, 3),
    (Move::Reconfigure, 2),
    (Move::Act, 8),
    (Move::Unlock, 1),
    (Move::Register, 2),
    (Move::TakeLock, 4),
    (Move::ReleaseLock, 1),
    (Move::Send, 2),
    (Move::Watch, 2),
    (Move::Read, 2),
    (Move::PushEvidence, 1),
];

pub const FAULTS: [(Move, usize); 8] = [
    (Move::Crash, 2),
    (Move::CrashAfterCommit, 2),
    (Move::Reboot, 1),
    (Move::StoreFails, 2),
    (Move::KeeperDies, 1),
    (Move::KeeperFreezes, 1),
    (Move::ClockJumps, 1),
    (Move::Suspend, 1),
];

/// Enough for a chain of runs that each hang until their timeout, with retries and extensions.
const MAX_RECOVERY_MINUTES: u64 = 60;

impl World {
    pub fn make_move(&mut self, chosen: Move) {
        self.trace(|| format!("-- {chosen:?}"));
        if self.rng.one_in(2) {
            self.start_engine();
        }
        let now = self.machine.now.awake;
        let tree = self.rng.pick(self.machine.living_trees().map(|(run, _)| run));
        match (chosen, tree.and_then(|run| self.machine.trees.get_mut(&run))) {
            (Move::Wait, _) => self.wait(),
            (Move::Run, _) => self.run(),
            (Move::Remind, _) => self.remind(),
            (Move::Reconfigure, _) => self.reconfigure(),
            (Move::Act, _) => self.act(),
            (Move::Unlock, _) => self.unlock(),
            (Move::Register, _) => self.register(),
            (Move::TakeLock, _) => self.take_lock(),
            (Move::ReleaseLock, _) => self.release_lock(),
            (Move::Send, _) => self.send(),
            (Move::Watch, _) => self.watch(),
            (Move::Read, _) => self.read(),
            (Move::PushEvidence, _) => tree.into_iter().for_each(|run| self.answer(run, None)),
            (Move::Crash, _) => self.crash(),
            (Move::CrashAfterCommit, _) => self.dies_after_next_commit = true,
            (Move::Reboot, _) => self.reboot(),
            (Move::StoreFails, _) => {
                self.commits_fail_until = now + self.rng.up_to(8);
                self.loads_fail_until = if self.rng.one_in(4) { now + self.rng.up_to(4) } else { now };
            }
            (Move::KeeperDies, Some(tree)) => {
                tree.lost = true;
                tree.gone_at = tree.gone_at.min(now + Millis(500));
            }
            (Move::KeeperFreezes, Some(tree)) => tree.frozen_until = now + self.rng.up_to(40),
            (Move::KeeperDies | Move::KeeperFreezes, None) => {}
            (Move::ClockJumps, _) => {
                self.machine.now.wall = self.machine.now.wall + self.rng.up_to(60) - Millis(45_000)
            }
            (Move::Suspend, _) => self.machine.now.wall = self.machine.now.wall + self.rng.up_to(8 * 3600),
        }
    }

    fn wait(&mut self) {
        let longest = self.rng.choose(&[1, 6, 20]);
        let time = self.rng.up_to(longest);
        self.advance(time);
        if self.rng.one_in(2) {
            self.audit_subscriber();
        }
    }

    fn reboot(&mut self) {
        self.crash();
        let now = self.machine.now.awake;
        for tree in self.machine.trees.values_mut().filter(|tree| now < tree.gone_at) {
            tree.files_lost = self.rng.one_in(2);
        }
        self.machine.reboot(Awake(1) + self.rng.up_to(2000));
        self.machine.now.wall = self.machine.now.wall + self.rng.up_to(120);
        self.commits_fail_until = Awake(0);
        self.loads_fail_until = Awake(0);
        self.audit.spared_until.clear();
    }

    /// Stops the faults, then asserts that, unaided, every old run ends, every lock is freed and every reminder fires.
    pub fn assert_progress(&mut self) {
        self.has_faults = false;
        self.only_healthy_runs = true;
        self.dies_after_next_commit = false;
        self.commits_fail_until = Awake(0);
        self.loads_fail_until = Awake(0);
        self.start_engine();
        self.advance(Millis::secs(2));
        let last_run = self.disk.counters.run;
        let last_token = self.disk.counters.token;
        let due = self.disk.reminders.iter().filter(|(_, reminder)| self.must_fire(reminder));
        let fired: BTreeMap<_, _> = due.map(|(id, reminder)| (*id, reminder.tally.fired)).collect();
        let outstanding = |world: &Self| {
            let mut reminders = fired.iter().map(|(id, before)| (&world.disk.reminders[id], before));
            let reminder = reminders.find(|(reminder, before)| reminder.tally.fired == **before);
            let run = world.disk.runs.iter().find(|(run, _)| run.0 <= last_run);
            let lease = world.disk.leases.iter().find(|(token, _)| token.0 <= last_token);
            (reminder.is_some() || run.is_some() || lease.is_some()).then(|| format!("{reminder:?} {run:?} {lease:?}"))
        };
        let mut rounds = 0..MAX_RECOVERY_MINUTES * 4;
        while let Some(what) = outstanding(self) {
            assert!(rounds.next().is_some(), "no progress after the faults stopped: {what}");
            self.advance(Millis::secs(15));
        }
        self.audit_subscriber();
        for id in self.disk.sessions.keys().copied().collect::<Vec<_>>() {
            self.pull(id);
        }
    }

    fn must_fire(&self, reminder: &Reminder) -> bool {
        let session = &self.disk.sessions[&reminder.session];
        let may_be_held = reminder.when_cold == WhenCold::Hold || session.wake_budget.is_some();
        let is_dormant = reminder.paused || session.archived;
        matches!(reminder.schedule, Some(Schedule::Every(_))) && !is_dormant && (reminder.owns_session || !may_be_held)
    }
}
