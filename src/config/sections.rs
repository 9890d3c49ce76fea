//! `[retention]`, `[console]`, `[listen]` and `[[source]]`.

use std::collections::BTreeMap;
use std::path::Path;

use toml::de::DeValue;

use super::table::{
    Table, amount, expected, flag, number, one_of, path, positive_span, resolve, span, string, strings,
};
use super::{ConsoleSettings, Listen, Retention, SourceEntry, SourceKinds, fleet, repairs};
use crate::model::{ByteSize, Error, FLEET, LOCAL, Name, Result};

pub(super) fn retention(table: &mut Table<'_>) -> Retention {
    let default = Retention::default();
    Retention {
        runs_per_session: table.get("runs_per_session", at_least_one).unwrap_or(default.runs_per_session),
        history: table.get("history", positive_span).unwrap_or(default.history),
        events: table.get("events", at_least_one).unwrap_or(default.events),
        log_bytes: table.get("log_bytes", size).unwrap_or(default.log_bytes),
        delivered_messages: table.get("delivered_messages", span).unwrap_or(default.delivered_messages),
    }
}

/// Zero could mean either "no limit" or "keep nothing", so it is refused.
pub(super) fn at_least_one<N: TryFrom<u64>>(value: &DeValue<'_>) -> Result<N> {
    match number::<u64>(value)? {
        0 => Err(Error::invalid("it must be at least 1")),
        _ => number(value),
    }
}

/// A number of bytes, or a text such as `500MB` or `2 GiB`.
fn size(value: &DeValue<'_>) -> Result<u64> {
    match amount(value)? {
        ByteSize(0) => Err(Error::invalid("it must be at least 1")),
        ByteSize(bytes) => Ok(bytes),
    }
}

pub(super) fn console(table: &mut Table<'_>, folder: &Path) -> ConsoleSettings {
    let default = ConsoleSettings::default();
    let is_file = |theme: &str| theme.contains('/') || theme.ends_with(".toml");
    let located = |theme: String| if is_file(&theme) { resolve(&theme, folder).display().to_string() } else { theme };
    ConsoleSettings {
        theme: table.get("theme", string).map(located),
        ascii: table.get("ascii", flag).unwrap_or(default.ascii),
        mouse: table.get("mouse", flag).unwrap_or(default.mouse),
        bell: table.get("bell", flag).unwrap_or(default.bell),
        keys: table.get("keys", keys).unwrap_or(default.keys),
    }
}

fn keys(value: &DeValue<'_>) -> Result<BTreeMap<String, Vec<String>>> {
    let table = value.as_table().ok_or_else(|| expected("a table of actions and their keys", value))?;
    let remapped = table.iter().map(|(action, keys)| {
        let action = action.get_ref().replace('-', "_");
        let keys = strings(keys.get_ref()).map_err(Error::context(&action))?;
        Ok((action, keys))
    });
    remapped.collect()
}

pub(super) fn listen(table: &mut Table<'_>, folder: &Path) -> Option<Listen> {
    let address = table.get("address", |value| Listen::parse_address(&string(value)?));
    let tls_cert = table.get("tls_cert", |value| path(value, folder));
    let tls_key = table.get("tls_key", |value| path(value, folder));
    let insecure = table.get("insecure", flag).unwrap_or(false);
    let listen = address.map(|address| Listen { address, tls_cert, tls_key, insecure });
    match listen.as_ref().map(Listen::check) {
        None => table.report_missing("it has no address"),
        Some(Err(error)) => table.report_missing(error.message),
        Some(Ok(())) => {}
    }
    listen
}

pub(super) fn source(table: &mut Table<'_>, folder: &Path, kinds: SourceKinds) -> Option<SourceEntry> {
    let name = table.get("name", |value| string(value)?.parse::<Name>()).map(String::from);
    let kind = table.get("kind", |value| one_of(value, kinds));
    let entry = SourceEntry {
        name: name.or(kind.map(str::to_owned)).unwrap_or_default(),
        kind: kind.unwrap_or_default().to_owned(),
        path: match kind {
            Some(FLEET) => table.get("url_file", |value| fleet::url_file(value, folder)),
            _ => table.get("path", |value| path(value, folder)),
        },
        url: table.get("url", string),
        stall: table.get("stall", positive_span),
        token_file: table.get("token_file", |value| path(value, folder)),
        ca_file: table.get("ca_file", |value| path(value, folder)),
        program: table.get("program", string),
        insecure: table.get("insecure", flag).unwrap_or(false),
        enabled: table.get("enabled", flag).unwrap_or(true),
        repairs: repairs::read(table, folder, kind.unwrap_or_default()),
    };
    let reachable = |url: &str| {
        !url.contains("://") || ["ssh://", "http://", "https://"].iter().any(|scheme| url.starts_with(scheme))
    };
    if kind.is_none() {
        table.report_missing(format!("it has no kind; write one of {}", kinds.join(", ")));
    } else if entry.name == LOCAL {
        table.report("name", "that name is this box's own engine");
    } else if kind == Some(FLEET) && (entry.path.is_none() || entry.url.is_some()) {
        table.report_missing("a fleet needs a url_file, which holds the URL of its database, and no url");
    } else if kind == Some("remote") && !entry.url.as_deref().is_some_and(reachable) {
        table.report_missing("a remote needs a url: [user@]host, or one that starts with ssh://, http:// or https://");
    }
    kind.map(|_| entry)
}
