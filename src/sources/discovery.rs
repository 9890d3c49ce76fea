//! Builds the list of other systems to attach to, from flags, the config and auto-discovery.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use super::polled::Polled;
use super::{LocalEngine, Provider};
use crate::config::{Config, Repairs, SourceEntry};
use crate::model::{Error, FLEET, LOCAL, Result, slug};
use crate::os::Home;
use crate::sources::{self, SourceSpec};

pub(crate) const REMOTE: &str = "remote";

/// Every kind of source that a flag or the config can name.
pub(crate) static KINDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| sources::ADAPTERS.iter().map(|system| system.kind).chain([REMOTE, FLEET]).collect());

/// A source given on the command line as `KIND=PATH_OR_URL`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SourceFlag {
    kind: String,
    location: String,
}

impl SourceFlag {
    /// The flag's value, as it works from any directory.
    pub fn absolute(&self) -> Option<String> {
        let Self { kind, location } = self;
        if self.is_url() {
            return Some(format!("{kind}={location}"));
        }
        Some(format!("{kind}={}", std::path::absolute(location).ok()?.to_str()?))
    }

    /// Like `absolute`, but `None` for a URL that may hold a secret.
    pub fn shareable(&self) -> Option<String> {
        self.absolute().filter(|_| !(self.is_url() && self.location.contains(['@', '?', '#'])))
    }

    fn is_url(&self) -> bool {
        self.kind == REMOTE || self.location.contains("://")
    }
}

impl FromStr for SourceFlag {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('=') {
            Some((kind, location)) if KINDS.contains(&kind) && !location.is_empty() => {
                Ok(Self { kind: kind.to_owned(), location: location.to_owned() })
            }
            _ => Err(Error::invalid(format!("write KIND=PATH_OR_URL, where KIND is one of {}", KINDS.join(", ")))),
        }
    }
}

/// A provider for every source except `local`. `remote` makes the provider for another box or a fleet, or returns
/// `None` to skip it. Actions are recorded by `engine`, except those on another box, which records its own.
pub(crate) fn other_sources(
    home: &Home,
    config: &Config,
    flags: &[SourceFlag],
    engine: Arc<dyn LocalEngine>,
    remote: impl Fn(SourceEntry) -> Option<Arc<dyn Provider>>,
) -> Vec<Arc<dyn Provider>> {
    let provider = |entry: SourceEntry| match sources::ADAPTERS.iter().find(|system| system.kind == entry.kind) {
        None => remote(entry),
        Some(system) => {
            let spec = SourceSpec {
                data_dir: data_dir(home, &entry.name),
                name: entry.name,
                path: entry.path.unwrap_or_default(),
                url: entry.url,
                stall: entry.stall,
                home: home.clone(),
                hides_agent_text: config.hide_agent_text,
            };
            Some(Arc::new(Polled::new(system, spec, engine.clone())) as Arc<dyn Provider>)
        }
    };
    entries(config, flags, &|key| std::env::var(key).ok()).into_iter().filter_map(provider).collect()
}

/// The repairs that are turned on, by the name of their source.
pub(crate) fn repairs(config: &Config, flags: &[SourceFlag]) -> BTreeMap<String, Repairs> {
    let entries = entries(config, flags, &|key| std::env::var(key).ok());
    entries.into_iter().filter_map(|entry| Some((entry.name, entry.repairs?))).collect()
}

/// A folder in our home for what we keep about one source.
pub(crate) fn data_dir(home: &Home, source: &str) -> PathBuf {
    home.path().join("sources").join(slug(source))
}

fn entries(config: &Config, flags: &[SourceFlag], env: &dyn Fn(&str) -> Option<String>) -> Vec<SourceEntry> {
    let entry =
        |name: String, kind: &str| SourceEntry { name, kind: kind.to_owned(), enabled: true, ..SourceEntry::default() };
    let mut entries: Vec<SourceEntry> = Vec::new();
    for flag @ SourceFlag { kind, location } in flags {
        let is_url = flag.is_url();
        // A path flag and a URL flag of the same kind describe one installation.
        let lacks_location = |other: &SourceEntry| {
            other.kind == *kind && if is_url { other.url.is_none() } else { other.path.is_none() }
        };
        if !entries.iter().any(lacks_location) {
            let same_kind_count = entries.iter().filter(|other| other.kind == *kind).count();
            entries.push(entry(
                if same_kind_count == 0 { kind.clone() } else { format!("{kind}-{}", same_kind_count + 1) },
                kind,
            ));
        }
        match entries.iter_mut().find(|other| lacks_location(other)) {
            Some(other) if is_url => other.url = Some(location.clone()),
            Some(other) => other.path = Some(std::path::absolute(location).unwrap_or_else(|_| PathBuf::from(location))),
            None => {}
        }
    }
    let found = sources::ADAPTERS.iter().flat_map(|system| {
        (system.discover)(env).into_iter().map(|(name, path)| SourceEntry {
            path: Some(path),
            enabled: config.discover,
            ..entry(name, system.kind)
        })
    });
    let found: Vec<_> = found.collect();
    for mut entry in config.sources.iter().cloned() {
        // An entry that says only its kind means an installation that was found, whatever either is called.
        if entry.path.is_none() && entry.url.is_none() {
            let of_its_kind = || found.iter().filter(|other| other.kind == entry.kind);
            let meant = of_its_kind().find(|other| other.name == entry.name).or_else(|| of_its_kind().next());
            entry.path = meant.and_then(|other| other.path.clone());
        }
        merge(&mut entries, entry);
    }
    found.into_iter().for_each(|found| merge(&mut entries, found));
    entries.retain(|entry| entry.enabled && entry.name != LOCAL);
    entries
}

/// Adds an entry. If an earlier one is the same installation, that gets only what it lacks.
fn merge(entries: &mut Vec<SourceEntry>, later: SourceEntry) {
    let canonical_path = |entry: &SourceEntry| entry.path.as_ref().and_then(|path| path.canonicalize().ok());
    let is_same = |earlier: &&mut SourceEntry| {
        earlier.name == later.name
            || (canonical_path(earlier).is_some() && canonical_path(earlier) == canonical_path(&later))
    };
    match entries.iter_mut().find(is_same) {
        Some(earlier) => {
            // A flag can give the name to another installation, whose owner has asked for no repair.
            let is_elsewhere =
                (earlier.path.is_some() && later.path.is_some() && canonical_path(earlier) != canonical_path(&later))
                    || (earlier.url.is_some() && earlier.url != later.url);
            earlier.repairs = earlier.repairs.take().or(later.repairs.filter(|_| !is_elsewhere));
            earlier.path = earlier.path.take().or(later.path);
            earlier.url = earlier.url.take().or(later.url);
            earlier.stall = earlier.stall.or(later.stall);
        }
        None => entries.push(later),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_for_a_folder_keeps_the_configured_address() {
        let url = Some("http://127.0.0.1:5199".to_owned());
        let configured = SourceEntry { name: "netclaw".into(), kind: "netclaw".into(), url, ..SourceEntry::default() };
        let config = Config { sources: vec![configured.clone()], ..Config::default() };
        let merged = entries(&config, &["netclaw=/srv/netclaw".parse().unwrap()], &|_| None);
        assert_eq!(merged, [SourceEntry { path: Some("/srv/netclaw".into()), enabled: true, ..configured }]);
    }

    #[test]
    fn every_variable_that_finds_a_system_is_listed() {
        let env = |key: &str| {
            assert!(sources::VARIABLES.contains(&key) || ["HOME", "USERPROFILE"].contains(&key), "{key}");
            None
        };
        assert_eq!(entries(&Config::default(), &[], &env), []);
    }

    #[test]
    fn repairs_apply_to_the_installation_that_was_meant_and_to_no_other() {
        let home = tempfile::tempdir().unwrap();
        let found = home.path().join(".claude");
        std::fs::create_dir(&found).unwrap();
        let entry = |name: &str| SourceEntry {
            name: name.into(),
            kind: "claude".into(),
            enabled: true,
            ..SourceEntry::default()
        };
        let repairing = |name| SourceEntry { repairs: Some(Repairs::default()), ..entry(name) };
        let with_path = SourceEntry { path: Some(found.clone()), ..entry("work") };
        let elsewhere = [format!("claude={}", home.path().display()).parse().unwrap()];
        for (sources, flags, expected) in [
            (vec![repairing("mine")], &[][..], vec![("mine", true)]),
            (vec![with_path, repairing("claude")], &[], vec![("work", true)]),
            (vec![repairing("claude")], &elsewhere, vec![("claude", false)]),
        ] {
            let env = |key: &str| (key == "HOME").then(|| home.path().display().to_string());
            let merged = entries(&Config { sources, ..Config::default() }, flags, &env);
            assert_eq!(
                merged.iter().map(|entry| (&*entry.name, entry.repairs.is_some())).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
