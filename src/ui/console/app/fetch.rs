//! Polls for the detail of the selected session, and for the output in the open log.

use super::{App, StatusLevel};
use crate::model::{Awake, Detail, LogChunk, LogCursor, Millis, Result, SessionRow};
use crate::ui::console::calls::ProviderCall;
use crate::ui::console::log::LogView;
use crate::ui::console::rows::{Key, RowInContext};

const DETAIL_INTERVAL: Millis = Millis(1900);
/// The interval while output keeps coming. With none, a run that prints a lot would cause a redraw for each line.
const BUSY_LOG_INTERVAL: Millis = Millis(20);
const LOG_INTERVAL: Millis = Millis(200);
const LOG_RETRY: Millis = Millis::secs(1);

pub(in crate::ui::console) struct FetchedDetail {
    session: Key,
    /// The ids of the current run and the last run when the request was made.
    runs: [Option<String>; 2],
    /// `None` while a request is in flight.
    answered_at: Option<Awake>,
    detail: Option<Result<Box<Detail>>>,
}

fn runs(session: &SessionRow) -> [Option<String>; 2] {
    [session.run.as_ref().map(|run| run.id.clone()), session.last_run.as_ref().map(|run| run.id.clone())]
}

impl App {
    /// Asks for the session's detail if what we have is of another session, or may be out of date.
    pub fn fetch_detail(&mut self, context: &RowInContext) {
        let (Some(row), Some(session)) = (&context.session, context.session_key()) else { return };
        if self.options.as_of.is_some() {
            return;
        }
        let cached = self.fetched_detail.take().filter(|cached| cached.session == session);
        let may_change = row.run.is_some() || self.page.is_some();
        let is_current = |cached: &FetchedDetail| {
            let is_old = |at| self.now.awake.since(at) >= DETAIL_INTERVAL;
            cached.answered_at.is_none_or(|at| cached.runs == runs(row) && !(may_change && is_old(at)))
        };
        self.fetched_detail = if cached.as_ref().is_some_and(is_current) {
            cached
        } else {
            self.outbox.calls.push(ProviderCall::Detail(session.clone()));
            Some(FetchedDetail {
                session,
                runs: runs(row),
                answered_at: None,
                detail: cached.and_then(|cached| cached.detail),
            })
        };
    }

    pub fn detail(&self, context: &RowInContext) -> Option<&Result<Box<Detail>>> {
        self.fetched_detail
            .as_ref()
            .filter(|cached| Some(&cached.session) == context.session_key().as_ref())?
            .detail
            .as_ref()
    }

    pub(super) fn on_detail(&mut self, session: &Key, detail: Result<Box<Detail>>) -> bool {
        let Some(cached) = self.fetched_detail.as_mut().filter(|cached| cached.session == *session) else {
            return false;
        };
        cached.answered_at = Some(self.now.awake);
        cached.detail.replace(detail) != cached.detail
    }

    pub(super) fn open_log(&mut self) {
        if self.options.as_of.is_some() {
            return self.show_status(StatusLevel::Note, "a saved snapshot holds no logs");
        }
        match self.current_row().and_then(|context| context.session_key()) {
            _ if self.log.is_some() => {}
            Some(session) => {
                self.outbox.calls.push(ProviderCall::Log { session: session.clone(), from: None, after: Millis(0) });
                self.log = Some(LogView::new(session, self.zone));
                self.mark_seen();
            }
            None => self.show_status(StatusLevel::Note, "this row has no session, so it has no log"),
        }
    }

    pub(super) fn on_log(&mut self, session: &Key, from: Option<LogCursor>, chunk: Result<LogChunk>) -> bool {
        let latest =
            self.current_row().and_then(|context| runs(context.session.as_ref()?).into_iter().flatten().next());
        let Some(log) = &mut self.log else { return false };
        let is_ours = log.session == *session && log.next == from;
        let has_text = chunk.as_ref().is_ok_and(|chunk| !chunk.text.is_empty());
        let changed = is_ours && log.append_chunk(chunk);
        if log.ended && log.is_tail() {
            return changed;
        }
        // A transcript is one log for all its turns.
        if log.ended && latest.is_some() && latest != log.run && !log.is_transcript() {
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
