//! Enums for states and outcomes. Each variant's string is defined once here, for both JSON and display.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares an enum whose variants serialize and print as the given strings.
macro_rules! string_enum {
    ($(#[$attribute:meta])* $visibility:vis enum $name:ident {
        $($(#[$variant_attribute:meta])* $variant:ident = $text:literal,)+
    }) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[non_exhaustive]
        $visibility enum $name {
            $($(#[$variant_attribute])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            #[allow(dead_code, reason = "not every enum is listed somewhere")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in JSON and on screen.
            $visibility fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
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
pub(super) use string_enum;

string_enum! {
    /// What a session is doing. States that need attention sort first.
    #[derive(Default)]
    pub enum SessionState {
        /// It has a run with a [`StuckReason`].
        Stuck = "stuck",
        /// It has a healthy run: working, or waiting for a person or a lock.
        Live = "live",
        /// It has no run.
        #[default]
        Cold = "cold",
        /// It was archived.
        Archived = "archived",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// Whether a process has an agent CLI's session open.
    pub enum Presence {
        /// One has.
        Open = "open",
        /// One has, and a command that the agent started runs in the background.
        Background = "background",
        /// None has.
        Closed = "closed",
        /// It can't be told.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// How another system's gateway has failed.
    pub enum OutageKind {
        /// Its process is gone, and it was not stopped cleanly.
        Down = "down",
        /// Its process is there, and does not answer.
        Wedged = "wedged",
        /// A kind from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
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
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// What a `silent` or `looping` run is doing instead of making progress.
    pub enum StuckCause {
        /// Its process tree shows no activity.
        Idle = "idle",
        /// It shows no activity because a signal has stopped it.
        Stopped = "stopped",
        /// Its agent's turn ended in an API error, and the session stays open.
        GaveUp = "gave_up",
        /// Its agent keeps repeating the same tool calls.
        SameCalls = "same_calls",
        /// It prints or logs only errors that it has printed before.
        SameErrors = "same_errors",
        /// Its agent only retries the model's API.
        ApiRetries = "api_retries",
        /// Its agent is inside a tool call or a background task.
        InTool = "in_tool",
        /// Its processes compute or move data, so it may be working.
        Busy = "busy",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// What a process is doing at one moment.
    #[derive(Default)]
    pub(crate) enum ProcessState {
        Running = "running",
        Sleeping = "sleeping",
        /// In a wait that no signal interrupts, usually for a disk.
        Blocked = "blocked",
        /// Stopped by a signal or a debugger.
        Stopped = "stopped",
        #[default]
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// What happens to processes that outlive a run's command.
    #[derive(Default)]
    pub(crate) enum Leftovers {
        #[default]
        End = "end",
        Keep = "keep",
    }
}

string_enum! {
    /// The lifecycle phase of a run.
    #[derive(Default)]
    pub enum Phase {
        /// It waits for its locks or for a retry's back-off, and has no process yet.
        Queued = "queued",
        /// It is recorded, and its process is being started.
        Starting = "starting",
        /// It is running.
        #[default]
        Active = "active",
        /// It was told to stop, and its exit is not yet confirmed.
        Stopping = "stopping",
        /// It is over, and its locks and guard are free.
        Ended = "ended",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// How a run ended.
    pub enum Outcome {
        /// It exited with 0, or reported success.
        Succeeded = "succeeded",
        /// It exited with another code, reported a failure, or could not start.
        Failed = "failed",
        /// An operator ended it, its session was archived, or a reminder's fire replaced it.
        Terminated = "terminated",
        /// One of its limits ended it.
        TimedOut = "timed_out",
        /// It vanished with no recorded exit.
        Lost = "lost",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// The state of a lock. The first that applies is shown.
    #[derive(Default)]
    pub enum LockState {
        /// Its file can't be read.
        Unreadable = "unreadable",
        /// The box that holds it is silent, so nothing is known of its holder.
        Unreachable = "unreachable",
        /// Its owner, process or run, is gone.
        Orphaned = "orphaned",
        /// It is held past maxHold.
        Overdue = "overdue",
        /// It is held within maxHold.
        #[default]
        Held = "held",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// The state of a watcher. States that need attention sort first.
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
        /// It is alive, but has stopped delivering the messages that wait.
        Blocked = "blocked",
        /// It is alive and current.
        #[default]
        Armed = "armed",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// What became of one slot of a reminder's schedule.
    pub enum SlotResult {
        /// It started a run that has not ended.
        Running = "running",
        /// Its run succeeded, or its message was delivered.
        Succeeded = "succeeded",
        /// An operator ended its run.
        Terminated = "terminated",
        /// Its run ended in any other way.
        Failed = "failed",
        /// A run blocked it.
        Skipped = "skipped",
        /// It could not be fired in time.
        Missed = "missed",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

string_enum! {
    /// What a fire does when a run blocks it.
    #[derive(Default)]
    pub(crate) enum Overlap {
        #[default]
        Skip = "skip",
        Queue = "queue",
        Replace = "replace",
    }
}

string_enum! {
    /// What a fire does when the session that it targets has no run.
    #[derive(Default)]
    pub(crate) enum WhenCold {
        #[default]
        Wake = "wake",
        Hold = "hold",
    }
}
