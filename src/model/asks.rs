//! What a box tells the fleet's database at each call, and what it is answered.

use serde::{Deserialize, Serialize};

use super::{AskId, Millis, Schedule, SlotResult, Timestamp, Token};

/// All that a box holds or wants. What it leaves out is released.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(crate) struct Asks {
    pub reminders: Vec<Declaration>,
    pub holds: Vec<ListedHold>,
    pub slots: Vec<SlotAsk>,
    /// In the order in which they are served.
    pub locks: Vec<LockAsk>,
    /// The asks for slots that it has not fired, and can't fire at the moment.
    pub withdrawn: Vec<AskId>,
    /// Set while a run is left whose holds a restored store has lost. What was granted before then is not released.
    pub keeps_before: Option<Timestamp>,
}

impl Asks {
    pub fn is_waiting(&self) -> bool {
        !self.slots.is_empty() || !self.locks.is_empty()
    }

    /// For a box that could not use a grant, and must not keep the others from it.
    pub fn withdraw(&mut self) {
        self.withdrawn.extend(self.slots.drain(..).map(|slot| slot.terms.ask));
        self.locks.clear();
    }
}

/// A box's own version of a shared reminder.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Declaration {
    pub name: String,
    pub schedule: Schedule,
    pub paused: bool,
    #[serde(flatten)]
    pub history: SharedHistory,
}

/// What a box remembers of a shared reminder, and repeats to a database that may have lost it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SharedHistory {
    /// When the schedule was set on this box.
    pub schedule_at: Timestamp,
    /// When it was last paused or resumed.
    pub paused_at: Option<Timestamp>,
    /// The latest slot that any box is known to have fired or skipped.
    pub last_taken: Option<Timestamp>,
    /// The latest slot that this box got.
    pub last_won: Option<Timestamp>,
    pub last_end: Option<SlotEnd>,
}

/// How the run that held a guard with this token ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SlotEnd {
    pub token: Token,
    pub result: SlotResult,
}

/// What is the same for an ask and for the hold that it becomes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Terms {
    pub ask: AskId,
    pub takeover_ms: Option<Millis>,
    pub holder: HolderFacts,
}

/// Who has a hold on its box, for display.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HolderFacts {
    pub session: Option<String>,
    pub run: Option<String>,
    pub pid: Option<u32>,
    pub max_hold_ms: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct ListedHold {
    pub name: String,
    pub token: Token,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct SlotAsk {
    pub reminder: String,
    pub at: Timestamp,
    /// An operator's fire needs the guard, and uses up no slot.
    pub by_operator: bool,
    /// After this it is too late to catch up.
    pub expires_at: Option<Timestamp>,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct LockAsk {
    /// All are granted at once, or none.
    pub names: Vec<String>,
    /// A try takes no place in the queue.
    pub is_try: bool,
    #[serde(flatten)]
    pub terms: Terms,
}

/// What came of one call.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum FleetReport {
    Answered(Answer),
    /// Nothing is known, so nothing is freed or ended.
    Failed(String),
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub(crate) struct Answer {
    /// The database has just come back, and grants nothing yet.
    pub is_quiet: bool,
    /// All that it has for this box, new grants included.
    pub holds: Vec<Hold>,
    pub revoked: Vec<Revoked>,
    pub blocked: Vec<Blocked>,
    pub passed: Vec<Passed>,
    pub reminders: Vec<SharedReminder>,
}

/// A guard or a lock, as the database has it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub(crate) struct Hold {
    pub name: String,
    #[serde(rename = "box")]
    pub box_name: String,
    pub ask: AskId,
    pub token: Token,
    pub holder: HolderFacts,
    pub age_ms: Millis,
    pub is_silent: bool,
    /// Set while its box is silent, if it may be taken over.
    pub takeover_in_ms: Option<Millis>,
    /// How many wait for it on its own box, and on others.
    pub waiters_here: u32,
    pub waiters_elsewhere: u32,
}

impl Hold {
    /// As in `run r7 of nightly on box ops-2, which is silent`.
    pub fn describe_holder(&self) -> String {
        let HolderFacts { session, run, pid, .. } = &self.holder;
        let who = match (run.as_ref().zip(session.as_ref()), pid) {
            (Some((run, session)), _) => format!("run {run} of {session} on "),
            (None, Some(pid)) => format!("pid {pid} on "),
            (None, None) => String::new(),
        };
        format!("{who}box {}{}", self.box_name, if self.is_silent { ", which is silent" } else { "" })
    }
}

/// A hold that the box lists and no longer has.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub(crate) struct Revoked {
    pub name: String,
    pub token: Token,
    pub cause: RevokeCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RevokeCause {
    Takeover,
    Operator,
    Conflict,
}

/// An ask for locks that must wait.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub(crate) struct Blocked {
    pub ask: AskId,
    /// `None` if others asked first, or nothing is granted yet.
    pub behind: Option<Hold>,
}

/// An ask for a slot that this box does not get, or not yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) struct Passed {
    pub ask: AskId,
    pub why: PassCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PassCause {
    /// Another box got it.
    Taken,
    /// The guard is held.
    Skipped,
    /// It has not come yet, by the server's clock. The box asks again.
    Early,
    Late,
    /// The reminder is paused, or has another schedule.
    SitsOut,
}

/// The version of a reminder that counts.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct SharedReminder {
    pub name: String,
    pub schedule: Schedule,
    pub paused: bool,
    pub paused_at: Option<Timestamp>,
    pub last_slot: Option<Timestamp>,
    pub guard: Option<Hold>,
    /// Whether any box that is up has this schedule.
    pub has_runner: bool,
}
