//! One session of an agent CLI: what it has open, what it has spent, and whether it is at work.

use super::conversation::{Conversation, Source};
use super::spend::Ledger;
use super::transcripts::Transcripts;
use crate::agent::Cli;
use crate::model::{Awake, CallLoop, GaveUp, ProcessId, Repetition, text};

/// Of subagents, of tasks, and of denied calls.
const MAX_REMEMBERED: usize = 64;

pub(super) struct Session {
    pub cli: &'static dyn Cli,
    /// Empty if its stream never named it.
    pub id: String,
    /// The run's output has its stream, so its transcript only adds what that leaves out.
    pub is_streamed: bool,
    /// It may be another run's. It can then keep this run alive, but adds nothing to its spend or its loops.
    pub is_guess: bool,
    /// Its results go to the agent that started it.
    pub is_subagent: bool,
    pub is_at_work: bool,
    /// The processes that may be its own. Empty if none has been seen.
    pub processes: Vec<ProcessId>,
    /// When it last had a line, or was found to be gone.
    pub heard_at: Awake,
    pub retry: Option<Repetition>,
    pub has_api_error: bool,
    /// The API error that ended its last turn.
    pub failure: Option<GaveUp>,
    pub ledger: Ledger,
    pub transcripts: Transcripts,
    conversations: Vec<Conversation>,
    /// The id and the description of each.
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
            is_at_work: false,
            processes: Vec::new(),
            heard_at: at,
            retry: None,
            has_api_error: false,
            failure: None,
            ledger: Ledger::default(),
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

    /// Its subagents go on only if they are in the background.
    pub fn end_turn(&mut self) {
        let has_tasks = self.has_tasks();
        self.conversations.retain(|it| has_tasks && !it.subagent.is_empty());
        self.is_at_work = false;
        self.retry = None;
    }

    /// Its process is gone, and with it all that was pending.
    pub fn end(&mut self, at: Awake) {
        self.tasks.clear();
        self.end_turn();
        self.processes.clear();
        self.failure = None;
        self.heard_at = at;
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn is_pending(&self) -> bool {
        !self.is_guess && (self.is_at_work || self.has_tasks())
    }

    pub fn tool(&self) -> Option<&str> {
        self.conversations.iter().rev().find_map(Conversation::latest_call).map(|call| call.tool.as_str())
    }

    pub fn inside(&self) -> Option<String> {
        let call = self.conversations.iter().rev().find_map(Conversation::latest_call);
        call.map(|call| call.words.clone()).or_else(|| self.tasks_in_words())
    }

    pub fn tasks_in_words(&self) -> Option<String> {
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

    /// The tool of each denied call. Stream and transcript may give one call two ids, so only one of them is believed.
    pub fn denied_tools(&self) -> Vec<&str> {
        let from = |source| -> Vec<&str> {
            self.denials.iter().filter(|denial| denial.source == source).map(|denial| denial.tool.as_str()).collect()
        };
        std::cmp::max_by_key(from(Source::Transcript), from(Source::Stream), Vec::len)
    }
}

/// The oldest makes room.
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_REMEMBERED {
        list.remove(0);
    }
    list.push(item);
}
