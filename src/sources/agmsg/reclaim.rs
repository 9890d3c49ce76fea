//! The guards under which agmsg removes a dead owner's lock. Both kinds are taken, so that any release is kept out.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::model::{Error, Result};
use crate::sources::support::files;

pub(super) struct Guards {
    /// The guard of releases up to 1.2.
    folder: PathBuf,
    /// That of later ones. Like a lock, it names its owner, so that agmsg can clear it if we die.
    file: PathBuf,
}

impl Guards {
    pub fn take(lock: &Path, name: &str) -> Result<Self> {
        let guards =
            Self { folder: lock.with_added_extension("reclaim.d"), file: lock.with_added_extension("reclaim") };
        let refusal = |path: &Path, cause: io::Error| match cause.kind() {
            ErrorKind::AlreadyExists => {
                Error::refused(format!("lock {name} is being reclaimed, since {} exists: look again", path.display()))
            }
            _ => Error::failed(format!("can't make {}: {cause}", path.display())),
        };
        if let Some(displaced) = guards.displaced()? {
            return Err(refusal(&displaced, ErrorKind::AlreadyExists.into()));
        }
        fs::create_dir(&guards.folder).map_err(|cause| refusal(&guards.folder, cause))?;
        if let Err(cause) = guards.publish() {
            let _ = fs::remove_dir(&guards.folder);
            return Err(refusal(&guards.file, cause));
        }
        Ok(guards)
    }

    /// A guard that agmsg has moved aside to check its owner, and may put back.
    fn displaced(&self) -> Result<Option<PathBuf>> {
        let prefix = format!("{}.dead.", self.file.display());
        let neighbours = files::list(self.file.parent().unwrap_or(&self.file))?;
        Ok(neighbours.into_iter().find(|path| path.to_string_lossy().starts_with(&prefix)))
    }

    /// agmsg gives up at an empty guard, so the file appears with its owner already in it.
    fn publish(&self) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        writeln!(draft, "unstuck.{}", std::process::id())?;
        fs::hard_link(draft.path(), &self.file)
    }

    /// Returns a warning for each guard that is left behind.
    pub fn release(self) -> Vec<String> {
        let results = [(fs::remove_file(&self.file), &self.file), (fs::remove_dir(&self.folder), &self.folder)];
        let warning = |(result, path): (io::Result<()>, &PathBuf)| {
            result.err().map(|cause| format!("can't remove {}: {cause}", path.display()))
        };
        results.into_iter().filter_map(warning).collect()
    }
}
