//! The settings that we use from `openclaw.json`, and the secrets in it that must never be shown.

use std::path::Path;

use serde_json::Value;

use crate::model::{Result, Span, dotenv};
use crate::sources::openclaw::discover::Install;
use crate::sources::openclaw::keys;
use crate::sources::support::strings::one_line;
use crate::sources::support::{files, loose_json};

const MAX_BYTES: u64 = 16 << 20;
/// A shorter value is a placeholder, and hiding it would garble other text.
const MIN_SECRET_LENGTH: usize = 8;

#[derive(Clone)]
pub(crate) enum Credential {
    Token(String),
    Password(String),
}

/// It has no `Debug`, since it holds secrets.
pub(crate) struct Settings {
    pub version: Option<String>,
    pub port: Option<u16>,
    pub tls: bool,
    pub credential: Option<Credential>,
    pub default_agent: String,
    /// What follows `agent:<id>:` in the key of an agent's main session.
    pub main_key: String,
    /// `session.store`: where `sessions.json` was moved to.
    pub store: Option<String>,
    /// How long the rows of cron runs are kept.
    pub run_retention: Span,
    /// `diagnostics.stuckSessionWarnMs`: the silence after which OpenClaw itself warns.
    pub warn_after: Option<Span>,
    /// `logging.file`.
    pub log_file: Option<String>,
    /// `cron.enabled`: whether any job fires.
    pub runs_jobs: bool,
    secrets: Vec<String>,
}

impl Settings {
    pub(super) fn read(path: &Path, install: &Install) -> Result<Self> {
        Ok(Self::of(&loose_json::read(path, MAX_BYTES)?, install))
    }

    pub(super) fn without_config(install: &Install) -> Self {
        Self::of(&Value::Null, install)
    }

    fn of(config: &Value, install: &Install) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let gateway = &config["gateway"];
        let credential = credential(&gateway["auth"], install);
        let mut secrets = Vec::new();
        collect_secrets(config, &mut secrets);
        secrets.extend(credential.clone().map(|(Credential::Token(secret) | Credential::Password(secret))| secret));
        Self {
            version: text(&config["meta"]["lastTouchedVersion"]),
            port: install.port.or_else(|| gateway["port"].as_u64()?.try_into().ok()),
            tls: gateway["tls"]["enabled"] == true,
            credential,
            default_agent: keys::agent_id(default_agent(&config["agents"]).unwrap_or_default()),
            main_key: text(&config["session"]["mainKey"]).unwrap_or_else(|| "main".to_owned()),
            store: text(&config["session"]["store"]),
            run_retention: match &config["cron"]["sessionRetention"] {
                Value::Bool(false) => Span::NEVER,
                other => other.as_str().and_then(|span| span.parse().ok()).unwrap_or(Span::secs(86_400)),
            },
            warn_after: config["diagnostics"]["stuckSessionWarnMs"].as_u64().map(Span::millis),
            log_file: text(&config["logging"]["file"]),
            runs_jobs: config["cron"]["enabled"] != false,
            secrets,
        }
    }

    /// Text from OpenClaw as one short line, without the secrets that an error or a tool's output can repeat.
    pub fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.iter().filter(|secret| secret.len() >= MIN_SECRET_LENGTH);
        one_line(&secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]")))
    }
}

fn default_agent(agents: &Value) -> Option<&str> {
    let listed = agents["list"].as_array().into_iter().flatten().filter_map(|one| Some((one["id"].as_str()?, one)));
    let keyed = agents["entries"].as_object().into_iter().flatten().map(|(id, one)| (id.as_str(), one));
    // Parsing loses the order of a map's keys, so for a map assume that `main` was first.
    let is_first = |id: &str| !agents["entries"].is_object() || id == "main";
    listed.chain(keyed).min_by_key(|(id, one)| (one["default"] != true, !is_first(id))).map(|(id, _)| id)
}

fn credential(auth: &Value, install: &Install) -> Option<Credential> {
    let find = |field: &str, variable: &str, from_env: &Option<String>| {
        let named = auth[field].as_str().and_then(|text| text.strip_prefix("${")?.strip_suffix('}'));
        let named = named.or(auth[field]["id"].as_str().filter(|_| auth[field]["source"] == "env"));
        match (named, auth[field].as_str()) {
            (None, Some(literal)) => Some(literal.to_owned()),
            (Some(other), _) if other != variable => {
                std::env::var(other).ok().or_else(|| from_env_file(install, other))
            }
            _ => from_env.clone().or_else(|| from_env_file(install, variable)),
        }
    };
    let token = find("token", "OPENCLAW_GATEWAY_TOKEN", &install.token).map(Credential::Token);
    let password = find("password", "OPENCLAW_GATEWAY_PASSWORD", &install.password).map(Credential::Password);
    if auth["mode"] == "password" { password } else { token.or(password) }
}

/// A variable from the `.env` file that OpenClaw loads from its state folder.
fn from_env_file(install: &Install, variable: &str) -> Option<String> {
    let text = files::read_text(&install.env_file(), MAX_BYTES).ok()?;
    dotenv::entries(&text).flatten().filter(|(name, _)| name == variable).last().map(|(_, value)| value)
}

fn collect_secrets(value: &Value, secrets: &mut Vec<String>) {
    value.as_array().into_iter().flatten().for_each(|item| collect_secrets(item, secrets));
    for (name, field) in value.as_object().into_iter().flatten() {
        let name = name.to_lowercase();
        let is_secret = ["token", "password", "secret", "apikey", "_key"].iter().any(|end| name.ends_with(end));
        match field.as_str() {
            Some(secret) if is_secret => secrets.push(secret.to_owned()),
            _ => collect_secrets(field, secrets),
        }
    }
}
