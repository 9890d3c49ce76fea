//! Reads back what the engine holds in memory.

use serde::de::DeserializeOwned;

use super::{Result, Store};
use crate::engine::{Counters, Saved};
use crate::model::{ClaimId, ReminderId, RunId, SessionId, Token, WatcherId};

impl Store {
    pub fn load(&self) -> Result<Saved> {
        // One read transaction, so that the result is consistent even while an engine is writing.
        let _transaction = self.db.unchecked_transaction()?;
        Ok(Saved {
            counters: self.counters()?,
            sessions: self.records("sessions", SessionId)?,
            reminders: self.records("reminders", ReminderId)?,
            runs: self.records("runs", RunId)?,
            leases: self.records("leases", Token)?,
            claims: self.records("claims", ClaimId)?,
            watchers: self.records("watchers", WatcherId)?,
        })
    }

    pub(super) fn counters(&self) -> Result<Counters> {
        Ok(self.records::<_, _, Vec<_>>("counters", drop)?.pop().map(|((), counters)| counters).unwrap_or_default())
    }

    fn records<Id, Record, All>(&self, table: &str, id: impl Fn(u64) -> Id) -> Result<All>
    where
        Record: DeserializeOwned,
        All: FromIterator<(Id, Record)>,
    {
        let mut select = self.db.prepare(&format!("SELECT id, data FROM {table}"))?;
        let rows = select.query_and_then([], |row| Ok((id(row.get::<_, i64>(0)?.unsigned_abs()), parse(row, 1)?)))?;
        rows.collect()
    }
}

pub(super) fn parse<Record: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> Result<Record> {
    let json = row.get_ref(column)?.as_bytes().map_err(|cause| super::StoreError::Damaged(cause.to_string()))?;
    Ok(serde_json::from_slice(json)?)
}
