//! The files in which the gateway reports on itself.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::process::Recorded;
use crate::model::{ErrorKind, Millis, Timestamp};
use crate::os;
use crate::sources::support::files;
use crate::sources::support::strings::one_line;
use crate::sources::support::warnings::Warnings;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// `gateway.pid`, `gateway.lock` or `gateway_state.json`.
#[derive(Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub process: Recorded,
    #[serde(default)]
    pub argv: Vec<String>,
    pub gateway_state: Option<String>,
    pub exit_reason: Option<String>,
    #[serde(default)]
    pub restart_requested: bool,
    pub updated_at: Option<String>,
    #[serde(default)]
    platforms: BTreeMap<String, Platform>,
}

#[derive(Deserialize)]
struct Platform {
    state: Option<String>,
    error_message: Option<String>,
}

#[derive(Deserialize)]
pub struct Heartbeat {
    pub pid: u32,
    pub updated_at: Timestamp,
    monotonic: Option<f64>,
    pub start_time: Option<f64>,
}

pub struct Files {
    pub pid: Option<Record>,
    pub status: Option<Record>,
    pub lock: Option<Record>,
    pub heartbeat: Option<Heartbeat>,
}

impl Files {
    pub fn read(home: &Path, warnings: &mut Warnings) -> Self {
        Self {
            pid: optional(&home.join("gateway.pid"), warnings),
            status: optional(&home.join("gateway_state.json"), warnings),
            // This one is written in place, so it may be empty.
            lock: files::json(&home.join("gateway.lock"), MAX_FILE_BYTES).ok(),
            heartbeat: optional(&home.join("state/gateway.heartbeat"), warnings),
        }
    }
}

fn optional<T: DeserializeOwned>(path: &Path, warnings: &mut Warnings) -> Option<T> {
    match files::json(path, MAX_FILE_BYTES) {
        Err(error) if error.kind == ErrorKind::NotFound => None,
        read => warnings.ok_or_warn(read),
    }
}

impl Record {
    /// A gateway that stops by itself, or for a restart, gives a reason.
    pub fn was_told_to_stop(&self) -> bool {
        self.gateway_state.as_deref() == Some("stopped") && self.exit_reason.is_none() && !self.restart_requested
    }

    pub fn failed_platforms(&self) -> impl Iterator<Item = String> {
        let failed = self.platforms.iter().filter(|(_, platform)| platform.state.as_deref() == Some("fatal"));
        failed.map(|(name, platform)| {
            let why = platform.error_message.as_deref().unwrap_or("no cause is recorded");
            one_line(&format!("its gateway has given up on {name}: {why}"))
        })
    }
}

impl Heartbeat {
    /// The smaller of its ages by both clocks, so that a suspend or a step of the clock does not look like a hang.
    pub fn age(&self, now: Timestamp) -> Millis {
        let awake = self.monotonic.and_then(|seconds| os::awake().0.checked_sub((seconds * 1000.0) as u64));
        now.since(self.updated_at).min(Millis(awake.unwrap_or(u64::MAX)))
    }
}
