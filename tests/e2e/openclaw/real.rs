//! The real OpenClaw, from npm, in a scratch home, with a mock model. The benchmark uses it too.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const JSON_RELEASE: &str = "2026.6.11";
pub const SQLITE_RELEASE: &str = "2026.9.6";
/// The mock model starts to answer a message with this word, and never finishes.
pub const HANG: &str = "PLEASE_HANG";
const OFFLINE: [&str; 5] = [
    "OPENCLAW_NO_AUTO_UPDATE",
    "OPENCLAW_DISABLE_BONJOUR",
    "OPENCLAW_SKIP_CHANNELS",
    "OPENCLAW_OFFLINE",
    "DO_NOT_TRACK",
];

pub struct Real {
    package: PathBuf,
    home: PathBuf,
}

/// A running gateway, which is killed on drop.
pub struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // The launcher may have started the gateway as a child, so the whole group is meant.
        let _ = Command::new("kill").args(["-KILL", "--", &format!("-{}", self.0.id())]).status();
        let _ = self.0.wait();
    }
}

impl Real {
    /// Installs a release into `$UNSTUCK_OPENCLAW_INSTALLS/RELEASE`, unless it is there already.
    pub fn install(release: &str, home: &Path) -> Self {
        let installs = std::env::var_os("UNSTUCK_OPENCLAW_INSTALLS");
        let folder =
            installs.map_or(Path::new(env!("CARGO_TARGET_TMPDIR")).join("openclaw"), PathBuf::from).join(release);
        let real = Self { package: folder.join("node_modules/openclaw"), home: home.to_owned() };
        fs::create_dir_all(real.state()).unwrap();
        if !real.package.join("openclaw.mjs").exists() {
            fs::create_dir_all(&folder).unwrap();
            let mut npm = Command::new("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]).arg(&folder);
            succeed(npm.arg(format!("openclaw@{release}")));
            succeed(real.in_home("node").arg(real.package.join("scripts/postinstall-bundled-plugins.mjs")));
        }
        real
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".openclaw")
    }

    /// A program that sees the scratch home and nothing of the caller's but `PATH`.
    pub fn in_home(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(OFFLINE.map(|name| (name, "1")));
        command.env("HOME", &self.home).env("TMPDIR", &self.home).current_dir(&self.home).stdin(Stdio::null());
        command
    }

    pub fn script(&self) -> PathBuf {
        self.package.join("openclaw.mjs")
    }

    pub fn start(&self) -> Running {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        fs::write(self.state().join("openclaw.json"), self.config(port).to_string()).unwrap();
        let path = self.home.join("gateway.log");
        let log = File::create(&path).unwrap();
        let mut command = self.in_home("setsid");
        command.arg("node").arg(self.script()).args(["gateway", "run"]).stdout(log.try_clone().unwrap()).stderr(log);
        let mut running = Running(command.spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(600);
        loop {
            let said = fs::read_to_string(&path).unwrap_or_default();
            if said
                .lines()
                .any(|line| line.contains("[gateway]") && line.trim_end_matches("\x1b[39m").ends_with("ready"))
            {
                return running;
            }
            assert!(
                running.0.try_wait().unwrap().is_none() && Instant::now() < deadline,
                "no gateway (Node 24?):\n{said}"
            );
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    pub fn call(&self, method: &str, params: &Value) -> Value {
        let mut command = self.in_home("node");
        command.arg(self.script()).args(["gateway", "call", method, "--json", "--timeout", "120000", "--params"]);
        serde_json::from_slice(&succeed(command.arg(params.to_string()))).unwrap()
    }

    /// Starts a run whose id is the session's key.
    pub fn send(&self, key: &str, message: &str) {
        self.call("chat.send", &json!({"sessionKey": key, "message": message, "idempotencyKey": key}));
    }

    fn config(&self, port: u16) -> Value {
        let off = json!({"enabled": false});
        let timeout = 900;
        let model = json!({"id": "m", "name": "m", "contextWindow": 200_000, "maxTokens": 1000});
        let provider = json!({
            "baseUrl": format!("http://127.0.0.1:{}/v1", serve_model()), "apiKey": "none",
            "api": "openai-completions", "timeoutSeconds": timeout, "models": [model],
        });
        let mut config = json!({
            "gateway": {
                "mode": "local", "bind": "loopback", "port": port, "controlUi": off,
                "auth": {"mode": "token", "token": "a-token-for-this-test"},
            },
            "update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}, "plugins": off, "browser": off,
            "logging": {"file": self.home.join("gateway.jsonl")},
            "agents": {"defaults": {
                "model": {"primary": "mock/m"}, "timeoutSeconds": timeout, "skipBootstrap": true,
                "heartbeat": {"every": "0m"},
            }},
            "models": {"mode": "replace", "providers": {"mock": provider}},
        });
        let is_json = self.package.ancestors().any(|folder| folder.ends_with(JSON_RELEASE));
        config["models"][if is_json { "pricing" } else { "catalogRefresh" }] = off.clone();
        if !is_json {
            config["telemetry"] = off;
        }
        config
    }
}

pub fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|cause| panic!("can't run {:?}: {cause}", command.get_program()));
    let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    assert!(output.status.success(), "{:?} failed: {said}", command.get_args());
    output.stdout
}

/// Serves streamed chat completions on loopback, and returns the port.
pub fn serve_model() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || complete(&stream));
        }
    });
    port
}

fn complete(mut stream: &TcpStream) -> std::io::Result<()> {
    let mut request = BufReader::new(stream);
    let headers: Vec<_> = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = String::new();
    request.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let chunk = |delta: Value, finish: Value| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        format!(
            "data: {}\n\n",
            json!({"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]})
        )
    };
    write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
    stream.write_all(chunk(json!({"role": "assistant", "content": "working"}), Value::Null).as_bytes())?;
    if body.contains(HANG) {
        return request.read(&mut [0]).map(drop);
    }
    write!(stream, "{}data: [DONE]\n\n", chunk(json!({}), json!("stop")))
}
