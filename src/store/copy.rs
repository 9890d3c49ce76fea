//! A second database with all of the store but its history, from which a damaged store is restored.
//!
//! It gets each commit before that commit's effects happen, so it knows every run, slot and token. It is not synced to
//! the disk each time, so a power cut can leave it a little behind.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};

use super::open::{open_to_write, with_suffix};
use super::{Result, Store, StoreError, commit, key};
use crate::engine::Write;
use crate::model;
use crate::os::Home;

const TABLES: [&str; 8] = ["counters", "sessions", "reminders", "runs", "leases", "claims", "watchers", "launches"];
const COPY_WAITING_MESSAGES: &str = "
    DELETE FROM main.messages;
    INSERT INTO main.messages (session, seq, at, data)
    SELECT session, seq, at, message.data FROM store.sessions AS owner CROSS JOIN store.messages AS message
    ON session = owner.id AND seq > coalesce(owner.data ->> 'cursor', 0);";

pub(super) fn path_of_copy(store: &Path) -> PathBuf {
    with_suffix(store, ".copy")
}

impl Store {
    pub fn has_copy(&self) -> bool {
        self.copy.is_some()
    }

    /// Brings the copy up to date and checks it. One that is damaged is made anew.
    pub fn renew_copy(&mut self, home: &Home) -> model::Result<()> {
        self.copy = None;
        let (store, path) = (home.store(), path_of_copy(&home.store()));
        let renewed = match synchronize(&path, &store) {
            Err(StoreError::Damaged(_))
                if self.load().is_ok() && Self::open_to_read(&path).and_then(check).is_err() =>
            {
                ["-wal", "-shm", ""].iter().for_each(|suffix| drop(std::fs::remove_file(with_suffix(&path, suffix))));
                synchronize(&path, &store)
            }
            renewed => renewed,
        };
        self.copy = Some(renewed.map_err(model::Error::context("can't keep a copy of the store"))?);
        Ok(())
    }

    /// SQLite drops a damaged WAL in silence, with the commits in it. The copy is then ahead.
    pub(super) fn check_against_copy(&self, path: &Path) -> Result<()> {
        let copy = Self::open_to_read(&path_of_copy(path)).ok().flatten().filter(|_| self.backed_up_at().is_none());
        let Some(copy) = copy.and_then(|copy| copy.counters().ok()) else { return Ok(()) };
        let own = self.counters()?;
        // A power cut may take the events of the latest starts, which are not synced.
        let lacks_events = copy.event > own.event && copy.boot == crate::os::boot();
        if lacks_events || copy.run > own.run || copy.token > own.token || copy.other > own.other {
            return Err(StoreError::Damaged("it lacks changes that its copy has".to_owned()));
        }
        Ok(())
    }

    /// After a failure the copy gets no more writes until it is renewed, so that it stays consistent.
    pub(super) fn write_to_copy(&mut self, writes: &[Write]) {
        if let Some(Err(cause)) = self.copy.as_mut().map(|copy| write(copy, writes)) {
            tracing::warn!("can't write the store's copy: {cause}");
            self.copy = None;
        }
    }
}

fn write(copy: &mut Connection, writes: &[Write]) -> Result<()> {
    let is_history = |write: &&Write| matches!(write, Write::Event { .. } | Write::Finished(_));
    commit::write_all(copy, writes.iter().filter(|write| !is_history(write)), &[], u32::MAX)?;
    for write in writes {
        if let Write::Session(id, Some(session)) = write
            && session.cursor > 0
        {
            let sql = "DELETE FROM messages WHERE session = ? AND seq <= ?";
            copy.prepare_cached(sql)?.execute(params![key(id.0), key(session.cursor)])?;
        }
    }
    Ok(())
}

/// Compares every record with the store's and writes those that differ, in one transaction.
fn synchronize(path: &Path, store: &Path) -> Result<Connection> {
    let mut copy = open_to_write(path, "NORMAL")?;
    copy.execute("ATTACH CAST(? AS TEXT) AS store", [store.as_os_str().as_encoded_bytes()])?;
    let transaction = copy.transaction()?;
    for table in TABLES {
        transaction.execute_batch(&format!(
            "DELETE FROM main.{table} WHERE id NOT IN (SELECT id FROM store.{table});
             REPLACE INTO main.{table} SELECT * FROM store.{table} AS record
             WHERE data IS NOT (SELECT data FROM main.{table} WHERE id = record.id);"
        ))?;
    }
    transaction.execute_batch(COPY_WAITING_MESSAGES)?;
    transaction.commit()?;
    copy.execute_batch("DETACH store")?;
    let copy = Store { db: copy, copy: None };
    copy.check()?;
    Ok(copy.db)
}

pub(super) fn check(copy: Option<Store>) -> Result<Store> {
    let copy = copy.ok_or_else(|| StoreError::Damaged("there is none".to_owned()))?;
    copy.check()?;
    copy.load()?;
    Ok(copy)
}

/// Reads every page and record of the copy.
pub(crate) fn verify_copy(home: &Home) -> model::Result<()> {
    Store::open_to_read(&path_of_copy(&home.store())).and_then(check).map(drop).map_err(model::Error::failed)
}
