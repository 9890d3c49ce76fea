//! The session lifecycle, as a state machine with no I/O and no clock.
//!
//! A driver calls [`Engine::step`] for each input, then takes the [`Output`], commits it, and only
//! then carries out its effects. It calls [`Engine::tick`] in a step once a [`Deadline`] has come.
//! If the commit fails, it hands the output to [`Engine::fall_back`]. A request that is refused changes nothing.

mod actions;
mod fleet;
mod locks;
mod reminders;
mod runs;
mod sessions;
mod state;

#[cfg(test)]
pub(crate) mod tests;

pub(crate) use actions::{Acted, Awaited};
pub(crate) use locks::claims::ClaimStatus;
pub(crate) use sessions::inbox::Subscription;
pub(crate) use state::output::{Effect, Finished, Output, Start, Topic, Write};
pub(crate) use state::records::{Counters, Holder, Saved};

use crate::model::{Awake, LimitsPatch, Millis, Now, ProcessId, ReminderId, Report, Span, Timestamp};
use state::fallback::Uncommitted;
use state::index::Index;
use state::records::Claim;
use state::timers::{Timer, TimerQueue};

/// The actor recorded for events that no request caused.
pub(crate) const ENGINE: &str = "engine";

/// The wall clock running this far ahead of the awake one means that the machine slept.
const SLEEP_GAP: Millis = Millis::secs(10);
/// After the machine wakes, runs get this long to reconnect to the network before any is ended.
const RESUME_GRACE: Span = Span::secs(30);

pub(crate) struct Engine {
    state: Saved,
    index: Index,
    timers: TimerQueue<Timer, Awake>,
    slots: TimerQueue<ReminderId, Timestamp>,
    out: Output,
    defaults: LimitsPatch,
    now: Now,
    actor: String,
    /// When this engine started. Slots that were due earlier are catch-ups.
    running_since: Timestamp,
    /// No limit ends a run or stops a lock's holder before this time. Set after the machine has slept.
    no_kills_before: Awake,
    uncommitted: Uncommitted,
    fleet: fleet::Membership,
    /// Set for a copy that only displays the store: it judges runs, but neither ends nor starts any.
    read_only: bool,
}

/// When the engine next needs a tick, on each clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub awake: Option<Awake>,
    pub wall: Option<Timestamp>,
}

impl Engine {
    /// Applies one input at `now`, and everything that follows from it.
    pub fn step<T>(&mut self, now: Now, actor: &str, input: impl FnOnce(&mut Self) -> T) -> T {
        if now.wall.since(self.now.wall) > now.awake.since(self.now.awake) + SLEEP_GAP {
            self.no_kills_before = now.awake + RESUME_GRACE;
        }
        // If the clock has stepped back, slots that come on time must not count as catch-ups.
        self.now = now;
        self.running_since = self.running_since.min(now.wall);
        actor.clone_into(&mut self.actor);
        let result = input(self);
        ENGINE.clone_into(&mut self.actor);
        self.propagate_changes();
        result
    }

    /// Handles every deadline that is due.
    pub fn tick(&mut self) {
        for (timer, due) in self.timers.take_due(self.now.awake) {
            match timer {
                Timer::Run(run) => self.run_timer(run, due),
                Timer::Lease(token) => self.lease_timer(token),
                Timer::Claim(claim) => self.give_up_claim(claim),
                Timer::Watcher(watcher) => self.flag_blocked_watcher(watcher),
            }
        }
        for (reminder, due) in self.slots.take_due(self.now.wall) {
            self.slot_due(reminder, due);
        }
    }

    pub fn report(&mut self, report: Report) {
        match report {
            Report::Started { run, process, at } => self.run_started(run, process, at),
            Report::Evidence { run, evidence } => self.apply_evidence(run, evidence),
            Report::Tree { run, tree } => self.apply_tree(run, tree),
            Report::Usage(usages) => self.apply_usage(usages),
            Report::NoAnswer { run } => self.judge_unanswered(run),
            Report::Unkillable { run, pids } => self.kill_failed(run, pids),
            Report::Gone { run, exit, stopped, at, evidence } => self.run_gone(run, &exit, stopped, at, evidence),
            Report::ProcessDied(process) => self.process_died(&process),
            Report::Fleet(report) => self.apply_fleet_report(report),
        }
    }

    pub fn deadline(&self) -> Deadline {
        Deadline { awake: self.timers.next(), wall: self.slots.next() }
    }

    fn process_died(&mut self, process: &ProcessId) {
        self.end_runs_hosted_by(process);
        self.end_waits_for_runs_by(process);
        self.free_locks_of_process(process);
        self.retire_watchers_of(process);
    }

    /// Starts waiting catch-ups and grants queued claims, then recomputes the flags and timers of changed records.
    fn propagate_changes(&mut self) {
        if !self.read_only {
            self.start_catch_ups();
            self.serve_claims();
        }
        for run in self.state.runs.take_stale_timers() {
            self.update_stuck_reason(run);
            // A deadline that is already past is set to now,
            // so that `run_timer` does not conclude that the engine was paused.
            self.timers.set(Timer::Run(run), self.run_deadline(run).map(|due| due.max(self.now.awake)));
        }
        for token in self.state.leases.take_stale_timers() {
            self.timers.set(Timer::Lease(token), self.lease_deadline(token));
        }
        for claim in self.state.claims.take_stale_timers() {
            self.timers.set(Timer::Claim(claim), self.state.claims.get(claim).map(Claim::deadline));
        }
        for watcher in self.state.watchers.take_stale_timers() {
            self.timers.set(Timer::Watcher(watcher), self.watcher_deadline(watcher));
        }
        for reminder in self.state.reminders.take_stale_timers() {
            self.slots.set(reminder, self.slot_timer(reminder));
        }
    }
}
