//! The sessions and their locks, from `state.db`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use rusqlite::Connection;

use super::columns::{Columns, number, text, time};
use super::messages::{self, Latest};
use crate::model::{Result, Timestamp};
use crate::sources::support::sqlite;

/// The newest `schema_version` that was checked against the real program.
pub const VERIFIED_SCHEMA: u64 = 22;
/// Bounds a walk up the parents, which a damaged file could make endless.
const MAX_ANCESTORS: usize = 100;
/// Each table of locks, with its column for the session and the start of its locks' names.
const LOCK_TABLES: [(&str, &str, &str); 2] =
    [("compression_locks", "session_id", "compression"), ("session_turn_leases", "conversation_id", "turn")];

#[derive(Default)]
pub struct Sessions {
    pub schema: Option<u64>,
    /// Oldest first.
    pub all: Vec<Session>,
    positions: HashMap<String, usize>,
    /// The position of each chat's newest session, by its key.
    current: HashMap<String, usize>,
    /// The end of each conversation that may be in a turn, by session id.
    pub latest: HashMap<String, Latest>,
    pub locks: Vec<Lock>,
}

pub struct Session {
    pub id: String,
    /// A chat platform, `cli`, `cron` or `api_server`.
    pub platform: String,
    /// Names the chat. It outlives the session, which `/new` replaces.
    pub key: Option<String>,
    pub chat: Option<String>,
    pub chat_name: Option<String>,
    pub title: Option<String>,
    pub parent: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Whether it ended only so that a child could go on with a shorter history.
    pub is_continued: bool,
    pub is_archived: bool,
}

pub struct Lock {
    pub kind: &'static str,
    pub session: String,
    pub holder: String,
    pub taken_at: Timestamp,
    pub lapses_at: Timestamp,
}

impl Sessions {
    /// `in_turn` are sessions whose messages are wanted however old they are.
    pub(super) fn read(path: &Path, in_turn: &BTreeSet<String>) -> Result<Self> {
        sqlite::read(path, |connection| {
            let mut all = read_sessions(connection)?;
            all.sort_by_cached_key(|session| session.started_at);
            let positions = all.iter().enumerate().map(|(position, session)| (session.id.clone(), position)).collect();
            let parts = all.iter().enumerate().filter(|(_, session)| !session.is_continued);
            let current = parts.filter_map(|(position, session)| Some((session.key.clone()?, position))).collect();
            let schema = connection.query_row("SELECT max(version) FROM schema_version", [], |row| Ok(number(row, 0)));
            let locks = read_locks(connection)?;
            let mut sessions =
                Self { schema: schema.ok().flatten(), all, positions, current, locks, ..Self::default() };
            let recent = messages::recently_active(connection)?;
            let is_wanted = |session: &&Session| {
                recent.contains(&session.id) || sessions.lineage(session).any(|it| in_turn.contains(&it.id))
            };
            let wanted = sessions.all.iter().filter(is_wanted).map(|session| session.id.as_str());
            sessions.latest = messages::latest(connection, wanted)?;
            Ok(sessions)
        })
    }

    pub fn get(&self, id: &str) -> Option<&Session> {
        self.all.get(*self.positions.get(id)?)
    }

    /// The session, then its parent, and so on. A parent is an earlier part of it, or the agent that delegated to it.
    pub fn ancestry<'a>(&'a self, session: &'a Session) -> impl Iterator<Item = &'a Session> {
        std::iter::successors(Some(session), |child| self.get(child.parent.as_deref()?)).take(MAX_ANCESTORS)
    }

    /// The session, then the earlier parts of the same conversation.
    pub fn lineage<'a>(&'a self, session: &'a Session) -> impl Iterator<Item = &'a Session> {
        self.ancestry(session).take_while(move |it| it.id == session.id || it.is_continued)
    }

    /// A chat's current session goes by the chat's key, and any other by the id that its conversation began with.
    pub fn row_name<'a>(&'a self, session: &'a Session) -> &'a str {
        let current = session.key.as_ref().and_then(|key| self.all.get(*self.current.get(key)?));
        let key = session.key.as_ref().filter(|_| current.is_some_and(|current| current.id == session.id));
        key.unwrap_or_else(|| &self.lineage(session).last().unwrap_or(session).id)
    }

    /// The job whose run this session is.
    pub fn job_of<'a>(&'a self, session: &'a Session) -> Option<&'a str> {
        self.lineage(session).find_map(|it| {
            // As in `cron_<job>_20260102_030405`.
            it.id.strip_prefix("cron_").filter(|_| it.platform == "cron")?.rsplitn(3, '_').nth(2)
        })
    }
}

fn read_sessions(connection: &Connection) -> rusqlite::Result<Vec<Session>> {
    let columns = Columns::of(connection, "sessions")?;
    let optional = ["session_key", "chat_id", "display_name", "title", "parent_session_id", "archived"];
    let optional = optional.map(|name| columns.or_null(name)).join(", ");
    let mut query = connection.prepare(&format!(
        "SELECT id, source, started_at, ended_at, end_reason = 'compression', {optional} FROM sessions"
    ))?;
    let session = |row: &rusqlite::Row| {
        Some(Session {
            id: text(row, 0)?,
            platform: text(row, 1).unwrap_or_default(),
            started_at: time(row, 2).unwrap_or_default(),
            ended_at: time(row, 3),
            is_continued: number(row, 4) == Some(1),
            key: text(row, 5),
            chat: text(row, 6),
            chat_name: text(row, 7),
            title: text(row, 8),
            parent: text(row, 9),
            is_archived: number(row, 10) == Some(1),
        })
    };
    query.query_map([], |row| Ok(session(row)))?.filter_map(Result::transpose).collect()
}

fn read_locks(connection: &Connection) -> rusqlite::Result<Vec<Lock>> {
    let mut locks = Vec::new();
    for (table, session, kind) in LOCK_TABLES {
        if !Columns::of(connection, table)?.has(session) {
            continue;
        }
        let mut query =
            connection.prepare(&format!("SELECT {session}, holder, acquired_at, expires_at FROM {table}"))?;
        let lock = |row: &rusqlite::Row| {
            let holder = text(row, 1).unwrap_or_default();
            Some(Lock { kind, session: text(row, 0)?, holder, taken_at: time(row, 2)?, lapses_at: time(row, 3)? })
        };
        for lock in query.query_map([], |row| Ok(lock(row)))? {
            locks.extend(lock?);
        }
    }
    Ok(locks)
}
