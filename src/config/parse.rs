//! Parses config text into a `Config`. A mistake affects only the entry or table that contains it.

use std::collections::BTreeSet;
use std::path::Path;

use toml::de::DeTable;

use super::jobs::{self, Defaults};
use super::size::{self, ExpandedSize};
use super::table::{self, ConfigError, MAX_MISTAKES, Table};
use super::{AlertSettings, Config, FleetSettings, LastGood, Listen, Retention, SourceKinds, alerts, fleet, sections};
use crate::agent;
use crate::model::{Declared, Launch, LimitsPatch, text};

const MAX_NAME_COLUMNS: usize = 200;

/// Fails only if the text is not TOML, or too large. `last_valid` returns an earlier text whose critical tables had no mistake.
pub(super) fn parse(
    path: &Path,
    text: &str,
    kinds: SourceKinds,
    last_valid: impl FnOnce() -> Option<String>,
) -> Result<Config, String> {
    let lines = Lines::new(path, text);
    size::check_structure(text).map_err(|excess| lines.format_error(&excess))?;
    // The parser's own rendering quotes the line, which may hold a secret.
    let document = DeTable::parse(text).map_err(|cause| {
        lines.format_error(&ConfigError {
            at: cause.span().map_or(0, |span| span.start),
            message: cause.message().to_owned(),
        })
    })?;
    let folder = path.parent().unwrap_or(path);
    let mut root = Table::new(document.get_ref(), 0);
    let mut reader = Reader { folder, mistakes: Vec::new(), warnings: Vec::new() };

    let mut settings = reader.settings(&mut root);
    let mut config = reader.view_settings(&mut root, kinds);
    let sessions = root.tables("session");
    let reminders = root.tables("reminder");
    settings
        .invalid
        .extend(root.unknown().filter_map(|(key, _)| root.closest_key(key)).filter(|key| is_critical_table(key)));
    let last_valid = if settings.invalid.is_empty() { Some(text.to_owned()) } else { last_valid() };
    if let Some(earlier) = last_valid.as_deref().filter(|_| !settings.invalid.is_empty()) {
        reader.fall_back(&mut settings, earlier, &root);
    }

    config.declared = reader
        .jobs(sessions, reminders, &settings.defaults, ExpandedSize::of(text))
        .map_err(|excess| format!("{}: {excess}", path.display()))?;
    config.declared.box_name = settings.fleet.as_ref().map(|fleet| fleet.box_name.clone());
    config.declared.set_aside.extend(names_in_unknown_tables(&root));
    let declared: BTreeSet<_> = config.declared.reminders.iter().map(|reminder| reminder.name.as_str()).collect();
    config.declared.set_aside.retain(|name| !declared.contains(name.as_str()));

    reader.mistakes.extend(root.finish());
    reader.mistakes.sort_by_key(|mistake| mistake.at);
    Ok(Config {
        path: Some(path.to_owned()),
        problems: reader.mistakes.iter().map(|mistake| lines.format_error(mistake)).collect(),
        warnings: reader.warnings.iter().map(|warning| lines.format_error(warning)).collect(),
        retention: settings.retention,
        alerts: settings.alerts,
        listen: settings.listen,
        fleet: settings.fleet,
        last_good: Some(LastGood { path: path.to_owned(), text: text.to_owned(), sound: last_valid }),
        ..config
    })
}

/// The tables in which a mistake could end a run, delete history or silence an alert.
#[derive(Default)]
struct CriticalSettings {
    defaults: Defaults,
    retention: Retention,
    alerts: AlertSettings,
    listen: Option<Listen>,
    fleet: Option<FleetSettings>,
    /// The names of those that have a mistake.
    invalid: BTreeSet<&'static str>,
}

fn is_critical_table(key: &str) -> bool {
    matches!(key, "defaults" | "retention" | "alerts" | "listen" | "fleet")
}

struct Reader<'p> {
    folder: &'p Path,
    mistakes: Vec<ConfigError>,
    warnings: Vec<ConfigError>,
}

impl Reader<'_> {
    fn settings(&mut self, root: &mut Table<'_>) -> CriticalSettings {
        let mut invalid = BTreeSet::new();
        let defaults = self.section(root, "defaults", &mut invalid, jobs::defaults);
        let retention = self.section(root, "retention", &mut invalid, |table, _| sections::retention(table));
        let alerts = self.section(root, "alerts", &mut invalid, alerts::read);
        // Never open a port if `[listen]` has a mistake.
        let listen =
            self.section(root, "listen", &mut invalid, sections::listen).filter(|_| !invalid.contains("listen"));
        // A box that joined under the wrong name would leave its holds behind under the right one.
        let fleet = self.section(root, "fleet", &mut invalid, fleet::read).filter(|_| !invalid.contains("fleet"));
        CriticalSettings { defaults, retention, alerts, listen, fleet, invalid }
    }

    /// Reads `[console]`, `discover`, `hide_agent_text` and `[[source]]`, which only affect what is shown and how.
    fn view_settings(&mut self, root: &mut Table<'_>, kinds: SourceKinds) -> Config {
        let console = self.section(root, "console", &mut BTreeSet::new(), sections::console);
        let discover = root.get("discover", table::flag).unwrap_or(true);
        let hide_agent_text = root.get("hide_agent_text", table::flag).unwrap_or(false);
        let folder = self.folder;
        let (sources, _) = self.entries("source", root.tables("source"), |table| {
            sections::source(table, folder, kinds).map(|source| (source.name.clone(), source))
        });
        Config { console, discover, hide_agent_text, sources, ..Config::default() }
    }

    fn section<T: Default>(
        &mut self,
        root: &mut Table<'_>,
        key: &'static str,
        invalid: &mut BTreeSet<&'static str>,
        read: impl FnOnce(&mut Table<'_>, &Path) -> T,
    ) -> T {
        let Some(mut table) = root.table(key) else {
            invalid.extend(root.has(key).then_some(key));
            return T::default();
        };
        let value = read(&mut table, self.folder);
        for mistake in table.finish() {
            invalid.insert(key);
            self.add_mistake(mistake.at, format!("[{key}] {}", mistake.message));
        }
        value
    }

    /// Replaces each table that has a mistake with its version from the earlier text.
    fn fall_back(&mut self, settings: &mut CriticalSettings, earlier: &str, root: &Table<'_>) {
        let Ok(document) = DeTable::parse(earlier) else { return };
        let mut reader = Reader { folder: self.folder, mistakes: Vec::new(), warnings: Vec::new() };
        let mut earlier_root = Table::new(document.get_ref(), 0);
        let earlier = reader.settings(&mut earlier_root);
        for &key in settings.invalid.iter().filter(|key| earlier_root.has(key)) {
            match key {
                "defaults" => settings.defaults = earlier.defaults.clone(),
                "retention" => settings.retention = earlier.retention,
                "alerts" => settings.alerts = earlier.alerts.clone(),
                "fleet" => settings.fleet = earlier.fleet.clone(),
                _ => settings.listen = earlier.listen.clone(),
            }
            self.add_mistake(
                root.position(key),
                format!("[{key}] has a mistake, so its last good settings stay in force"),
            );
        }
    }

    fn jobs(
        &mut self,
        sessions: Vec<Table<'_>>,
        reminders: Vec<Table<'_>>,
        defaults: &Defaults,
        mut size: ExpandedSize,
    ) -> Result<Declared, String> {
        let folder = self.folder;
        let mut warnings = Vec::new();
        let (sessions, _) = self.entries("session", sessions, |table| {
            size.check().ok()?;
            let session = jobs::session(table, defaults, folder)?;
            size.add(&session, session.launch.as_ref());
            warnings.extend(cost_warning(table, session.launch.as_ref(), &session.limits));
            Some((session.name.to_string(), session))
        });
        let (reminders, set_aside) = self.entries("reminder", reminders, |table| {
            size.check().ok()?;
            let reminder = jobs::reminder(table, defaults, folder, &sessions)?;
            size.add(&reminder, reminder.launch.as_ref());
            warnings.extend(cost_warning(table, reminder.launch.as_ref(), &reminder.limits));
            Some((reminder.name.to_string(), reminder))
        });
        self.warnings = warnings;
        size.check().map(|()| Declared {
            defaults: defaults.limits.clone(),
            sessions,
            reminders,
            set_aside,
            box_name: None,
        })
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
            let subject = name
                .map_or_else(|| format!("a {noun}"), |name| format!("{noun} {:?}", text::fit(&name, MAX_NAME_COLUMNS)));
            for mistake in mistakes {
                self.add_mistake(mistake.at, format!("{subject} is set aside: {}", mistake.message));
            }
        }
        (good, set_aside)
    }

    fn add_mistake(&mut self, at: usize, message: String) {
        if self.mistakes.len() < MAX_MISTAKES {
            self.mistakes.push(ConfigError { at, message });
        }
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
    Some(ConfigError { at: table.position("command"), message: format!("warning: {warning}") })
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

    fn format_error(&self, mistake: &ConfigError) -> String {
        let line = self.ends.partition_point(|&end| end < mistake.at) + 1;
        text::sanitize(&format!("{}, line {line}: {}", self.path.display(), mistake.message)).into_owned()
    }
}
