//! Keeps the detail of the selected session, and the open log, current.

use super::{App, StatusLevel};
use crate::model::{Awake, Detail, LogChunk, LogCursor, Millis, Result, SessionRow};
use crate::ui::console::calls::ProviderCall;
use crate::ui::console::log::LogView;
use crate::ui::console::rows::{Key, RowInContext};

const DETAIL_INTERVAL: Millis = Millis(1900);
/// While output keeps coming. With no pause, a talkative run would be drawn line by line.
const BUSY_LOG_INTERVAL: Millis = Millis(20);
const LOG_INTERVAL: Millis = Millis(200);
const LOG_RETRY: Millis = Millis::secs(1);

pub(in crate::ui::console) struct Fetched {
    session: Key,
    /// The present and the last run at the time of asking.
    runs: [Option<String>; 2],
    /// `None` while a request is out.
    answered_at: Option<Awake>,
    detail: Option<Result<Box<Detail>>>,
}

fn runs(session: &SessionRow) -> [Option<String>; 2] {
    [session.run.as_ref().map(|run| run.id.clone()), session.last_run.as_ref().map(|run| run.id.clone())]
}

impl App {
    /// Asks for the session's detail if what we have is of another session, or may be out of date.
    pub fn fetch_detail(&mut self, subject: &RowInContext) {
        let (Some(row), Some(session)) = (&subject.session, subject.session_key()) else { return };
        if self.options.as_of.is_some() {
            return;
        }
        let known = self.fetched.take().filter(|known| known.session == session);
        let may_change = row.run.is_some() || self.page.is_some();
        let is_current = |known: &Fetched| {
            let is_old = |at| self.now.awake.since(at) >= DETAIL_INTERVAL;
            known.answered_at.is_none_or(|at| known.runs == runs(row) && !(may_change && is_old(at)))
        };
        self.fetched = if known.as_ref().is_some_and(is_current) {
            known
        } else {
            self.outbox.calls.push(ProviderCall::Detail(session.clone()));
            Some(Fetched { session, runs: runs(row), answered_at: None, detail: known.and_then(|known| known.detail) })
        };
    }

    pub fn detail(&self, subject: &RowInContext) -> Option<&Result<Box<Detail>>> {
        self.fetched.as_ref().filter(|known| Some(&known.session) == subject.session_key().as_ref())?.detail.as_ref()
    }

    pub(super) fn on_detail(&mut self, session: &Key, detail: Result<Box<Detail>>) -> bool {
        let Some(known) = self.fetched.as_mut().filter(|known| known.session == *session) else { return false };
        known.answered_at = Some(self.now.awake);
        known.detail.replace(detail) != known.detail
    }

    pub(super) fn open_log(&mut self) {
        if self.options.as_of.is_some() {
            return self.show_status(StatusLevel::Note, "a saved snapshot holds no logs");
        }
        match self.subject().and_then(|subject| subject.session_key()) {
            _ if self.log.is_some() => {}
            Some(session) => {
                self.outbox.calls.push(ProviderCall::Log { session: session.clone(), from: None, after: Millis(0) });
                self.log = Some(LogView::new(session));
                self.mark_seen();
            }
            None => self.show_status(StatusLevel::Note, "this row has no session, so it has no log"),
        }
    }

    pub(super) fn on_log(&mut self, session: &Key, from: Option<LogCursor>, chunk: Result<LogChunk>) -> bool {
        let latest = self.subject().and_then(|subject| runs(subject.session.as_ref()?).into_iter().flatten().next());
        let Some(log) = &mut self.log else { return false };
        let is_ours = log.session == *session && log.next == from;
        let has_text = chunk.as_ref().is_ok_and(|chunk| !chunk.text.is_empty());
        let changed = is_ours && log.append_chunk(chunk);
        if log.ended && log.is_tail() {
            return changed;
        }
        if log.ended && latest.is_some() && latest != log.run {
            log.next = None;
        }
        let after = match log.failure {
            None if has_text && log.next.is_some() => BUSY_LOG_INTERVAL,
            None if !log.ended => LOG_INTERVAL,
            _ => LOG_RETRY,
        };
        self.outbox.calls.push(ProviderCall::Log { session: log.session.clone(), from: log.next.clone(), after });
        changed
    }
}
