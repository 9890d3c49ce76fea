//! How fast a keeper reads an agent's stream, beside a plain copy of the same bytes.

use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::report::{Times, fact, table, target};
use crate::rig::{Engine, Samples, output, scatter, timed};

const STREAM_BYTES: usize = 50_000_000;
const ROUNDS: usize = 5;
const CLAUDE: &str = "claude -p work --output-format stream-json --verbose";
const CODEX: &str = "codex exec --json work";
const SESSION_ID: &str = "7d0c41e2-96b3-4f57-a1c8-03e5b27f9a64";
const TOKENS_PER_CALL: u64 = 300;

pub fn measure() {
    read("Claude Code, results of up to 8 KB", CLAUDE, claude(128));
    read("Claude Code, results of one line", CLAUDE, claude(1));
    read("Codex, results of up to 8 KB", CODEX, codex(128));
}

#[derive(Default)]
struct Stream {
    text: String,
    calls: u64,
}

impl Stream {
    fn push(&mut self, line: &Value) {
        self.text += &line.to_string();
        self.text.push('\n');
    }

    /// Adds the lines that `lines_of` makes of each call's number, command and result, until the stream is full.
    fn fill(&mut self, max_result_lines: u64, lines_of: impl Fn(u64, &str, &str) -> [Value; 2]) {
        while self.text.len() < STREAM_BYTES {
            self.calls += 1;
            let call = self.calls;
            let source_line =
                |line| format!("{line:>4}\tlet total_{call} = rows.get(\"column {line}\").map(parse)?;\n");
            let result: String = (0..=scatter(call) % max_result_lines).map(source_line).collect();
            lines_of(call, &format!("cat -n src/part_{call}.rs"), &result).iter().for_each(|line| self.push(line));
        }
    }

    fn usage(&self) -> Value {
        json!({"input_tokens": self.calls * 9000, "output_tokens": self.calls * TOKENS_PER_CALL})
    }
}

fn read(title: &str, command: &str, stream: Stream) {
    let engine = Engine::start();
    engine.world.write("stream", &stream.text);
    engine.world.stand_in(command.split(' ').next().unwrap(), "cat stream");
    let for_100_mb = |took: Duration| took.mul_f64(100e6 / stream.text.len() as f64);
    let copy = || {
        let mut shell = engine.world.program("sh");
        shell.args(["-c", "cat stream | cat > copy"]);
        output(shell)
    };
    let copying = Samples::take(ROUNDS, |_| timed(copy)).median();
    let reading = Samples::take(ROUNDS, |round| {
        let took = timed(|| engine.call(&format!("run agent-{round} --wait -- {command}")));
        let past = &engine.world.json(&format!("show agent-{round}"))["runs"][0];
        assert_eq!(past["agent"]["output_tokens"], stream.calls * TOKENS_PER_CALL, "it was not read whole: {past:#}");
        took
    });
    table(title);
    target("a whole run, for each 100 MB", for_100_mb(reading.median()), Duration::from_secs(1));
    fact("MB a second", (100.0 / for_100_mb(reading.median()).as_secs_f64()) as u64);
    fact("against a copy through a pipe to a file", Times::of(reading.median(), copying));
}

fn claude(max_result_lines: u64) -> Stream {
    let line = |kind: &str, call: u64, message: Value| {
        json!({
            "type": kind, "message": message, "parent_tool_use_id": null, "session_id": SESSION_ID,
            "uuid": format!("{:08x}{}", scatter(call), &SESSION_ID[8..]), "timestamp": "2026-01-01T00:00:00.000Z",
        })
    };
    let mut stream = Stream::default();
    stream.push(&json!({"type": "system", "subtype": "init", "session_id": SESSION_ID, "model": "opus"}));
    stream.fill(max_result_lines, |call, command, result| {
        let id = format!("toolu_{call}");
        let asked = json!({
            "id": format!("msg_{call}"), "type": "message", "role": "assistant", "model": "opus", "stop_reason": null,
            "content": [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}],
            "usage": {"input_tokens": 1000, "cache_read_input_tokens": 8000, "output_tokens": 1},
        });
        let block = json!({"type": "tool_result", "tool_use_id": id, "content": result, "is_error": false});
        let mut answered = line("user", call, json!({"role": "user", "content": [block]}));
        answered["tool_use_result"] = json!({"stdout": result, "stderr": "", "interrupted": false});
        [line("assistant", call, asked), answered]
    });
    stream.push(&json!({
        "type": "result", "subtype": "success", "is_error": false, "session_id": SESSION_ID, "result": "Done",
        "usage": stream.usage(),
    }));
    stream
}

fn codex(max_result_lines: u64) -> Stream {
    let mut stream = Stream::default();
    stream.push(&json!({"type": "thread.started", "thread_id": SESSION_ID}));
    stream.push(&json!({"type": "turn.started"}));
    stream.fill(max_result_lines, |call, command, result| {
        let line = |kind: &str, status: &str, printed: &str, exit_code: Option<i32>| {
            let item = json!({
                "id": format!("item_{call}"), "type": "command_execution", "status": status, "exit_code": exit_code,
                "command": format!("/bin/bash -lc '{command}'"), "aggregated_output": printed,
            });
            json!({"type": kind, "item": item})
        };
        [line("item.started", "in_progress", "", None), line("item.completed", "completed", result, Some(0))]
    });
    stream.push(&json!({"type": "turn.completed", "usage": stream.usage()}));
    stream
}
