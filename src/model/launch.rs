//! What to start: a command, where, and with which environment.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result};

/// Stored in a file that only its owner can read. The values of `env` appear in no listing, reply, log or export.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Launch {
    /// The program and its arguments. They are not passed through a shell.
    pub command: Vec<String>,
    /// An absolute path.
    pub cwd: String,
    /// The whole environment; nothing is inherited from the engine.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// If not given, the command gets the engine's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Box<ProcessAttributes>>,
}

/// What a child inherits from its parent, besides the directory and the environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ProcessAttributes {
    pub umask: u16,
    pub nice: i32,
    /// By the names that `prlimit` uses, such as `nofile`.
    pub limits: BTreeMap<String, ResourceLimit>,
}

/// `None` is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ResourceLimit {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soft: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hard: Option<u64>,
}

impl Launch {
    pub fn check(&self) -> Result<()> {
        if self.command.first().is_none_or(String::is_empty) {
            return Err(Error::invalid("the command is empty"));
        }
        let env = self.env.iter().flat_map(|(key, value)| [key, value]);
        if self.command.iter().chain([&self.cwd]).chain(env).any(|text| text.contains('\0')) {
            return Err(Error::invalid("the command, its directory or its environment has a NUL byte"));
        }
        if !std::path::Path::new(&self.cwd).is_absolute() {
            return Err(Error::invalid(format!("the directory {:?} is not an absolute path", self.cwd)));
        }
        Ok(())
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("command", &self.command).field("cwd", &self.cwd).finish_non_exhaustive()
    }
}
