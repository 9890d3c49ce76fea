//! A message in a session's inbox.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Timestamp;

pub(crate) const MAX_MESSAGE_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Message {
    /// Counts up from one within its session.
    pub seq: u64,
    pub at: Timestamp,
    pub from: String,
    pub text: String,
}
