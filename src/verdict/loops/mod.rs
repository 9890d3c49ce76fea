//! Detects an agent that keeps repeating tool calls. It counts calls, not time. `docs/loops.md` has the rule.

mod fingerprint;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::VecDeque;

use self::fingerprint::Fingerprint;
use crate::model::{Awake, CallLoop};

/// A call is compared with this many before it. Reading a file again much later is not a repeat.
const MAX_HISTORY: usize = 64;
/// The score at which a streak is a loop. Six exact repeats reach it.
const LOOP_POINTS: u32 = 24;
/// The non-repeated calls that clear a loop. A single different call in the middle of a loop must not.
const CALLS_TO_CLEAR: u32 = 3;

/// A tool call that has returned.
pub(crate) struct ToolCall<'a> {
    pub tool: &'a str,
    /// All of its arguments, as text.
    pub arguments: &'a str,
    pub result: &'a str,
    pub is_error: bool,
    /// The call for display, such as `Bash: make test`.
    pub words: &'a str,
}

/// How a call compares with the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Novelty {
    New,
    /// A wait, or a poll that found no change.
    Waiting,
    /// The same call with the same result.
    Repeat,
    /// The same call with another result, which may differ only in an id or an address.
    SameCall,
    /// The same call except for numbers in its arguments, with the same result.
    SameResult,
    /// The same failure after a pause. The agent may be waiting for a service to come up.
    Retry,
}

impl Novelty {
    fn points(self) -> u32 {
        match self {
            Self::New | Self::Waiting => 0,
            Self::Repeat => 4,
            Self::SameCall => 2,
            Self::SameResult | Self::Retry => 1,
        }
    }
}

struct PastCall {
    fingerprint: Fingerprint,
    /// How often this call had been made, including this time.
    times: u32,
    is_wait: bool,
}

/// The repeats since the latest new call.
#[derive(Default)]
struct Streak {
    points: u32,
    most_repeated: String,
    times: u32,
}

/// Follows the calls of one conversation.
#[derive(Default)]
pub(crate) struct LoopDetector {
    history: VecDeque<PastCall>,
    streak: Streak,
    /// Non-repeated calls since the streak last reached `LOOP_POINTS`.
    calls_since_loop: u32,
    current: Option<CallLoop>,
}

impl LoopDetector {
    pub fn record(&mut self, call: &ToolCall<'_>, at: Awake) {
        let fingerprint = Fingerprint::of(call);
        let is_wait = wording::is_wait(call);
        let novelty = self.novelty(call, &fingerprint, is_wait);
        let times = self.times_before(&fingerprint, novelty).saturating_add(1);
        if self.history.len() == MAX_HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(PastCall { fingerprint, times, is_wait });
        match novelty {
            Novelty::New => {
                self.streak = Streak::default();
                self.count_toward_clearing();
            }
            Novelty::Waiting => self.count_toward_clearing(),
            repeat => self.extend_streak(repeat.points(), call.words, times, at),
        }
    }

    pub fn current(&self) -> Option<&CallLoop> {
        self.current.as_ref()
    }

    fn novelty(&self, call: &ToolCall<'_>, this: &Fingerprint, is_wait: bool) -> Novelty {
        let earlier = || self.history.iter().map(|past| &past.fingerprint);
        let previous = self.history.back();
        let follows_wait = previous.is_some_and(|past| past.is_wait);
        if earlier().any(|past| past.call == this.call && past.result == this.result) {
            let has_paused = is_wait || follows_wait;
            return if wording::is_pending(call.result) || (has_paused && !call.is_error) {
                Novelty::Waiting
            } else if has_paused {
                Novelty::Retry
            } else {
                Novelty::Repeat
            };
        }
        if is_wait || follows_wait {
            return Novelty::New;
        }
        if earlier().any(|past| past.call == this.call) {
            // A call that is made twice in a row and gets a new result is a poll, whatever its name.
            let is_watching = !call.is_error && previous.is_some_and(|past| past.fingerprint.call == this.call);
            let is_poll = is_watching || wording::asks_for_status(call) || wording::is_pending(call.result);
            return if is_poll { Novelty::New } else { Novelty::SameCall };
        }
        let has_same_result =
            earlier().any(|past| past.call_without_digits == this.call_without_digits && past.result == this.result);
        if has_same_result && !wording::is_acknowledged(call) { Novelty::SameResult } else { Novelty::New }
    }

    fn times_before(&self, this: &Fingerprint, novelty: Novelty) -> u32 {
        let is_same = |past: &Fingerprint| match novelty {
            Novelty::SameResult => past.call_without_digits == this.call_without_digits,
            _ => past.call == this.call,
        };
        self.history.iter().rfind(|past| is_same(&past.fingerprint)).map_or(0, |past| past.times)
    }

    fn extend_streak(&mut self, points: u32, words: &str, times: u32, at: Awake) {
        let streak = &mut self.streak;
        streak.points = streak.points.saturating_add(points);
        if times > streak.times {
            streak.times = times;
            words.clone_into(&mut streak.most_repeated);
        }
        if streak.points >= LOOP_POINTS {
            let since = self.current.as_ref().map_or(at, |found| found.since);
            self.current = Some(CallLoop { since, call: streak.most_repeated.clone(), times: streak.times });
            self.calls_since_loop = 0;
        }
    }

    fn count_toward_clearing(&mut self) {
        if self.current.is_none() {
            return;
        }
        self.calls_since_loop += 1;
        if self.calls_since_loop >= CALLS_TO_CLEAR {
            self.current = None;
            self.streak = Streak::default();
        }
    }
}
