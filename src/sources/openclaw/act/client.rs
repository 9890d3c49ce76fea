//! A connection to the gateway: its handshake, and calls.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use crate::model::{Error, ErrorKind, Liveness, Result};
use crate::os;
use crate::sources::SourceSpec;
use crate::sources::openclaw::analysis::Observation;
use crate::sources::openclaw::state::{Credential, Settings, State};
use crate::sources::support::files;
use crate::sources::support::http::Address;
use crate::sources::support::strings::digest;
use crate::sources::support::websocket::WebSocket;

const TIMEOUT: Duration = Duration::from_secs(20);
const PROTOCOL: u32 = 4;
/// Running a job needs `admin`, and a device that asks for more later has to be approved by hand.
const SCOPES: [&str; 3] = ["operator.read", "operator.write", "operator.admin"];

pub(super) struct Client {
    socket: WebSocket,
    settings: Arc<Settings>,
    calls: u32,
}

/// If the gateway must not be contacted, a message that says why and what to do instead.
pub(super) fn unreachable_reason(observation: &Observation) -> Option<&'static str> {
    match observation.state.gateway.liveness {
        Liveness::Dead => Some("its gateway is not running; start it with `openclaw gateway run`"),
        Liveness::Unknown => Some("its gateway's process can't be seen from here; run unstuck where the gateway runs"),
        Liveness::Alive if observation.health.outage.is_some() => {
            Some("its gateway does not answer; restart it with `openclaw gateway restart`")
        }
        Liveness::Alive => None,
    }
}

impl Client {
    pub fn connect(spec: &SourceSpec, observation: &Observation) -> Result<Self> {
        if let Some(why) = unreachable_reason(observation) {
            return Err(Error::unavailable(why));
        }
        let state = &observation.state;
        let (url, credential) = address(spec, state)?;
        let socket = WebSocket::connect(&url, TIMEOUT)?;
        let mut client = Self { socket, settings: state.settings.clone(), calls: 0 };
        let challenge = client.wait_for("connect", |frame| frame["event"] == "connect.challenge")?;
        let nonce = challenge["payload"]["nonce"].as_str().unwrap_or_default();
        let connect_params = connect_params(&device_key(&spec.data_dir)?, credential.as_ref(), nonce);
        match (client.call("connect", connect_params), credential) {
            (Err(error), Some(Credential::Token(secret) | Credential::Password(secret))) if !secret.is_empty() => {
                Err(Error::new(error.kind, error.message.replace(&secret, "[hidden]")))
            }
            (connected, _) => connected.map(|_| client),
        }
    }

    /// The reply's payload. A refusal is an error of kind `Refused`.
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let id = self.calls.to_string();
        self.socket.send(&json!({"type": "req", "id": id, "method": method, "params": params}))?;
        let mut reply = self.wait_for(method, |frame| frame["type"] == "res" && frame["id"] == id)?;
        if reply["ok"] == true {
            return Ok(reply["payload"].take());
        }
        let cause = reply["error"]["message"].as_str().unwrap_or("it gave no reason");
        Err(Error::refused(format!("the gateway refused {method}: {}", self.settings.redact(cause))))
    }

    /// Like `call`, but `None` if this release has no such method.
    pub fn call_if_known(&mut self, method: &str, params: Value) -> Result<Option<Value>> {
        match self.call(method, params) {
            Err(error) if error.kind == ErrorKind::Refused && error.message.contains("unknown method") => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// The reply's `reason` for doing nothing, with secrets removed.
    pub fn reason_in(&self, reply: &Value) -> Option<String> {
        reply["reason"].as_str().map(|reason| self.settings.redact(reason))
    }

    /// Waits for the wanted frame. Other frames are skipped and don't extend the time-out.
    fn wait_for(&mut self, method: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        let deadline = Instant::now() + TIMEOUT;
        let redacted = |error: Error| Error::new(error.kind, self.settings.redact(&error.message));
        while let Some(frame) = self.socket.receive_by(deadline).map_err(redacted)? {
            if is_wanted(&frame) {
                return Ok(frame);
            }
        }
        Err(Error::unavailable(format!("the gateway did not answer {method} in {}s", TIMEOUT.as_secs())))
    }
}

/// The credential goes only to an address that this installation names, or on which its gateway is seen to listen.
fn address(spec: &SourceSpec, state: &State) -> Result<(String, Option<Credential>)> {
    let credential = state.settings.credential.clone();
    if let Some(url) = &spec.url {
        let address = Address::parse(&url.strip_prefix("ws").map_or(url.clone(), |rest| format!("http{rest}")))?;
        let url = address.to_string().replacen("http", "ws", 1);
        return Ok((url, address.token.map(Credential::Token).or(credential)));
    }
    if state.settings.tls {
        return Err(Error::unavailable("its gateway uses TLS, which is not supported; use `openclaw gateway call`"));
    }
    let default_port =
        || Some(state.port()).filter(|port| state.gateway.pid.is_some_and(|pid| os::listens_on(pid, *port)));
    let port = state.named_port().or_else(default_port);
    let port = port.ok_or_else(|| Error::unavailable("its files name no port; set `url` for this source"))?;
    Ok((format!("ws://127.0.0.1:{port}"), credential))
}

fn connect_params(key: &SigningKey, credential: Option<&Credential>, nonce: &str) -> Value {
    let public = key.verifying_key().to_bytes();
    let id = digest(public, 32);
    let (auth, token) = match credential {
        Some(Credential::Token(token)) => (json!({"token": token}), token.as_str()),
        Some(Credential::Password(password)) => (json!({"password": password}), ""),
        None => (json!({}), ""),
    };
    let signed_at = os::wall().unix_ms();
    let platform = std::env::consts::OS;
    let signed_text = format!("v3|{id}|cli|cli|operator|{}|{signed_at}|{token}|{nonce}|{platform}|", SCOPES.join(","));
    json!({
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "client": {
            "id": "cli", "mode": "cli", "displayName": "unstuck",
            "version": env!("CARGO_PKG_VERSION"), "platform": platform,
        },
        "role": "operator",
        "scopes": SCOPES,
        "auth": auth,
        "device": {
            "id": id, "publicKey": URL_SAFE_NO_PAD.encode(public), "signedAt": signed_at, "nonce": nonce,
            "signature": URL_SAFE_NO_PAD.encode(key.sign(signed_text.as_bytes()).to_bytes()),
        },
    })
}

/// Loads or creates our device key. The gateway records every key that it sees, so the same one is reused.
fn device_key(folder: &Path) -> Result<SigningKey> {
    let path = folder.join("device.key");
    let secret = match files::read(&path, 32) {
        Err(error) if error.kind == ErrorKind::NotFound => {
            new_key(folder, &path).map_err(Error::context(format!("can't write {}", path.display())))?;
            files::read(&path, 32)?
        }
        secret => secret?,
    };
    let secret = secret.try_into().map_err(|_| files::unreadable(&path, "it is cut short; remove it"))?;
    Ok(SigningKey::from_bytes(&secret))
}

fn new_key(folder: &Path, path: &Path) -> std::io::Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|cause| std::io::Error::other(cause.to_string()))?;
    os::create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&secret)?;
    file.as_file().sync_all()?;
    // If another process created the key first, use that one.
    file.persist_noclobber(path).map(drop).or_else(|failure| if path.exists() { Ok(()) } else { Err(failure.error) })
}
