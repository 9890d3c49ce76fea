//! Starts a real agent CLI as a run, in a scratch home, pointed at the mock model.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::model::{Answer, Model};
use crate::support::{Outcome, World};

pub const SESSION: &str = "agent";
const FOLDER_VARIABLE: &str = "UNSTUCK_AGENT_CLIS";

#[derive(Clone, Copy)]
pub enum Cli {
    Claude,
    Codex,
}

pub struct AgentRun {
    pub world: World,
    pub model: Model,
    pub id: String,
}

impl AgentRun {
    pub fn start(cli: Cli, limits: &str, answers: &[Answer]) -> Self {
        let world = World::new();
        let model = Model::start(answers);
        let url = format!("http://{}", model.address);
        let mut command = world.command(&format!("--json run {SESSION} {limits} --"));
        // Codex refuses to set up its sandbox when its home is inside `TMPDIR`.
        world.write("tmp/empty", "");
        command.env("TMPDIR", world.dir().join("tmp"));
        match cli {
            Cli::Claude => add_claude(&mut command, &url),
            Cli::Codex => add_codex(&mut command, &url, &world),
        }
        let started = Outcome::of(&mut command);
        assert_eq!(started.code, Some(0), "{started:#?}");
        let id = serde_json::from_str::<Value>(&started.stdout).unwrap()["run"].as_str().unwrap().to_owned();
        Self { world, model, id }
    }

    /// Waits until the session's row is as wanted, and fails if the run ends first.
    #[track_caller]
    pub fn await_row(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let row = self.world.await_row("sessions", SESSION, |row| row["run"].is_null() || wanted(row));
        assert!(!row["run"].is_null(), "it ended too soon: {:#}", self.world.json(&format!("show {SESSION}")));
        row
    }

    /// Waits for its end, and returns its entry in the history.
    #[track_caller]
    pub fn await_outcome(&self, outcome: &str) -> Value {
        let past = self.world.await_end(SESSION, &self.id);
        assert_eq!(past["outcome"], outcome, "{:#}", self.world.json(&format!("show {SESSION}")));
        assert_eq!(self.world.processes_of(&self.id), [0; 0], "processes outlive the run");
        past
    }
}

fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os(FOLDER_VARIABLE)
        .unwrap_or_else(|| panic!("set {FOLDER_VARIABLE} to the folder that holds `claude` and `codex`"));
    let program = std::path::absolute(folder).unwrap().join(name);
    assert!(program.is_file(), "{FOLDER_VARIABLE} is set, but there is no {}", program.display());
    program
}

fn add_claude(command: &mut Command, url: &str) {
    command.arg(program("claude"));
    command.args(["-p", "work", "--output-format", "stream-json", "--verbose", "--allowedTools=Bash"]);
    command.envs([
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_API_KEY", "not-a-real-key"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("SHELL", "/bin/bash"),
    ]);
}

fn add_codex(command: &mut Command, url: &str, world: &World) {
    let config = format!(
        r#"
        model_provider = "test"
        model_providers.test = {{ name = "test", base_url = "{url}/v1", wire_api = "responses", env_key = "TEST_KEY" }}
        approval_policy = "never"
        sandbox_mode = "workspace-write"
        analytics.enabled = false
        check_for_update_on_startup = false
        features = {{ plugins = false, daemon_updates = false }}
        "#
    );
    world.write(".codex/config.toml", config);
    command.arg(program("codex"));
    command.args(["exec", "--json", "--skip-git-repo-check", "work"]);
    command.env("TEST_KEY", "not-a-real-key");
}
