//! String helpers for text from other systems.

use sha2::{Digest, Sha256};

use crate::model::text;

const MAX_TEXT_COLUMNS: usize = 300;

/// Sanitizes and truncates text to one short line for a row.
pub fn one_line(untrusted: &str) -> String {
    let start = &untrusted[..untrusted.floor_char_boundary(4 * MAX_TEXT_COLUMNS)];
    text::fit(text::sanitize(start).trim(), MAX_TEXT_COLUMNS).into_owned()
}

/// The first `bytes` bytes of the SHA-256 of `data`, in hexadecimal.
pub fn digest(data: impl AsRef<[u8]>, bytes: usize) -> String {
    Sha256::digest(data).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
