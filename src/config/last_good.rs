//! The copy of the last good config that the engine keeps in its home.

use std::fmt;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Config;
use crate::os;
use crate::os::Home;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastGood {
    /// Where it was read, since its relative paths start there.
    pub(super) path: PathBuf,
    /// The latest text that was valid TOML.
    pub(super) text: String,
    /// The latest text with no mistake in `[defaults]`, `[retention]`, `[alerts]` or `[listen]`.
    pub(super) sound: Option<String>,
}

impl LastGood {
    pub(super) fn read(home: &Home) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(file(home)).ok()?).ok()
    }
}

impl fmt::Debug for LastGood {
    /// The text may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastGood").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Saves the config for `load` to fall back on. Only the engine calls it. A failure is logged.
pub(crate) fn save_last_good(home: &Home, config: &Config) {
    if config.broken || LastGood::read(home) == config.last_good {
        return;
    }
    let written = match &config.last_good {
        Some(last_good) => {
            serde_json::to_vec(last_good).map_err(io::Error::from).and_then(|json| os::replace_file(&file(home), &json))
        }
        // The file was removed on purpose, so a later broken one must not bring it back.
        None => std::fs::remove_file(file(home)),
    };
    if let Err(cause) = written {
        tracing::warn!("can't keep a copy of the config: {cause}");
    }
}

fn file(home: &Home) -> PathBuf {
    home.path().join("config.last-good.json")
}
