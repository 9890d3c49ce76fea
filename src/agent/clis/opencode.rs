//! opencode: the stream of `opencode run --format json`, and the log that all its processes share.

use std::path::{Path, PathBuf};

use crate::agent::cli::{AgentProcess, Cli, Sessions};
use crate::agent::event::{Call, Delay, Event, Line, Outcome, Tokens};
use crate::agent::files;
use crate::agent::json::Json;
use crate::model::{Millis, Timestamp};

const LOG: &str = "log/opencode.log";
/// How much of the log's end is searched for the sessions that a process may have made.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;
/// opencode creates or resumes its session within this long of starting.
const MAX_START_UP: Millis = Millis::secs(120);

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

    fn read_transcript<'a>(&self, line: &'a str, _json: &'a Json, session: &str) -> Line<'a> {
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

fn written_at(line: &str) -> Option<Timestamp> {
    line.strip_prefix("timestamp=")?.split(' ').next()?.parse().ok()
}

/// A line of the log is a list of `name=value`, with quotes around a value that has spaces.
fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let mut starts = line.match_indices(name).filter(|(at, _)| line[..*at].ends_with(' '));
    let value = starts.find_map(|(at, _)| line[at + name.len()..].strip_prefix('='))?;
    value.strip_prefix('"').map_or_else(|| value.split(' ').next(), |quoted| quoted.split('"').next())
}
