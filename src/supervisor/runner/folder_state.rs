//! Works out a run's state from the lock and the files in its folder.

use std::io;

use crate::model::{Name, RunId};
use crate::os::{self, Home};
use crate::supervisor::keeper::protocol::Ending;
use crate::supervisor::keeper::{Folder, Record};

#[derive(Debug)]
pub(super) enum FolderState {
    /// No keeper has claimed the run.
    Unclaimed,
    /// A keeper holds the lock.
    Locked,
    Ended(Box<Ending>),
    /// Its keeper is dead and recorded no end. The record is `None` if it can't be read.
    Abandoned(Option<Record>),
}

/// With `prevent_start`, an unclaimed run's folder is removed, so that a keeper which is still starting exits.
pub(super) fn read_folder_state(folder: &Folder, prevent_start: bool) -> io::Result<FolderState> {
    let lock = match folder.lock() {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(FolderState::Unclaimed);
        }
        lock => lock?,
    };
    // Read after the lock was tried, so that a keeper that has just ended is not taken for one that died.
    if let Some(ending) = folder.ending()? {
        return Ok(FolderState::Ended(Box::new(ending)));
    }
    if lock.is_none() {
        return Ok(FolderState::Locked);
    }
    if folder.is_used()? {
        return Ok(FolderState::Abandoned(folder.record()?));
    }
    if prevent_start {
        // This works because a keeper never creates the folder. It also works on a full disk.
        std::fs::remove_dir_all(folder.path())?;
    }
    Ok(FolderState::Unclaimed)
}

/// The runs whose end no engine has stored, each with the name of its session while its command lives.
pub(crate) fn unreleased_runs(home: &Home) -> Vec<(RunId, Option<Name>)> {
    let read = |(run, folder)| {
        let command = Folder(folder).record().ok()??.leader.map(|leader| leader.process);
        let command = command.filter(|process| os::identify(process.pid).as_ref() == Ok(process));
        let session = command.and_then(|process| os::environment_variable(process.pid, "UNSTUCK_SESSION"));
        Some((run, session.and_then(|name| name.parse().ok())))
    };
    home.run_folders().filter_map(read).collect()
}
