//! The file lock that allows only one engine in a home. The kernel releases it when its process dies.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use super::Home;
use crate::model::{Error, Result};

/// How long to keep trying. `Home::has_engine` also takes the lock, but for far less time than this.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

/// Its holder is the only one who may write the store. It covers `engine.lock`, which is all that release 0.1.0 locks,
/// and the home's folder, since that file can be removed.
pub(crate) struct EngineLock(Vec<File>);

impl Drop for EngineLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still shares the descriptor.
        self.0.iter().for_each(|file| drop(file.unlock()));
    }
}

impl EngineLock {
    /// Refused if an engine is running.
    pub fn take(home: &Home) -> Result<Self> {
        let cannot = || Error::context(format!("can't write the home {}", home.path().display()));
        let file = super::private_file().open(home.engine_lock()).map_err(cannot())?;
        let mut held = Self(Vec::new());
        for (file, is_required) in [(Some(file), true), (File::open(home.path()).ok(), false)] {
            let Some(file) = file else { continue };
            match lock(&file) {
                Ok(()) => held.0.push(file),
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::refused(format!("an engine is already running in {}", home.path().display())));
                }
                Err(TryLockError::Error(cause)) if is_required => return Err(cannot()(cause)),
                // Not every file system can lock a folder.
                Err(TryLockError::Error(_)) => {}
            }
        }
        Ok(held)
    }
}

fn lock(file: &File) -> Result<(), TryLockError> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => std::thread::sleep(LOCK_TIMEOUT / 40),
            result => return result,
        }
    }
}
