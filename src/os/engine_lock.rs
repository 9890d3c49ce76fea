//! The file lock that allows only one engine in a home. The kernel releases it when its process dies.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use super::Home;
use crate::model::{Error, Result};

/// How long to keep trying. `Home::has_engine` also takes the lock, but for far less time than this.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

/// Its holder is the only one who may write the store.
pub(crate) struct EngineLock(File);

impl Drop for EngineLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still shares the descriptor.
        let _ = self.0.unlock();
    }
}

impl EngineLock {
    /// Refused if an engine is running.
    pub fn take(home: &Home) -> Result<Self> {
        let cannot = || Error::context(format!("can't write the home {}", home.path().display()));
        let file = super::private_file().open(home.engine_lock()).map_err(cannot())?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                    std::thread::sleep(LOCK_TIMEOUT / 40)
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::refused(format!("an engine is already running in {}", home.path().display())));
                }
                Err(TryLockError::Error(cause)) => return Err(cannot()(cause)),
            }
        }
    }
}
