//! Finds an agent whose tool calls bring nothing new. It counts calls, not time.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::{Awake, CallLoop};

const REPEATS_IN_A_ROW: u32 = 8;

/// A tool call that has returned.
pub(crate) struct ToolCall<'a> {
    pub tool: &'a str,
    /// All of its arguments, as text.
    pub arguments: &'a str,
    pub result: &'a str,
    pub is_error: bool,
    /// The call in words: `Bash: make test`.
    pub words: &'a str,
}

/// Follows the calls of one conversation.
#[derive(Default)]
pub(crate) struct LoopDetector {
    seen: HashMap<u64, u32>,
    streak: u32,
    current: Option<CallLoop>,
}

impl LoopDetector {
    pub fn record(&mut self, call: &ToolCall<'_>, at: Awake) {
        let mut hasher = DefaultHasher::new();
        (call.tool, call.arguments, call.result, call.is_error).hash(&mut hasher);
        let times = self.seen.entry(hasher.finish()).or_default();
        *times += 1;
        self.streak = if *times > 1 { self.streak + 1 } else { 0 };
        let since = self.current.take().map_or(at, |found| found.since);
        if self.streak >= REPEATS_IN_A_ROW {
            self.current = Some(CallLoop { since, call: call.words.to_owned(), times: *times });
        }
    }

    pub fn current(&self) -> Option<&CallLoop> {
        self.current.as_ref()
    }
}
