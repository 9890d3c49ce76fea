//! Where OpenClaw keeps an installation, by its own rules for folders and environment variables.

use std::path::{Path, PathBuf};

use super::SYSTEM;
use crate::sources::Env;
use crate::sources::support::files;
use crate::sources::support::system::{expand, user_home};

const CONFIG_NAMES: [&str; 2] = ["openclaw.json", "clawdbot.json"];

/// Every state folder that is in use, with the name of its source.
pub(in crate::sources) fn discover(env: Env) -> Vec<(String, PathBuf)> {
    let mut found: Vec<_> = default_root(env).map(|root| ("openclaw".to_owned(), root)).into_iter().collect();
    for folder in home(env).and_then(|home| files::list(&home).ok()).unwrap_or_default() {
        let profile = folder.file_name().and_then(|name| name.to_str()?.strip_prefix(".openclaw-"));
        let Some(profile) = profile.filter(|profile| !profile.is_empty()) else { continue };
        let in_use = SYSTEM.check(&folder).is_ok();
        if in_use && !found.iter().any(|(_, root)| same_path(root, &folder)) {
            found.push((format!("openclaw-{profile}"), folder));
        }
    }
    found
}

fn default_root(env: Env) -> Option<PathBuf> {
    path_in(env, "OPENCLAW_STATE_DIR").or_else(|| {
        let home = home(env)?;
        [".openclaw", ".clawdbot"].into_iter().map(|name| home.join(name)).find(|root| root.is_dir())
    })
}

fn home(env: Env) -> Option<PathBuf> {
    path_in(env, "OPENCLAW_HOME").or_else(|| user_home(env))
}

fn non_empty_var(env: Env, key: &str) -> Option<String> {
    env(key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn path_in(env: Env, key: &str) -> Option<PathBuf> {
    non_empty_var(env, key).map(|path| expand(&path, user_home(env).as_deref()))
}

pub(super) fn same_path(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// One state folder, and what the environment says about it.
pub(super) struct Install {
    pub root: PathBuf,
    pub home: Option<PathBuf>,
    /// Where the JSON generation may have put its gateway's pid file.
    pub temp_folders: Vec<PathBuf>,
    config: Option<PathBuf>,
    /// This and the next two come from OpenClaw's environment variables, which apply only to the default folder and not
    /// to a profile.
    pub port: Option<u16>,
    pub token: Option<String>,
    pub password: Option<String>,
}

impl Install {
    pub fn at(root: &Path, env: Env) -> Self {
        let is_default = default_root(env).is_some_and(|default| same_path(&default, root));
        let default_only_var = |key| non_empty_var(env, key).filter(|_| is_default);
        Self {
            root: root.to_owned(),
            home: home(env),
            temp_folders: path_in(env, "TMPDIR").into_iter().chain(["/tmp".into()]).collect(),
            config: path_in(env, "OPENCLAW_CONFIG_PATH").filter(|_| is_default),
            port: default_only_var("OPENCLAW_GATEWAY_PORT").and_then(|port| port.parse().ok()),
            token: default_only_var("OPENCLAW_GATEWAY_TOKEN"),
            password: default_only_var("OPENCLAW_GATEWAY_PASSWORD"),
        }
    }

    pub fn config(&self) -> PathBuf {
        let existing = || CONFIG_NAMES.into_iter().map(|name| self.root.join(name)).find(|path| path.exists());
        self.config.clone().or_else(existing).unwrap_or_else(|| self.root.join(CONFIG_NAMES[0]))
    }

    pub fn env_file(&self) -> PathBuf {
        self.root.join(".env")
    }

    pub fn shared_database(&self) -> PathBuf {
        self.root.join("state").join("openclaw.sqlite")
    }
}
