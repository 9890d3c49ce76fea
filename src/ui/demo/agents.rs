//! Sessions of Claude Code that nobody supervises. Each is a real process, with the files that the CLI would write.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::model::{Error, Millis, Result};
use crate::os;

/// Its processes end when it is dropped, or by themselves once the demo's process has gone.
pub(super) struct Agents {
    root: PathBuf,
    processes: Vec<Child>,
}

struct Session {
    id: &'static str,
    project: &'static str,
    prompt: &'static str,
    minutes_ago: u64,
    /// The status and what it waits for. `None` if it is closed.
    status: Option<(&'static str, Option<&'static str>)>,
    lines: Vec<Value>,
}

impl Agents {
    pub fn start(root: &Path) -> Result<Self> {
        let mut agents = Self { root: root.to_owned(), processes: Vec::new() };
        for session in sessions() {
            agents.add(session).map_err(Error::context("can't start the demo's agents"))?;
        }
        Ok(agents)
    }

    fn add(&mut self, session: Session) -> std::io::Result<()> {
        let Session { id, project, prompt, minutes_ago, status, lines } = session;
        let directory = format!("/srv/{project}");
        // An error counts only if it is later than the start of its process.
        let process = status.map(|_| self.spawn()).transpose()?;
        let began = os::wall() - Millis::secs(minutes_ago * 60);
        let lines = std::iter::once(json!({ "type": "user", "message": { "content": prompt } })).chain(lines);
        let stamped = lines.zip(0..).map(|(mut line, seconds)| {
            let at = if line["error"].is_null() { began + Millis::secs(seconds) } else { os::wall() };
            line["timestamp"] = json!(at);
            line["cwd"] = json!(directory);
            format!("{line}\n")
        });
        write(&self.root.join(format!("projects/-srv-{project}/{id}.jsonl")), stamped.collect())?;
        let Some((pid, (status, waiting_for))) = process.zip(status) else { return Ok(()) };
        let record = json!({
            "pid": pid, "sessionId": id, "cwd": directory, "startedAt": os::wall().unix_ms(), "entrypoint": "sdk-ts",
            "status": status, "waitingFor": waiting_for,
        });
        write(&self.root.join(format!("sessions/{pid}.json")), record.to_string())
    }

    /// `cat` waits on a pipe that closes with this process.
    fn spawn(&mut self) -> std::io::Result<u32> {
        let process = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let pid = process.id();
        self.processes.push(process);
        Ok(pid)
    }
}

impl Drop for Agents {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        self.processes.iter_mut().for_each(|process| drop(process.wait()));
    }
}

fn write(file: &Path, text: String) -> std::io::Result<()> {
    std::fs::create_dir_all(file.parent().unwrap_or(file))?;
    std::fs::write(file, text)
}

fn sessions() -> [Session; 4] {
    let answer = |id: &str, block: Value, stop: &str, tokens: u64| {
        let usage = json!({ "input_tokens": tokens, "output_tokens": tokens / 40 });
        json!({ "type": "assistant", "message": { "id": id, "content": [block], "stop_reason": stop, "usage": usage } })
    };
    let call = |id: &str, command: &str, tokens| {
        let block = json!({ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": command } });
        answer(id, block, "tool_use", tokens)
    };
    let result = |id: &str, output: &str| json!({ "type": "user", "message": { "content": [{ "type": "tool_result", "tool_use_id": id, "content": output }] } });
    let text = |text: &str| json!({ "type": "text", "text": text });
    [
        Session {
            id: "7c1e04b2-58d3-4f6a-9b17-2e80c4d9a531",
            project: "billing",
            prompt: "Fix the flaky invoice test",
            minutes_ago: 14,
            status: Some(("idle", None)),
            lines: vec![
                call("a", "pytest tests/test_invoice.py", 412_000),
                result("a", "FAILED test_rounding - 10.01 != 10.0\n1 failed, 41 passed"),
                json!({ "type": "assistant", "error": "overloaded", "message": { "content": [text("API Error: 529 overloaded")] } }),
            ],
        },
        Session {
            id: "e94a6f10-2bc7-4d05-8a3e-61f7b0c2d84e",
            project: "api",
            prompt: "Add an index on orders",
            minutes_ago: 6,
            status: Some(("waiting", Some("permission prompt"))),
            lines: vec![call("a", "alembic upgrade head", 96_000)],
        },
        Session {
            id: "3b58d7c9-e041-47a2-b6f8-0d92a1e5c763",
            project: "web",
            prompt: "Upgrade the router",
            minutes_ago: 1,
            status: Some(("busy", None)),
            lines: vec![call("a", "npm run test:e2e", 238_000)],
        },
        Session {
            id: "a06f3e81-9d24-4c7b-85e0-f4b7128c6d95",
            project: "docs",
            prompt: "Write the release notes",
            minutes_ago: 95,
            status: None,
            lines: vec![
                answer("a", text("The notes are in CHANGELOG.md."), "end_turn", 154_000),
                json!({ "type": "cost-state", "totalCostUSD": 1.27 }),
            ],
        },
    ]
}
