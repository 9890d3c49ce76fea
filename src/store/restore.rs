//! Sets a damaged store aside, and puts its copy in its place.

use std::path::{Path, PathBuf};

use super::copy::{self, path_of_copy};
use super::open::with_suffix;
use super::{Store, StoreError};
use crate::model::{Error, Result};
use crate::os;

/// Returns what happened and what was lost. Nothing that is damaged is overwritten.
pub(super) fn restore(path: &Path, damage: &str) -> Result<String> {
    let moved_to = set_aside(path).map_err(Error::context(format!("{damage}, and it can't be moved")))?;
    let aside = moved_to.map(|path| format!(" and is set aside as {}", path.display())).unwrap_or_default();
    let copy = path_of_copy(path);
    let outcome = match Store::open_to_read(&copy).and_then(copy::check) {
        Ok(copy) => {
            let draft = with_suffix(path, ".new");
            let _ = std::fs::remove_file(&draft);
            copy.copy_to(&draft)?;
            std::fs::rename(draft, path).map_err(Error::context("can't put its copy in its place"))?;
            "it was restored from its copy, and only past runs, events and delivered messages are lost".to_owned()
        }
        Err(StoreError::Other(cause)) => return Err(Error::failed(format!("{damage}; can't read its copy: {cause}"))),
        Err(StoreError::Damaged(cause)) => {
            set_aside(&copy).map_err(Error::context("can't move its damaged copy"))?;
            format!("it has no usable copy ({cause}), so all is lost but the config's entries and the live runs")
        }
    };
    Ok(format!("the store was damaged ({damage}){aside}; {outcome}"))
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
