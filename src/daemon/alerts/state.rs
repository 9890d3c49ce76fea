//! `alerts.json`: the open incidents and the undelivered notices, which outlive the engine.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::incidents::Incidents;
use super::mutes::Mutes;
use super::notice::DigestCounts;
use super::outbox::Outbox;
use super::verdicts::Verdicts;
use crate::os;
use crate::os::Home;

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    version: u32,
    pub incidents: Incidents,
    pub outbox: Outbox,
    /// The counts for the next digest. `None` unless a digest is configured.
    pub tally: Option<DigestCounts>,
    #[serde(default)]
    pub mutes: Mutes,
    #[serde(default)]
    pub verdicts: Verdicts,
}

impl Default for State {
    fn default() -> Self {
        Self {
            version: VERSION,
            incidents: Incidents::default(),
            outbox: Outbox::default(),
            tally: None,
            mutes: Mutes::default(),
            verdicts: Verdicts::default(),
        }
    }
}

impl State {
    /// A file that can't be used is moved aside: alerting twice for an incident is better than not alerting.
    pub fn load(home: &Home) -> Self {
        match Self::read(home) {
            Ok(state) => return state,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => {
                let backup = file(home).with_extension("json.unusable");
                tracing::warn!("can't use {}, so it becomes {}: {cause}", file(home).display(), backup.display());
                let _ = std::fs::rename(file(home), backup);
            }
        }
        Self::default()
    }

    fn read(home: &Home) -> io::Result<Self> {
        let state: Self = serde_json::from_slice(&std::fs::read(file(home))?)?;
        if state.version > VERSION {
            return Err(io::Error::other("a later version wrote it"));
        }
        Ok(state)
    }

    pub fn save(&self, home: &Home) -> io::Result<()> {
        os::replace_file(&file(home), &serde_json::to_vec(self)?)
    }
}

/// A line for each destination that the engine's latest try did not reach.
pub(crate) fn delivery_problems(home: &Home) -> Vec<String> {
    State::read(home).map(|state| state.outbox.problems().collect()).unwrap_or_default()
}

fn file(home: &Home) -> PathBuf {
    home.path().join("alerts.json")
}
