//! Finds each session's log and follows it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::session::{NEWEST_FORMAT, Session};
use crate::model::{Error, Millis, Result, Timestamp, text};
use crate::sources::support::files::{self, Cache, Stamp, unreadable};
use crate::sources::support::tail::Tail;
use crate::sources::support::warnings::Warnings;

/// For this long after a change, a log with an incomplete end is assumed to be still being written.
const WRITE_GRACE: Millis = Millis::secs(2);

pub(super) struct Log {
    pub path: PathBuf,
    pub session: Session,
    /// Why some or all of it could not be read.
    pub error: Option<Error>,
    /// It ends in part of an event, as when its host was killed. DeepSeek Harness drops that part too.
    pub is_torn: bool,
    tail: Tail,
    stamp: Option<Stamp>,
}

impl Log {
    fn new(path: PathBuf, id: String) -> Self {
        Self { path, session: Session::named(id), error: None, is_torn: false, tail: Tail::default(), stamp: None }
    }

    fn read(&mut self, now: Timestamp) -> Result<()> {
        let stamp = Stamp::of(&self.path)?.ok_or_else(|| unreadable(&self.path, "it is gone"))?;
        if self.tail.is_replaced(stamp) {
            *self = Self::new(self.path.clone(), self.session.id.clone());
        }
        self.stamp = Some(stamp);
        self.tail.read(&self.path, stamp, |line| self.session.apply_line(line))?;
        let is_being_written = now.since(stamp.modified()) < WRITE_GRACE && now >= stamp.modified();
        self.is_torn = self.tail.has_partial_end() && !is_being_written;
        let cause = match &self.session {
            Session { header, .. } if header.version > NEWEST_FORMAT => {
                format!("its format is version {}, and the newest known is {NEWEST_FORMAT}", header.version)
            }
            Session { bad_lines: bad @ 1.., .. } => format!("{} of it can't be parsed", text::count(bad, "line")),
            _ if stamp.size == 0 && !is_being_written => "it is empty".to_owned(),
            _ => return Ok(()),
        };
        Err(unreadable(&self.path, cause))
    }
}

/// Every session's log, by the name of its folder.
#[derive(Default)]
pub(super) struct Logs {
    logs: BTreeMap<PathBuf, Log>,
    /// Folder listings, cached until the folder changes.
    listings: Cache<Vec<PathBuf>>,
}

impl Logs {
    /// Returns whether anything changed.
    pub fn read(&mut self, home: &Path, now: Timestamp, warnings: &mut Warnings) -> bool {
        let mut before = std::mem::take(&mut self.logs);
        let mut changed = false;
        for project in self.list(&home.join("sessions"), now, warnings) {
            for folder in self.list(&project, now, warnings) {
                let paths = self.list(&folder, now, warnings).into_iter();
                let Some((_, path)) = paths.filter_map(|path| Some((format_of(&path)?, path))).max() else { continue };
                let existing = before.remove(&folder).filter(|log| log.path == path);
                let name = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let mut log = existing.unwrap_or_else(|| Log::new(path, name()));
                let stamp = log.stamp;
                log.error = log.read(now).err();
                log.error.iter().for_each(|error| warnings.add(error));
                changed |= log.stamp != stamp;
                self.logs.insert(folder, log);
            }
        }
        self.listings.sweep();
        changed || !before.is_empty()
    }

    fn list(&mut self, folder: &Path, now: Timestamp, warnings: &mut Warnings) -> Vec<PathBuf> {
        let listed = Stamp::of(folder).and_then(|stamp| match stamp {
            // A folder's mtime is coarse, so a recently changed folder could change again and keep its stamp.
            Some(stamp) if now.since(stamp.modified()) > WRITE_GRACE => {
                let list = |folder: &Path| files::list(folder).map_err(Error::unavailable);
                self.listings.get_at(folder, stamp, list).map(|paths| paths.to_vec())
            }
            _ => files::list(folder),
        });
        warnings.ok_or_warn(listed).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Log> {
        self.logs.values()
    }

    /// The time of the latest event in any session.
    pub fn written_at(&self) -> Option<Timestamp> {
        self.iter().filter_map(|log| log.session.written_at).max()
    }

    pub fn get(&self, session: &str) -> Option<&Log> {
        self.iter().find(|log| log.session.id == session)
    }
}

/// The N of `session.vN.jsonl`, with or without `.zstd`; 0 for `session.jsonl`.
fn format_of(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_str()?;
    match name.strip_suffix(".zstd").unwrap_or(name).strip_prefix("session")?.strip_suffix(".jsonl")? {
        "" => Some(0),
        version => version.strip_prefix(".v")?.parse().ok(),
    }
}
