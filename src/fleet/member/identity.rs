//! What tells this box from another of the same name, and this boot of it from a copy.

use std::io::ErrorKind;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::fleet::database::random_id;
use crate::model::{Error, Result};
use crate::os::{self, Home};

#[derive(Default, Serialize, Deserialize)]
pub(in crate::fleet) struct Identity {
    pub secret: String,
    /// Whether the database last named this box to send the alerts. It must be known while the database is down.
    pub sends_alerts: bool,
    /// The same for every engine of this home until the machine restarts. The home's lock admits one at a time.
    #[serde(skip)]
    pub boot: String,
}

fn file(home: &Home) -> PathBuf {
    home.path().join("fleet.json")
}

fn boot(home: &Home) -> String {
    let folder = home.path().metadata().ok().map(|folder| os::inode(&folder));
    let facts = format!("{} {:?} {folder:?}", os::boot().0, os::own_namespace());
    BASE64_STANDARD.encode(Sha256::digest(facts))
}

impl Identity {
    /// `None` if the home has never been in a fleet.
    pub fn read(home: &Home) -> Result<Option<Self>> {
        let file = file(home);
        let stored = match std::fs::read(&file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Error::context(format!("can't read {}", file.display())))?,
        };
        let stored: Self = serde_json::from_slice(&stored).map_err(|_| {
            Error::failed(format!(
                "{} is damaged; remove it, and run `unstuck fleet forget` for this box",
                file.display()
            ))
        })?;
        Ok(Some(Self { boot: boot(home), ..stored }))
    }

    pub fn read_or_make(home: &Home) -> Result<Self> {
        if let Some(stored) = Self::read(home)? {
            return Ok(stored);
        }
        // No other box knows of this one until it is let in, so until then it tells of its own trouble.
        let made = Self { secret: random_id()?, sends_alerts: true, boot: boot(home) };
        made.save(home).map(|()| made)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        let file = file(home);
        let json = serde_json::to_vec(self).map_err(Error::failed)?;
        os::replace_file(&file, &json).map_err(Error::context(format!("can't write {}", file.display())))
    }
}
