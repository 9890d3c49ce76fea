//! Opens the store: migrations, checks for damage, and backups.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::copy::path_of_copy;
use super::restore::{mark_as_backup, restore};
use super::{Result, Store, StoreError};
use crate::engine::{Saved, Write};
use crate::model::{self, Error, Event};
use crate::os;
use crate::os::Home;

/// Step N takes a store from version N to N + 1. A step that has been released never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"unst");
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// A larger store is checked page by page only once it has shown damage, so that start-up stays quick.
const ALWAYS_CHECKED_BYTES: u64 = 32 << 20;

pub(crate) struct Opened {
    pub store: Store,
    pub saved: Saved,
    /// If the store was restored: from what, and what is lost.
    pub set_aside: Option<String>,
}

impl Store {
    /// For the engine that holds the home's lock. A damaged store is set aside, never overwritten.
    pub fn open(home: &Home) -> model::Result<Opened> {
        let path = home.store();
        let open_error = |cause| Error::failed(format!("can't open the store {}: {cause}", path.display()));
        let opened = match Self::open_and_load(&path) {
            Err(StoreError::Damaged(cause)) => {
                restore(&path, &cause).map_err(|error| open_error(error.message))?;
                Self::open_and_load(&path)
            }
            opened => opened,
        };
        let (store, saved) = opened.map_err(|cause| open_error(cause.to_string()))?;
        Ok(Opened { set_aside: store.restore_notice(&path), store, saved })
    }

    /// Adds one event while no engine runs. The caller holds the home's lock.
    pub fn append_event(home: &Home, event: Event) -> model::Result<()> {
        let (mut store, Saved { mut counters, .. }) = Self::open_and_load(&home.store())?;
        counters.event += 1;
        let event = Event { seq: counters.event, ..event };
        let writes = [Write::Counters(counters), Write::Event { session: None, run: None, event }];
        store.commit(&writes, &[], u32::MAX)?;
        Ok(())
    }

    fn open_and_load(path: &Path) -> Result<(Self, Saved)> {
        // Check read-only first:
        // a writable connection would checkpoint the WAL into a file that may have to stay unchanged.
        if let Some(store) = Self::open_to_read(path)? {
            let is_small = path.metadata().is_ok_and(|file| file.len() <= ALWAYS_CHECKED_BYTES);
            if is_small || with_suffix(path, ".suspect").exists() {
                store.check()?;
            }
            store.check_against_copy(path)?;
        }
        let store = Self { db: open_to_write(path, "FULL")?, copy: None };
        let saved = store.load()?;
        let _ = std::fs::remove_file(with_suffix(path, ".suspect"));
        Ok((store, saved))
    }

    /// For a reader, with or without an engine. `None` if nothing has been stored yet.
    pub fn open_to_read(path: &Path) -> Result<Option<Self>> {
        match path.metadata() {
            Ok(file) if file.len() > 0 => {}
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                return Err(StoreError::Other(cause.to_string()));
            }
            _ if path_of_copy(path).exists() => return Err(StoreError::Damaged("it is missing or empty".to_owned())),
            _ => return Ok(None),
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(path, flags)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        if let Err(rusqlite::Error::SqliteFailure(failure, _)) = db.query_row("PRAGMA user_version", [], |_| Ok(()))
            && failure.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE
        {
            // The disk has no room for the WAL's index, so no one is writing either. This keeps the index in memory.
            db = Connection::open_with_flags_and_vfs(path, flags, os::SQLITE_WITHOUT_LOCKS)?;
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        }
        if is_foreign(&db)? && path_of_copy(path).exists() {
            return Err(StoreError::Damaged("it is not marked as ours".to_owned()));
        }
        Ok((version(&db)? > 0).then_some(Self { db, copy: None }))
    }

    pub fn is_suspect(home: &Home) -> bool {
        with_suffix(&home.store(), ".suspect").exists()
    }

    /// Makes the next engine check every page.
    pub fn mark_suspect(home: &Home) {
        if let Err(cause) = os::private_file().open(with_suffix(&home.store(), ".suspect")) {
            tracing::warn!("can't mark the store as suspect: {cause}");
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            result if result == "ok" => Ok(()),
            result => Err(StoreError::Damaged(result.replace('\n', " "))),
        }
    }

    /// Writes a consistent, owner-only copy to a new file.
    pub(super) fn copy_to(&self, to: &Path) -> model::Result<()> {
        let created = os::private_file().create_new(true).open(to);
        created.map_err(Error::context(format!("can't create {}", to.display())))?;
        let copied = Connection::open(to).and_then(|mut copy| Backup::new(&self.db, &mut copy)?.step(-1));
        if !matches!(copied, Ok(StepResult::Done)) {
            let _ = std::fs::remove_file(to);
            let cause = copied.map_or_else(|cause| cause.to_string(), |_| "the store is busy".to_owned());
            return Err(Error::failed(format!("can't copy the store to {}: {cause}", to.display())));
        }
        Ok(())
    }
}

/// Creates the database if need be, and brings it to the current version.
pub(super) fn open_to_write(path: &Path, synchronous: &str) -> Result<Connection> {
    // SQLite gives its other files the mode of this one.
    os::private_file().open(path).map_err(|cause| StoreError::Other(cause.to_string()))?;
    let mut db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(64);
    db.pragma_update(None, "synchronous", synchronous)?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 8388608;")?;
    for (from, step) in (0..).zip(MIGRATIONS).skip(version(&db)?) {
        let migration = db.transaction()?;
        migration.execute_batch(step)?;
        migration.pragma_update(None, "application_id", APPLICATION_ID)?;
        migration.pragma_update(None, "user_version", from + 1)?;
        migration.commit()?;
    }
    Ok(db)
}

/// The schema version. Fails for a database of another program or of a later version.
fn version(db: &Connection) -> Result<usize> {
    let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))?;
    let version = usize::try_from(version).unwrap_or(usize::MAX);
    if is_foreign(db)? {
        return Err(StoreError::Other("it is another program's database".to_owned()));
    }
    if version > MIGRATIONS.len() {
        let known = MIGRATIONS.len();
        return Err(StoreError::Other(format!(
            "it is from a newer unstuck (format {version}; this one reads up to {known}), so upgrade"
        )));
    }
    Ok(version)
}

fn is_foreign(db: &Connection) -> Result<bool> {
    let tables: i64 = db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    Ok(tables > 0 && db.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))? != APPLICATION_ID)
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Reads every page and record. `false` if there is no store.
pub(crate) fn verify(home: &Home) -> model::Result<bool> {
    let Some(store) = Store::open_to_read(&home.store())? else { return Ok(false) };
    store.check()?;
    store.load()?;
    Ok(true)
}

/// Writes a consistent, owner-only copy to a new file, while an engine runs or not.
pub(crate) fn back_up(home: &Home, to: &Path) -> model::Result<()> {
    let store = Store::open_to_read(&home.store())?
        .ok_or_else(|| Error::not_found(format!("{} has no store", home.path().display())))?;
    store.copy_to(to)?;
    mark_as_backup(to).map_err(Error::context(format!("can't write {}", to.display())))
}
