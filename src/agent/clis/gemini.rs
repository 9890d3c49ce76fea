//! Gemini CLI: the stream of `gemini -o stream-json`, and the files in `tmp/PROJECT/chats`.

use std::path::{Path, PathBuf};

use crate::agent::cli::{AgentProcess, Cli, Sessions};
use crate::agent::event::{Call, Delay, Event, Line, Outcome, Tokens};
use crate::agent::files;
use crate::agent::json::Json;
use crate::agent::resume::{Flags, words};
use crate::model::Millis;

/// Gemini CLI silently drops an answer that has stalled for five minutes, and sends the request again.
const ANSWER_TIMEOUT: Millis = Millis::secs(299);
/// The longest that it waits between two tries, unless it names a time.
const MAX_BACK_OFF: Millis = Millis::secs(40);
/// Without permission for these tools, Gemini CLI hides them from the model. A denied call then fails as an unknown
/// tool.
const PERMISSION_TOOLS: [&str; 4] = ["run_shell_command", "write_file", "replace", "web_fetch"];
/// A transcript's name ends in this much of its session's id.
const SHORT_ID_BYTES: usize = 8;
const MAX_HEADER_BYTES: u64 = 4096;

const FLAGS: Flags = Flags {
    switches: "-d --debug -s --sandbox -y --yolo --skip-trust --screen-reader --raw-output --accept-raw-output-risk",
    // Its lists are separated by commas, so each has one value.
    lists: "",
    dropped: "-p --prompt -i --prompt-interactive -r --resume --session-id --session-file",
};

pub(super) struct Gemini;

impl Cli for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn programs(&self) -> &'static [&'static str] {
        &["gemini", "gemini.js", "gemini-cli"]
    }

    fn own_paths(&self) -> &'static [&'static str] {
        &["/.gemini/", "/gemini-client-error-"]
    }

    fn cost_warning(&self) -> Option<&'static str> {
        Some("gemini reports no cost, so --max-cost does not limit it; use --max-tokens")
    }

    fn read_stream<'a>(&self, json: &'a Json, is_known: bool) -> Option<Line<'a>> {
        json["timestamp"].text()?;
        let session = json["session_id"].text();
        let id = json["tool_id"].text();
        let text = json["content"].text();
        let events = match json["type"].text()? {
            "init" if session.is_some() => vec![Event::Started { model: Some(json["model"].text()?) }],
            "message" if json["role"].is("assistant") && (is_known || json["delta"].is_true()) => {
                vec![Event::TextDelta { text: text?, timeout: ANSWER_TIMEOUT }]
            }
            "message" if is_known && json["role"].is("user") => vec![Event::Prompted],
            "tool_use" => {
                vec![Event::CallStarted { id: id?, call: Call::new(&json["tool_name"], &json["parameters"]) }]
            }
            "tool_result" => tool_result(id?, json),
            "error" if is_known || json["message"].text()?.starts_with("Loop detected") => vec![warning(json)?],
            "result" if json["status"].text().is_some() && json["stats"]["total_tokens"].count().is_some() => {
                result(json)
            }
            "result" if is_known && json["status"].is("error") => result(json),
            _ => return None,
        };
        Some(Line { session, events, ..Line::default() })
    }

    /// As in `Attempt 2 failed with status 429. Retrying with backoff...`.
    fn read_text<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        let (failure, plan) = line.starts_with("Attempt ").then(|| line.split_once(". Retrying"))??;
        let named = plan.strip_prefix(" after ").and_then(|rest| rest.split_once("ms")?.0.parse::<f64>().ok());
        let delay = Delay::Of(named.map_or(MAX_BACK_OFF, |delay| Millis(delay as u64)));
        Some(Event::Retry { why: failure.replacen('A', "a", 1), delay })
    }

    fn root(&self, folder: &dyn Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
        Some(folder("GEMINI_CLI_HOME").or_else(|| folder("HOME"))?.join(".gemini"))
    }

    fn sessions(&self, root: &Path, process: &AgentProcess) -> Sessions {
        let is_here = |project: &PathBuf| {
            let directory = files::head(&project.join(".project_root"), MAX_HEADER_BYTES);
            directory.is_some_and(|directory| Path::new(directory.trim_end()) == process.cwd)
        };
        let chats = files::entries(&root.join("tmp")).filter(is_here).flat_map(|project| chats_of(&project));
        let recent = chats.filter(|chat| files::is_written_since(chat, process.started_at));
        Sessions::Likely(recent.filter_map(|chat| session_of(&chat)).collect())
    }

    fn find_transcript(&self, root: &Path, session: &str) -> Option<PathBuf> {
        let ending = format!("-{}.jsonl", session.get(..SHORT_ID_BYTES).unwrap_or(session));
        let chats = files::entries(&root.join("tmp")).flat_map(|project| chats_of(&project));
        // A resumed session goes on in its first file, and can leave a newer one that stays empty.
        chats.filter(|chat| chat.to_string_lossy().ends_with(&ending)).min()
    }

    fn subagent_transcripts(&self, transcript: &Path, session: &str) -> Vec<PathBuf> {
        files::transcripts_in(&transcript.with_file_name(session), 1)
    }

    fn forgets_turn_on_signal(&self) -> bool {
        true
    }

    fn records_end_of_turn(&self) -> bool {
        false
    }

    fn resume_arguments(&self, arguments: &[String], session: &str, message: &str) -> Vec<String> {
        let is_interactive = arguments.iter().any(|word| word == "-i" || word.starts_with("--prompt-interactive"));
        [FLAGS.keep(arguments), words(["--resume", session, if is_interactive { "-i" } else { "-p" }, message])]
            .concat()
    }

    fn headless_arguments(&self) -> &'static [&'static str] {
        &["-o", "stream-json"]
    }

    fn open_argument(&self) -> &'static str {
        "--resume"
    }

    fn read_transcript<'a>(&self, _line: &'a str, json: &'a Json, _session: &str) -> Line<'a> {
        let events = match json["type"].text() {
            Some("gemini") => answer(json),
            Some("user") => prompt(&json["content"]).into_iter().chain([Event::Prompted]).collect(),
            Some("info") if json["content"].is("Request cancelled.") => vec![Event::interrupted()],
            Some("error") if json["content"].text_or_empty().starts_with("[API Error") => {
                let text = json["content"].text().map(Into::into);
                vec![Event::ApiError, Event::Result { ok: false, text, cost_usd: None }]
            }
            Some(_) => Vec::new(),
            None if json.fields().iter().any(|(name, _)| name.starts_with('$') || name == "sessionId") => Vec::new(),
            // A line in an unknown format may record work, so it counts as a step.
            None => vec![Event::Step],
        };
        Line { written_at: json["timestamp"].time(), events, ..Line::default() }
    }
}

fn chats_of(project: &Path) -> Vec<PathBuf> {
    files::transcripts_in(&project.join("chats"), 1)
}

fn session_of(chat: &Path) -> Option<String> {
    let header = files::head(chat, MAX_HEADER_BYTES)?;
    Json::object(header.lines().next()?)?["sessionId"].text().map(str::to_owned)
}

fn tool_result<'a>(id: &'a str, json: &'a Json) -> Vec<Event<'a>> {
    let error = &json["error"];
    let is_hidden = error["type"].is("tool_not_registered") && PERMISSION_TOOLS.iter().any(|tool| id.starts_with(tool));
    let denied = (is_hidden || error["type"].is("policy_violation")).then_some(Event::Denied { id, tool: "" });
    let text = json["output"].text().or_else(|| error["message"].text()).unwrap_or_default();
    let outcome = Outcome { text: text.into(), is_error: json["status"].is("error") };
    denied.into_iter().chain([Event::CallEnded { id, call: None, outcome }]).collect()
}

/// An `error` line, such as for a detected loop. It becomes a warning, since Gemini CLI still reports success
/// afterwards.
fn warning<'a>(json: &'a Json) -> Option<Event<'a>> {
    let message = json["message"].text()?;
    let is_loop = message.starts_with("Loop detected");
    json["severity"].text().map(|_| Event::Warning(if is_loop { "the agent stopped its own loop" } else { message }))
}

fn result<'a>(json: &'a Json) -> Vec<Event<'a>> {
    let text = json["error"]["message"].text();
    let mut events = Vec::from_iter(tokens(&json["stats"]).map(Event::TurnUsage));
    events.extend(text.filter(|text| text.contains("API Error")).map(|_| Event::ApiError));
    events.push(Event::Result { ok: json["status"].is("success"), text: text.map(Into::into), cost_usd: None });
    events
}

/// Thinking tokens are included in `total_tokens` but not in `output_tokens`.
fn tokens(stats: &Json) -> Option<Tokens> {
    let Tokens { input, output } = Tokens::of(stats, &["input_tokens"], &["output_tokens"])?;
    Some(Tokens { input, output: stats["total_tokens"].count().unwrap_or(0).saturating_sub(input).max(output) })
}

/// `None` for a tool's result and for the context that Gemini CLI sends first, which are both messages of the user.
fn prompt<'a>(content: &'a Json) -> Option<Event<'a>> {
    let text = content.text().or_else(|| content.items().first()?["text"].text())?;
    (!text.starts_with("<session_context>") && !text.starts_with('/')).then(|| Event::Prompt(text.into()))
}

/// A message is written again in full whenever the status of one of its calls changes.
fn answer<'a>(json: &'a Json) -> Vec<Event<'a>> {
    let text = json["content"].text().filter(|text| !text.trim().is_empty());
    let mut events = vec![text.map_or(Event::Thinking, |text| Event::Text(text.into()))];
    for call in json["toolCalls"].items() {
        let id = call["id"].text_or_empty();
        events.push(match call["status"].text_or_empty() {
            status @ ("success" | "error" | "cancelled") => {
                let outcome = Outcome { text: call["resultDisplay"].to_text(), is_error: status != "success" };
                Event::CallEnded { id, call: None, outcome }
            }
            _ => Event::CallStarted { id, call: Call::new(&call["name"], &call["args"]) },
        });
    }
    let id = json["id"].text_or_empty();
    let tokens = Tokens::of(&json["tokens"], &["input"], &["output", "thoughts", "tool"]);
    events.extend(tokens.map(|tokens| Event::MessageUsage { id, tokens, cost_usd: None }));
    events
}
