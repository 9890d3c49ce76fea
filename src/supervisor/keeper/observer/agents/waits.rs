//! The agents' waits that have a known end.

use crate::agent::{WaitEnd, WaitKind};
use crate::model::{Awake, Millis, Now, TimedWait, Timestamp};

/// No CLI waits this long, so a later end is a mistake.
const MAX_WAIT: Millis = Millis::secs(35 * 86_400);

struct Wait {
    timed: TimedWait,
    kind: WaitKind,
    session: String,
    call: String,
    announced_at: Timestamp,
}

/// If waits overlap, only the one that ends last is tracked.
#[derive(Default)]
pub(super) struct Waits {
    current: Option<Wait>,
    waited: Millis,
}

impl Waits {
    pub fn start(&mut self, kind: WaitKind, session: &str, call: &str, end: WaitEnd, now: Now) {
        let length = match end {
            WaitEnd::At(end) => end.since(now.wall),
            WaitEnd::After(length) => length,
        };
        let until = now.awake + length;
        let going_on = self.current.as_ref().filter(|wait| wait.timed.until > now.awake);
        let is_same = |wait: &Wait| wait.kind == kind && (kind == WaitKind::UsageLimit || wait.session == session);
        let since = match going_on {
            _ if length == Millis(0) || length > MAX_WAIT => return,
            Some(wait) if !is_same(wait) && wait.timed.until > until => return,
            Some(wait) => wait.timed.since,
            None => {
                self.end_if(now.awake, |_| true);
                now.awake
            }
        };
        let what = match kind {
            WaitKind::Sleep => "the end of a sleep",
            WaitKind::WakeUp => "a wake-up",
            WaitKind::UsageLimit => "the usage limit's reset",
        };
        let is_usage_limit = kind == WaitKind::UsageLimit;
        let timed = TimedWait { since, until, until_wall: now.wall + length, what: what.to_owned(), is_usage_limit };
        let announced_at = now.wall;
        self.current = Some(Wait { timed, kind, session: session.to_owned(), call: call.to_owned(), announced_at });
    }

    /// Ends the wait that a tool call asked for, because the call has failed or returned.
    pub fn end_call(&mut self, session: &str, call: &str, at: Awake) {
        self.end_if(at, |wait| wait.kind != WaitKind::UsageLimit && wait.session == session && wait.call == call);
    }

    /// Ends a session's wait, unless it is for a usage limit, which still applies after the agent exits.
    pub fn end_session(&mut self, session: &str, at: Awake) {
        self.end_if(at, |wait| wait.kind != WaitKind::UsageLimit && wait.session == session);
    }

    /// Ends the wait for a usage limit, because the model has answered since it began.
    pub fn end_usage_limit(&mut self, answered: Now) {
        self.end_if(answered.awake, |wait| wait.kind == WaitKind::UsageLimit && answered.wall >= wait.announced_at);
    }

    fn end_if(&mut self, at: Awake, has_ended: impl FnOnce(&Wait) -> bool) {
        if let Some(wait) = self.current.take_if(|wait| has_ended(wait)) {
            self.waited += wait.timed.until.min(at).since(wait.timed.since);
        }
    }

    pub fn is_waiting_for(&self, kind: WaitKind, at: Awake) -> bool {
        self.current.as_ref().is_some_and(|wait| wait.kind == kind && wait.timed.until > at)
    }

    pub fn current(&self) -> Option<&TimedWait> {
        self.current.as_ref().map(|wait| &wait.timed)
    }

    /// The time spent in all waits but the current one.
    pub fn waited(&self) -> Millis {
        self.waited
    }
}
