//! Reads the small files in `run/`, and checks whether the agents that they name are alive.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::processes::Processes;
use super::read_short_text;
use crate::model::{Liveness, Result};
use crate::sources::support::files::{self, Cache, Stamp};
use crate::sources::support::warnings::Warnings;

/// One agent's session: `<session id>.<agent pid>`, or the bare session id if the pid was not known.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Instance(pub String);

impl Instance {
    pub fn pid(&self) -> Option<u32> {
        self.0.rsplit_once('.')?.1.parse().ok()
    }

    /// Whether `other` is this one, or this bare id with a pid added.
    pub fn is(&self, other: &str) -> bool {
        other == self.0 || (self.pid().is_none() && other.rsplit_once('.').is_some_and(|(bare, _)| bare == self.0))
    }
}

impl std::fmt::Display for Instance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

pub(super) struct Entry {
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
    pub text: Result<Arc<String>>,
}

pub(super) struct RunFolder(BTreeMap<String, Entry>);

impl RunFolder {
    /// Fails if the folder can't be listed, since every watcher would then look like a duplicate.
    pub fn read(folder: &Path, texts: &mut Cache<String>, warnings: &mut Warnings) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for path in files::list(folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let stamp = Stamp::of(&path).ok().flatten();
            let text = match name.rsplit('.').next() {
                _ if name.starts_with(".watch-start.") => Ok(Arc::default()),
                Some("pid" | "watermark" | "filter") if name.starts_with("watch.") => read(texts, &path),
                Some("session") if name.starts_with("actas.") => read(texts, &path),
                _ if name.starts_with("cc-instance.") || name.starts_with("ready.") => read(texts, &path),
                _ => continue,
            };
            if text.is_ok() || path.exists() {
                text.as_ref().err().into_iter().for_each(|error| warnings.add(error));
                entries.insert(name, Entry { path, stamp, text });
            }
        }
        Ok(Self(entries))
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.text.as_ref().ok().map(|text| text.as_str())
    }

    /// The files named `<prefix><key><suffix>`, each with its key.
    pub fn matching<'a>(&'a self, prefix: &'a str, suffix: &'a str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        self.0.iter().filter_map(move |(name, entry)| Some((name.strip_prefix(prefix)?.strip_suffix(suffix)?, entry)))
    }

    /// The watcher that the instance's pid file names.
    pub fn recorded_watcher(&self, instance: &Instance) -> Option<u32> {
        self.text(&format!("watch.{instance}.pid"))?.parse().ok()
    }

    /// Whether the instance's agent is alive, by agmsg's own rule. `None` for a bare id that no file links to a
    /// process.
    pub fn liveness(&self, instance: &Instance, processes: &dyn Processes) -> Option<Liveness> {
        if let Some(pid) = instance.pid() {
            return Some(match (processes.liveness(pid), self.get(&format!("cc-instance.{pid}"))) {
                // The process lives, but has gone on to another session.
                (Liveness::Alive, Some(Entry { text: Ok(current), .. })) if **current != instance.0 => Liveness::Dead,
                (Liveness::Alive, Some(Entry { text: Err(_), .. })) => Liveness::Unknown,
                (liveness, _) => liveness,
            });
        }
        let answers = self.matching("cc-instance.", "").filter_map(|(pid, entry)| match &entry.text {
            Ok(current) if instance.is(current) => Some(processes.liveness(pid.parse().ok()?)),
            Ok(_) => None,
            Err(_) => (processes.liveness(pid.parse().ok()?) != Liveness::Dead).then_some(Liveness::Unknown),
        });
        let answers: Vec<_> = answers.collect();
        [Liveness::Alive, Liveness::Unknown, Liveness::Dead].into_iter().find(|answer| answers.contains(answer))
    }
}

/// Bypasses the cache for a recently modified file. These files are rewritten in place with text of the same length,
/// faster than the mtime's resolution, so the stamp can miss a change.
fn read(texts: &mut Cache<String>, path: &Path) -> Result<Arc<String>> {
    let is_old_enough = Stamp::of(path)?.is_some_and(|stamp| crate::os::wall().since(stamp.modified()).0 > 1000);
    let cached = if is_old_enough { texts.get(path, read_short_text)? } else { None };
    cached.map_or_else(|| read_short_text(path).map(Arc::new), Ok)
}
