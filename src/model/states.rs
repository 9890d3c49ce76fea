//! The closed vocabularies. Each word is spelled here once, for JSON and for people alike.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares an enum whose variants serialize and print as the given words.
macro_rules! words {
    ($(#[$about:meta])* $visibility:vis enum $name:ident {
        $($(#[$note:meta])* $variant:ident = $word:literal,)+
    }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[non_exhaustive]
        $visibility enum $name {
            $($(#[$note])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            #[allow(dead_code, reason = "not every vocabulary is listed somewhere")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word for it in JSON and on screen.
            $visibility fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(super) use words;

words! {
    /// What a session is doing. What needs attention orders first.
    #[derive(Default)]
    pub enum SessionState {
        /// It has a run with a [`StuckReason`].
        Stuck = "stuck",
        /// It has a healthy run: working, or waiting for a person or a lock.
        Live = "live",
        /// It has no run.
        #[default]
        Cold = "cold",
        /// It was put away.
        Archived = "archived",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// Why a run is stuck. Where several apply, the first is shown.
    pub enum StuckReason {
        /// It was sent KILL and is still there.
        Unkillable = "unkillable",
        /// It reported its result and did not exit.
        Finished = "finished",
        /// It shows no sign of life.
        Silent = "silent",
        /// It only repeats errors.
        Looping = "looping",
        /// It holds a lock past maxHold.
        LockOverdue = "lock_overdue",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// What a `silent` or `looping` run is doing instead of making progress.
    pub enum StuckCause {
        /// Nothing in its process tree moves.
        Idle = "idle",
        /// Nothing moves, and a signal has stopped it.
        Stopped = "stopped",
        /// Its agent's turn ended in an API error, and the session stays open.
        GaveUp = "gave_up",
        /// Its agent makes tool calls that bring nothing new.
        SameCalls = "same_calls",
        /// It prints or logs only errors that it has printed before.
        SameErrors = "same_errors",
        /// Its agent only retries the model's API.
        ApiRetries = "api_retries",
        /// Its agent is inside a tool call or a background task.
        InTool = "in_tool",
        /// Its processes compute or move data, so it may be working.
        Busy = "busy",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// What a process is doing at one moment.
    #[derive(Default)]
    pub(crate) enum ProcessState {
        Running = "running",
        Sleeping = "sleeping",
        /// In a wait that no signal interrupts, usually for a disk.
        Blocked = "blocked",
        /// By a signal or a debugger.
        Stopped = "stopped",
        #[default]
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// What happens to processes that outlive a run's command.
    #[derive(Default)]
    pub(crate) enum Leftovers {
        #[default]
        End = "end",
        Keep = "keep",
    }
}

words! {
    /// How far a run has come.
    #[derive(Default)]
    pub enum Phase {
        /// It waits for its locks or for a retry's back-off, and has no process yet.
        Queued = "queued",
        /// It is recorded, and its process is being started.
        Starting = "starting",
        /// It is running.
        #[default]
        Active = "active",
        /// It was told to stop, and is not yet seen to be gone.
        Stopping = "stopping",
        /// It is over, and its locks and guard are free.
        Ended = "ended",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// How a run ended.
    pub enum Outcome {
        /// It exited with 0, or reported success.
        Succeeded = "succeeded",
        /// It exited with another code, reported a failure, or could not start.
        Failed = "failed",
        /// An operator, an archive or a replacing fire ended it.
        Terminated = "terminated",
        /// One of its limits ended it.
        TimedOut = "timed_out",
        /// It vanished with no recorded exit.
        Lost = "lost",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// The state of a lock. The first that applies is shown.
    #[derive(Default)]
    pub enum LockState {
        /// Its file can't be read.
        Unreadable = "unreadable",
        /// Its owner, process or run, is gone.
        Orphaned = "orphaned",
        /// It is held past maxHold.
        Overdue = "overdue",
        /// It is held within maxHold.
        #[default]
        Held = "held",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// The state of a watcher. What needs attention orders first.
    #[derive(Default)]
    pub enum WatcherState {
        /// There should be one and there is none.
        Missing = "missing",
        /// Another watcher serves the same session.
        Duplicate = "duplicate",
        /// Its owner is dead.
        Orphan = "orphan",
        /// It listens under a name that no longer exists.
        Stale = "stale",
        /// It is alive and current.
        #[default]
        Armed = "armed",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// What became of one slot of a reminder's schedule.
    pub enum SlotResult {
        /// It started a run that has not ended.
        Running = "running",
        /// Its run succeeded, or its message was delivered.
        Succeeded = "succeeded",
        /// Its run ended in any other way.
        Failed = "failed",
        /// A run was in the way.
        Skipped = "skipped",
        /// Nothing could fire it in time.
        Missed = "missed",
        /// A word from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// What a fire does when a run is in its way.
    #[derive(Default)]
    pub(crate) enum Overlap {
        #[default]
        Skip = "skip",
        Queue = "queue",
        Replace = "replace",
    }
}

words! {
    /// What a fire does when the session that it targets has no run.
    #[derive(Default)]
    pub(crate) enum WhenCold {
        #[default]
        Wake = "wake",
        Hold = "hold",
    }
}
