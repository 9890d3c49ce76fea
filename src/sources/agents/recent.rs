//! Lists the files that were written lately, without looking at thousands of old ones each time.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use crate::model::{Millis, Result, Timestamp};
use crate::os;
use crate::sources::support::files::{Stamp, unreadable};
use crate::sources::support::warnings::Warnings;

/// A write to an existing file does not change its folder's time, so every folder is listed again this often.
const MAX_AGE: Millis = Millis::secs(60);
/// A folder's time is coarse, so it may not show a change that came this soon after another.
const TIME_RESOLUTION: Millis = Millis::secs(1);
const MAX_THREADS: usize = 4;
const MIN_FOLDERS_PER_THREAD: usize = 8;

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
        let mut entries = vec![(folder.to_owned(), Timestamp::default())];
        for level in (0..=depth).rev() {
            let folders: Vec<_> = entries.drain(..).map(|(folder, _)| folder).collect();
            let mut outdated = Vec::new();
            for folder in folders {
                let Some(Some(stamp)) = warnings.ok_or_warn(Stamp::of(&folder)) else { continue };
                match self.0.get(&folder).filter(|listing| listing.is_current(stamp, since)) {
                    Some(listing) => entries.extend_from_slice(&listing.entries),
                    None => outdated.push((folder, stamp)),
                }
            }
            let read = |(folder, stamp): &(PathBuf, Stamp)| Listing::read(folder, *stamp, level == 0, since);
            let listings = map_in_parallel(&outdated, read);
            for ((folder, _), listing) in outdated.into_iter().zip(listings) {
                let Some(listing) = warnings.ok_or_warn(listing) else { continue };
                entries.extend_from_slice(&listing.entries);
                self.0.insert(folder, listing);
            }
        }
        entries.retain(|(_, modified)| *modified > since);
        entries
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Listing {
    fn read(folder: &Path, stamp: Stamp, is_last: bool, since: Timestamp) -> Result<Self> {
        let now = os::wall();
        let entry = |entry: fs::DirEntry| {
            if !is_last {
                return entry.file_type().is_ok_and(|kind| !kind.is_file()).then(|| (entry.path(), now));
            }
            entry.file_type().ok().filter(|kind| !kind.is_dir())?;
            let modified = chrono::DateTime::<chrono::Utc>::from(entry.metadata().ok()?.modified().ok()?).into();
            (modified > since).then(|| (entry.path(), modified))
        };
        let entries = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotADirectory => Vec::new(),
            listed => listed.map_err(|cause| unreadable(folder, cause))?.flatten().filter_map(entry).collect(),
        };
        Ok(Self { stamp, listed_at: now, since, entries })
    }

    fn is_current(&self, stamp: Stamp, since: Timestamp) -> bool {
        self.stamp == stamp
            && self.since <= since
            && (self.listed_at..self.listed_at + MAX_AGE).contains(&os::wall())
            && self.listed_at > stamp.modified() + TIME_RESOLUTION
    }
}

/// Asking for the time of each file is most of what a listing costs. A part whose thread can't start is done here.
fn map_in_parallel<T: Sync, U: Send>(items: &[T], map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let map_all = |part: &[T]| part.iter().map(&map).collect::<Vec<_>>();
    if items.len() <= MIN_FOLDERS_PER_THREAD {
        return map_all(items);
    }
    thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(MAX_THREADS).max(MIN_FOLDERS_PER_THREAD));
        let started: Vec<_> =
            parts.map(|part| (part, thread::Builder::new().spawn_scoped(scope, || map_all(part)))).collect();
        let results = started.into_iter().map(|(part, thread)| (part, thread.ok().and_then(|it| it.join().ok())));
        results.flat_map(|(part, mapped)| mapped.unwrap_or_else(|| map_all(part))).collect()
    })
}
