//! A folder of empty files, each of which records one name and the time at which it was set.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use crate::model::Timestamp;

/// Each name must be a plain file name.
#[derive(Debug, Clone)]
pub(crate) struct Markers(pub PathBuf);

impl Markers {
    /// The file is replaced, so that the folder's own time shows a reader that something changed.
    pub fn set(&self, name: &str) -> io::Result<()> {
        super::create_private_dir(&self.0)?;
        let new = self.0.join(format!(".{}", std::process::id()));
        super::private_file().truncate(true).open(&new)?;
        fs::rename(new, self.0.join(name))
    }

    pub fn is_set_since(&self, name: &str, time: Timestamp) -> bool {
        let set_at = fs::metadata(self.0.join(name)).and_then(|file| file.modified());
        set_at.is_ok_and(|at| Timestamp::from(chrono::DateTime::<chrono::Utc>::from(at)) >= time)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    pub fn remove_older_than(&self, age: Duration) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|file| file.modified());
            if modified.is_ok_and(|at| at.elapsed().is_ok_and(|elapsed| elapsed > age)) {
                // One that stays is tried again the next time.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
