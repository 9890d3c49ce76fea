//! Parses config text into a `Config`. A mistake affects only the entry or table that contains it.

use std::collections::BTreeSet;
use std::path::Path;

use toml::de::DeTable;

use super::jobs::{self, Defaults};
use super::table::{self, ConfigError, Table};
use super::{AlertSettings, Config, LastGood, Listen, Retention, SourceKinds, alerts, sections};
use crate::agent;
use crate::model::{Declared, Launch, LimitsPatch, text};

/// Fails only if the text is not TOML. `last_valid` returns an earlier text whose critical tables had no mistake.
pub(super) fn parse(
    path: &Path,
    text: &str,
    kinds: SourceKinds,
    sound: impl FnOnce() -> Option<String>,
) -> Result<Config, String> {
    let lines = Lines::new(path, text);
    // The parser's own rendering quotes the line, which may hold a secret.
    let document = DeTable::parse(text).map_err(|cause| {
        lines.place(&ConfigError { at: cause.span().map_or(0, |span| span.start), what: cause.message().to_owned() })
    })?;
    let folder = path.parent().unwrap_or(path);
    let mut root = Table::new(document.get_ref(), 0);
    let mut reader = Reader { folder, mistakes: Vec::new(), warnings: Vec::new() };

    let mut settings = reader.settings(&mut root);
    let mut config = reader.view_settings(&mut root, kinds);
    let sessions = root.tables("session");
    let reminders = root.tables("reminder");
    settings.faulty.extend(root.unknown().filter_map(|(key, _)| root.closest_key(key)).filter(|key| is_settings(key)));
    let sound = if settings.faulty.is_empty() { Some(text.to_owned()) } else { sound() };
    if let Some(earlier) = sound.as_deref().filter(|_| !settings.faulty.is_empty()) {
        reader.fall_back(&mut settings, earlier, &root);
    }

    config.declared = reader.jobs(sessions, reminders, &settings.defaults);
    config.declared.set_aside.extend(names_in_unknown_tables(&root));
    let declared: BTreeSet<_> = config.declared.reminders.iter().map(|reminder| reminder.name.as_str()).collect();
    config.declared.set_aside.retain(|name| !declared.contains(name.as_str()));

    reader.mistakes.extend(root.finish());
    reader.mistakes.sort_by_key(|mistake| mistake.at);
    Ok(Config {
        path: Some(path.to_owned()),
        problems: reader.mistakes.iter().map(|mistake| lines.place(mistake)).collect(),
        warnings: reader.warnings.iter().map(|warning| lines.place(warning)).collect(),
        retention: settings.retention,
        alerts: settings.alerts,
        listen: settings.listen,
        kept: Some(LastGood { path: path.to_owned(), text: text.to_owned(), sound }),
        ..config
    })
}

/// The tables in which a mistake could end a run, delete history or silence an alert.
#[derive(Default)]
struct Settings {
    defaults: Defaults,
    retention: Retention,
    alerts: AlertSettings,
    listen: Option<Listen>,
    /// The names of those that have a mistake.
    faulty: BTreeSet<&'static str>,
}

fn is_settings(key: &str) -> bool {
    matches!(key, "defaults" | "retention" | "alerts" | "listen")
}

struct Reader<'p> {
    folder: &'p Path,
    mistakes: Vec<ConfigError>,
    warnings: Vec<ConfigError>,
}

impl Reader<'_> {
    fn settings(&mut self, root: &mut Table<'_>) -> Settings {
        let mut faulty = BTreeSet::new();
        let defaults = self.section(root, "defaults", &mut faulty, jobs::defaults);
        let retention = self.section(root, "retention", &mut faulty, |table, _| sections::retention(table));
        let alerts = self.section(root, "alerts", &mut faulty, alerts::read);
        // Never open a port if `[listen]` has a mistake.
        let listen = self.section(root, "listen", &mut faulty, sections::listen).filter(|_| !faulty.contains("listen"));
        Settings { defaults, retention, alerts, listen, faulty }
    }

    /// Reads `[console]`, `discover` and `[[source]]`, which only affect what is shown and how.
    fn view_settings(&mut self, root: &mut Table<'_>, kinds: SourceKinds) -> Config {
        let console = self.section(root, "console", &mut BTreeSet::new(), sections::console);
        let discover = root.get("discover", table::flag).unwrap_or(true);
        let folder = self.folder;
        let (sources, _) = self.entries("source", root.tables("source"), |table| {
            sections::source(table, folder, kinds).map(|source| (source.name.clone(), source))
        });
        Config { console, discover, sources, ..Config::default() }
    }

    fn section<T: Default>(
        &mut self,
        root: &mut Table<'_>,
        key: &'static str,
        faulty: &mut BTreeSet<&'static str>,
        read: impl FnOnce(&mut Table<'_>, &Path) -> T,
    ) -> T {
        let Some(mut table) = root.table(key) else {
            faulty.extend(root.has(key).then_some(key));
            return T::default();
        };
        let value = read(&mut table, self.folder);
        for mistake in table.finish() {
            faulty.insert(key);
            self.note(mistake.at, format!("[{key}] {}", mistake.what));
        }
        value
    }

    /// Replaces each table that has a mistake with its version from the earlier text.
    fn fall_back(&mut self, settings: &mut Settings, earlier: &str, root: &Table<'_>) {
        let Ok(document) = DeTable::parse(earlier) else { return };
        let mut reader = Reader { folder: self.folder, mistakes: Vec::new(), warnings: Vec::new() };
        let mut earlier_root = Table::new(document.get_ref(), 0);
        let earlier = reader.settings(&mut earlier_root);
        for &key in settings.faulty.iter().filter(|key| earlier_root.has(key)) {
            match key {
                "defaults" => settings.defaults = earlier.defaults.clone(),
                "retention" => settings.retention = earlier.retention,
                "alerts" => settings.alerts = earlier.alerts.clone(),
                _ => settings.listen = earlier.listen.clone(),
            }
            self.note(root.position(key), format!("[{key}] has a mistake, so its last good settings stay in force"));
        }
    }

    fn jobs(&mut self, sessions: Vec<Table<'_>>, reminders: Vec<Table<'_>>, defaults: &Defaults) -> Declared {
        let folder = self.folder;
        let mut warnings = Vec::new();
        let (sessions, _) = self.entries("session", sessions, |table| {
            let session = jobs::session(table, defaults, folder)?;
            warnings.extend(cost_warning(table, session.launch.as_ref(), &session.limits));
            Some((session.name.to_string(), session))
        });
        let (reminders, set_aside) = self.entries("reminder", reminders, |table| {
            let reminder = jobs::reminder(table, defaults, folder, &sessions)?;
            warnings.extend(cost_warning(table, reminder.launch.as_ref(), &reminder.limits));
            Some((reminder.name.to_string(), reminder))
        });
        self.warnings = warnings;
        Declared { defaults: defaults.limits.clone(), sessions, reminders, set_aside }
    }

    /// The entries with no mistake, and the names of the others.
    fn entries<T>(
        &mut self,
        noun: &str,
        tables: Vec<Table<'_>>,
        mut read: impl FnMut(&mut Table<'_>) -> Option<(String, T)>,
    ) -> (Vec<T>, Vec<String>) {
        let mut good = Vec::new();
        let mut set_aside = Vec::new();
        let mut taken = BTreeSet::new();
        for mut table in tables {
            let entry = read(&mut table);
            let name = entry.as_ref().map(|(name, _)| name.clone()).or_else(|| intended_name(&table));
            if name.as_ref().is_some_and(|name| !taken.insert(name.clone())) {
                table.report("name", format!("an earlier {noun} has the same name"));
            }
            let mistakes = table.finish();
            match entry {
                Some((_, entry)) if mistakes.is_empty() => good.push(entry),
                _ => set_aside.extend(name.clone()),
            }
            let subject = name.map_or_else(|| format!("a {noun}"), |name| format!("{noun} {name:?}"));
            for mistake in mistakes {
                self.note(mistake.at, format!("{subject} is set aside: {}", mistake.what));
            }
        }
        (good, set_aside)
    }

    fn note(&mut self, at: usize, what: String) {
        self.mistakes.push(ConfigError { at, what });
    }
}

/// The name of an entry that could not be read, even if the key `name` itself is misspelled.
fn intended_name(table: &Table<'_>) -> Option<String> {
    let misspelled = || table.unknown().find(|(key, _)| table.closest_key(key) == Some("name"));
    table.peek("name").or_else(|| misspelled()?.1.get_ref().as_str()).map(str::to_owned)
}

/// A reminder under a misspelled header, such as `[[remnder]]`, was not removed on purpose.
fn names_in_unknown_tables(root: &Table<'_>) -> Vec<String> {
    let entries = root.unknown().flat_map(|(_, value)| table::items(value));
    entries.filter_map(|entry| entry.get_ref().get("name")?.get_ref().as_str().map(str::to_owned)).collect()
}

fn cost_warning(table: &Table<'_>, launch: Option<&Launch>, limits: &LimitsPatch) -> Option<ConfigError> {
    limits.max_cost.filter(|_| limits.max_tokens.is_none())?;
    let warning = agent::cost_warning(&launch?.command)?;
    Some(ConfigError { at: table.position("command"), what: format!("warning: {warning}") })
}

/// Turns byte offsets into line numbers.
struct Lines<'p> {
    path: &'p Path,
    ends: Vec<usize>,
}

impl<'p> Lines<'p> {
    fn new(path: &'p Path, text: &str) -> Self {
        Self { path, ends: text.trim_end().match_indices('\n').map(|(at, _)| at).collect() }
    }

    fn place(&self, mistake: &ConfigError) -> String {
        let line = self.ends.partition_point(|&end| end < mistake.at) + 1;
        text::sanitize(&format!("{}, line {line}: {}", self.path.display(), mistake.what)).into_owned()
    }
}
