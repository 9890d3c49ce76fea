//! Typed HTTP calls to one engine, retried safely while it is unavailable.

use std::sync::Arc;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::updates::Updates;
use super::wire::{self, SourceQuery};
use crate::model::{Error, ErrorKind, LOCAL, Result, Span};
use crate::os;
use crate::os::Home;
use crate::os::net;

const MIN_CONNECTED_TIME: Duration = Duration::from_millis(500);
const MIN_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_millis(250);
const RESTART_INTERVAL: Duration = Duration::from_secs(2);

/// Cheap to clone. An engine that can't be reached is `ErrorKind::Unavailable`.
#[derive(Clone)]
pub(crate) struct Connection {
    http: reqwest::Client,
    base: String,
    actor: String,
    /// How long a call retries while the engine is unavailable.
    timeout: Span,
    /// The home in which to start an engine, if this one crashes during a call.
    restarts_in: Option<Home>,
    /// Keeps the short form of a long socket path valid.
    _address: Option<Arc<os::SocketAddress>>,
}

impl Connection {
    /// A connection to the engine of a home on this box. Nothing is sent yet.
    pub fn local(home: &Home) -> Result<Self> {
        let address = os::socket_address(&home.socket())
            .map_err(|cause| Error::unavailable(format!("no engine is running: {cause}")))?;
        let http = os::connect_through(net::client(false).no_proxy(), &address)
            .build()
            .map_err(Error::context("can't set up a client"))?;
        Ok(Self { _address: Some(Arc::new(address)), ..Self::with_client(http, "http://unstuck") })
    }

    /// A connection to the engine at the URL `base`. `http` must already have the credentials.
    pub fn with_client(http: reqwest::Client, base: &str) -> Self {
        Self {
            http,
            base: base.trim_end_matches('/').to_owned(),
            actor: os::user(),
            timeout: Span::ZERO,
            restarts_in: None,
            _address: None,
        }
    }

    pub fn with_timeout(&self, timeout: Span) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub(super) fn restarting_after_crash(self, home: &Home) -> Self {
        Self { restarts_in: Some(home.clone()), ..self }
    }

    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: actor.to_owned(), ..self.clone() }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::GET, path).query(query)).await
    }

    /// Sends an idempotency key, so that a retried request takes effect only once.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.post_to_source(None, path, body).await
    }

    pub async fn post_to_source<T: DeserializeOwned>(
        &self,
        source: Option<&str>,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(Error::context("can't make a request id"))?;
        let id = format!("{:032x}", u128::from_ne_bytes(random));
        let query = SourceQuery { source: source.map(str::to_owned) };
        // Only our own engine honours the key, so other sources get no retry: they could act twice, at twice the cost.
        let this = if source.is_some_and(|source| source != LOCAL) { &self.with_timeout(Span::ZERO) } else { self };
        this.call(|| self.request(Method::POST, path).query(&query).header(wire::REQUEST_HEADER, &id).json(body)).await
    }

    pub async fn updates(&self, source: Option<&str>) -> Result<Updates> {
        let query = SourceQuery { source: source.map(str::to_owned) };
        send(self.request(Method::GET, wire::UPDATES).query(&query)).await.map(Updates::new)
    }

    /// The updates of every source, with an empty one after each `wire::HEARTBEAT_INTERVAL` of silence.
    pub async fn updates_with_heartbeat(&self) -> Result<Updates> {
        send(self.request(Method::GET, wire::UPDATES).header(wire::HEARTBEAT_HEADER, "1")).await.map(Updates::new)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let actor = utf8_percent_encode(&self.actor, NON_ALPHANUMERIC).to_string();
        self.http.request(method, format!("{}{path}", self.base)).header(wire::ACTOR_HEADER, actor)
    }

    async fn call<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        let mut unavailable_since = None;
        let mut backoff = MIN_BACKOFF;
        let mut next_restart = Instant::now();
        loop {
            let began = Instant::now();
            let answer = async { read_body(send(request()).await?).await }.await;
            // An attempt that took this long did reach an engine, so the outage timer starts again.
            unavailable_since = unavailable_since.filter(|_| began.elapsed() < MIN_CONNECTED_TIME);
            match answer {
                Ok(bytes) => {
                    return serde_json::from_slice(&bytes).map_err(Error::context("can't read the engine's answer"));
                }
                Err(error)
                    if error.kind == ErrorKind::Unavailable
                        && unavailable_since.get_or_insert_with(Instant::now).elapsed()
                            < Duration::from(self.timeout) =>
                {
                    if let Some(home) = self.restarts_in.as_ref().filter(|home| !home.has_engine())
                        && next_restart <= Instant::now()
                    {
                        super::launcher::restart_if_crashed(home).await;
                        next_restart = Instant::now() + RESTART_INTERVAL;
                    }
                    tokio::time::sleep(backoff).await;
                    backoff = (backoff * 2).min(MAX_BACKOFF);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

async fn send(request: RequestBuilder) -> Result<reqwest::Response> {
    let response = request.send().await.map_err(transport_error)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.bytes().await.map_err(transport_error)?;
    Err(serde_json::from_slice(&body)
        .unwrap_or_else(|_| Error::failed(format!("the answer was {status}, and not from an unstuck engine"))))
}

/// Copies each chunk as it arrives, so that a large response is in memory only once.
async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn transport_error(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let is_denied = causes
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied);
    let kind = if is_denied { ErrorKind::Forbidden } else { ErrorKind::Unavailable };
    Error::new(kind, format!("can't reach the engine: {}", net::cause(error)))
}
