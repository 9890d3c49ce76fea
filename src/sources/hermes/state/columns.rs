//! Reads tables whose columns differ between releases. A value of the wrong type counts as missing.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};

use crate::model::Timestamp;
use crate::sources::support::sqlite;

/// The columns that one table has.
pub(super) struct Columns(Vec<String>);

impl Columns {
    pub fn of(connection: &Connection, table: &str) -> rusqlite::Result<Self> {
        sqlite::columns(connection, table).map(Self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|column| column == name)
    }

    /// For use in a query: the column, or `NULL` where this release lacks it.
    pub fn or_null(&self, name: &'static str) -> &'static str {
        if self.has(name) { name } else { "NULL" }
    }
}

pub(super) fn text(row: &Row, column: usize) -> Option<String> {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes)) if !bytes.is_empty() => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    }
}

pub(super) fn number(row: &Row, column: usize) -> Option<u64> {
    u64::try_from(row.get_ref(column).ok()?.as_i64().ok()?).ok()
}

pub(super) fn time(row: &Row, column: usize) -> Option<Timestamp> {
    match row.get_ref(column).ok()? {
        ValueRef::Real(seconds) => Some(super::from_seconds(seconds)),
        ValueRef::Integer(seconds) => Some(super::from_seconds(seconds as f64)),
        ValueRef::Text(bytes) => super::from_iso(str::from_utf8(bytes).ok()?),
        ValueRef::Null | ValueRef::Blob(_) => None,
    }
}
