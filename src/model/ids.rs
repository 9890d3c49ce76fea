//! Ids. Each kind counts up from one and is never reused.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;

macro_rules! numeric_ids {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident;)+) => {$(
        $(#[$attribute])*
        #[derive(
            Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
        )]
        $visibility struct $name($visibility u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

numeric_ids! {
    pub(crate) SessionId;
    pub(crate) ReminderId;
    /// A stored command with its directory and environment.
    pub(crate) LaunchId;
    /// A place in the queue for locks.
    pub(crate) ClaimId;
    pub(crate) WatcherId;
    /// One request of a box to its fleet for a slot or for locks. It lasts until they are released.
    pub(crate) AskId;
    /// Names one grant of a lock. A later grant has a higher token.
    pub Token;
}

impl From<ClaimId> for AskId {
    fn from(claim: ClaimId) -> Self {
        Self(claim.0)
    }
}

/// Names one run, as in `r812`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "r812")]
pub struct RunId(pub(crate) u64);

impl RunId {
    /// No run has this id. An action uses it to say that the session had no run when the operator looked.
    pub(crate) const NONE: Self = Self(0);
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl FromStr for RunId {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        text.strip_prefix('r')
            .and_then(|digits| digits.parse().ok())
            .map(Self)
            .ok_or_else(|| Error::invalid(format!("{text:?} is not a run id, which looks like r812")))
    }
}

super::text::stored_as_text!(RunId);
