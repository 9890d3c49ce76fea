//! Reads another system's SQLite database and leaves every byte of its folder as it was.
//!
//! A plain read-only connection creates `-wal` and `-shm` files and writes to the second, so the access mode is chosen
//! by which of them already exist.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::files::{self, unreadable};
use crate::model::{Error, ErrorKind, Result, Timestamp};
use crate::os;

const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 3;
const SPECIAL_IN_URI: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
/// The first bytes of the `-shm` file, which change with each commit.
const INDEX_HEADER_BYTES: u64 = 48;

/// A fingerprint of a database that changes with every commit. Use it with `files::Cache::get_at`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stamp {
    main: files::Stamp,
    wal: Option<files::Stamp>,
    /// The header of the WAL index. A commit is visible only once it is in the index, which is written after the WAL.
    index: Option<Vec<u8>>,
}

impl Stamp {
    /// `None` if there is no such database.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let Some(main) = files::Stamp::of(path)? else { return Ok(None) };
        // SQLite keeps its other files beside the target of a link.
        let path = path.canonicalize().map_err(|cause| unreadable(path, cause))?;
        let index = match read_prefix(&with_suffix(&path, "-shm"), INDEX_HEADER_BYTES) {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            index => Some(index?),
        };
        Ok(Some(Self { main, wal: files::Stamp::of(&with_suffix(&path, "-wal"))?, index }))
    }

    pub fn modified(&self) -> Timestamp {
        self.main.modified().max(self.wal.map(files::Stamp::modified).unwrap_or_default())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Access {
    /// Uses SQLite's own locks, and maps the WAL index read-only.
    Shared,
    /// There is no WAL, so the main file holds everything.
    MainOnly,
    /// There is a WAL but no index file, so the index is built in memory.
    PrivateIndex,
}

/// Runs `query` on one consistent state of the database, including rows that are still in the WAL. `query` may run more
/// than once. A locked database gives an `Unavailable` error.
pub fn read<T>(path: &Path, mut query: impl FnMut(&Connection) -> rusqlite::Result<T>) -> Result<T> {
    for _ in 0..ATTEMPTS {
        let before = Stamp::of(path)?.ok_or_else(|| Error::not_found(format!("{} does not exist", path.display())))?;
        let access = choose_access(path, &before)?;
        let result = connect(path, access).and_then(|connection| query(&connection));
        // Without locks, only an unchanged stamp shows that no writer came in between.
        if (access == Access::Shared && result.is_ok()) || Stamp::of(path)?.as_ref() == Some(&before) {
            return result.map_err(|cause| describe_error(path, &cause));
        }
    }
    Err(Error::unavailable(unreadable(path, "it changed each time that it was read")))
}

/// The columns of a table; none if there is no such table.
pub fn columns(connection: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    connection.prepare("SELECT name FROM pragma_table_info(?1)")?.query_map([table], |row| row.get(0))?.collect()
}

fn choose_access(path: &Path, stamp: &Stamp) -> Result<Access> {
    let header = read_prefix(path, 100).map_err(Error::unavailable)?;
    // Given an empty database, SQLite would delete the WAL beside it.
    if header.is_empty() {
        return Err(unreadable(path, "it is empty"));
    }
    if header.len() < 100 || !header.starts_with(b"SQLite format 3\0") {
        return Err(unreadable(path, "it is not a SQLite database"));
    }
    let uses_wal = header[18] == 2;
    Ok(match (&stamp.wal, &stamp.index) {
        (Some(_), Some(_)) => Access::Shared,
        (Some(_), None) => Access::PrivateIndex,
        (None, _) if uses_wal => Access::MainOnly,
        (None, _) => Access::Shared,
    })
}

fn connect(path: &Path, access: Access) -> rusqlite::Result<Connection> {
    let option = match access {
        Access::Shared => "readonly_shm=1".to_owned(),
        Access::MainOnly => "immutable=1".to_owned(),
        Access::PrivateIndex => format!("vfs={}", os::SQLITE_WITHOUT_LOCKS),
    };
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let uri = format!("file:{}?{option}", percent_encode(path.as_os_str().as_encoded_bytes(), SPECIAL_IN_URI));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(uri, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    if access == Access::PrivateIndex {
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    connection.execute_batch("BEGIN")?;
    Ok(connection)
}

fn describe_error(path: &Path, cause: &rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::unavailable(unreadable(path, "another program has it locked"))
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            unreadable(path, format!("it is damaged or cut short ({cause})"))
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::SystemIoFailure) => {
            Error::unavailable(unreadable(path, cause))
        }
        _ => {
            let text = cause.to_string();
            // After the cause, the message repeats the query.
            let cause = text.split(" in SELECT").next().unwrap_or_default();
            unreadable(path, format!("its tables are not of a known version ({cause})"))
        }
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn read_prefix(path: &Path, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    files::open(path)?.take(length).read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Child, Command, Stdio};

    use super::*;

    const TWO_ROWS: &str = "PRAGMA journal_mode = WAL; CREATE TABLE t(n); INSERT INTO t VALUES (1), (2)";

    /// A child process that has the database open. SQLite shares locks and the WAL index within a process, so the tests
    /// need a second one.
    struct Owner(Child);

    impl Owner {
        fn start(path: &Path) -> Self {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args(["sqlite::tests::owner", "--ignored", "--nocapture"]).env("OWNED_DATABASE", path);
            Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
        }

        fn run(&mut self, sql: &str) {
            writeln!(self.0.stdin.as_mut().unwrap(), "{sql}").unwrap();
            let reply = BufReader::new(self.0.stderr.as_mut().unwrap()).lines().next();
            assert_eq!(reply.unwrap().unwrap(), "done");
        }
    }

    impl Drop for Owner {
        fn drop(&mut self) {
            self.0.kill().unwrap();
            self.0.wait().unwrap();
        }
    }

    #[test]
    #[ignore = "the other process of the tests below"]
    fn owner() {
        let path = std::env::var_os("OWNED_DATABASE").expect("only the tests below start this");
        let connection = Connection::open(path).unwrap();
        for sql in std::io::stdin().lines() {
            connection.execute_batch(&sql.unwrap()).unwrap();
            eprintln!("done");
        }
    }

    fn count_and_assert_unchanged(path: &Path) -> Result<u32> {
        let contents = || {
            let paths = files::list(path.parent().unwrap()).unwrap().into_iter();
            paths.map(|path| (fs::read(&path).unwrap(), files::Stamp::of(&path), path)).collect::<Vec<_>>()
        };
        let before = contents();
        let count = read(path, |connection| connection.query_row("SELECT count(*) FROM t", [], |row| row.get(0)));
        assert!(before == contents(), "reading changed the folder");
        count
    }

    #[test]
    fn rows_in_the_wal_are_seen_and_nothing_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a b?%.db");
        let mut owner = Owner::start(&path);
        owner.run(TWO_ROWS);
        let stamp = Stamp::of(&path);
        assert_eq!(count_and_assert_unchanged(&path), Ok(2), "beside its owner");
        assert_eq!(Stamp::of(&path), stamp);
        owner.run("INSERT INTO t VALUES (3); BEGIN; INSERT INTO t VALUES (4)");
        assert_ne!(Stamp::of(&path), stamp);
        assert_eq!(count_and_assert_unchanged(&path), Ok(3), "during a write");
        drop(owner);
        assert_eq!(count_and_assert_unchanged(&path), Ok(3), "after a crash");
        fs::remove_file(with_suffix(&path, "-shm")).unwrap();
        assert_eq!(count_and_assert_unchanged(&path), Ok(3), "copied without its index");
        Connection::open(&path).unwrap().execute_batch("INSERT INTO t VALUES (4)").unwrap();
        assert_eq!(count_and_assert_unchanged(&path), Ok(4), "closed cleanly");
    }

    #[test]
    fn a_locked_or_bad_database_names_its_cause() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.db");
        let cause = || count_and_assert_unchanged(&path).unwrap_err().message;
        let mut owner = Owner::start(&path);
        owner.run("CREATE TABLE other(n); BEGIN EXCLUSIVE");
        assert!(cause().contains("locked"), "{}", cause());
        drop(owner);
        assert!(cause().ends_with("known version (no such table: t)"), "{}", cause());
        fs::write(&path, &fs::read(&path).unwrap()[..200]).unwrap();
        assert!(cause().contains("damaged"), "{}", cause());
        fs::write(with_suffix(&path, "-wal"), "kept").unwrap();
        for (text, expected) in [("", "it is empty"), ("text", "not a SQLite database")] {
            fs::write(&path, text).unwrap();
            assert!(cause().contains(expected), "{}", cause());
        }
    }
}
