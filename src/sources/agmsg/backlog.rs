//! Counts unread messages in agmsg's SQLite stores. Their bodies are never read.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::teams::{Role, Roster};
use crate::model::Result;
use crate::sources::support::files::Cache;
use crate::sources::support::sqlite;
use crate::sources::support::warnings::Warnings;

const UNREAD: &str = "SELECT team, to_agent, id FROM messages WHERE read_at IS NULL";
const PAST_THE_CURSOR: &str = "
    SELECT sent.team, sent.to_agent, sent.seq FROM events sent
    LEFT JOIN read_cursors cursor ON cursor.team = sent.team AND cursor.agent = sent.to_agent
    WHERE sent.type = 'message_sent' AND sent.seq > coalesce(cursor.local_position, 0)
      AND NOT EXISTS (SELECT 1 FROM events seen WHERE seen.type = 'message_read'
                      AND seen.team = sent.team AND seen.agent = sent.to_agent AND seen.msg_id = sent.id)";

#[derive(Default)]
struct Store {
    /// Before 1.2 a streamed message stays marked unread, so only a watcher's watermark shows that it was delivered.
    by_watermark: bool,
    unread: HashMap<Role, Vec<i64>>,
}

/// The store of each team whose store could be read.
pub(super) struct Backlogs(BTreeMap<String, Arc<Store>>);

impl Backlogs {
    /// `watermark` is the last message that a watcher streamed to the role.
    pub fn count(&self, role: &Role, watermark: Option<i64>) -> Option<u64> {
        let store = self.0.get(&role.team)?;
        let watermark = watermark.filter(|_| store.by_watermark);
        Some(store.unread.get(role).into_iter().flatten().filter(|&&id| Some(id) > watermark).count() as u64)
    }
}

#[derive(Default)]
pub(super) struct Stores(Cache<Store, sqlite::Stamp>);

impl Stores {
    pub fn read(&mut self, db: &Path, roster: &Roster, warnings: &mut Warnings) -> Backlogs {
        let mut backlogs = BTreeMap::new();
        let mut by_folder = HashMap::new();
        for team in &roster.teams {
            let folder = if team.has_own_store() { db.join("teams").join(&team.name) } else { db.to_owned() };
            let store = by_folder.entry(folder).or_insert_with_key(|folder| warnings.ok_or_warn(self.store(folder)));
            backlogs.extend(store.clone().map(|store| (team.name.clone(), store)));
        }
        self.0.sweep();
        Backlogs(backlogs)
    }

    fn store(&mut self, folder: &Path) -> Result<Arc<Store>> {
        let path = folder.join("messages.db");
        let lines = folder.join("events.jsonl");
        if lines.exists() {
            return Err(crate::sources::support::files::unreadable(&lines, "only agmsg's SQLite store gives backlogs"));
        }
        match sqlite::Stamp::of(&path)? {
            Some(stamp) => self.0.get_at(&path, stamp, |path| sqlite::read(path, select)),
            None => Ok(Arc::default()),
        }
    }
}

fn select(connection: &Connection) -> rusqlite::Result<Store> {
    let by_watermark = sqlite::columns(connection, "read_cursors")?.is_empty();
    let mut query = connection.prepare(if by_watermark { UNREAD } else { PAST_THE_CURSOR.trim() })?;
    let mut rows = query.query([])?;
    let mut unread = HashMap::<_, Vec<_>>::new();
    while let Some(row) = rows.next()? {
        unread.entry(Role { team: row.get(0)?, agent: row.get(1)? }).or_default().push(row.get(2)?);
    }
    Ok(Store { by_watermark, unread })
}
