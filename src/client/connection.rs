//! The client's end: typed calls to one engine, repeated safely while it is away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::updates::Updates;
use super::wire::{self, OnSource};
use crate::model::{Error, ErrorKind, LOCAL, Result, Span};
use crate::os;
use crate::os::Home;
use crate::os::net;

const REACHED: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// Cheap to clone. An engine that can't be reached is `ErrorKind::Unavailable`.
#[derive(Clone)]
pub(crate) struct Connection {
    http: reqwest::Client,
    base: String,
    actor: String,
    /// How long a call goes on trying an engine that is away.
    timeout: Span,
    /// Keeps the short form of a long socket path valid.
    _address: Option<Arc<os::SocketAddress>>,
}

impl Connection {
    /// To the engine of a home on this box. Nothing is sent yet.
    pub fn local(home: &Home) -> Result<Self> {
        let address = os::socket_address(&home.socket())
            .map_err(|cause| Error::unavailable(format!("no engine is running: {cause}")))?;
        let http = os::connect_through(net::client(false).no_proxy(), &address)
            .build()
            .map_err(Error::doing("can't set up a client"))?;
        Ok(Self { _address: Some(Arc::new(address)), ..Self::over(http, "http://unstuck") })
    }

    /// To an engine at `base`, through a client that already has what it needs to be let in.
    pub fn over(http: reqwest::Client, base: &str) -> Self {
        Self {
            http,
            base: base.trim_end_matches('/').to_owned(),
            actor: os::user(),
            timeout: Span::ZERO,
            _address: None,
        }
    }

    pub fn with_timeout(&self, timeout: Span) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: actor.to_owned(), ..self.clone() }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.call(|| self.request(Method::GET, path).query(query)).await
    }

    /// Carries an id, so that it acts once however often it is sent.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.post_on(None, path, body).await
    }

    pub async fn post_on<T: DeserializeOwned>(
        &self,
        source: Option<&str>,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(Error::doing("can't make a request id"))?;
        let id = format!("{:032x}", u128::from_ne_bytes(random));
        let on = OnSource { source: source.map(str::to_owned) };
        // Only our own engine remembers ids. Another system could act twice, and be paid twice.
        let this = if source.is_some_and(|source| source != LOCAL) { &self.with_timeout(Span::ZERO) } else { self };
        this.call(|| self.request(Method::POST, path).query(&on).header(wire::REQUEST_HEADER, &id).json(body)).await
    }

    pub async fn updates(&self, source: Option<&str>) -> Result<Updates> {
        let on = OnSource { source: source.map(str::to_owned) };
        send(self.request(Method::GET, wire::UPDATES).query(&on)).await.map(Updates::new)
    }

    /// The updates of every source, which never stay silent for longer than a pulse.
    pub async fn updates_with_heartbeat(&self) -> Result<Updates> {
        send(self.request(Method::GET, wire::UPDATES).header(wire::HEARTBEAT_HEADER, "1")).await.map(Updates::new)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let actor = utf8_percent_encode(&self.actor, NON_ALPHANUMERIC).to_string();
        self.http.request(method, format!("{}{path}", self.base)).header(wire::ACTOR_HEADER, actor)
    }

    async fn call<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        let mut away_since = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let answer = async { body(send(request()).await?).await }.await;
            // A try that was held this long had reached an engine, so any outage is a new one.
            away_since = away_since.filter(|_| began.elapsed() < REACHED);
            match answer {
                Ok(bytes) => {
                    return serde_json::from_slice(&bytes).map_err(Error::doing("can't read the engine's answer"));
                }
                Err(error)
                    if error.kind == ErrorKind::Unavailable
                        && away_since.get_or_insert_with(Instant::now).elapsed() < Duration::from(self.timeout) =>
                {
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(MAX_PAUSE);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

async fn send(request: RequestBuilder) -> Result<reqwest::Response> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.bytes().await.map_err(unreachable)?;
    Err(serde_json::from_slice(&body)
        .unwrap_or_else(|_| Error::failed(format!("the answer was {status}, and not from an unstuck engine"))))
}

/// Copies each piece as it comes, so that a large answer is in memory once.
async fn body(mut response: reqwest::Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&piece);
    }
    Ok(body)
}

fn unreachable(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let is_denied = causes
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied);
    let kind = if is_denied { ErrorKind::Forbidden } else { ErrorKind::Unavailable };
    Error::new(kind, format!("can't reach the engine: {}", net::cause(error)))
}
