//! The daemon's REST API.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use chrono::NaiveDateTime;
use serde::Deserialize;
use serde_json::{Value, json};

use super::log::ReminderLog;
use super::reminders::Reminder;
use crate::model::{Error, ErrorKind, Millis, Result, Timestamp};
use crate::sources::SourceSpec;
use crate::sources::support::files::Cache;
use crate::sources::support::http::{Address, CallError, Http};
use crate::sources::support::loose_json;
use crate::sources::support::strings::one_line;
use crate::sources::support::warnings::Warnings;

const TIMEOUT: Duration = Duration::from_secs(3);
/// Once a read has taken this long, the remaining reminders are read from their files alone.
const READ_BUDGET: Duration = Duration::from_secs(3);
const DEFAULT_PORT: u16 = 5199;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How long an idle reminder's status is cached while its files don't change.
const STATUS_TTL: Millis = Millis::secs(10);

/// The result of calling the daemon.
pub(super) enum Contact {
    /// With its version.
    Answering(Option<String>),
    /// Nothing listens.
    Absent(Error),
    /// It takes the connection, and even its simplest route does not answer.
    Silent {
        address: String,
        error: Error,
    },
    Unusable(Error),
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    pub executing: bool,
    pub skipped_duplicates: Option<u64>,
    pub consecutive_failures: Option<u64>,
    next_fire: Option<String>,
}

impl Status {
    /// Parses `next_fire`, which is text that ends in `(2026-10-20 01:05:00Z)`.
    pub fn next_at(&self) -> Option<Timestamp> {
        let time = self.next_fire.as_ref()?.rsplit_once('(')?.1;
        NaiveDateTime::parse_from_str(time, "%Y-%m-%d %H:%M:%SZ)").ok().map(|time| time.and_utc().into())
    }
}

struct CachedStatus {
    at: Timestamp,
    /// The reminder's log, enabled flag and last end time when it was fetched. A change in any of them expires it.
    files: (ReminderLog, bool, Option<Timestamp>),
    status: Option<Status>,
}

#[derive(Default)]
pub(super) struct Daemon {
    read_began: Option<Instant>,
    config: Cache<String>,
    /// The HTTP client, and the URL that it was made for.
    client: Option<(String, Http)>,
    /// Why the API can't be used during the current read.
    api_error: Option<Error>,
    status_cache: HashMap<String, CachedStatus>,
}

impl Daemon {
    /// `pid` and `running` are what the pid file shows.
    pub fn contact(&mut self, spec: &SourceSpec, pid: Option<u32>, running: Option<bool>) -> Contact {
        self.read_began = Some(Instant::now());
        // If this home's daemon is not running, whatever listens on its port is another program.
        let contact = match (running, &spec.url) {
            (Some(false), None) => Contact::Absent(Error::unavailable("its daemon is not running")),
            _ => self.client(spec).and_then(|http| check_health(http, pid)).unwrap_or_else(Contact::Unusable),
        };
        self.api_error = match &contact {
            Contact::Answering(_) => None,
            Contact::Absent(error) | Contact::Silent { error, .. } | Contact::Unusable(error) => Some(error.clone()),
        };
        contact
    }

    fn client(&mut self, spec: &SourceSpec) -> Result<&Http> {
        let url = match &spec.url {
            Some(url) => url.clone(),
            None => {
                let configured = self.config.get(&spec.path.join("config/netclaw.json"), configured_url)?;
                configured.map_or_else(|| url_in(&Value::Null), |url| url.to_string())
            }
        };
        let http = match self.client.take() {
            Some((known, http)) if known == url => http,
            _ => connect(&url)?,
        };
        Ok(&self.client.insert((url, http)).1)
    }

    pub fn api(&self) -> Result<&Http> {
        match (&self.api_error, &self.client) {
            (None, Some((_, http))) => Ok(http),
            (Some(error), _) => Err(Error::new(error.kind, format!("this needs Netclaw's API, but {error}"))),
            (None, None) => Err(Error::unavailable("Netclaw's API was not reached")),
        }
    }

    /// `None` if the API can't be used, or is of a build that has no status route.
    pub fn status(&mut self, reminder: &Reminder, now: Timestamp, warnings: &mut Warnings) -> Option<Status> {
        let http = self.api().ok()?;
        let id = &reminder.definition.id;
        let latest = reminder.history.runs.last().map(|run| run.ended_at());
        let files = (reminder.reminder_log.clone(), reminder.definition.enabled, latest);
        let cached = self.status_cache.get(id).filter(|entry| {
            let executing = entry.status.as_ref().is_some_and(|status| status.executing);
            !executing && entry.files == files && entry.at <= now && now.since(entry.at) < STATUS_TTL
        });
        if let Some(entry) = cached {
            return entry.status.clone();
        }
        if self.read_began.is_some_and(|began| began.elapsed() > READ_BUDGET) {
            return None;
        }
        let status = match http
            .get(&["api", "reminders", id, "status"], &[])
            .map_err(Error::from)
            .and_then(|reply| reply.json())
        {
            Ok(status) => Some(status),
            Err(error) if error.kind == ErrorKind::NotFound => None,
            Err(error) => {
                warnings.add(format!("its API gave no status of {id}: {error}"));
                // After a time-out, skip the API for the rest of this read.
                self.api_error = Some(error).filter(|error| error.kind == ErrorKind::Unavailable);
                return None;
            }
        };
        self.status_cache.retain(|_, entry| now.since(entry.at) < STATUS_TTL);
        self.status_cache.insert(id.clone(), CachedStatus { at: now, files, status: status.clone() });
        status
    }

    /// Clears the cached statuses, so that the next read fetches them again.
    pub fn clear_cache(&mut self) {
        self.status_cache.clear();
    }

    pub fn set_enabled(&self, id: &str, enable: bool) -> Result<()> {
        let route = if enable { "enable" } else { "disable" };
        let reply = self.api()?.post(&["api", "reminders", id, route], &json!({}))?.json::<Value>();
        reply
            .map(drop)
            .map_err(|error| Error::new(error.kind, one_line(&format!("Netclaw did not {route} {id}: {error}"))))
    }
}

fn connect(url: &str) -> Result<Http> {
    let mut http = Http::new(Address::parse(url)?, TIMEOUT)?;
    if let Some(token) = http.address.token.clone() {
        http.authorize(reqwest::header::AUTHORIZATION, &format!("Bearer {token}"))?;
    }
    Ok(http)
}

/// Checks that the daemon answers and belongs to this home.
fn check_health(http: &Http, pid: Option<u32>) -> Result<Contact> {
    let reply = match http.get(&["api", "health", "status"], &[]) {
        Ok(reply) => reply,
        Err(CallError::Unreachable(error)) => return Ok(Contact::Absent(error)),
        // That route waits for the daemon's actors, and this one for nothing.
        Err(CallError::Other(error)) => match http.get(&["api", "health", "ready"], &[]) {
            Err(CallError::Other(_)) => return Ok(Contact::Silent { address: http.address.to_string(), error }),
            _ => return Err(error),
        },
    };
    let health: Value = match reply.json() {
        Err(error) if error.kind == ErrorKind::NotFound => http.get(&["api", "reminders"], &[])?.json()?,
        Err(error) if error.kind == ErrorKind::Forbidden => {
            return Err(Error::forbidden(format!("{error}; end this source's URL in ?token= and a device's token")));
        }
        health => health?,
    };
    if let (Some(answering), Some(recorded)) = (health["process"]["pid"].as_u64(), pid)
        && answering != u64::from(recorded)
    {
        let address = &http.address;
        return Err(Error::refused(format!("{address} is process {answering}, and netclaw.pid names {recorded}")));
    }
    Ok(Contact::Answering(health["build"]["version"].as_str().map(one_line)))
}

fn configured_url(path: &Path) -> Result<String> {
    Ok(url_in(&loose_json::read(path, MAX_FILE_BYTES)?))
}

fn url_in(config: &Value) -> String {
    let host = match config["Daemon"]["Host"].as_str() {
        None | Some("" | "0.0.0.0" | "*" | "+") => "127.0.0.1".to_owned(),
        Some("::" | "[::]") => "[::1]".to_owned(),
        Some(host) if host.contains(':') && !host.starts_with('[') => format!("[{host}]"),
        Some(host) => host.to_owned(),
    };
    match &config["Daemon"]["Port"] {
        Value::Null => format!("http://{host}:{DEFAULT_PORT}"),
        Value::String(port) => format!("http://{host}:{port}"),
        port => format!("http://{host}:{port}"),
    }
}
