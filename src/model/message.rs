//! A message in a session's inbox.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, Timestamp};

pub(crate) const MAX_MESSAGE_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Message {
    /// Counts up from one within its session.
    pub seq: u64,
    pub at: Timestamp,
    pub from: String,
    pub text: String,
}

impl Message {
    pub fn check(text: &str) -> Result<()> {
        if text.len() > MAX_MESSAGE_BYTES {
            Err(Error::too_large(format!("the message has {} bytes, and the limit is {MAX_MESSAGE_BYTES}", text.len())))
        } else if text.trim().is_empty() {
            Err(Error::invalid("the message is empty"))
        } else if text.contains('\0') {
            Err(Error::invalid("the message has a NUL byte"))
        } else {
            Ok(())
        }
    }
}
