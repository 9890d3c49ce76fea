//! A box that listens, and what the tests ask of any box.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Outcome, Spawned, World, wait_for};

pub struct Served {
    pub engine: Spawned,
    pub world: World,
    pub url: String,
}

impl Served {
    pub fn plain() -> Self {
        Self::start(World::new(), "--listen 127.0.0.1:0")
    }

    pub fn start(world: World, flags: &str) -> Self {
        let engine = world.spawn(&format!("serve {flags}"));
        let url =
            wait_for("the port", || Some(engine.stderr().split_once("listening on ")?.1.lines().next()?.to_owned()));
        Self { engine, world, url }
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn token(&self, name_and_flags: &str) -> String {
        self.world.ok(&format!("token add {name_and_flags}")).trim().to_owned()
    }

    /// Sends a request, and leaves the answer to be read.
    pub fn send(&self, method_and_path: &str, token: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        let authorization = if token.is_empty() { String::new() } else { format!("Authorization: Bearer {token}\r\n") };
        let request =
            format!("{method_and_path} HTTP/1.0\r\n{authorization}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    pub fn request(&self, method_and_path: &str, token: &str, body: &str) -> (u16, String) {
        let answer = until_closed(self.send(method_and_path, token, body));
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }
}

#[track_caller]
pub fn until_closed(mut stream: TcpStream) -> String {
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let mut answer = Vec::new();
    if let Err(cause) = stream.read_to_end(&mut answer) {
        assert_eq!(cause.kind(), std::io::ErrorKind::ConnectionReset, "the connection stayed open");
    }
    String::from_utf8(answer).unwrap()
}

/// Adds a remote to the config. `more` is TOML.
pub fn attach(near: &World, name: &str, url: &str, more: &str) {
    let entry = format!("[[source]]\nkind = 'remote'\nname = '{name}'\nurl = {}\n{more}\n", json!(url));
    near.write("state/config.toml", near.read("state/config.toml") + &entry);
}

pub fn attach_with_token(near: &World, name: &str, url: &str, token: &str, more: &str) {
    near.write(&format!("state/{name}.token"), format!("{token}\n"));
    attach(near, name, url, &format!("token_file = '{name}.token'\n{more}"));
}

/// Another agent system with one session, in its usual folder.
pub fn install_openclaw(world: &World) {
    world.write(".openclaw/openclaw.json", "{}");
    let sessions = json!({"agent:main:ops": {"sessionId": "s", "updatedAt": 1000}});
    world.write(".openclaw/agents/main/sessions/sessions.json", sessions.to_string());
}

/// `SOURCE NAME` of each session, sorted.
pub fn sessions(snapshot: &Value) -> Vec<String> {
    let name = |row: &Value| format!("{} {}", row["source"].as_str().unwrap(), row["name"].as_str().unwrap());
    let mut names: Vec<_> = snapshot["sessions"].as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[track_caller]
pub fn source<'a>(snapshot: &'a Value, name: &str) -> &'a Value {
    let row = snapshot["sources"].as_array().unwrap().iter().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("no source {name}: {snapshot:#}"))
}

#[track_caller]
pub fn assert_fails_with(snapshot: &Value, name: &str, cause: &str) {
    let row = source(snapshot, name);
    assert!(row["ok"] == false && row["error"].as_str().unwrap().contains(cause), "wanted {cause:?}: {row:#}");
}

/// Runs a tool that makes keys. `line` is split as a shell would split it.
#[track_caller]
pub fn tool(world: &World, line: &str) {
    let words = shlex::split(line).unwrap();
    let outcome = Outcome::of(world.program(&words[0]).args(&words[1..]));
    assert_eq!(outcome.code, Some(0), "{line}: {outcome:#?}");
}

/// Writes an authority, `ca.pem`, and what it signed for 127.0.0.1: `cert.pem` and `key.pem`.
pub fn certify(world: &World) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
    tool(world, &format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"));
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    tool(world, &format!("{new} -subj /CN=box -CA ca.pem -CAkey ca.key {leaf} -keyout key.pem -out cert.pem"));
}
