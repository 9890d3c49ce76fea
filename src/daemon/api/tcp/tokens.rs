//! The bearer tokens of a home: an owner-only file for each, which holds its hash.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::{Error, Result, Timestamp};
use crate::os;
use crate::os::Home;

/// Lets secret scanners recognize a leaked token.
const PREFIX: &str = "unstuck_";
const MAX_NAME_LENGTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    Operator,
    /// Also the fallback for an access level that a later version wrote.
    #[serde(other)]
    ReadOnly,
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::ReadOnly => "read-only",
        }
    }
}

/// The parts of a token that are not secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TokenInfo {
    pub name: String,
    pub access: Access,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StoredToken {
    #[serde(flatten)]
    pub info: TokenInfo,
    sha256: String,
}

/// Nothing is cached, so a change is in force at once, with or without an engine.
#[derive(Clone)]
pub(crate) struct Tokens(PathBuf);

impl Tokens {
    pub fn of(home: &Home) -> Self {
        Self(home.path().join("tokens"))
    }

    /// Returns the secret, which is not stored.
    pub fn add(&self, name: &str, access: Access) -> Result<String> {
        let file = self.file(name)?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(Error::context("can't make a token"))?;
        let secret = format!("{PREFIX}{}", BASE64.encode(random));
        let info = TokenInfo { name: name.to_owned(), access, created_at: os::wall() };
        let write = || {
            os::create_private_dir(&self.0)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(&serde_json::to_vec(&StoredToken { info, sha256: hash(&secret) })?)?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&file).map_err(|failure| failure.error)
        };
        match write() {
            Ok(_) => Ok(secret),
            Err(_) if file.exists() => {
                Err(Error::refused(format!("a token is named {name} already; `unstuck token rm {name}` removes it")))
            }
            Err(cause) => Err(Error::context(format!("can't write {}", file.display()))(cause)),
        }
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        std::fs::remove_file(self.file(name)?).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::not_found(format!("no token is named {name}")),
            _ => Error::failed(format!("can't remove the token {name}: {cause}")),
        })
    }

    /// The tokens sorted by name, with an error in place of each that is damaged.
    pub fn list(&self) -> Result<Vec<Result<TokenInfo>>> {
        Ok(self.files()?.into_iter().map(|file| read(file).map(|stored| stored.info)).collect())
    }

    pub(super) fn find(&self, secret: &str) -> Result<Option<StoredToken>> {
        // Only hashes are compared, so the timing reveals nothing about a secret.
        let wanted = hash(secret);
        Ok(self.files()?.into_iter().flat_map(read).find(|stored| stored.sha256 == wanted))
    }

    pub(super) fn still_has(&self, token: &StoredToken) -> bool {
        self.file(&token.info.name).and_then(read).is_ok_and(|stored| stored == *token)
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let entries = match std::fs::read_dir(&self.0) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(Error::context("can't read the tokens"))?,
        };
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();
        Ok(files)
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c));
        if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME_LENGTH {
            return Err(Error::invalid(format!(
                "a token's name has up to {MAX_NAME_LENGTH} letters, digits and - _ . @, and starts with a letter or digit"
            )));
        }
        Ok(self.0.join(format!("{name}.json")))
    }
}

fn read(file: PathBuf) -> Result<StoredToken> {
    let unusable = || format!("{} lets nobody in", file.display());
    let bytes = std::fs::read(&file).map_err(Error::context(unusable()))?;
    let stored: StoredToken = serde_json::from_slice(&bytes).map_err(Error::context(unusable()))?;
    // A copy of the file under another name must not work, or it would survive the token's removal.
    match file.file_stem().is_some_and(|stem| *stem == *stored.info.name) {
        true => Ok(stored),
        false => Err(Error::failed(format!("{}: it was renamed", unusable()))),
    }
}

/// A secret is 256 random bits, so it needs neither a salt nor a slow hash.
fn hash(secret: &str) -> String {
    BASE64.encode(Sha256::digest(secret))
}
