//! The tool calls and requests of one agent or subagent.

use crate::agent::{Call, Outcome};
use crate::model::{Awake, CallLoop, Millis};
use crate::verdict::{LoopDetector, ToolCall};

const MAX_OPEN_CALLS: usize = 64;

/// Where a line was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Stream,
    Transcript,
}

pub(super) struct OpenCall {
    id: String,
    pub tool: String,
    pub summary: String,
    arguments: String,
}

#[derive(Default)]
pub(super) struct Conversation {
    /// Empty for the session's own agent.
    pub subagent: String,
    calls: Vec<OpenCall>,
    loops: LoopDetector,
    /// The sources (stream or transcript) whose latest request to the model has no answer yet.
    unanswered: Vec<Source>,
    /// While an answer is being streamed, when its latest text delta arrived.
    last_delta_at: Option<Awake>,
}

impl Conversation {
    pub fn of(subagent: &str) -> Self {
        Self { subagent: subagent.to_owned(), ..Self::default() }
    }

    pub fn open(&mut self, id: &str, call: &Call) {
        self.close(id);
        if self.calls.len() == MAX_OPEN_CALLS {
            self.calls.remove(0);
        }
        self.calls.push(OpenCall::new(id, call));
    }

    pub fn close(&mut self, id: &str) -> Option<OpenCall> {
        self.calls.iter().position(|call| call.id == id).map(|at| self.calls.remove(at))
    }

    pub fn finish(&mut self, id: &str, call: Option<&Call>, outcome: &Outcome, at: Awake) {
        let open = self.close(id);
        let Some(call) = call.map(|call| OpenCall::new(id, call)).or(open) else { return };
        let OpenCall { tool, summary, arguments, .. } = &call;
        self.loops.record(
            &ToolCall { tool, arguments, result: &outcome.text, is_error: outcome.is_error, words: summary },
            at,
        );
    }

    pub fn tool_of(&self, id: &str) -> Option<&str> {
        self.calls.iter().find(|call| call.id == id).map(|call| call.tool.as_str())
    }

    pub fn latest_call(&self) -> Option<&OpenCall> {
        self.calls.last()
    }

    pub fn call_loop(&self) -> Option<&CallLoop> {
        self.loops.current()
    }

    /// Records a request. Returns whether it is a resend: the previous one from this source got no answer.
    pub fn request(&mut self, source: Source) -> bool {
        let is_resent = self.unanswered.contains(&source);
        if !is_resent {
            self.unanswered.push(source);
        }
        is_resent
    }

    pub fn answer(&mut self, source: Source) {
        self.unanswered.retain(|other| *other != source);
    }

    /// Records a text delta, and returns the time since the previous one.
    pub fn record_delta(&mut self, at: Awake) -> Millis {
        self.last_delta_at.replace(at).map_or(Millis(0), |before| at.since(before))
    }

    pub fn end_text(&mut self) {
        self.last_delta_at = None;
    }
}

impl OpenCall {
    fn new(id: &str, call: &Call) -> Self {
        Self {
            id: id.to_owned(),
            tool: call.tool.clone().into_owned(),
            summary: call.summary(),
            arguments: call.arguments.clone().into_owned(),
        }
    }
}
