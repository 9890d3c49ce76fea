//! A run's folder: its lock, and the files from which a restarted engine learns the run's state.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::{self, Ending, Leader};
use crate::model::{ProcessId, Span};
use crate::os;

const RECORD: &str = "keeper.jsonl";
const ENDING: &str = "exit.json";
const ENDING_DRAFT: &str = "exit.new";
const SOCKET: &str = "keeper.sock";

/// Identifies a run's processes. It is written before the command starts, and again once it has started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub keeper: ProcessId,
    pub term_grace: Span,
    pub leader: Option<Leader>,
}

#[derive(Debug, Clone)]
pub(crate) struct Folder(pub PathBuf);

/// The lock on a run's folder. Its holder decides whether the run starts. A keeper holds it until the run ends.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked still has the descriptor.
        let _ = self.0.unlock();
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    /// `None` if someone else holds it.
    pub fn lock(&self) -> io::Result<Option<Lock>> {
        let folder = File::open(&self.0)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Lock(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// Whether a keeper has ever claimed this run. Once the record is removed, the log file still shows that.
    pub fn is_used(&self) -> io::Result<bool> {
        Ok(self.0.join(RECORD).try_exists()? || super::log::segment_path(&self.0, 0).try_exists()?)
    }

    pub fn record(&self) -> io::Result<Option<Record>> {
        self.last_line_of(RECORD)
    }

    /// Resumes the keeper, if something has stopped it.
    pub fn wake_keeper(&self) {
        if let Ok(Some(record)) = self.record() {
            let _ = os::signal(&record.keeper, os::Signal::Continue);
        }
    }

    pub fn ending(&self) -> io::Result<Option<Ending>> {
        self.last_line_of(ENDING)
    }

    fn last_line_of<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        match fs::read(self.0.join(name)) {
            Ok(bytes) => Ok(bytes.rsplit(|&byte| byte == b'\n').find_map(protocol::decode)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Appends, so a failed write leaves the earlier record whole.
    pub(super) fn write_record(&self, record: &Record) -> io::Result<()> {
        os::private_file().append(true).open(self.0.join(RECORD))?.write_all(&protocol::encode(record))
    }

    /// Writes the file atomically, and returns it so that the caller can choose when to sync it.
    pub(super) fn write_ending(&self, ending: &Ending) -> io::Result<File> {
        let draft = self.0.join(ENDING_DRAFT);
        let mut file = os::private_file().truncate(true).open(&draft)?;
        file.write_all(&protocol::encode(ending))?;
        fs::rename(draft, self.0.join(ENDING))?;
        Ok(file)
    }

    /// Whether the engine is done with the run.
    pub(super) fn is_released(&self) -> bool {
        matches!(self.0.join(RECORD).try_exists(), Ok(false))
    }

    /// Removes everything except the log. If there is no log, it removes the folder too.
    pub fn release(&self) {
        for name in [RECORD, ENDING, ENDING_DRAFT, SOCKET] {
            let _ = fs::remove_file(self.0.join(name));
        }
        let _ = fs::remove_dir(&self.0);
    }
}
