//! Replaces a file in one step.

use std::io::{self, Write};
use std::path::Path;

/// Writes an owner-only file, so that a reader or a crash finds the old content or the new, never a part.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
