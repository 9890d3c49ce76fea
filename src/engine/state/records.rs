//! The facts that the engine keeps. States, flags and deadlines are derived from them.
//!
//! The store holds these as JSON, so a field that is added needs a default.

use serde::{Deserialize, Serialize};

use super::fleet_records::{FleetClaim, FleetGuard, FleetLease, Shared};
use super::table::Table;
use crate::engine::runs::history::History;
use crate::model::{
    Agent, AskId, Awake, BootId, ClaimId, Conversation, Evidence, LastRun, LaunchId, Limits, LimitsPatch, Millis,
    NO_WAKE_BUDGET, Name, Outcome, Overlap, Phase, ProcessId, ProcessRow, ReminderId, ResourceUsage, RunId, Schedule,
    SessionId, Slot, Span, StuckCause, StuckReason, Timestamp, Token, TreeEvidence, WatcherId, WhenCold,
};
use crate::verdict::{Facts, HeldLock, LifeSigns, Spend};

/// All that survives a restart.
#[derive(Debug, Clone, Default)]
pub(crate) struct Saved {
    pub counters: Counters,
    pub sessions: Table<SessionId, Session>,
    pub reminders: Table<ReminderId, Reminder>,
    /// Only those in flight.
    pub runs: Table<RunId, Run>,
    pub leases: Table<Token, Lease>,
    /// In the order in which they are served.
    pub claims: Table<ClaimId, Claim>,
    pub watchers: Table<WatcherId, Watcher>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counters {
    /// The boot that every stored `Awake` belongs to.
    pub boot: BootId,
    pub run: u64,
    pub token: u64,
    pub event: u64,
    /// Shared by the ids that no user sees.
    pub other: u64,
}

/// Counts up and returns the new value.
pub(in crate::engine) fn next(counter: &mut u64) -> u64 {
    *counter += 1;
    *counter
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Fields at their default are not stored, because every session is parsed at start-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Session {
    pub name: Name,
    pub launch: Option<LaunchId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: LimitsPatch,
    /// Whether the config declares it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub declared: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unseen: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wake_budget: Option<u32>,
    /// The times at which it was woken in the last day. Recorded only if it has a wake budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wakes: Vec<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<RunId>,
    pub last_run: Option<LastRun>,
    /// The agent of that run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_agent: Option<Box<Agent>>,
    /// The reminder whose command a retry repeats.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_reminder: Option<ReminderId>,
    pub active_at: Timestamp,
    /// The `seq` of its newest message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent: u64,
    /// The `seq` of the newest message that was delivered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cursor: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub watcher: Option<WatcherId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: History,
}

impl Session {
    /// `None` keeps the budget that it has.
    pub(in crate::engine) fn set_wake_budget(&mut self, budget: Option<u32>) {
        self.wake_budget = budget.or(self.wake_budget).filter(|budget| *budget != NO_WAKE_BUDGET);
    }

    pub(in crate::engine) fn backlog(&self) -> u64 {
        self.sent.saturating_sub(self.cursor)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reminder {
    pub name: Name,
    pub session: SessionId,
    /// Whether its session exists only for this reminder, so that being cold is that session's normal state.
    pub owns_session: bool,
    /// `None` if another program schedules it and uses only its guard.
    pub schedule: Option<Schedule>,
    pub launch: Option<LaunchId>,
    pub message: Option<String>,
    pub limits: LimitsPatch,
    pub overlap: Overlap,
    pub when_cold: WhenCold,
    pub catch_up: Span,
    pub paused: bool,
    /// The config's value of `paused`. `None` if the config does not declare this reminder.
    pub declared_paused: Option<bool>,
    /// Whether its entry in the config sets its session's wake budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub declares_wake_budget: bool,
    pub next_at: Option<Timestamp>,
    /// No slot up to this one fires again.
    pub last_slot: Option<Timestamp>,
    pub guard: Option<Guard>,
    pub pending: Option<Pending>,
    pub tally: ReminderStats,
    /// Set if the boxes of a fleet share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Shared>,
}

impl Reminder {
    /// Whether it runs its session's command, either on every fire or to wake the session for a message.
    pub(in crate::engine) fn runs_its_sessions_command(&self) -> bool {
        self.schedule.is_some() && self.launch.is_none() && (self.message.is_none() || !self.owns_session)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub run: RunId,
    pub taken: Awake,
}

/// A slot that is due but has not fired yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub slot: Timestamp,
    pub until: PendingUntil,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PendingUntil {
    SessionIsFree,
    CatchUpHasRoom,
    /// Waits for an operator's retry, since its session is cold and the reminder may not wake it.
    Retried,
    /// Waits for room in its session's wake budget, or for an operator's retry.
    BudgetOrRetry,
    /// Waits for the fleet to say whether this box gets the slot and the guard.
    FleetAnswers {
        ask: AskId,
        by_operator: bool,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReminderStats {
    pub fired: u64,
    pub skipped: u64,
    pub skip_streak: u64,
    pub missed: u64,
    pub failure_streak: u64,
    pub last_error: Option<String>,
    pub recent: Vec<Slot>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub session: SessionId,
    pub origin: Origin,
    pub limits: Limits,
    pub phase: Phase,
    /// Where its age counts from: its start, or while it is queued, its creation.
    pub since: Awake,
    pub started_at: Timestamp,
    /// The end of a retry's back-off.
    pub not_before: Option<Awake>,
    /// The reset of the usage limit that a retry waits for. It is wall-clock time, so it survives a reboot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset_at: Option<Timestamp>,
    /// The command's process, or the program that hosts a registered run.
    pub process: Option<ProcessId>,
    pub evidence: Evidence,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tree: TreeEvidence,
    #[serde(skip)]
    pub usage: Option<ResourceUsage>,
    /// Its longest time without progress so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub longest_silence: Millis,
    pub lock_waits: LockWaits,
    /// Added to every deadline that would end it.
    pub extension: Millis,
    /// No limit ends it before this time. Set by `extend`.
    pub spared_until: Awake,
    pub reason: Option<StuckReason>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<StuckCause>,
    pub stop: Option<Stop>,
    /// The time as of which it was last judged. Limits reached by then have flagged it.
    pub judged_at: Awake,
    /// The latest names that its session was renamed from during this run, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<Name>,
    /// Says which of its holds the fleet has revoked, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked: Option<String>,
    /// When the probe, start or stop that is still unanswered was sent.
    #[serde(skip)]
    pub probed_at: Option<Awake>,
    /// A probe counts as answered only once the tree has been sampled at this time or later.
    #[serde(skip)]
    pub sample_asked_at: Awake,
    /// For a registered run that this engine adopted: when it did so, and began to receive the run's messages.
    #[serde(skip)]
    pub adopted_at: Option<Awake>,
}

impl Run {
    pub(in crate::engine) fn is_registered(&self) -> bool {
        self.origin.launch.is_none()
    }

    pub(in crate::engine) fn awaiting_process(&self) -> Option<&ProcessId> {
        self.origin.awaited_by.as_ref()?.holder.process.as_ref()
    }

    pub(in crate::engine) fn signs(&self) -> LifeSigns<'_> {
        let tree = (!self.is_registered()).then_some(&self.tree);
        LifeSigns { evidence: &self.evidence, tree, resumed_at: self.lock_waits.edge }
    }

    /// `leases` are the run's own, each with whether someone waits for it.
    pub(in crate::engine) fn facts<'a>(&self, leases: impl Iterator<Item = (&'a Lease, bool)>) -> Facts<'_> {
        let held = |(lease, is_wanted): (&Lease, bool)| HeldLock {
            granted: lease.granted,
            max_hold: lease.max_hold,
            may_end_holder: is_wanted && lease.max_hold_is_set,
        };
        Facts {
            signs: self.signs(),
            limits: &self.limits,
            at: self.judged_at,
            started_at: self.since + self.lock_waits.total,
            waits_for_lock_since: (self.lock_waits.open > 0).then_some(self.lock_waits.edge),
            locks: leases.map(held).collect(),
            extension: self.extension,
            spared_until: self.spared_until,
            adopted_at: self.adopted_at,
        }
    }

    /// The conversation that its agent has saved, or else the one that it was started to continue.
    pub(in crate::engine) fn conversation(&self) -> Option<Conversation> {
        self.evidence.agent.as_ref().and_then(Agent::saved_conversation).or_else(|| self.origin.resume.clone())
    }

    /// Its agent as it is kept once the run has ended.
    pub(in crate::engine) fn agent_at_rest(&self) -> Option<Agent> {
        let agent = self.evidence.agent.as_ref().map(Agent::at_rest);
        let Some(Conversation { cli, id }) = self.conversation() else { return agent };
        Some(Agent { kind: cli, conversation: Some(id), ..agent.unwrap_or_default() })
    }

    /// What it and the attempts before it have spent.
    pub(in crate::engine) fn spend(&self) -> Spend {
        self.origin.spent.plus(self.evidence.agent.as_ref())
    }

    /// Replaces the evidence.
    /// A keeper reports progress at once, so evidence that no probe asked for also marks the end of a silence.
    pub(in crate::engine) fn set_evidence(&mut self, evidence: Evidence) {
        if self.probed_at.is_none() {
            self.record_silence_until(evidence.progress_at);
        }
        self.evidence = evidence;
    }

    /// Records that it made no progress until `at`. Waiting for a person or a lock does not count as silence.
    pub(in crate::engine) fn record_silence_until(&mut self, at: Awake) {
        if self.evidence.waiting.is_none() && self.lock_waits.open == 0 {
            let silence = at.since(self.signs().quiet_since().max(self.since));
            self.longest_silence = self.longest_silence.max(silence);
        }
    }

    /// The deadline of a wait for its locks that begins at `from`.
    pub(in crate::engine) fn queued_until(&self, from: Awake) -> Awake {
        from + self.limits.max_wait + self.extension
    }

    /// Returns whether this is the run's first stop. A later stop can only cancel a retry or a replacement run.
    pub(in crate::engine) fn apply_stop(&mut self, stop: Stop) -> bool {
        let is_first = self.stop.is_none();
        match &mut self.stop {
            Some(first) if stop.wanted => {
                first.wanted = true;
                first.then = None;
            }
            Some(_) => {}
            None => {
                self.stop = Some(stop);
                self.phase = Phase::Stopping;
            }
        }
        is_first
    }
}

/// Why a run exists. A retry inherits it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// `None` for a registered run.
    pub launch: Option<LaunchId>,
    pub reminder: Option<ReminderId>,
    pub slot: Option<Timestamp>,
    /// Whether it woke a cold session.
    pub woke: bool,
    pub catch_up: bool,
    /// How many attempts came before it.
    pub retry: u32,
    /// How many of those in a row went silent, and after which line.
    pub stalls: Option<(u32, Option<String>)>,
    /// What those attempts spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Spend,
    /// The conversation that it continues.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resume: Option<Conversation>,
    /// Until that process dies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited_by: Option<Requester>,
    /// It is kept here, and not in the reminder, so that it is held until the run is gone even if that is removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetGuard>,
    /// When it was found with no record, after the store was restored. What it holds is then not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered_at: Option<Timestamp>,
}

impl Origin {
    /// The guard that it still holds in the fleet.
    pub(in crate::engine) fn fleet_guard(&self) -> Option<&FleetGuard> {
        self.fleet.as_ref().filter(|guard| !guard.is_revoked)
    }
}

/// Time that a run spends waiting for locks after it has started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LockWaits {
    pub open: u32,
    /// When the current period of waiting began or, if no wait is open, when the last one ended.
    pub edge: Awake,
    pub total: Millis,
}

impl LockWaits {
    /// Records that a wait began (`delta` is 1) or ended (`delta` is -1).
    pub(in crate::engine) fn count(&mut self, delta: i32, now: Awake) {
        let was_open = self.open > 0;
        self.open = self.open.saturating_add_signed(delta);
        if was_open && self.open == 0 {
            self.total += now.since(self.edge);
        }
        if was_open != (self.open > 0) {
            self.edge = now;
        }
    }
}

/// The decision to end a run. If there are several, the first one is kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub at: Awake,
    pub outcome: Outcome,
    pub rule: String,
    pub why: String,
    /// Whether it was ended on purpose rather than by a limit or a failure. If so, it is not retried.
    pub wanted: bool,
    /// The pids that survived KILL.
    pub survivors: Option<Vec<u32>>,
    /// What to start once the run is gone.
    pub then: Option<RetryTarget>,
    /// Whether it interrupts work, so that an agent's result does not make the run a success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupts_work: bool,
    /// The run's processes, if a limit ended it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub processes: Vec<ProcessRow>,
}

/// What an operator's retry runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RetryTarget {
    /// The session's own command.
    Command,
    Reminder(ReminderId),
}

/// The holder of a lock: a run, a process, or a process inside a run. The lock is freed when either ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub run: Option<RunId>,
    pub process: Option<ProcessId>,
}

/// Someone who may wait, and the locks that stay held meanwhile.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Requester {
    pub holder: Holder,
    /// Tokens of the locks that its ancestor processes hold on its behalf.
    pub within: Vec<Token>,
}

/// One grant of a lock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub lock: Name,
    pub holder: Holder,
    pub granted: Awake,
    pub max_hold: Span,
    pub max_hold_is_set: bool,
    pub overdue: bool,
    /// Whether its holder, a process outside any run, is being stopped.
    pub stopping: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetLease>,
}

/// A wait for one lock, or for all of a queued run's locks at once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub locks: Vec<Name>,
    pub holder: Holder,
    /// Tokens of the locks that the requester's ancestor processes hold on its behalf.
    pub within: Vec<Token>,
    pub max_hold: Span,
    pub max_hold_is_set: bool,
    pub until: Awake,
    pub starts_run: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<FleetClaim>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Watcher {
    pub session: SessionId,
    pub process: ProcessId,
    pub owner: Option<ProcessId>,
    /// Since when messages have waited without one being delivered.
    #[serde(skip)]
    pub behind_since: Option<Awake>,
    #[serde(skip)]
    pub is_blocked: bool,
}
