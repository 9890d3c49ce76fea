//! One TCP connection: each request needs a token, and the connection ends when that token does.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};

use super::tokens::{Access, StoredToken, Tokens};
use crate::client::wire;
use crate::daemon::api::extract::Authenticated;
use crate::model::{Error, Result};

/// For a TLS handshake, and then for the headers of each request.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const RECHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Authenticator {
    tokens: Tokens,
    router: Router,
    /// The token of the latest request that was authenticated.
    last_token: Arc<Mutex<Option<StoredToken>>>,
}

impl Authenticator {
    pub fn new(tokens: Tokens, router: Router) -> Self {
        Self { tokens, router, last_token: Arc::default() }
    }

    pub fn token(&self) -> Option<StoredToken> {
        self.last_token.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send) {
        let service = service_fn(|request| self.clone().answer(request));
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HANDSHAKE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service);
        tokio::select! {
            _ = connection => {}
            () = self.revoked() => {}
        }
    }

    async fn revoked(&self) {
        while self.token().is_none_or(|token| self.tokens.still_has(&token)) {
            tokio::time::sleep(RECHECK_EVERY).await;
        }
    }

    async fn answer(self, mut request: Request<Incoming>) -> Result<Response, Infallible> {
        let token = match self.identify(&request) {
            Ok(token) => token,
            Err(error) => {
                let headers = [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONNECTION, "close")];
                return Ok((StatusCode::UNAUTHORIZED, headers, error).into_response());
            }
        };
        let name = format!("token {}", token.info.name);
        let access = token.info.access;
        *self.last_token.lock().unwrap_or_else(PoisonError::into_inner) = Some(token);
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD) || request.uri().path() == wire::PREVIEW;
        if access == Access::ReadOnly && !is_read {
            return Ok(Error::forbidden(format!("the {name} is read-only, so nothing was changed")).into_response());
        }
        request.extensions_mut().insert(Authenticated { name, access });
        TowerToHyperService::new(self.router).call(request).await
    }

    fn identify(&self, request: &Request<Incoming>) -> Result<StoredToken> {
        let secret = request.headers().get(header::AUTHORIZATION).and_then(bearer).ok_or_else(|| {
            Error::forbidden("a token is needed: send it as `Authorization: Bearer`; `unstuck token add` makes one")
        })?;
        self.tokens.find(secret)?.ok_or_else(|| Error::forbidden("the token is wrong, or was removed"))
    }
}

fn bearer(value: &HeaderValue) -> Option<&str> {
    let (scheme, secret) = value.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}
