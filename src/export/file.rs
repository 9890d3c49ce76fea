//! Writes an export to a path, and reads a JSON snapshot back.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Format, csv_table, render, report};
use crate::model::{Error, Result, SCHEMA, Snapshot, text};
use crate::os;

const MAX_MIB: u64 = 512;
const HOW_TO_GET_ONE: &str = "`unstuck export` writes a snapshot as JSON";

/// A regular file is replaced whole or not at all, and a new one is owner-only. A device or a pipe is written to.
pub(crate) fn save(snapshot: &Snapshot, format: Format, path: &Path) -> Result<()> {
    write(path, render(snapshot, format).as_bytes()).map_err(Error::context(format!("can't write {}", path.display())))
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return File::options().write(true).open(path)?.write_all(bytes);
    }
    // Replace a symlink's target, not the symlink.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // Report only the cause, since the temporary file's name would confuse.
    let mut temp_file =
        tempfile::Builder::new().prefix(".unstuck-").tempfile_in(folder).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!("there is no folder {}", folder.display())),
            kind => kind.into(),
        })?;
    temp_file.as_file_mut().write_all(bytes)?;
    if let Some(metadata) = existing {
        temp_file.as_file().set_permissions(metadata.permissions())?;
    }
    temp_file.as_file().sync_all()?;
    temp_file.persist(&path).map(drop).map_err(|failed| failed.error)
}

/// Reads a JSON export. Unknown fields and enum values are accepted.
pub(crate) fn open(path: &Path) -> Result<Snapshot> {
    read(path)
        .and_then(|bytes| parse(&text::decode(&bytes)?))
        .map_err(Error::context(format!("can't open {}", path.display())))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let metadata = fs::metadata(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Error::not_found("there is no such file"),
        _ => Error::failed(cause),
    })?;
    if metadata.is_dir() {
        return Err(Error::invalid("it is a folder, not a snapshot file"));
    }
    let limit = MAX_MIB << 20;
    let too_large = || Error::too_large(format!("it is too large: the limit is {MAX_MIB} MiB"));
    if metadata.len() > limit {
        return Err(too_large());
    }
    // A pipe or a device has no size to check beforehand.
    File::open(path).and_then(|file| os::read_at_most(file, limit)).map_err(Error::failed)?.ok_or_else(too_large)
}

fn parse(file: &str) -> Result<Snapshot> {
    // Old Windows tools end a file with Ctrl-Z.
    let file = file.trim_end_matches(|c: char| c.is_whitespace() || c == '\x1a');
    let start = file.trim_start();
    let what_it_is = match start.chars().next() {
        Some('{') => match serde_json::from_str::<Snapshot>(file) {
            Ok(mut snapshot) => {
                snapshot.sort_and_count();
                return Ok(snapshot);
            }
            Err(cause) => return Err(Error::invalid(diagnose(file, &cause))),
        },
        None => "empty",
        _ if start.starts_with(csv_table::FILE_PREFIX) => "a CSV export",
        _ if start.starts_with(report::FILE_PREFIX) => "a Markdown report",
        _ if serde_json::from_str::<IgnoredAny>(file).is_ok() => "JSON, but not a snapshot, which is one object",
        _ => "not JSON",
    };
    Err(Error::invalid(format!("it is {what_it_is}; {HOW_TO_GET_ONE}")))
}

/// Why text that starts like a JSON object is not a snapshot.
fn diagnose(file: &str, cause: &serde_json::Error) -> String {
    #[derive(Deserialize)]
    struct SchemaOnly {
        schema: Option<serde_json::Value>,
    }
    match serde_json::from_str::<SchemaOnly>(file).map(|outline| outline.schema) {
        Err(syntax) if syntax.is_eof() => format!("it is cut short: the JSON ends early, at line {}", syntax.line()),
        Err(syntax) => format!("it is not valid JSON: {syntax}"),
        Ok(None) => format!("it is JSON, but not a snapshot: it has no \"schema\"; {HOW_TO_GET_ONE}"),
        Ok(Some(schema)) if schema.as_u64().is_some_and(|schema| schema > SCHEMA.into()) => {
            format!("it has schema {schema}, and this version reads schema {SCHEMA}; upgrade unstuck")
        }
        Ok(Some(_)) => format!("it is not a valid snapshot: {cause}"),
    }
}
