//! The RPC client for the host, DeepSeek Harness's server. Reads use only calls that wake no session.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::host_status::{HostStatus, SessionList};
use super::logs::Logs;
use super::process::HostProcess;
use crate::model::{Error, ErrorKind, Millis, Result, Timestamp};
use crate::sources::support::http::{Address, CallError, Http, Reply};
use crate::sources::support::strings::one_line;
use crate::sources::support::websocket::WebSocket;

const DEFAULT_URL: &str = "http://127.0.0.1:3080";
const TIMEOUT: Duration = Duration::from_secs(4);
const ANNOUNCE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a reply is cached while nothing suggests that it has changed.
const ANSWER_TTL: Millis = Millis::secs(30);
const LONG_SILENCE: Millis = Millis::secs(30);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedSession {
    session_id: String,
    running: bool,
    #[serde(default)]
    blank: bool,
    agent_available: Option<bool>,
}

pub(super) struct Host {
    http: Result<Http>,
    /// The user gave its URL. Otherwise any program may have the default port.
    is_given: bool,
    answered_at: Option<Timestamp>,
    /// When it last came back from a long silence.
    pub recovered_at: Option<Timestamp>,
    pub status: HostStatus,
    pub process: HostProcess,
}

impl Host {
    pub fn new(url: Option<&str>) -> Self {
        let http = Address::parse(url.unwrap_or(DEFAULT_URL)).and_then(|address| Http::new(address, TIMEOUT));
        let process = http.as_ref().map(|http| HostProcess::at(&http.address)).unwrap_or_default();
        let status = HostStatus::Absent(Error::unavailable("its host was not asked"));
        Self { http, is_given: url.is_some(), answered_at: None, recovered_at: None, status, process }
    }

    /// Expires the cached replies, so that the next refresh queries everything.
    pub fn clear_cache(&mut self) {
        if let HostStatus::Answering(session_list) = &mut self.status {
            session_list.listed_at = Timestamp::default();
            session_list.announced_at = Timestamp::default();
        }
    }

    pub fn refresh(&mut self, logs: &Logs, logs_changed: bool, now: Timestamp) {
        let was_silent = matches!(self.status, HostStatus::Silent { .. });
        let last = match &mut self.status {
            HostStatus::Answering(session_list) => std::mem::take(session_list),
            _ => SessionList::default(),
        };
        let status =
            self.query(last, logs, logs_changed, now).unwrap_or_else(|error| HostStatus::Unusable(unasked(&error)));
        let is_a_guess = !self.is_given && self.answered_at.is_none();
        self.status = match status {
            HostStatus::Foreign(error) if !self.is_given => HostStatus::Absent(error),
            HostStatus::Silent { error, .. } | HostStatus::Unusable(error)
                if is_a_guess && self.process.is_dsh() == Some(false) =>
            {
                HostStatus::Absent(error)
            }
            status => status,
        };
        if matches!(self.status, HostStatus::Answering(_)) {
            if was_silent && self.answered_at.is_none_or(|at| now.since(at) > LONG_SILENCE) {
                self.recovered_at = Some(now);
            }
            self.answered_at = Some(now);
        }
    }

    fn query(&mut self, last: SessionList, logs: &Logs, logs_changed: bool, now: Timestamp) -> Result<HostStatus> {
        let is_fresh = |since: Timestamp| since <= now && now.since(since) < ANSWER_TTL;
        let described = match self.send("host.describe", json!({})) {
            Err(CallError::Unreachable(error)) => return Ok(HostStatus::Absent(error)),
            Err(CallError::Other(error)) if error.kind == ErrorKind::Unavailable => {
                let is_ours = self.is_given || self.answered_at.is_some() || self.process.is_dsh() == Some(true);
                let address = self.http()?.address.to_string();
                return Ok(HostStatus::Silent {
                    error: unasked(&error),
                    address,
                    answered_at: self.answered_at,
                    is_ours,
                });
            }
            reply => parse_reply("host.describe", &reply?),
        };
        let (first_generation, attached) = match described {
            Ok(host) => (true, host["attachedSessions"].as_u64()),
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Forbidden) => (false, None),
            Err(error) => return Err(error),
        };
        let same = (first_generation, attached) == (last.first_generation, last.attached);
        if same && !logs_changed && last.running.is_empty() && is_fresh(last.listed_at) {
            return Ok(HostStatus::Answering(last));
        }
        let listed = self.list(first_generation)?;
        if !serves_this_folder(&listed, logs) {
            let address = &self.http()?.address;
            let why = format!("the host at {address} has other sessions than this folder; give this source its URL");
            return Ok(HostStatus::Foreign(Error::refused(why)));
        }
        let ids_of = |wanted: fn(&ListedSession) -> bool| {
            listed.iter().filter(move |item| wanted(item)).map(|item| item.session_id.clone())
        };
        let (resident, announced_at) = match attached {
            Some(_) if same && is_fresh(last.announced_at) => (last.resident, last.announced_at),
            Some(count) => (self.query_resident(count).ok(), now),
            None if listed.iter().all(|item| item.agent_available.is_none()) => (None, now),
            None => (Some(ids_of(|item| item.agent_available == Some(true)).collect()), now),
        };
        let running = ids_of(|item| item.running).collect();
        Ok(HostStatus::Answering(SessionList {
            first_generation,
            running,
            resident,
            attached,
            listed_at: now,
            announced_at,
        }))
    }

    fn list(&mut self, first_generation: bool) -> Result<Vec<ListedSession>> {
        let list_second_generation = |host: &Self| host.post("session/list", json!({"args": {"_request": {}}}));
        let reply =
            match if first_generation { self.post("session.list", json!({})) } else { list_second_generation(self) } {
                Err(error) if error.kind == ErrorKind::Forbidden => {
                    self.sign_in().and_then(|()| list_second_generation(self))
                }
                reply => reply,
            };
        Vec::deserialize(&reply?["items"]).map_err(|_| Error::failed("its list of sessions has an unknown shape"))
    }

    /// Exchanges the token in the URL for a cookie.
    fn sign_in(&mut self) -> Result<()> {
        let http = self.http.as_mut().map_err(|error| error.clone())?;
        let cookie = match &http.address.token {
            Some(token) => http.get(&[], &[("token", token)])?.cookie,
            None => None,
        };
        let needed = "it needs its current token; give this source the whole URL that the host printed";
        http.authorize(reqwest::header::COOKIE, &cookie.ok_or_else(|| Error::forbidden(needed))?)
    }

    /// The resident sessions, which the event socket announces to each new client.
    fn query_resident(&self, count: u64) -> Result<HashSet<String>> {
        let mut resident = HashSet::new();
        if count == 0 {
            return Ok(resident);
        }
        let url = self.http()?.address.route(&["api", "events.mux"]).as_str().replacen("http", "ws", 1);
        let mut socket = WebSocket::connect(&url, ANNOUNCE_TIMEOUT)?;
        let deadline = Instant::now() + ANNOUNCE_TIMEOUT;
        while (resident.len() as u64) < count {
            let message = socket.receive_by(deadline)?.ok_or_else(|| Error::failed("some were not announced"))?;
            if message["payload"]["type"] == "session/subscribed" {
                resident.extend(message["payload"]["sessionId"].as_str().map(str::to_owned));
            }
        }
        Ok(resident)
    }

    /// Calls a method by its first-generation name, and translates the call for a second-generation host.
    pub fn call(&self, method: &str, request: Value) -> Result<()> {
        let reply = match &self.status {
            HostStatus::Answering(SessionList { first_generation: false, .. }) => {
                self.post(&method.replace('.', "/"), json!({"args": {"request": request}}))
            }
            _ => self.post(method, request),
        };
        reply.map(drop)
    }

    fn post(&self, method: &str, payload: Value) -> Result<Value> {
        parse_reply(method, &self.send(method, payload)?)
    }

    fn send(&self, method: &str, payload: Value) -> Result<Reply, CallError> {
        let route: Vec<_> = std::iter::once("api").chain(method.split('/')).collect();
        let request = json!({"type": "client-request", "rpcId": "unstuck", "method": method, "payload": payload});
        self.http().map_err(CallError::Other)?.post(&route, &request)
    }

    fn http(&self) -> Result<&Http> {
        self.http.as_ref().map_err(Clone::clone)
    }
}

fn unasked(error: &Error) -> Error {
    Error::new(error.kind, format!("its host can't be asked: {error}"))
}

fn parse_reply(method: &str, reply: &Reply) -> Result<Value> {
    let result = &reply.json::<Value>()?["result"];
    match result["ok"].as_bool() {
        Some(true) => Ok(result["value"].clone()),
        Some(false) => {
            let message = result["error"]["message"].as_str().or(result["error"]["code"].as_str());
            Err(Error::refused(format!("the host refused {method}: {}", one_line(message.unwrap_or("no reason")))))
        }
        None => Err(Error::failed("what answers is not DeepSeek Harness")),
    }
}

/// Whether the host serves this folder. No file records the host's port, so the only test is that it lists this
/// folder's sessions.
fn serves_this_folder(listed: &[ListedSession], logs: &Logs) -> bool {
    let ours: HashSet<_> = logs.iter().map(|log| &log.session.id).collect();
    let shares_one = listed.iter().any(|item| ours.contains(&item.session_id));
    shares_one || (ours.is_empty() && listed.iter().all(|item| item.blank))
}
