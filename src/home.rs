//! The folder that one engine owns, and the names of what is in it.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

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
        std::path::absolute(&path).map(Self).map_err(Error::doing(format!("can't use the home {path:?}")))
    }

    /// Makes the folder if need be, for its owner only.
    pub fn create(&self) -> Result<()> {
        os::create_private_dir(&self.0)
            .and_then(|()| os::create_private_dir(&self.runs()))
            .map_err(Error::doing(format!("can't write the home {}", self.0.display())))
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

    pub fn store(&self) -> PathBuf {
        self.0.join("unstuck.db")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn run(&self, run: RunId) -> PathBuf {
        self.runs().join(run.to_string())
    }

    /// Where `config.toml` is looked for; the first that exists is read.
    pub fn config_candidates(&self) -> Vec<PathBuf> {
        let xdg = etcetera::choose_base_strategy().ok().map(|base| base.config_dir().join("unstuck"));
        [Some(self.0.clone()), xdg].into_iter().flatten().map(|folder| folder.join("config.toml")).collect()
    }
}

fn default_path() -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy().map_err(Error::doing("can't find a home; pass --home"))?;
    Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("unstuck"))
}
