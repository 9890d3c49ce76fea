//! Reading input of unknown size.

use std::io::{self, Read};

/// All of the input, or `None` as soon as it turns out to have more than `max_bytes`.
pub(crate) fn read_at_most(input: impl Read, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = input.take(max_bytes + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= max_bytes).then_some(bytes))
}
