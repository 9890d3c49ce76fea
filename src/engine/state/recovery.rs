//! Recovers the state that an earlier engine left in the store.

use super::fallback::Uncommitted;
use super::index::Index;
use super::records::{LockWaits, Saved};
use super::timers::TimerQueue;
use crate::engine::fleet::Membership;
use crate::engine::{ENGINE, Effect, Engine, Output};
use crate::model::{
    Awake, BootId, Evidence, LimitsPatch, Millis, Now, Phase, ProcessId, Report, RunId, StuckReason, TreeEvidence,
};

impl Engine {
    /// An engine that adopts the runs in `saved`. Its first output asks for the state of each.
    pub fn recover(saved: Saved, defaults: LimitsPatch, boot: BootId, now: Now) -> Self {
        let mut engine = Self::from_saved(saved, defaults, now);
        engine.step(now, ENGINE, |engine| engine.take_over(boot));
        engine
    }

    /// A read-only engine, for display when none is running.
    /// `inspect_run` and `is_dead` give the state of a run and of a process.
    pub fn read_only(
        saved: Saved,
        defaults: LimitsPatch,
        boot: BootId,
        now: Now,
        inspect_run: impl Fn(RunId) -> Vec<Report>,
        is_dead: impl Fn(&ProcessId) -> bool,
    ) -> Self {
        let mut engine = Self { read_only: true, ..Self::from_saved(saved, defaults, now) };
        engine.step(now, ENGINE, |engine| {
            let rebooted = engine.reset_times_if_rebooted(boot);
            engine.watch_all_processes();
            if rebooted {
                engine.end_all_registered_runs();
            }
            let supervised = engine.state.runs.ids_where(|run| !run.is_registered() && run.phase != Phase::Queued);
            let dead: Vec<_> =
                engine.index.watched_processes.keys().filter(|process| is_dead(process)).cloned().collect();
            for report in supervised.into_iter().flat_map(inspect_run).chain(dead.into_iter().map(Report::ProcessDied))
            {
                engine.report(report);
            }
        });
        engine
    }

    pub(super) fn from_saved(saved: Saved, defaults: LimitsPatch, now: Now) -> Self {
        Self {
            index: Index::of(&saved),
            state: saved,
            timers: TimerQueue::new(),
            slots: TimerQueue::new(),
            out: Output::default(),
            defaults,
            now,
            actor: ENGINE.to_owned(),
            running_since: now.wall,
            no_kills_before: Awake(0),
            uncommitted: Uncommitted::default(),
            fleet: Membership::default(),
            read_only: false,
        }
    }

    pub(super) fn take_over(&mut self, boot: BootId) {
        let rebooted = self.reset_times_if_rebooted(boot);
        self.watch_all_processes();
        for id in self.state.runs.ids() {
            self.adopt(id);
        }
        for id in self.state.reminders.ids() {
            self.slots.set(id, self.slot_timer(id));
        }
        for session in self.state.watchers.iter().map(|(_, watcher)| watcher.session).collect::<Vec<_>>() {
            self.restart_watcher_timer(session);
        }
        // This comes last: ending these runs may start new ones, which must not be adopted before they are stored.
        if rebooted {
            self.end_all_registered_runs();
        }
        self.index.must_check_queue = true;
    }

    /// After a reboot, resets each stored `Awake` time to now, since it belongs to the old boot.
    /// Returns whether there was a reboot.
    fn reset_times_if_rebooted(&mut self, boot: BootId) -> bool {
        if std::mem::replace(&mut self.state.counters.boot, boot) == self.state.counters.boot {
            return false;
        }
        let state = &mut self.state;
        let Now { awake: now, wall } = self.now;
        for id in state.runs.ids() {
            let Some(run) = state.runs.edit(id) else { continue };
            run.since = now;
            run.judged_at = now;
            run.spared_until = now;
            run.lock_waits = LockWaits::default();
            run.not_before = run.not_before.map(|_| now + run.reset_at.map_or(Millis(0), |at| at.since(wall)));
            run.tree = TreeEvidence::default();
            if let Some(stop) = &mut run.stop {
                stop.at = now;
            }
            // It may have started and lost the record of that in the reboot, so it must not be started again.
            if run.phase == Phase::Starting {
                run.phase = Phase::Active;
            }
            if run.phase != Phase::Queued {
                run.evidence = Evidence::starting_at(now);
            }
        }
        for token in state.leases.ids() {
            state.leases.update(token, |lease| lease.granted = now);
        }
        for id in state.claims.ids() {
            let run = state.claims.get(id).and_then(|claim| state.runs.get(claim.holder.run?));
            let until = run.map_or(now, |run| run.queued_until(now));
            state.claims.update(id, |claim| claim.until = until);
        }
        for id in state.reminders.ids_where(|reminder| reminder.guard.is_some()) {
            if let Some(guard) = state.reminders.edit(id).and_then(|reminder| reminder.guard.as_mut()) {
                guard.taken = now;
            }
        }
        true
    }

    fn end_all_registered_runs(&mut self) {
        for id in self.state.runs.ids_where(|run| run.is_registered()) {
            self.end_as_lost(id, "the machine restarted".to_owned());
        }
    }

    fn watch_all_processes(&mut self) {
        let state = &mut self.state;
        let programs = state.runs.iter().filter(|(_, run)| run.is_registered()).map(|(_, run)| run.process.clone());
        let awaiting = state.runs.iter().map(|(_, run)| run.awaiting_process().cloned());
        let holders = state.leases.iter().map(|(_, lease)| lease.holder.process.clone());
        let waiters = state.claims.iter().map(|(_, claim)| claim.holder.process.clone());
        let watchers =
            state.watchers.iter().flat_map(|(_, watcher)| [Some(watcher.process.clone()), watcher.owner.clone()]);
        let processes: Vec<_> =
            programs.chain(awaiting).chain(holders).chain(waiters).chain(watchers).flatten().collect();
        processes.iter().for_each(|process| self.watch_process(Some(process)));

        for claim in self.state.claims.ids() {
            self.state.claims.mark_dirty(claim);
        }
        let grace = self.holder_grace();
        for token in self.state.leases.ids() {
            let stopping = self.state.leases.edit_in_memory(token).filter(|lease| lease.stopping);
            let process = stopping.and_then(|lease| lease.holder.process.clone());
            self.out.effects.extend(process.map(|process| Effect::StopProcess { process, grace }));
        }
    }

    fn adopt(&mut self, id: RunId) {
        let now = self.now.awake;
        let Some(run) = self.state.runs.edit_in_memory(id).filter(|run| run.phase != Phase::Queued) else { return };
        if !run.is_registered() {
            // Release 0.1.0 stored no samples. Keep its verdict until the first sample arrives.
            if run.reason.is_some() && run.tree == TreeEvidence::default() {
                run.tree.as_of = run.judged_at;
            }
            return self.resend(id);
        }
        // Restart its silence: beats are not stored, and it could send none while no engine ran.
        if run.reason != Some(StuckReason::Silent) {
            run.evidence.alive_at = now;
            run.evidence.progress_at = now;
        }
        run.probed_at = Some(now);
        run.adopted_at = Some(now);
        if let Some(stop) = &mut run.stop {
            stop.at = now;
        }
    }
}
