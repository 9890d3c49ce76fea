//! `config.toml`: finding it, reading it, following it, and keeping the last good one in force.

mod alerts;
pub(crate) mod crontab;
mod fleet;
mod follow;
mod jobs;
mod last_good;
mod parse;
mod repairs;
mod sections;
mod settings;
mod size;
mod table;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub(crate) use alerts::{AlertSettings, Destination, SecretUrl};
pub(crate) use fleet::{DatabaseSettings, FleetSettings};
pub(crate) use follow::follow;
pub(crate) use jobs::{minimal_env, user_home};
use last_good::LastGood;
pub(crate) use last_good::save_last_good;
pub(crate) use repairs::Repairs;
pub(crate) use settings::{Config, ConsoleSettings, Listen, Retention, SourceEntry};

use crate::model::{Error, Result, text};
use crate::os::Home;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The valid `kind` values of a `[[source]]`. The caller passes them in, since the adapters are in a higher layer.
type SourceKinds<'a> = &'a [&'a str];

/// Never fails. Errors are listed in `problems`, and the last good config is used in place of a broken one.
pub(crate) fn load(home: &Home, kinds: SourceKinds) -> Config {
    load_from(&home.config_candidates(), kinds, || LastGood::read(home))
}

/// `earlier` is called only when the file has an error.
fn load_from(candidates: &[PathBuf], kinds: SourceKinds, earlier: impl Fn() -> Option<LastGood>) -> Config {
    // A dangling link counts as a broken file: taking it for no file would drop every reminder.
    let Some(path) = candidates.iter().find(|path| path.symlink_metadata().is_ok()) else {
        return Config::default();
    };
    let text = read(path).map_err(|cause| format!("{}: {cause}", path.display()));
    let problem = match text.and_then(|text| parse::parse(path, &text, kinds, || earlier()?.sound)) {
        Ok(config) => return config,
        Err(problem) => text::sanitize(&problem).into_owned(),
    };
    let path = Some(path.clone());
    match earlier()
        .and_then(|last_good| parse::parse(&last_good.path, &last_good.text, kinds, || last_good.sound.clone()).ok())
    {
        Some(good) => Config {
            path,
            problems: vec![format!("{problem}; the last good config stays in force")],
            warnings: Vec::new(),
            ..good
        },
        None => Config { path, problems: vec![problem], broken: true, ..Config::default() },
    }
}

fn read(path: &Path) -> Result<String> {
    let metadata = path.metadata().map_err(Error::context("can't read it"))?;
    if !metadata.is_file() {
        return Err(Error::invalid("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(Error::too_large(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    text::decode(&std::fs::read(path).map_err(Error::context("can't read it"))?)
}
