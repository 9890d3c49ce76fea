//! opencode: the stream of `opencode run --format json`, the log that all its processes share, and its database.

use std::path::{Path, PathBuf};

use crate::agent::cli::{AgentProcess, Cli, Sessions};
use crate::agent::event::{Call, Delay, Event, Line, Outcome, Tokens};
use crate::agent::files;
use crate::agent::json::Json;
use crate::agent::logfmt::{field, written_at};
use crate::agent::resume::{Flags, words};
use crate::model::Millis;

const LOG: &str = "log/opencode.log";
/// How much of the log's end is searched for the sessions that a process may have made.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;
/// opencode creates or resumes its session within this long of starting.
const MAX_START_UP: Millis = Millis::secs(120);

const FLAGS: Flags = Flags {
    switches: "-c --continue --fork --share --print-logs --pure --thinking -i --interactive --auto \
        --dangerously-skip-permissions",
    lists: "-f --file",
    dropped: "-c --continue -s --session --fork -f --file --title --command --prompt",
};

pub(super) struct Opencode;

impl Cli for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["opencode", ".opencode", "opencode-ai"]
    }

    fn own_paths(&self) -> &'static [&'static str] {
        &["/share/opencode/", "/state/opencode/", "/.cache/opencode/"]
    }

    fn cost_warning(&self) -> Option<&'static str> {
        None
    }

    fn read_stream<'a>(&self, json: &'a Json, _is_known: bool) -> Option<Line<'a>> {
        let session = Some(json["sessionID"].text()?);
        json["timestamp"].count()?;
        let part = &json["part"];
        let events = match json["type"].text()? {
            "error" => vec![Event::ApiError, failure(&json["error"])],
            _ if part.is_null() => return None,
            "step_start" => vec![Event::Request],
            "step_finish" => step_finish(part),
            "text" => vec![Event::Text(part["text"].text_or_empty().into())],
            "reasoning" => vec![Event::Thinking],
            "tool_use" => tool_use(part),
            _ => vec![Event::Step],
        };
        Some(Line { session, events, ..Line::default() })
    }

    fn root(&self, folder: &dyn Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
        Some(folder("XDG_DATA_HOME").or_else(|| Some(folder("HOME")?.join(".local/share")))?.join("opencode"))
    }

    /// The log names no pid. It tells only which processes started in that directory at about that time.
    fn sessions(&self, root: &Path, process: &AgentProcess) -> Sessions {
        let log = files::tail(&root.join(LOG), MAX_SEARCHED_BYTES).unwrap_or_default();
        let start_up = process.started_at..process.started_at + MAX_START_UP;
        let is_start = |line: &&str| {
            field(line, "message") == Some("creating instance")
                && field(line, "directory").is_some_and(|directory| Path::new(directory) == process.cwd)
                && written_at(line).is_some_and(|at| start_up.contains(&at))
        };
        let first_session = |run: &str| {
            let mut lines = log.lines().filter(|line| field(line, "run") == Some(run));
            lines.find_map(|line| field(line, "session.id")).map(str::to_owned)
        };
        Sessions::Likely(log.lines().filter(is_start).filter_map(|line| first_session(field(line, "run")?)).collect())
    }

    fn find_transcript(&self, root: &Path, _session: &str) -> Option<PathBuf> {
        Some(root.join(LOG)).filter(|log| log.exists())
    }

    fn resume_arguments(&self, arguments: &[String], session: &str, message: &str) -> Vec<String> {
        let has_run = arguments.iter().any(|word| word == "run");
        let start = words([if has_run { "run" } else { "--prompt" }, message, "--session", session]);
        [start, FLAGS.keep(arguments)].concat()
    }

    fn headless_arguments(&self) -> &'static [&'static str] {
        &["run", "--format", "json"]
    }

    fn open_argument(&self) -> &'static str {
        "--session"
    }

    /// Reads a line of the log, or a row of the database as `{"timestamp", "message", "part"}`.
    fn read_transcript<'a>(&self, line: &'a str, json: &'a Json, session: &str) -> Line<'a> {
        if !json.is_null() {
            let events = stored_row(&json["message"], &json["part"]);
            return Line {
                subagent: json["subagent"].text(),
                written_at: json["timestamp"].time(),
                events,
                session: None,
            };
        }
        let events = Vec::from_iter(line.contains(session).then(|| log_event(line, session)).flatten());
        Line { written_at: written_at(line), events, ..Line::default() }
    }
}

fn failure<'a>(error: &'a Json) -> Event<'a> {
    let text = error["data"]["message"].text().or_else(|| error["name"].text());
    Event::Result { ok: false, text: text.map(Into::into), cost_usd: None }
}

fn step_finish<'a>(part: &'a Json) -> Vec<Event<'a>> {
    let own = Tokens::of(&part["tokens"], &["input"], &["output", "reasoning"]);
    let cached = Tokens::of(&part["tokens"]["cache"], &["read", "write"], &[]).unwrap_or_default();
    let id = part["id"].text_or_empty();
    let usage = own.map(|own| Event::MessageUsage { id, tokens: own + cached, cost_usd: part["cost"].amount() });
    let result = part["reason"].is("stop").then_some(Event::Result { ok: true, text: None, cost_usd: None });
    [Some(Event::Step), usage, result].into_iter().flatten().collect()
}

/// The stream shows a call only once it has ended.
fn tool_use<'a>(part: &'a Json) -> Vec<Event<'a>> {
    let id = part["callID"].text_or_empty();
    let state = &part["state"];
    let mut events = vec![Event::CallStarted { id, call: Call::new(&part["tool"], &state["input"]) }];
    let error = state["error"].text();
    if error.is_some_and(|error| error.contains("rejected permission") || error.contains("prevents you from using")) {
        events.push(Event::Denied { id, tool: "" });
    }
    if error.is_some() || !state["output"].is_null() {
        let is_error = error.is_some() || state["metadata"]["exit"].count().is_some_and(|code| code != 0);
        let outcome = Outcome { text: error.unwrap_or(state["output"].text_or_empty()).into(), is_error };
        events.push(Event::CallEnded { id, call: None, outcome });
    }
    events
}

/// A part is read together with its message. A row with no part stands for the message's end.
fn stored_row<'a>(message: &'a Json, part: &'a Json) -> Vec<Event<'a>> {
    let text = part["text"].text().filter(|text| !text.is_empty() && !part["synthetic"].is_true());
    let error = &message["error"];
    match part["type"].text() {
        _ if message["role"].is("user") => Vec::from_iter(text.map(|text| Event::Prompt(text.into()))),
        Some("text") => Vec::from_iter(text.map(|text| Event::Text(text.into()))),
        Some("reasoning") => vec![Event::Thinking],
        Some("tool") => tool_use(part),
        Some(_) => Vec::new(),
        None if error["name"].is("MessageAbortedError") => vec![Event::interrupted()],
        None if !error.is_null() => vec![Event::ApiError, failure(error)],
        None if message["time"]["completed"].is_null() => Vec::new(),
        None if message["finish"].is("tool-calls") => vec![Event::Step],
        None => vec![Event::Result { ok: true, text: None, cost_usd: None }],
    }
}

fn log_event<'a>(line: &'a str, session: &str) -> Option<Event<'a>> {
    let message = field(line, "message")?;
    if message == "created" && field(line, "parentID") == Some(session) {
        return field(line, "id").map(Event::OtherSession);
    }
    // The small model only makes up a title.
    if field(line, "session.id") != Some(session) || field(line, "small") == Some("true") {
        return None;
    }
    match message {
        "loop" if field(line, "step") == Some("0") => Some(Event::Prompted),
        "loop" => Some(Event::Step),
        "stream" => Some(Event::Request),
        // opencode waits for as long as the server asks, and does not log that delay.
        "stream error" => {
            let why = field(line, "error.error").unwrap_or(message).trim_start_matches("AI_APICallError: ");
            Some(Event::Retry { why: why.to_owned(), delay: Delay::Unknown })
        }
        "exiting loop" => Some(Event::Result { ok: true, text: None, cost_usd: None }),
        _ => None,
    }
}
