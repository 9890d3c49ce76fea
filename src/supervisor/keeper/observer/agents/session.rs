//! One session of an agent CLI: its open calls and tasks, its spend, and whether it is working.

use std::path::PathBuf;

use super::conversation::{Conversation, Source};
use super::spend::SessionSpend;
use super::transcripts::Transcripts;
use crate::agent::Cli;
use crate::model::{Awake, CallLoop, GaveUp, ProcessId, Repetition, text};

/// The limit on each of a session's lists: subagents, tasks and denied calls.
const MAX_REMEMBERED: usize = 64;

pub(super) struct Session {
    pub cli: &'static dyn Cli,
    /// Empty if its stream never named it.
    pub id: String,
    /// The run's output has its stream, so its transcript only adds what that leaves out.
    pub is_streamed: bool,
    /// The session may belong to another run. It then counts as progress, but not toward spend or loops.
    pub is_guess: bool,
    /// Its results go to the agent that started it.
    pub is_subagent: bool,
    pub is_working: bool,
    /// The processes that may be its own. Empty if none has been seen.
    pub processes: Vec<ProcessId>,
    /// When it last had a line, or was found to be gone.
    pub last_seen_at: Awake,
    /// The value of `last_seen_at` when the session was last marked as one of our runs'.
    pub marked_at: Option<Awake>,
    /// Where its process works, if that has been seen.
    pub directory: Option<PathBuf>,
    pub retry: Option<Repetition>,
    pub has_api_error: bool,
    /// The API error that ended its last turn.
    pub failure: Option<GaveUp>,
    pub spend: SessionSpend,
    pub transcripts: Transcripts,
    conversations: Vec<Conversation>,
    /// The id and description of each background task.
    tasks: Vec<(String, String)>,
    denials: Vec<Denial>,
}

struct Denial {
    source: Source,
    call: String,
    tool: String,
}

impl Session {
    pub fn new(cli: &'static dyn Cli, id: &str, at: Awake) -> Self {
        Self {
            cli,
            id: id.to_owned(),
            is_streamed: false,
            is_guess: false,
            is_subagent: false,
            is_working: false,
            processes: Vec::new(),
            last_seen_at: at,
            marked_at: None,
            directory: None,
            retry: None,
            has_api_error: false,
            failure: None,
            spend: SessionSpend::default(),
            transcripts: Transcripts::default(),
            conversations: Vec::new(),
            tasks: Vec::new(),
            denials: Vec::new(),
        }
    }

    pub fn is_of(&self, cli: &dyn Cli) -> bool {
        self.cli.name() == cli.name()
    }

    pub fn conversation(&mut self, subagent: &str) -> &mut Conversation {
        let at = self.conversations.iter().position(|it| it.subagent == subagent).unwrap_or_else(|| {
            push_bounded(&mut self.conversations, Conversation::of(subagent));
            self.conversations.len() - 1
        });
        &mut self.conversations[at]
    }

    pub fn end_conversation(&mut self, subagent: &str) {
        self.conversations.retain(|it| it.subagent != subagent);
    }

    pub fn start_task(&mut self, id: &str, what: &str) {
        if self.tasks.iter().all(|(other, _)| other != id) {
            push_bounded(&mut self.tasks, (id.to_owned(), what.to_owned()));
        }
    }

    pub fn end_task(&mut self, id: &str) {
        self.tasks.retain(|(other, _)| other != id);
        if !id.is_empty() {
            self.end_conversation(id);
        }
    }

    pub fn set_tasks(&mut self, tasks: &[(&str, &str)]) {
        self.tasks.clear();
        tasks.iter().for_each(|(id, what)| self.start_task(id, what));
    }

    /// Subagents outlive the turn only if the session has background tasks.
    pub fn end_turn(&mut self) {
        let has_tasks = self.has_tasks();
        self.conversations.retain(|it| has_tasks && !it.subagent.is_empty());
        self.is_working = false;
        self.retry = None;
    }

    /// Clears everything that was pending, once the session's process has exited.
    pub fn end(&mut self, at: Awake) {
        self.tasks.clear();
        self.end_turn();
        self.processes.clear();
        self.failure = None;
        self.last_seen_at = at;
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn is_pending(&self) -> bool {
        !self.is_guess && (self.is_working || self.has_tasks())
    }

    pub fn tool(&self) -> Option<&str> {
        self.conversations.iter().rev().find_map(Conversation::latest_call).map(|call| call.tool.as_str())
    }

    pub fn current_activity(&self) -> Option<String> {
        let call = self.conversations.iter().rev().find_map(Conversation::latest_call);
        call.map(|call| call.summary.clone()).or_else(|| self.tasks_summary())
    }

    pub fn tasks_summary(&self) -> Option<String> {
        let (_, what) = self.tasks.first()?;
        let count = text::count(self.tasks.len(), "background task");
        Some(if what.is_empty() { count } else { format!("{count}: {what}") })
    }

    pub fn call_loop(&self) -> Option<&CallLoop> {
        self.conversations.iter().find_map(Conversation::call_loop).filter(|_| !self.is_guess)
    }

    pub fn deny(&mut self, source: Source, call: &str, tool: &str) {
        let open = self.conversations.iter().find_map(|conversation| conversation.tool_of(call));
        let tool = if tool.is_empty() { open.unwrap_or_default() } else { tool }.to_owned();
        let is_known = |denial: &Denial| denial.source == source && denial.call == call && !call.is_empty();
        if !self.denials.iter().any(is_known) {
            push_bounded(&mut self.denials, Denial { source, call: call.to_owned(), tool });
        }
    }

    /// The tool of each denied call. The stream and the transcript may give one call different ids, so only the source
    /// with more denials is used.
    pub fn denied_tools(&self) -> Vec<&str> {
        let from = |source| -> Vec<&str> {
            self.denials.iter().filter(|denial| denial.source == source).map(|denial| denial.tool.as_str()).collect()
        };
        std::cmp::max_by_key(from(Source::Transcript), from(Source::Stream), Vec::len)
    }
}

/// Drops the oldest item if the list is full.
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_REMEMBERED {
        list.remove(0);
    }
    list.push(item);
}
