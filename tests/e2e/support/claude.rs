//! Sessions of a stand-in for Claude Code that unstuck did not start.

use std::io::Write;

use serde_json::{Value, json};

use super::{Outcome, World, wait_for};

pub const PROJECT: &str = ".claude/projects/work";

impl World {
    /// A world with `claude` on its `PATH`, and a directory `billing` to work in.
    pub fn with_claude() -> Self {
        let world = Self::new();
        world.write("claude.sh", include_str!("claude.sh"));
        assert_eq!(Outcome::of(world.program("install").args(["-D", "claude.sh", "bin/claude"])).code, Some(0));
        for folder in ["billing", PROJECT] {
            std::fs::create_dir_all(world.dir().join(folder)).unwrap();
        }
        world
    }

    /// Runs a command on this world's own tmux server.
    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.program("tmux");
        let done = tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.dir().join("tmux")).args(arguments).output();
        let done = done.expect("these tests need tmux");
        assert!(done.status.success(), "tmux {arguments:?}: {done:?}");
        String::from_utf8(done.stdout).unwrap()
    }

    /// Opens a session in a tmux session of the same name, and returns its pid once it is in a turn.
    #[track_caller]
    pub fn open_claude(&self, id: &str, prompt: &str) -> u32 {
        let directory = self.dir().join("billing").display().to_string();
        let new = ["new-session", "-d", "-P", "-F", "#{pane_pid}", "-s", id, "-c", &directory];
        let pid = self.tmux(&[&new[..], &["claude", "--session-id", id, prompt]].concat());
        wait_for("a prompt", || self.tmux(&["capture-pane", "-p", "-t", id]).contains('❯').then_some(()));
        pid.trim().parse().unwrap()
    }

    /// Adds a message of the model, and sets the status that Claude Code has after it.
    pub fn model_sends(&self, id: &str, pid: u32, mut line: Value, status: &str) {
        line["type"] = "assistant".into();
        line["timestamp"] = chrono::Utc::now().to_rfc3339().into();
        let transcript = std::fs::File::options().append(true).open(self.dir().join(format!("{PROJECT}/{id}.jsonl")));
        transcript.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
        let file = format!(".claude/sessions/{pid}.json");
        let mut record: Value = serde_json::from_str(&self.read(&file)).unwrap();
        record["status"] = status.into();
        record["waitingFor"] = json!((status == "waiting").then_some("permission prompt"));
        self.write("record", record.to_string());
        std::fs::rename(self.dir().join("record"), self.dir().join(file)).unwrap();
    }
}

pub fn answer(text: &str) -> Value {
    let usage = json!({"input_tokens": 300, "output_tokens": 40});
    json!({"message": {"id": "m1", "stop_reason": "end_turn", "usage": usage, "content": [{"type": "text", "text": text}]}})
}

pub fn call(command: &str) -> Value {
    json!({"message": {"id": "m2", "content": [{"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": command}}]}})
}
