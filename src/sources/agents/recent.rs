//! Lists the files that were written lately, without looking at thousands of old ones each time.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::model::{Millis, Result, Timestamp};
use crate::os;
use crate::sources::support::files::{Stamp, unreadable};
use crate::sources::support::warnings::Warnings;

/// A write to an existing file does not change its folder's time, so every folder is listed again this often.
const MAX_AGE: Millis = Millis::secs(60);
/// A folder's time is coarse, so it may not show a change that came this soon after another.
const TIME_RESOLUTION: Millis = Millis::secs(1);

#[derive(Default)]
pub(super) struct RecentFiles(HashMap<PathBuf, Listing>);

struct Listing {
    stamp: Stamp,
    listed_at: Timestamp,
    since: Timestamp,
    /// At the last level, the recent files with their times. Above it, every entry.
    entries: Vec<(PathBuf, Timestamp)>,
}

impl RecentFiles {
    /// The files that are `depth` folders below `folder` and were written after `since`, with the time of that write.
    pub fn list(
        &mut self,
        folder: &Path,
        depth: usize,
        since: Timestamp,
        warnings: &mut Warnings,
    ) -> Vec<(PathBuf, Timestamp)> {
        let entries = warnings.ok_or_warn(self.entries(folder, depth == 0, since)).unwrap_or_default();
        match depth {
            0 => entries.into_iter().filter(|(_, modified)| *modified > since).collect(),
            _ => entries.iter().flat_map(|(path, _)| self.list(path, depth - 1, since, warnings)).collect(),
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn entries(&mut self, folder: &Path, is_last: bool, since: Timestamp) -> Result<Vec<(PathBuf, Timestamp)>> {
        let Some(stamp) = Stamp::of(folder)? else { return Ok(Vec::new()) };
        let now = os::wall();
        let is_current = |listing: &&Listing| {
            listing.stamp == stamp
                && listing.since <= since
                && (listing.listed_at..listing.listed_at + MAX_AGE).contains(&now)
                && listing.listed_at > stamp.modified() + TIME_RESOLUTION
        };
        if let Some(listing) = self.0.get(folder).filter(is_current) {
            return Ok(listing.entries.clone());
        }
        let listed = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotADirectory => return Ok(Vec::new()),
            listed => listed.map_err(|cause| unreadable(folder, cause))?,
        };
        let entry = |entry: fs::DirEntry| {
            if !is_last {
                return entry.file_type().is_ok_and(|kind| !kind.is_file()).then(|| (entry.path(), now));
            }
            entry.file_type().ok().filter(|kind| !kind.is_dir())?;
            let modified = chrono::DateTime::<chrono::Utc>::from(entry.metadata().ok()?.modified().ok()?).into();
            (modified > since).then(|| (entry.path(), modified))
        };
        let entries: Vec<_> = listed.flatten().filter_map(entry).collect();
        self.0.insert(folder.to_owned(), Listing { stamp, listed_at: now, since, entries: entries.clone() });
        Ok(entries)
    }
}
