//! A mock model for the real Hermes. A word in the prompt chooses what it does. The benchmark uses it too.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

/// `PLEASE_HANG` never finishes, `PLEASE_DRIP` streams a word a second for ever, `PLEASE_BUILD` calls a tool that keeps
/// printing, and `PLEASE_FAIL` is refused. Any other prompt is answered.
pub fn serve(port: u16) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer(&stream));
        }
    });
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let headers: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let request: Value = serde_json::from_reader(reader.by_ref().take(length.unwrap_or(0))).unwrap_or_default();
    let last = request["messages"].as_array().and_then(|messages| messages.last());
    let asks = |word: &str| last.is_some_and(|message| message["content"].to_string().contains(word));
    let head = |status, kind| format!("HTTP/1.1 {status} \r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n");
    if last.is_none() || asks("PLEASE_FAIL") {
        return write!(stream, "{}{}", head(400, "application/json"), json!({"error": {"message": "login expired"}}));
    }
    let (message, finish) = if asks("PLEASE_BUILD") {
        let arguments = json!({"command": "for i in $(seq 580); do echo 'step'; sleep 1; done", "timeout": 600});
        let function = json!({"name": "terminal", "arguments": arguments.to_string()});
        let call = json!({"index": 0, "id": "c1", "type": "function", "function": function});
        (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
    } else {
        (json!({"role": "assistant", "content": "word "}), "stop")
    };
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10});
    let reply = |choice: Value| json!({"id": "c", "model": "m", "choices": [choice], "usage": usage});
    let is_streamed = request["stream"] == true;
    let chunk = format!("data: {}\n\n", reply(json!({"index": 0, "delta": message})));
    if is_streamed {
        write!(stream, "{}{chunk}", head(200, "text/event-stream"))?;
    }
    if asks("PLEASE_HANG") {
        return reader.read(&mut [0]).map(drop);
    }
    while asks("PLEASE_DRIP") {
        std::thread::sleep(Duration::from_secs(1));
        stream.write_all(chunk.as_bytes())?;
    }
    if is_streamed {
        return write!(
            stream,
            "data: {}\n\ndata: [DONE]\n\n",
            reply(json!({"index": 0, "delta": {}, "finish_reason": finish}))
        );
    }
    write!(
        stream,
        "{}{}",
        head(200, "application/json"),
        reply(json!({"index": 0, "message": message, "finish_reason": finish}))
    )
}
