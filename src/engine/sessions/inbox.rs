//! Each session's messages and its one watcher. The texts stay in the store; this keeps the cursor.

use serde::{Deserialize, Serialize};

use crate::engine::state::journal::entry;
use crate::engine::state::records::{Session, Watcher, next};
use crate::engine::{Engine, Topic, Write};
use crate::model::{Error, ErrorKind, EventKind, Message, ProcessId, Result, SessionId, WatcherId};

const MAX_BACKLOG: u64 = 100_000;
const REMEMBERED_RETIREMENTS: usize = 1024;

/// A reader's position in a session's messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub session: SessionId,
    pub cursor: u64,
    pub backlog: u64,
    pub watched: bool,
}

impl Session {
    pub(in crate::engine) fn inbox_is_full(&self) -> bool {
        self.backlog() >= MAX_BACKLOG
    }
}

impl Engine {
    /// Returns the message's `seq`, and the inbox that it is now in.
    pub fn send(&mut self, given_name: &str, text: String) -> Result<(u64, Subscription)> {
        Message::check(&text)?;
        let id = self.find_session(given_name)?;
        self.refuse_archived(id)?;
        self.refuse_full_inbox(id)?;
        self.deliver(id, self.actor.clone(), text);
        Ok((self.session(id)?.sent, self.inbox(id)?))
    }

    pub(in crate::engine) fn refuse_full_inbox(&self, id: SessionId) -> Result<()> {
        let session = self.session(id)?;
        if session.inbox_is_full() {
            return Err(Error::too_large(format!("{MAX_BACKLOG} messages already wait in {}", session.name)));
        }
        Ok(())
    }

    pub(in crate::engine) fn deliver(&mut self, id: SessionId, from: String, text: String) {
        let Some(session) = self.state.sessions.edit(id) else { return };
        session.active_at = self.now.wall;
        let seq = next(&mut session.sent);
        self.out.topics.extend(session.watcher.map(Topic::Watcher));
        self.record(entry(EventKind::MessageQueued, format!("message {seq} from {from}")).session(id));
        self.out.writes.push(Write::Message(id, Message { seq, at: self.now.wall, from, text }));
    }

    pub fn inbox(&self, id: SessionId) -> Result<Subscription> {
        let session = self.session(id)?;
        Ok(Subscription {
            session: id,
            cursor: session.cursor,
            backlog: session.backlog(),
            watched: session.watcher.is_some(),
        })
    }

    /// Makes `process` the session's one watcher. The session is created if nothing matches the name.
    pub fn watch(&mut self, given_name: &str, process: ProcessId, owner: Option<ProcessId>) -> Result<WatcherId> {
        let session = match self.find_session(given_name) {
            Err(error) if error.kind == ErrorKind::NotFound => self.ensure_session(&given_name.parse()?),
            found => found?,
        };
        self.refuse_archived(session)?;
        if let Some(old) = self.session(session)?.watcher {
            self.retire_watcher(old, &format!("a newer watcher, pid {}, took over", process.pid));
        }
        let id = WatcherId(next(&mut self.state.counters.other));
        self.watch_process(Some(&process));
        self.watch_process(owner.as_ref());
        self.record(entry(EventKind::WatcherArmed, format!("watcher armed as pid {}", process.pid)).session(session));
        self.state.watchers.insert(id, Watcher { session, process, owner });
        if let Some(session) = self.state.sessions.edit(session) {
            session.watcher = Some(id);
            session.active_at = self.now.wall;
        }
        Ok(id)
    }

    /// The watcher's inbox, or why it is no longer a watcher.
    pub fn subscription(&self, id: WatcherId) -> Result<Subscription> {
        let Some(watcher) = self.state.watchers.get(id) else {
            let why = self.index.retired.iter().find(|(retired, _)| *retired == id).map(|(_, why)| why.as_str());
            return Err(Error::refused(why.unwrap_or("it is no longer its session's watcher")));
        };
        self.inbox(watcher.session)
    }

    /// Marks every message up to `seq` as delivered, once the watcher has written them out.
    pub fn acknowledge(&mut self, id: WatcherId, seq: u64) -> Result<()> {
        self.move_cursor(self.subscription(id)?.session, seq)
    }

    /// Marks every message up to `seq` as delivered after a pull. Refused while the session has a watcher.
    pub fn acknowledge_pull(&mut self, given_name: &str, seq: u64) -> Result<()> {
        let inbox = self.inbox(self.find_session(given_name)?)?;
        if inbox.watched {
            return Err(Error::refused(format!("{given_name} has a watcher, and only it marks messages as delivered")));
        }
        self.move_cursor(inbox.session, seq)
    }

    fn move_cursor(&mut self, id: SessionId, seq: u64) -> Result<()> {
        if seq > self.session(id)?.sent {
            return Err(Error::invalid(format!("there is no message {seq} yet")));
        }
        if let Some(session) = self.state.sessions.edit(id) {
            session.cursor = session.cursor.max(seq);
        }
        Ok(())
    }

    pub fn retire_watcher(&mut self, id: WatcherId, why: &str) {
        let Some(Watcher { session, process, owner }) = self.state.watchers.remove(id) else { return };
        self.unwatch_process(Some(&process));
        self.unwatch_process(owner.as_ref());
        if let Some(session) = self.state.sessions.edit(session) {
            session.watcher = None;
        }
        self.index.retired.truncate(REMEMBERED_RETIREMENTS);
        self.index.retired.push_front((id, why.to_owned()));
        self.out.topics.insert(Topic::Watcher(id));
        self.record(
            entry(EventKind::WatcherRetired, format!("watcher pid {} retired: {why}", process.pid)).session(session),
        );
    }

    pub(in crate::engine) fn retire_watchers_of(&mut self, dead: &ProcessId) {
        for id in self.state.watchers.ids_where(|watcher| watcher.process == *dead) {
            self.retire_watcher(id, "its process is gone");
        }
        for id in self.state.watchers.ids_where(|watcher| watcher.owner.as_ref() == Some(dead)) {
            self.retire_watcher(id, &format!("its owner, pid {}, is gone", dead.pid));
        }
    }
}
