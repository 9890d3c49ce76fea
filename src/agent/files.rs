//! Helpers for reading an agent's folders. What can't be read is treated as absent.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::model::{Millis, Timestamp};
use crate::os;

/// Some file systems round modification times to whole seconds.
const MTIME_LAG: Millis = Millis::secs(1);

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The `.jsonl` files in a folder, and in those below it down to `depth`.
pub(super) fn transcripts_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let found = |path: PathBuf| match depth {
        _ if path.extension().is_some_and(|extension| extension == "jsonl") => vec![path],
        ..=1 => Vec::new(),
        _ => transcripts_in(&path, depth - 1),
    };
    entries(folder).flat_map(found).collect()
}

pub(super) fn is_written_since(file: &Path, since: Timestamp) -> bool {
    let age = std::fs::metadata(file).and_then(|file| file.modified()).ok().map(|at| at.duration_since(UNIX_EPOCH));
    age.and_then(Result::ok).is_some_and(|age| Timestamp::default() + Millis::from(age) + MTIME_LAG >= since)
}

pub(super) fn head(file: &Path, max_bytes: u64) -> Option<String> {
    text_of(os::open_without_waiting(file).ok()?, max_bytes)
}

pub(super) fn tail(file: &Path, max_bytes: u64) -> Option<String> {
    let mut file = os::open_without_waiting(file).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(max_bytes))).ok()?;
    text_of(file, max_bytes)
}

fn text_of(file: impl Read, max_bytes: u64) -> Option<String> {
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
