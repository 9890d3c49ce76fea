//! The gateway's HTTP API, which is off unless its owner has turned it on.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::AUTHORIZATION;
use serde_json::{Value, json};

use super::state::gateway::Gateway;
use crate::model::{Error, Result, dotenv};
use crate::os;
use crate::sources::SourceSpec;
use crate::sources::support::files;
use crate::sources::support::http::{Address, Http};

const DEFAULT_PORT: u16 = 8642;
const MAX_ENV_BYTES: u64 = 1 << 20;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Api {
    address: Address,
    key: Option<String>,
}

impl Api {
    /// The error says why there is none to call.
    pub fn of(spec: &SourceSpec, gateway: &Gateway) -> Result<Self> {
        let file = files::read_text(&spec.path.join(".env"), MAX_ENV_BYTES).unwrap_or_default();
        let in_file: HashMap<_, _> = dotenv::entries(&file).flatten().collect();
        let pid = gateway.process.as_ref().map(|process| process.pid);
        let setting = |name: &str| in_file.get(name).cloned().or_else(|| os::environment_variable(pid?, name));
        let key = setting("API_SERVER_KEY");
        if let Some(url) = &spec.url {
            let address = Address::parse(url)?;
            return Ok(Self { key: address.token.clone().or(key), address });
        }
        let pid = pid.ok_or_else(|| Error::refused("its gateway is not running here"))?;
        let port = setting("API_SERVER_PORT").and_then(|port| port.parse().ok()).unwrap_or(DEFAULT_PORT);
        // Another profile's gateway, or any other program, may have that port, and must not be sent the key.
        if key.is_none() || !os::listens_on(pid, port) {
            return Err(Error::refused("its API is off (API_SERVER_ENABLED and API_SERVER_KEY in its .env)"));
        }
        let host = match setting("API_SERVER_HOST").and_then(|host| host.parse::<std::net::IpAddr>().ok()) {
            Some(host) if !host.is_unspecified() => host,
            _ => std::net::Ipv4Addr::LOCALHOST.into(),
        };
        Ok(Self { address: Address::parse(&format!("http://{}", std::net::SocketAddr::new(host, port)))?, key })
    }

    pub fn is_answering(&self) -> bool {
        let http = Http::new(self.address.clone(), HEALTH_TIMEOUT);
        http.is_ok_and(|http| http.get(&["health"], &[]).is_ok_and(|reply| reply.status.is_success()))
    }

    /// `verb` is `pause`, `resume` or `run`.
    pub fn tell_job(&self, job: &str, verb: &str) -> Result<()> {
        let mut http = Http::new(self.address.clone(), CALL_TIMEOUT)?;
        if let Some(key) = &self.key {
            http.authorize(AUTHORIZATION, &format!("Bearer {key}"))?;
        }
        let reply = http.post(&["api", "jobs", job, verb], &json!({}))?.json::<Value>();
        reply.map(drop).map_err(|error| Error::new(error.kind, format!("Hermes's API did not {verb} it: {error}")))
    }
}
