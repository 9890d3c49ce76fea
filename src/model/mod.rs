//! Plain data that every layer shares. Nothing here does I/O or reads a clock.

mod action;
mod amounts;
mod asks;
mod detail;
pub(crate) mod dotenv;
mod error;
mod event;
mod evidence;
mod fleet;
mod ids;
mod launch;
mod limits;
mod message;
mod name;
mod process;
mod report;
mod request;
mod rows;
mod sample;
mod schedule;
mod snapshot;
mod source_event;
mod spec;
mod spend;
mod states;
pub(crate) mod text;
mod time;
mod tree;
mod update;
mod why;
mod zone;

pub use action::{Action, Done, UnlockMode};
pub(crate) use action::{Choice, Preview, Verb};
pub(crate) use amounts::{ByteSize, Dollars, TokenCount};
#[cfg(test)]
pub(crate) use asks::Passed;
pub(crate) use asks::{
    Answer, Asks, Blocked, Declaration, FleetReport, Hold, HolderFacts, ListedHold, LockAsk, PassCause, RevokeCause,
    Revoked, SharedHistory, SharedReminder, SlotAsk, SlotEnd, Terms,
};
pub use detail::PastRun;
pub(crate) use detail::{Detail, LogChunk, LogCursor, Pane, ProcessRow};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, EventKind};
pub use evidence::Agent;
pub(crate) use evidence::{
    CallLoop, Conversation, Evidence, Exit, GaveUp, Repetition, RepetitionKind, Reported, TimedWait, Waiting,
};
pub use fleet::{BoxRow, BoxState};
pub(crate) use fleet::{
    Conflict, FLEET, FleetStatus, describe_hold, describe_takeover, guard_name, guarded_reminder, is_fleet_lock,
};
pub(crate) use ids::{AskId, ClaimId, LaunchId, ReminderId, SessionId, WatcherId};
pub use ids::{RunId, Token};
#[cfg(unix)]
pub(crate) use launch::ResourceLimit;
pub(crate) use launch::{Launch, ProcessAttributes};
pub(crate) use limits::Limits;
pub use limits::LimitsPatch;
pub(crate) use message::{MAX_MESSAGE_BYTES, Message};
pub(crate) use name::{Name, NameIndex, slug};
pub(crate) use process::{BootId, HOLDER_ENV_PREFIX, Liveness, ProcessId};
pub(crate) use report::Report;
pub use request::Registration;
pub(crate) use request::{
    Admission, Caller, EngineInfo, EventQuery, Inbox, LockRequest, Pruned, RunMessage, RunStatus,
};
pub(crate) use rows::titled;
pub use rows::{LastRun, LockRow, Outage, ReminderRow, RunRow, SessionRow, Slot, SourceRow, WatcherRow};
#[cfg(any(target_os = "linux", test))]
pub(crate) use sample::{Connection, OpenFile};
pub(crate) use sample::{IoCounters, ProcessDetails, ProcessUsage};
pub(crate) use schedule::{CronLine, Schedule};
pub use snapshot::{Counts, Snapshot};
pub(crate) use snapshot::{LOCAL, SCHEMA};
pub(crate) use source_event::SourceEvent;
pub(crate) use spec::{Awaiter, Declared, NO_WAKE_BUDGET, ReminderPatch, ReminderSpec, SessionSpec};
pub(crate) use spend::TotalSpend;
pub(crate) use states::{Leftovers, Overlap, ProcessState, WhenCold};
pub use states::{
    LockState, OutageKind, Outcome, Phase, Presence, SessionState, SlotResult, StuckCause, StuckReason, WatcherState,
};
pub(crate) use time::{Awake, Now};
pub use time::{Millis, Span, Timestamp};
pub(crate) use tree::{Activity, ResourceUsage, SampleContext, TreeEvidence};
pub(crate) use update::{Change, RowKind, Update};
pub(crate) use why::Certainty;
pub(crate) use zone::Zone;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
