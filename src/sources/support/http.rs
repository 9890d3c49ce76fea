//! Blocking JSON calls to another system's server: no proxy, no redirects, and a time-out on each.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::model::{Error, Result};
use crate::os::{self, net};

const MAX_REPLY_BYTES: usize = 64 << 20;

/// A server's address, with the token that was given as its `?token=`.
#[derive(Clone)]
pub struct Address {
    base: Url,
    pub token: Option<String>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        // The text is never repeated, since it may hold the token.
        let invalid = |why: &dyn std::fmt::Display| Error::invalid(format!("its URL can't be used: {why}"));
        let mut base = Url::parse(text).map_err(|cause| invalid(&cause))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        let token = base.query_pairs().find(|(key, _)| key == "token").map(|(_, token)| token.into_owned());
        base.set_query(None);
        base.set_fragment(None);
        Ok(Self { base, token })
    }

    /// The address of a route. Each segment is escaped, so that an id can't name another route.
    pub fn route(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }
}

impl std::fmt::Display for Address {
    /// Scheme, host and port, without credentials.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.base.origin().ascii_serialization())
    }
}

pub struct Http {
    pub address: Address,
    client: reqwest::Client,
    headers: HeaderMap,
    runtime: Runtime,
}

#[derive(Debug)]
pub enum CallError {
    /// Nothing is listening, as opposed to a server that hangs or answers badly.
    Unreachable(Error),
    Other(Error),
}

impl From<CallError> for Error {
    fn from((CallError::Unreachable(error) | CallError::Other(error)): CallError) -> Self {
        error
    }
}

pub struct Reply {
    pub status: StatusCode,
    /// The `name=value` of the cookie that it sets.
    pub cookie: Option<String>,
    body: Vec<u8>,
}

impl Http {
    /// `timeout` covers a whole call, from connecting to the last byte.
    pub fn new(address: Address, timeout: Duration) -> Result<Self> {
        let client = net::client(address.base.scheme() == "https")
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(timeout)
            // The runtime is idle between calls and can't maintain connections, so none are pooled.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(Error::context("can't set up an HTTP client"))?;
        Ok(Self { address, client, headers: HeaderMap::new(), runtime: os::runtime()? })
    }

    /// Sends this header with every later call.
    pub fn authorize(&mut self, name: HeaderName, secret: &str) -> Result<()> {
        let mut value =
            HeaderValue::from_str(secret).map_err(|_| Error::invalid("its token can't be sent in a header"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    pub fn get(&self, route: &[&str], query: &[(&str, &str)]) -> Result<Reply, CallError> {
        self.send(self.client.get(self.address.route(route)).query(query))
    }

    pub fn post(&self, route: &[&str], body: &Value) -> Result<Reply, CallError> {
        self.send(self.client.post(self.address.route(route)).json(body))
    }

    fn send(&self, request: RequestBuilder) -> Result<Reply, CallError> {
        self.runtime.block_on(self.exchange(request.headers(self.headers.clone())))
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Reply, CallError> {
        let unreachable = |cause: reqwest::Error| {
            let kind = if cause.is_timeout() { CallError::Other } else { CallError::Unreachable };
            kind(Error::unavailable(format!("can't reach {}: {}", self.address, net::cause(cause))))
        };
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                let message = format!("{} sent over {} MiB", self.address, MAX_REPLY_BYTES >> 20);
                return Err(CallError::Other(Error::too_large(message)));
            }
        }
        let cookie = response.headers().get(SET_COOKIE).and_then(|value| value.to_str().ok()?.split(';').next());
        Ok(Reply { status: response.status(), cookie: cookie.map(str::to_owned), body })
    }
}

impl Reply {
    /// The body of a success; for any other status, an error of the matching kind.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if self.status.is_success() {
            return serde_json::from_slice(&self.body).map_err(Error::context("its reply is not the expected JSON"));
        }
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let server_message =
            body["error"].as_str().map(|server_message| format!(": {server_message}")).unwrap_or_default();
        let message = format!("it answered {}{server_message}", self.status);
        Err(match self.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::forbidden(message),
            StatusCode::NOT_FOUND => Error::not_found(message),
            StatusCode::BAD_REQUEST | StatusCode::CONFLICT => Error::refused(message),
            _ => Error::failed(message),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn an_address_shows_no_credentials_and_an_id_stays_one_segment() {
        let address = Address::parse("http://ops:secret@127.0.0.1:9/?token=secret").unwrap();
        assert_eq!((address.to_string().as_str(), address.token.as_deref()), ("http://127.0.0.1:9", Some("secret")));
        assert_eq!(address.route(&["api", "../a?b"]).path(), "/api/..%2Fa%3Fb");
        assert!(!Address::parse("ftp://x/?token=secret").err().unwrap().message.contains("secret"));
    }

    #[test]
    fn a_silent_server_times_out_and_a_redirect_is_not_followed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Address::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let silent = Http::new(address.clone(), Duration::from_millis(50)).unwrap().get(&[], &[("token", "secret")]);
        let Err(CallError::Other(error)) = silent else { panic!("a silent server is there") };
        assert_eq!(error.message, format!("can't reach {address}: no answer in time"));

        let server = std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut request = [0; 1024];
                if stream.read(&mut request).is_ok() && request.starts_with(b"GET /moved") {
                    return stream.write_all(b"HTTP/1.1 302 Found\r\nlocation: /b\r\ncontent-length: 0\r\n\r\n");
                }
            }
            Ok(())
        });
        let reply = Http::new(address, Duration::from_secs(60)).unwrap().get(&["moved"], &[]).unwrap();
        assert_eq!(reply.status, StatusCode::FOUND);
        server.join().unwrap().unwrap();
    }
}
