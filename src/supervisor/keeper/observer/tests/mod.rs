//! The observer on made-up output and times, with real files and processes.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod output;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::*;
use crate::model::{Agent, Timestamp};

struct TestRun {
    observer: Observer,
    home: tempfile::TempDir,
    agent: Option<Child>,
}

impl TestRun {
    fn new() -> Self {
        Self::running("job")
    }

    fn running(program: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().canonicalize().unwrap().to_str().unwrap().to_owned();
        let env = [("HOME", &*path), ("UNSTUCK_HOME", &path), ("TZ", "UTC")];
        let env = env.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let observer =
            Observer::new(&Launch { command: vec![program.to_owned()], cwd: path, env, attributes: None }, &[]);
        Self { observer, home, agent: None }
    }

    /// Starts an idle script that is named like an agent CLI. `command` is that name, then any arguments.
    fn with_agent(command: &str) -> Self {
        let words: Vec<&str> = command.split(' ').collect();
        let mut run = Self::running(words[0]);
        std::fs::write(run.home.path().join(words[0]), "echo ready; read -r line").unwrap();
        let mut shell = Command::new("sh");
        shell.args(words).current_dir(run.home.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut agent = shell.spawn().unwrap();
        BufReader::new(agent.stdout.take().unwrap()).lines().next();
        let id = os::identify(agent.id()).unwrap();
        run.observer.begin(id.clone(), id, Awake(0));
        run.agent = Some(agent);
        run
    }

    fn end_agent(&mut self) {
        if let Some(mut agent) = self.agent.take() {
            agent.wait().unwrap();
        }
    }

    fn prints(&mut self, at: u64, output: &str) -> Evidence {
        output.as_bytes().chunks(65_536).for_each(|chunk| self.observer.output(chunk, Awake(at)));
        self.scans(at)
    }

    fn streams(&mut self, at: u64, lines: &[Value]) -> Evidence {
        self.prints(at, &text_of(lines))
    }

    fn appends(&self, file: &str, text: &str) {
        let path = self.home.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::File::options().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Appends lines to a transcript. Those without a timestamp get the current time.
    fn records(&mut self, file: &str, lines: &[Value]) -> Evidence {
        let mut lines = lines.to_vec();
        for line in &mut lines {
            line.as_object_mut().unwrap().entry("timestamp").or_insert(json!(written_now()));
        }
        self.appends(file, &text_of(&lines));
        self.scans(os::awake().0)
    }

    fn scans(&mut self, at: u64) -> Evidence {
        self.observer.scan_agents(Awake(at));
        self.observer.evidence(Awake(at))
    }

    fn sends(&mut self, at: u64, message: RunMessage) -> Evidence {
        self.observer.handle_message(message, Awake(at));
        self.observer.evidence(Awake(at))
    }

    fn exits(&mut self, at: u64) -> Evidence {
        self.end_agent();
        self.observer.finalize_result(false);
        self.scans(at)
    }
}

impl Drop for TestRun {
    fn drop(&mut self) {
        self.end_agent();
    }
}

fn written_now() -> String {
    os::wall().utc().to_rfc3339()
}

fn text_of(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn agent(evidence: &Evidence) -> &Agent {
    evidence.agent.as_ref().unwrap()
}

fn tokens(evidence: &Evidence) -> (u64, u64) {
    (agent(evidence).input_tokens.unwrap(), agent(evidence).output_tokens.unwrap())
}

fn repetition(evidence: &Evidence) -> (RepetitionKind, &str) {
    evidence.repetition.as_ref().map(|it| (it.kind, it.what.as_str())).unwrap()
}

fn in_an_hour() -> Timestamp {
    Timestamp::from_unix_ms(os::wall().unix_ms() / 1000 * 1000) + Millis::secs(3600)
}

#[test]
fn other_programs_json_is_no_stream() {
    for line in [
        r#"{"type":"result","value":42}"#,
        r#"{"type":"result","subtype":"success"}"#,
        r#"{"type":"result","session_id":"abc","rows":3}"#,
        r#"{"type":"result","is_error":false}"#,
        r#"{"type":"result","timestamp":"2026-01-02T03:04:05Z","status":"error"}"#,
        r#"{"type":"error","timestamp":"2026-01-02T03:04:05Z","severity":"error","message":"disk full"}"#,
        r#"{"type":"user","message":{"content":"hi"}}"#,
        r#"{"type":"system","subtype":"boot"}"#,
        r#"{"type":"turn.completed","player":2}"#,
        r#"{"type":"error","message":"no such file"}"#,
        r#"{"type":"text","sessionID":"s"}"#,
        r#"{"log":{"type":"result","subtype":"success","is_error":false}}"#,
        r#"{"type":"result","subtype":"success","is_error":fal"#,
        "plain",
    ] {
        assert_eq!(crate::agent::summarize_line(line), None, "{line}");
    }
}
