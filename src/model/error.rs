//! The one error type: a kind that programs match on, and a message that names the cause.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something was not done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The class of the failure.
    pub kind: ErrorKind,
    /// The cause, for a person.
    #[serde(rename = "error")]
    pub message: String,
}

/// The class of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is malformed.
    Invalid,
    /// No such session, run, lock or reminder.
    NotFound,
    /// Well formed, but the present state does not allow it.
    Refused,
    /// A size or a count is over a documented limit.
    TooLarge,
    /// The caller does not have permission.
    Forbidden,
    /// The engine or a source can't be reached.
    Unavailable,
    /// It was tried and did not work.
    #[serde(other)]
    Failed,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn too_large(message: impl Display) -> Self {
        Self::new(ErrorKind::TooLarge, message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(ErrorKind::Forbidden, message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// For `map_err`: makes an error that reads `{what}: {cause}`.
    pub(crate) fn context<E: Display>(what: impl Display) -> impl FnOnce(E) -> Self {
        move |cause| Self::failed(format!("{what}: {cause}"))
    }
}
