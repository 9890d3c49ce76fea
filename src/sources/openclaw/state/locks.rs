//! The `.jsonl.lock` files of the JSON generation.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{gateway, transcript};
use crate::model::{Error, Liveness, Millis, Result, Timestamp};
use crate::os;
use crate::sources::support::files::{self, Cache, Stamp};

const MAX_BYTES: u64 = 64 << 10;
/// A change within the same tick of the file system's clock leaves a folder's stamp as it was.
const MTIME_GRANULARITY: Millis = Millis::secs(2);

#[derive(Debug, Clone, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Holder {
    pub pid: u32,
    pub created_at: Timestamp,
    pub max_hold_ms: Option<Millis>,
    starttime: Option<u64>,
}

impl Holder {
    pub fn liveness(&self) -> Liveness {
        gateway::liveness(self.pid, self.starttime)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Lock {
    pub agent: String,
    pub path: PathBuf,
    /// The name of the file that it guards.
    pub transcript: String,
    /// Identifies this lock file among all that ever have this path.
    pub lease: String,
    pub taken_at: Timestamp,
    pub holder: Result<Holder>,
    /// When the transcript last grew. A first turn has none yet.
    pub written_at: Option<Timestamp>,
    /// The job's id and name, if the transcript opens with a cron job's prompt.
    pub cron_tag: Option<String>,
}

impl Lock {
    pub fn name(&self) -> String {
        format!("{}/{}.lock", self.agent, self.transcript)
    }

    /// Removes the file if it is still the one that was read. `false` if it is not.
    pub fn remove_unchanged(&self) -> Result<bool> {
        if Stamp::of(&self.path)?.is_none_or(|stamp| lease(stamp, &files::json(&self.path, MAX_BYTES)) != self.lease) {
            return Ok(false);
        }
        std::fs::remove_file(&self.path).map_err(Error::context(format!("can't remove {}", self.path.display())))?;
        Ok(true)
    }
}

fn lease(stamp: Stamp, holder: &Result<Holder>) -> String {
    let mut hasher = DefaultHasher::new();
    (stamp, holder.as_ref().ok()).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

#[derive(Default)]
pub(super) struct Reader {
    listings: Cache<Vec<PathBuf>>,
    holders: Cache<Holder>,
    tags: Cache<Option<String>>,
}

impl Reader {
    pub fn read(&mut self, agent: &str, folder: &Path) -> Result<Vec<Lock>> {
        let Some(stamp) = Stamp::of(folder)? else { return Ok(Vec::new()) };
        let list = |folder: &Path| {
            let paths = files::list(folder).map_err(Error::unavailable)?.into_iter();
            Ok(paths.filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b".jsonl.lock")).collect())
        };
        let is_old_enough = os::wall().since(stamp.modified()) > MTIME_GRANULARITY;
        let paths = if is_old_enough { self.listings.get_at(folder, stamp, list)? } else { list(folder)?.into() };
        Ok(paths.iter().filter_map(|path| self.lock(agent, path)).collect())
    }

    /// `None` if it was released in the meantime.
    fn lock(&mut self, agent: &str, path: &Path) -> Option<Lock> {
        let stamp = Stamp::of(path).ok()??;
        let holder = self.holders.get(path, |path| files::json(path, MAX_BYTES)).transpose()?;
        let holder = holder.map(|holder| Holder::clone(&holder));
        let guarded = path.with_extension("");
        let tag = self.tags.get(&guarded, |path| Ok(transcript::cron_tag(path))).ok().flatten();
        Some(Lock {
            agent: agent.to_owned(),
            path: path.to_owned(),
            transcript: guarded.file_name()?.to_string_lossy().into_owned(),
            lease: lease(stamp, &holder),
            taken_at: holder.as_ref().map_or(stamp.modified(), |holder| holder.created_at),
            holder,
            written_at: Stamp::of(&guarded).ok().flatten().map(Stamp::modified),
            cron_tag: tag.and_then(|tag| Option::clone(&tag)),
        })
    }

    pub fn sweep(&mut self) {
        self.listings.sweep();
        self.holders.sweep();
        self.tags.sweep();
    }
}
