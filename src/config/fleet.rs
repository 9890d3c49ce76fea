//! `[fleet]`.

use std::path::{Path, PathBuf};

use toml::de::DeValue;

use super::SourceEntry;
use super::table::{Table, flag, path, string};
use crate::model::{Error, Name, Result};
use crate::os;

/// How to reach a fleet's database. The URL is in a file of its own, since it holds a password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct DatabaseSettings {
    pub url_file: PathBuf,
    pub ca_file: Option<PathBuf>,
    /// Allows a connection off loopback without verified TLS.
    pub insecure: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FleetSettings {
    pub database: DatabaseSettings,
    pub box_name: Name,
    /// Whether operators may act on this box through the database.
    pub actions: bool,
    /// Whether last lines, notes, errors and the texts of events are stored there.
    pub share_output: bool,
}

pub(super) fn read(table: &mut Table<'_>, folder: &Path) -> Option<FleetSettings> {
    let url_file = table.get("url_file", |value| url_file(value, folder));
    let ca_file = table.get("ca_file", |value| path(value, folder));
    let insecure = table.get("insecure", flag).unwrap_or(false);
    let given_name = table.get("box", |value| box_name(&string(value)?));
    let actions = table.get("actions", flag).unwrap_or(false);
    let share_output = table.get("share_output", flag).unwrap_or(false);
    let box_name = given_name.or_else(|| box_name(&os::hostname()).ok());
    if url_file.is_none() {
        table.report_missing("it has no url_file");
    } else if box_name.is_none() {
        table.report_missing("this host's name can't be that of a box; set box");
    }
    let database = DatabaseSettings { url_file: url_file?, ca_file, insecure };
    Some(FleetSettings { database, box_name: box_name?, actions, share_output })
}

/// A path is shown in messages, so a URL that is given in its place must be refused without being quoted.
pub(super) fn url_file(value: &DeValue<'_>, folder: &Path) -> Result<PathBuf> {
    DatabaseSettings::check_is_path(&string(value)?)?;
    path(value, folder)
}

impl DatabaseSettings {
    pub fn of_source(entry: &SourceEntry) -> Self {
        // A URL from a flag is passed on, to be refused as a path.
        let url_file = entry.path.clone().or(entry.url.as_ref().map(PathBuf::from)).unwrap_or_default();
        Self { url_file, ca_file: entry.ca_file.clone(), insecure: entry.insecure }
    }

    pub fn check_is_path(text: &str) -> Result<()> {
        if text.contains("://") || text.contains("password=") {
            return Err(Error::invalid("give the path of a file that holds the URL, not the URL itself"));
        }
        Ok(())
    }
}

fn box_name(text: &str) -> Result<Name> {
    if text.contains('/') {
        return Err(Error::invalid("a box's name can't have a /"));
    }
    text.parse()
}
