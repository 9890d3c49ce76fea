//! Describes another system as a whole: where it is, whether it can be read, and which actions it lacks.

use std::path::{Path, PathBuf};

use super::files::unreadable;
use super::warnings::Warnings;
use crate::model::{Error, Result, Snapshot, SourceRow, Timestamp, Verb};
use crate::sources::{Env, SourceSpec};

/// What is true of every installation of one system.
pub struct System {
    pub kind: &'static str,
    /// A state folder of this system contains at least one of these paths.
    pub markers: &'static [&'static str],
    /// Unsupported actions, each with a message that says why and what to do instead.
    pub unsupported: &'static [(&'static [Verb], &'static str)],
}

impl System {
    /// Whether the folder can be read and is one of this system's.
    pub fn check(&self, folder: &Path) -> Result<()> {
        std::fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))?;
        if self.markers.iter().any(|marker| folder.join(marker).exists()) {
            return Ok(());
        }
        let folder = folder.display();
        let markers = self.markers.join(", ");
        Err(Error::failed(format!("{folder} is no state folder of {}: it has none of {markers}", self.kind)))
    }

    /// The folder that `variable` names, else `default` in the home directory, if it is there.
    pub fn discover(&self, env: Env, variable: &str, default: &str) -> Vec<(String, PathBuf)> {
        let home = user_home(env);
        let folder = match env(variable).filter(|path| !path.trim().is_empty()) {
            Some(path) => Some(expand(&path, home.as_deref())),
            // Skip a default folder that has no marker, but keep an unreadable one so that its error is shown.
            None => home
                .map(|home| home.join(default))
                .filter(|folder| folder.is_dir() && (self.check(folder).is_ok() || std::fs::read_dir(folder).is_err())),
        };
        folder.map(|folder| (self.kind.to_owned(), folder)).into_iter().collect()
    }

    /// A snapshot that has only the source row. The adapter adds the other rows.
    pub fn snapshot(&self, spec: &SourceSpec, now: Timestamp, info: Result<SystemInfo>) -> Snapshot {
        let reasons = self.unsupported.iter().flat_map(|(verbs, why)| verbs.iter().map(move |verb| (verb, why)));
        let row = SourceRow {
            name: spec.name.clone(),
            kind: self.kind.to_owned(),
            location: Some(spec.path.display().to_string()),
            cannot: reasons.map(|(verb, why)| (verb.to_string(), (*why).to_owned())).collect(),
            ..SourceRow::default()
        };
        let row = match info {
            Ok(SystemInfo { version, verified, running, warnings }) => SourceRow {
                ok: true,
                read_at: Some(now),
                version,
                verified: Some(verified),
                running,
                warnings: warnings.into_lines(),
                ..row
            },
            Err(error) => SourceRow { error: Some(error.message), ..row },
        };
        Snapshot { sources: vec![row], ..Snapshot::new(String::new(), now) }
    }

    pub fn refuse(&self, verb: Verb) -> Error {
        match self.unsupported.iter().find(|(verbs, _)| verbs.contains(&verb)) {
            Some((_, why)) => Error::refused(why),
            None => Error::refused(format!("{} has no {verb}", self.kind)),
        }
    }
}

/// The facts about an installation that go into its source row.
pub struct SystemInfo {
    pub version: Option<String>,
    pub verified: bool,
    pub running: Option<bool>,
    pub warnings: Warnings,
}

pub fn user_home(env: Env) -> Option<PathBuf> {
    ["HOME", "USERPROFILE"].into_iter().filter_map(env).find(|home| !home.is_empty()).map(Into::into)
}

/// Reads a leading `~` as `home`.
pub fn expand(path: &str, home: Option<&Path>) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
