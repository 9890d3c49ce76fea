//! `repairs.json`: the repairs that were begun on one source. It outlives the engine, so none is begun twice.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::trouble::{Rule, TroubleId};
use crate::model::Timestamp;
use crate::os;

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ledger {
    version: u32,
    pub attempts: Vec<Attempt>,
    /// Whether the operator has been told that the budget is spent.
    pub is_stopped: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub at: Timestamp,
    pub trouble: TroubleId,
    pub rule: Rule,
    pub target: Option<String>,
    pub dry_run: bool,
    /// Nothing was done after all, so it does not count against the budget.
    pub is_cancelled: bool,
    /// Whether the trouble has since been seen to be over.
    pub is_over: bool,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { version: VERSION, attempts: Vec::new(), is_stopped: false }
    }
}

impl Ledger {
    pub fn load(file: &Path) -> io::Result<Self> {
        let ledger: Self = match std::fs::read(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Self::default(),
            content => serde_json::from_slice(&content?)?,
        };
        if ledger.version > VERSION { Err(io::Error::other("a later version wrote it")) } else { Ok(ledger) }
    }

    pub fn mark_cancelled(&mut self, trouble: &TroubleId) {
        self.attempts.iter_mut().rfind(|it| it.trouble == *trouble).into_iter().for_each(|it| it.is_cancelled = true);
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        file.parent().map(std::fs::create_dir_all).transpose()?;
        os::replace_file(file, &serde_json::to_vec(self)?)
    }
}
