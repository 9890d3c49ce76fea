//! What a run's folder says of the run.

use std::io;

use crate::supervisor::keeper::protocol::Ending;
use crate::supervisor::keeper::{Folder, Record};

#[derive(Debug)]
pub(super) enum Found {
    /// No keeper has taken it on.
    Unclaimed,
    /// A keeper holds the lock.
    Kept,
    Ended(Box<Ending>),
    /// Its keeper is dead and recorded no end. The record is `None` if it can't be read.
    Abandoned(Option<Record>),
}

/// With `forestall`, a run that is found unclaimed stays so: a keeper that is still on its way backs out.
pub(super) fn survey(folder: &Folder, forestall: bool) -> io::Result<Found> {
    let lock = match folder.lock() {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Found::Unclaimed);
        }
        lock => lock?,
    };
    // Read after the lock was tried, so that a keeper that has just ended is not taken for one that died.
    if let Some(ending) = folder.ending()? {
        return Ok(Found::Ended(Box::new(ending)));
    }
    if lock.is_none() {
        return Ok(Found::Kept);
    }
    if folder.is_used()? {
        return Ok(Found::Abandoned(folder.record()?));
    }
    if forestall {
        // A keeper never makes the folder, and removing it needs no room on the disk.
        std::fs::remove_dir_all(folder.path())?;
    }
    Ok(Found::Unclaimed)
}
