//! The SQLite file that holds everything which must survive a crash.

mod commit;
mod copy;
mod history;
mod load;
mod open;
mod restore;
mod retention;
#[cfg(test)]
mod tests;

use rusqlite::Connection;

pub(crate) use commit::StoredAnswer;
pub(crate) use copy::verify_copy;
pub(crate) use open::{Opened, back_up, verify};
pub(crate) use retention::Sweep;

use crate::model::Error;

pub(crate) struct Store {
    db: Connection,
    /// `None` for a reader, and while the copy can't be kept current.
    copy: Option<Connection>,
}

/// Damage has its own variant because it is permanent, unlike a full disk.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Other(String),
}

type Result<T> = std::result::Result<T, StoreError>;

impl StoreError {
    pub fn with_advice(&self) -> String {
        match self {
            Self::Damaged(cause) => format!("{cause}; `unstuck restart` restores it from its copy"),
            Self::Other(cause) => cause.clone(),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match cause.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::Damaged(cause.to_string()),
            _ => Self::Other(cause.to_string()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(cause: serde_json::Error) -> Self {
        // The parser's own message could quote a stored environment value.
        Self::Damaged(format!("a record can't be read, at its byte {}", cause.column()))
    }
}

impl From<StoreError> for Error {
    fn from(cause: StoreError) -> Self {
        match cause {
            StoreError::Damaged(_) => Self::failed(format!("the store is damaged: {cause}")),
            StoreError::Other(_) => Self::failed(format!("the store failed: {cause}")),
        }
    }
}

/// SQLite's integers are signed. No counter gets near `i64::MAX`.
fn key(id: u64) -> i64 {
    i64::try_from(id).unwrap_or(i64::MAX)
}
