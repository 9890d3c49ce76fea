//! A scripted model on loopback. It speaks Anthropic's Messages API and OpenAI's Responses API.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use serde_json::{Value, json};

/// What each answer costs. The input includes the cached tokens.
pub const INPUT_TOKENS: u64 = 7300;
pub const OUTPUT_TOKENS: u64 = 410;
const CACHED_TOKENS: u64 = 6000;
pub const LAST_WORDS: &str = "That is all.";

#[derive(Clone, Copy)]
pub enum Answer {
    Run(&'static str),
    /// Only Claude Code waits for such a command.
    RunInBackground(&'static str),
    Finish,
    /// Starts an answer, and then sends nothing until the client leaves.
    Stall,
}

pub struct Model {
    pub address: SocketAddr,
    script: Arc<Script>,
}

struct Script {
    answers: Vec<Answer>,
    requests: AtomicU64,
}

impl Model {
    /// Gives the answers in order, and the last one from then on.
    pub fn start(answers: &[Answer]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let script = Arc::new(Script { answers: answers.to_vec(), requests: AtomicU64::new(0) });
        let model = Self { address: listener.local_addr().unwrap(), script: Arc::clone(&script) };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let script = Arc::clone(&script);
                thread::spawn(move || serve(&stream, &script));
            }
        });
        model
    }

    pub fn requests(&self) -> u64 {
        self.script.requests.load(Ordering::SeqCst)
    }
}

fn serve(mut stream: &TcpStream, script: &Script) -> io::Result<()> {
    let path = read_request(stream)?;
    let events_of = match path.as_str() {
        "/v1/messages" => messages,
        "/v1/responses" => responses,
        _ => return write!(stream, "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"),
    };
    let number = script.requests.fetch_add(1, Ordering::SeqCst);
    let answer = script.answers[(number as usize).min(script.answers.len() - 1)];
    let mut events = events_of(answer, number);
    let stalls = matches!(answer, Answer::Stall);
    if stalls {
        events.truncate(1);
    }
    write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
    for event in events {
        stream.write_all(format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).as_bytes())?;
    }
    if stalls {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

/// Returns the path without its query.
fn read_request(stream: &TcpStream) -> io::Result<String> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink())?;
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1));
    Ok(path.ok_or(io::ErrorKind::UnexpectedEof)?.to_owned())
}

fn messages(answer: Answer, number: u64) -> Vec<Value> {
    let (block, delta, stop_reason) = match answer {
        Answer::Run(command) | Answer::RunInBackground(command) => {
            let input = json!({"command": command, "run_in_background": matches!(answer, Answer::RunInBackground(_))});
            let block = json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": "Bash", "input": {}});
            (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
        }
        Answer::Finish | Answer::Stall => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": LAST_WORDS}), "end_turn")
        }
    };
    // As in the real API, the true count of output tokens comes only at the end.
    let usage = json!({
        "input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1,
    });
    let message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "claude-sonnet-4-5",
        "content": [], "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(answer: Answer, number: u64) -> Vec<Value> {
    let item = match answer {
        // Codex's default model has no shell tool. It sends a script that starts the command.
        Answer::Run(command) | Answer::RunInBackground(command) => {
            let arguments = json!({"cmd": command, "yield_time_ms": 30_000});
            let script = format!(
                "// @exec: {{\"yield_time_ms\": 60000}}\ntext((await tools.exec_command({arguments})).output);"
            );
            json!({"type": "custom_tool_call", "call_id": format!("call_{number}"), "name": "exec", "input": script})
        }
        Answer::Finish | Answer::Stall => {
            let content = [json!({"type": "output_text", "text": LAST_WORDS})];
            json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "content": content})
        }
    };
    let id = format!("resp_{number}");
    let usage = json!({
        "input_tokens": INPUT_TOKENS, "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
