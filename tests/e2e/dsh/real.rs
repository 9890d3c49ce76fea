//! The real DeepSeek Harness, from npm, in a scratch home, with a mock model.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::openclaw::real::{HANG, serve_model};
use crate::support::screen::Screen;
use crate::support::{Spawned, World, signal, wait_for};

const RELEASE: &str = "0.1.0-rc.8";
/// npm can't resolve this release's peers by itself, so they are named.
const PEERS: &str = "invariants scope fs atomic-write shell bash-local sandbox compaction workflow code-runtime timeout \
                     session-telemetry anonymous-user-id output-retention session-title-llm spill \
                     subagent-in-process-driver";
/// With later versions of these, its host crashes at start.
const FRAMEWORK: &str = "cordis@4.0.1 cordis-plugin-loader@1.0.2 cordis-plugin-hmr@1.0.16 cordis-plugin-include@1.0.6 \
                         cordis-plugin-timer@1.1.3 cordis-plugin-group@1.0.1";
const SESSION: &str = "session-hung";

/// Installs it into `$UNSTUCK_DSH_INSTALL`, unless it is there already, and returns its script.
fn install() -> PathBuf {
    let kept = std::env::var_os("UNSTUCK_DSH_INSTALL");
    let folder = kept.map_or(Path::new(env!("CARGO_TARGET_TMPDIR")).join("dsh"), PathBuf::from);
    let script = folder.join("node_modules/@deepseek-ai/dsh/lib/bin.js");
    if !script.exists() {
        let peers = PEERS.split(' ').map(|peer| format!("dsh-{peer}@{RELEASE}"));
        let packages = peers.chain(FRAMEWORK.split(' ').map(str::to_owned)).chain([format!("dsh@{RELEASE}")]);
        std::fs::create_dir_all(&folder).unwrap();
        let mut npm = Command::new("npm");
        npm.args(["install", "--save-exact", "--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--prefix"]);
        assert!(npm.arg(&folder).args(packages.map(|name| format!("@deepseek-ai/{name}"))).status().unwrap().success());
    }
    script
}

struct Host {
    port: u16,
    process: Spawned,
}

impl Host {
    fn start(world: &World) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let model = format!("http://127.0.0.1:{}", serve_model());
        let mut command = world.program("node");
        command.arg(install()).args(["web", "--no-open", "--host", "127.0.0.1", "--port", &port.to_string()]);
        command.envs([("DEEPSEEK_BASE_URL", &model), ("DEEPSEEK_SEARCH_BASE_URL", &model)]);
        let process = Spawned::start(command.envs([("DEEPSEEK_API_KEY", "mock"), ("DSH_TELEMETRY_DISABLED", "1")]));
        wait_for("its host to listen (it needs Node 24)", || process.stdout().find(&format!(":{port}")));
        Self { port, process }
    }

    fn call(&self, method: &str, payload: &Value) -> Value {
        let body = json!({"type": "client-request", "rpcId": "test", "method": method, "payload": payload}).to_string();
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let headers = format!("host: 127.0.0.1:{}\r\ncontent-type: application/json", self.port);
        write!(stream, "POST /api/{method} HTTP/1.0\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let mut reply: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        assert_eq!(reply["result"]["ok"], true, "{reply}");
        reply["result"]["value"].take()
    }

    fn is_running(&self) -> bool {
        self.call("session.list", &json!({}))["items"][0]["running"].as_bool().unwrap()
    }
}

#[test]
#[ignore = "installs DeepSeek Harness from npm, and needs Node 24"]
fn a_hung_turn_is_seen_and_ended() {
    let world = World::new();
    let host = Host::start(&world);
    host.call("session.create", &json!({"sessionId": SESSION, "cwd": world.dir()}));
    let content = json!([{"type": "text", "text": HANG}]);
    host.call("session.prompt", &json!({"sessionId": SESSION, "mode": "queue", "content": content}));
    let path = world.dir().join(".dsh");
    let url = format!("http://127.0.0.1:{}", host.port);
    world.write("state/config.toml", format!("[[source]]\nkind = 'dsh'\npath = {path:?}\nurl = {url:?}\nstall = '3s'"));

    let mut screen = Screen::open(&world.command(""), 160, 30);
    screen.until("it stuck", |text| text.lines().any(|line| line.contains("▲ stuck") && line.contains("limit 3s")));
    println!("{}", screen.text());
    assert!(host.is_running());
    assert_eq!(world.row("sessions", SESSION)["run"]["cause"], "idle");
    screen.press("x").shows("Terminate the turn").press("y").shows("ended: terminated");
    assert!(!host.is_running());
    assert_eq!(world.row("sources", "dsh")["verified"], true);

    world.ok(&format!("archive {SESSION}"));
    assert_eq!(host.call("workspace.list", &json!({}))["archivedSessionIds"], json!([SESSION]));

    signal(host.process.pid(), "STOP");
    let outage = world.row("sources", "dsh")["outage"].take();
    signal(host.process.pid(), "CONT");
    assert!(outage["kind"] == "wedged" && outage["pid"] == host.process.pid(), "{outage}");
}
