//! What the host said, or why it said nothing.

use std::collections::HashSet;

use crate::model::{Error, Result, Timestamp};

/// The result of querying the host.
pub(super) enum HostStatus {
    Answering(SessionList),
    /// Nothing listens.
    Absent(Error),
    /// The host at this address serves another folder's sessions.
    Foreign(Error),
    /// Something takes the connection and does not answer.
    Silent {
        error: Error,
        address: String,
        answered_at: Option<Timestamp>,
        is_ours: bool,
    },
    /// Something listens and may be this folder's host, but querying it failed.
    Unusable(Error),
}

impl HostStatus {
    /// Its sessions, or why no action can reach it.
    pub fn reachable(&self) -> Result<&SessionList> {
        match self {
            Self::Answering(session_list) => Ok(session_list),
            Self::Absent(error) => {
                Err(Error::unavailable(format!("{error}; start the host, or give this source its URL")))
            }
            Self::Silent { error, .. } => Err(Error::unavailable(format!("{error}; restart it if that goes on"))),
            Self::Foreign(error) | Self::Unusable(error) => Err(error.clone()),
        }
    }
}

/// What the host is doing with its sessions.
#[derive(Default)]
pub(super) struct SessionList {
    pub first_generation: bool,
    pub running: HashSet<String>,
    /// The sessions that the host has in memory, whose timers are armed. `None` if the host did not report them.
    pub resident: Option<HashSet<String>>,
    pub attached: Option<u64>,
    pub listed_at: Timestamp,
    pub announced_at: Timestamp,
}
