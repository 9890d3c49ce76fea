//! Each session's messages and its one watcher. The texts stay in the store; this keeps the cursor.

use serde::{Deserialize, Serialize};

use crate::engine::state::journal::entry;
use crate::engine::state::records::{Session, Watcher, next};
use crate::engine::{Engine, Topic, Write};
use crate::model::{Awake, Error, ErrorKind, EventKind, Message, ProcessId, Result, SessionId, Span, WatcherId};

const MAX_BACKLOG: u64 = 100_000;
const REMEMBERED_RETIREMENTS: usize = 1024;
/// A watcher that delivers none of the waiting messages for this long is shown as blocked.
pub(in crate::engine) const BLOCKED_AFTER: Span = Span::secs(10);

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
        if self.session(id).is_ok_and(|session| session.backlog() == 1) {
            self.restart_watcher_timer(id);
        }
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
        self.state.watchers.insert(id, Watcher { session, process, owner, behind_since: None, is_blocked: false });
        if let Some(session) = self.state.sessions.edit(session) {
            session.watcher = Some(id);
            session.active_at = self.now.wall;
        }
        self.restart_watcher_timer(session);
        Ok(id)
    }

    pub(in crate::engine) fn restart_watcher_timer(&mut self, id: SessionId) {
        let Some(session) = self.state.sessions.get(id) else { return };
        if let Some(watcher) = session.watcher.and_then(|watcher| self.state.watchers.edit_in_memory(watcher)) {
            watcher.behind_since = (session.backlog() > 0).then_some(self.now.awake);
            watcher.is_blocked = false;
            self.state.sessions.mark_dirty(id);
        }
    }

    pub(in crate::engine) fn watcher_deadline(&self, id: WatcherId) -> Option<Awake> {
        Some(self.state.watchers.get(id).filter(|watcher| !watcher.is_blocked)?.behind_since? + BLOCKED_AFTER)
    }

    pub(in crate::engine) fn flag_blocked_watcher(&mut self, id: WatcherId) {
        if let Some(watcher) = self.state.watchers.edit_in_memory(id) {
            watcher.is_blocked = true;
            self.state.sessions.mark_dirty(watcher.session);
        }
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
        if seq > self.session(id)?.cursor {
            self.state.sessions.update(id, |session| session.cursor = seq);
            self.restart_watcher_timer(id);
        }
        Ok(())
    }

    pub fn retire_watcher(&mut self, id: WatcherId, why: &str) {
        let Some(Watcher { session, process, owner, .. }) = self.state.watchers.remove(id) else { return };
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
