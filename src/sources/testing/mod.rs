//! What the adapters' tests share.

mod fuzz;
pub(super) mod server;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

pub(super) use fuzz::assert_survives_damage;

use super::{Source, SourceSpec};
use crate::model::{Snapshot, Timestamp};

pub(super) fn spec(name: &str, path: &Path, url: Option<&str>) -> SourceSpec {
    let name = name.to_owned();
    let url = url.map(str::to_owned);
    let data_dir = path.join("never-made");
    let home = crate::os::Home::locate(Some(&data_dir)).unwrap();
    SourceSpec { name, path: path.to_owned(), url, stall: None, data_dir, home, hides_agent_text: false }
}

/// Every path under the folder, with its time and its bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, (SystemTime, Option<Vec<u8>>)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        all.extend(contents(&path));
        all.insert(path.clone(), (path.metadata().unwrap().modified().unwrap(), fs::read(path).ok()));
    }
    all
}

/// Reads the source, and checks that this left its folder as it was.
pub(super) fn read_and_assert_unchanged(source: &mut dyn Source, folder: &Path, now: Timestamp) -> Snapshot {
    let before = contents(folder);
    let snapshot = source.read(now);
    assert!(before == contents(folder), "reading changed {}", folder.display());
    assert_eq!(snapshot.sources.len(), 1);
    snapshot
}

/// A copy of a folder of state that was recorded from the real system. Those are not part of this repository.
pub(super) fn sample(name: &str) -> TempDir {
    let samples = std::env::var_os("UNSTUCK_SAMPLES").expect("UNSTUCK_SAMPLES must name the folder of samples");
    let original = Path::new(&samples).join(name);
    assert!(original.is_dir(), "there is no sample {}", original.display());
    let copy = tempfile::tempdir().unwrap();
    for (path, (_, bytes)) in contents(&original) {
        let path = copy.path().join(path.strip_prefix(&original).unwrap());
        bytes.map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes)).unwrap();
    }
    copy
}

#[track_caller]
pub(super) fn assert_contains(text: impl std::fmt::Debug, part: &str) {
    let text = format!("{text:?}");
    assert!(text.contains(part), "{part:?} is not in {text}");
}
