//! The folder that one engine owns, and the names of what is in it.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::Markers;
use crate::model::{Error, Result, RunId};
use crate::os;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Home(PathBuf);

impl Home {
    /// The given folder, else `UNSTUCK_HOME`, else the XDG state directory. Creates nothing.
    pub fn locate(given: Option<&Path>) -> Result<Self> {
        let from_env = std::env::var_os("UNSTUCK_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = match given.map(Path::to_owned).or(from_env) {
            Some(path) => path,
            None => default_path()?,
        };
        std::path::absolute(&path).map(Self).map_err(Error::context(format!("can't use the home {path:?}")))
    }

    /// Refuses any user but the owner. The owner's engine could not open files that another user's engine had created.
    pub fn check_owner(&self) -> Result<()> {
        match os::owner(&self.0) {
            Ok(owner) if owner != os::uid() => {
                let owner = os::user_name(owner);
                let home = self.0.display();
                Err(Error::forbidden(format!(
                    "the home {home} belongs to {owner}, who alone starts its engine; act as that user: \
                     sudo -u {owner} unstuck --home {home} ..."
                )))
            }
            _ => Ok(()),
        }
    }

    /// Makes the folder if need be, for its owner only.
    pub fn create(&self) -> Result<()> {
        self.check_owner()?;
        // A folder that already holds other things keeps its mode. All that we put in it is private.
        let is_ours_alone = |mut entries: std::fs::ReadDir| {
            entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "config.toml"))
        };
        os::create_private_dir(&self.0)
            .and_then(|()| std::fs::read_dir(&self.0).map(is_ours_alone))
            .and_then(|is_new| {
                // The mode changes only after a write has worked, so a read-only folder stays so.
                os::create_private_dir(&self.logs()).and(os::create_private_dir(&self.runs()))?;
                if is_new { os::make_private(&self.0) } else { Ok(()) }
            })
            .map_err(Error::context(format!("can't write the home {}", self.0.display())))
    }

    /// Why it is no home at all, if so. One that nobody named need not exist yet.
    pub fn absence(&self, is_named: bool) -> Option<String> {
        match self.0.metadata() {
            Ok(found) if found.is_dir() => None,
            Ok(_) => Some("it is not a folder".to_owned()),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && !is_named => None,
            Err(cause) => Some(cause.to_string()),
        }
    }

    /// Whether a command finds it with neither `--home` nor `UNSTUCK_HOME`.
    pub fn is_default(&self) -> bool {
        default_path().is_ok_and(|path| path == self.0)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("unstuck.sock")
    }

    pub fn engine_lock(&self) -> PathBuf {
        self.0.join("engine.lock")
    }

    /// Whether an engine holds the lock, though it may not answer yet, or any more.
    pub fn has_engine(&self) -> bool {
        let is_taken = |lock: std::fs::File| matches!(lock.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
        [&self.engine_lock(), &self.0].into_iter().any(|path| std::fs::File::open(path).is_ok_and(is_taken))
    }

    /// What the latest background engine wrote to its standard error.
    pub fn start_errors(&self) -> PathBuf {
        self.logs().join("stderr.txt")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("unstuck.db")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Holds a marker for each conversation that one of our runs has lately worked on.
    pub fn conversations(&self) -> Markers {
        Markers(self.0.join("conversations"))
    }

    pub fn hook_stops(&self) -> PathBuf {
        self.0.join("hook-stops")
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn run(&self, run: RunId) -> PathBuf {
        self.runs().join(run.to_string())
    }

    /// Every run that has a folder, in flight or not.
    pub fn run_folders(&self) -> impl Iterator<Item = (RunId, PathBuf)> + use<> {
        let entries = std::fs::read_dir(self.runs()).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
    }

    /// Where `config.toml` is looked for; the first that exists is read.
    pub fn config_candidates(&self) -> Vec<PathBuf> {
        let xdg = etcetera::choose_base_strategy().ok().map(|base| base.config_dir().join("unstuck"));
        [Some(self.0.clone()), xdg].into_iter().flatten().map(|folder| folder.join("config.toml")).collect()
    }
}

fn default_path() -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy().map_err(Error::context("can't find a home; pass --home"))?;
    Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("unstuck"))
}
