//! `engine.json`, which describes the home's engine. A stop removes it, so with no engine it shows a crash.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{Millis, ProcessId, Timestamp};
use crate::os::{self, Home};

/// An engine that crashes sooner than this after its start continues the run of crashes before it.
const STABLE_AFTER: Millis = Millis::secs(60);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EngineRecord {
    pub process: Option<ProcessId>,
    pub started_at: Timestamp,
    /// Whether a command started it, and not a person or a service manager.
    pub is_background: bool,
    /// Those of `serve`.
    pub flags: Vec<String>,
    /// How many engines in a row crashed before it.
    pub crashes: u32,
}

impl EngineRecord {
    /// `None` if there is none, or it is from before a reboot.
    pub fn read(home: &Home) -> Option<Self> {
        let record: Self = serde_json::from_slice(&std::fs::read(file(home)).ok()?).unwrap_or_default();
        record.process.as_ref().is_none_or(|process| process.boot == os::boot()).then_some(record)
    }

    /// On a full disk it leaves an empty file, which still shows a crash.
    pub fn write(&self, home: &Home) {
        if os::replace_file(&file(home), &serde_json::to_vec(self).unwrap_or_default()).is_err() {
            let _ = os::private_file().open(file(home));
        }
    }

    pub fn remove(home: &Home) {
        let _ = std::fs::remove_file(file(home));
    }

    /// How many engines in a row have crashed, now that this one has.
    pub fn crashes_in_a_row(&self) -> u32 {
        if os::wall().since(self.started_at) < STABLE_AFTER { self.crashes.saturating_add(1) } else { 1 }
    }
}

fn file(home: &Home) -> PathBuf {
    home.path().join("engine.json")
}
