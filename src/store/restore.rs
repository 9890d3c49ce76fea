//! Sets a damaged store aside, and puts its copy in its place.
//!
//! A restored store may lack the latest ids, slots and runs, which the engine makes up for. Until that is committed, a
//! marker says that it is still to be done.

use std::path::{Path, PathBuf};

use super::copy::{self, path_of_copy};
use super::open::with_suffix;
use super::{Store, StoreError};
use crate::model::{Error, Result, Timestamp};
use crate::os::{self, Home};

/// The name of the row in `requests` that marks a backup. No request's id has a line break.
const BACKUP_MARK: &str = "\nbackup";
const LACKS: &str = "live runs that it lacks are adopted without their limits, locks or guards";

/// Nothing that is damaged is overwritten.
pub(super) fn restore(path: &Path, damage: &str) -> Result<()> {
    let copy_path = path_of_copy(path);
    let changed_at = last_change(&copy_path);
    let copy = match Store::open_to_read(&copy_path).and_then(copy::check) {
        Err(StoreError::Other(cause)) if copy_path.is_file() => {
            let advice = "move it away to start without it";
            return Err(Error::failed(format!(
                "{damage}, and {} can't be read: {cause}; {advice}",
                copy_path.display()
            )));
        }
        copy => copy,
    };
    os::private_file().open(marker(path)).map_err(Error::context(format!("{damage}, and it can't be restored")))?;
    let moved_to = set_aside(path).map_err(Error::context(format!("{damage}, and it can't be moved")))?;
    let aside = moved_to.map(|path| format!(" and is set aside as {}", path.display())).unwrap_or_default();
    let outcome = match &copy {
        Ok(_) => {
            format!("it was restored from its copy of {changed_at}, without past runs, events or delivered messages")
        }
        Err(cause) => format!("it has no usable copy ({cause}), so all is lost but the config's entries; {LACKS}"),
    };
    // On a full disk the marker stays empty.
    let _ = std::fs::write(marker(path), format!("the store was damaged ({damage}){aside}; {outcome}"));
    let Ok(copy) = copy else { return set_aside(&copy_path).map(drop).map_err(Error::context("can't move its copy")) };
    let draft = with_suffix(path, ".new");
    let _ = std::fs::remove_file(&draft);
    copy.copy_to(&draft)?;
    std::fs::rename(draft, path).map_err(Error::context("can't put its copy in its place"))
}

impl Store {
    /// What happened and what is lost, if this store was restored and `finish_restore` has not been called since.
    pub(super) fn restore_notice(&self, path: &Path) -> Option<String> {
        match std::fs::read_to_string(marker(path)) {
            Ok(notice) if notice.is_empty() => Some("the store was damaged and has been replaced".to_owned()),
            Ok(notice) => Some(notice),
            Err(_) => Some(format!("the store is a backup of {}; {LACKS}", self.backed_up_at()?)),
        }
    }

    pub fn finish_restore(&self, home: &Home) -> Result<()> {
        self.db.execute("DELETE FROM requests WHERE name = ?", [BACKUP_MARK]).map_err(StoreError::from)?;
        let _ = std::fs::remove_file(marker(&home.store()));
        Ok(())
    }

    pub(super) fn backed_up_at(&self) -> Option<String> {
        self.answer(BACKUP_MARK).ok()?
    }
}

pub(super) fn mark_as_backup(path: &Path) -> rusqlite::Result<()> {
    let sql = "REPLACE INTO requests (name, at, data) VALUES (?, 0, ?)";
    rusqlite::Connection::open(path)?.execute(sql, [BACKUP_MARK, &os::wall().to_string()]).map(drop)
}

fn marker(store: &Path) -> PathBuf {
    with_suffix(store, ".restored")
}

fn last_change(database: &Path) -> Timestamp {
    let files = ["", "-wal"].into_iter().filter_map(|suffix| with_suffix(database, suffix).metadata().ok());
    let latest = files.filter(|file| file.len() > 0).filter_map(|file| file.modified().ok()).max();
    latest.map(|at| chrono::DateTime::<chrono::Utc>::from(at).into()).unwrap_or_default()
}

/// `None` if there is no such file.
fn set_aside(path: &Path) -> std::io::Result<Option<PathBuf>> {
    let moved_to = with_suffix(path, &format!(".damaged-{}", os::wall().utc().format("%Y%m%dT%H%M%S%.3fZ")));
    for suffix in ["-wal", "-shm", ""] {
        if with_suffix(path, suffix).exists() {
            std::fs::rename(with_suffix(path, suffix), with_suffix(&moved_to, suffix))?;
        }
    }
    Ok(moved_to.exists().then_some(moved_to))
}
