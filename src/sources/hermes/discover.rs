//! Where Hermes keeps its homes: the main one, and one for each profile.

use std::path::{Path, PathBuf};

use super::HERMES;
use crate::sources::Env;
use crate::sources::support::files;
use crate::sources::support::system::user_home;

/// Every home that is in use, with the name of its source.
pub(in crate::sources) fn discover(env: Env) -> Vec<(String, PathBuf)> {
    let chosen = HERMES.discover(env, "HERMES_HOME", ".hermes").pop().map(|(_, home)| home);
    // Hermes sets `HERMES_HOME` to a profile's folder for what it starts, so the main home may be above it.
    let Some(main) =
        chosen.as_deref().map(main_home).map(Path::to_owned).or(user_home(env).map(|it| it.join(".hermes")))
    else {
        return Vec::new();
    };
    let is_in_use = |home: &PathBuf| Some(home) == chosen.as_ref() || HERMES.check(home).is_ok();
    let name = |home: &Path| profile_name(home).map_or("hermes".to_owned(), |profile| format!("hermes-{profile}"));
    let profiles = files::list(&main.join("profiles")).unwrap_or_default();
    [main].into_iter().chain(profiles).filter(is_in_use).map(|home| (name(&home), home)).collect()
}

/// `None` for the main home.
pub(super) fn profile_name(home: &Path) -> Option<String> {
    let name = home.file_name().filter(|_| main_home(home) != home)?;
    Some(name.to_string_lossy().into_owned())
}

fn main_home(home: &Path) -> &Path {
    home.parent().filter(|parent| parent.ends_with("profiles")).and_then(Path::parent).unwrap_or(home)
}
