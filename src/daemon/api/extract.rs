//! Reads a request's parts, and answers whatever is wrong with a 4xx that names the cause.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

use super::Access;
use crate::client::wire;
use crate::model::{Caller, Error, ErrorKind, Result, text};

/// Room for the largest command line and environment that a kernel accepts by default.
pub(super) const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_HEADER_COLUMNS: usize = 200;

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Refused => StatusCode::CONFLICT,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self)).into_response()
    }
}

/// A JSON body, whatever its declared type. No body reads as `{}`.
pub(super) struct Body<T>(pub T);

impl<State: Send + Sync, T: DeserializeOwned> FromRequest<State> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &State) -> Result<Self> {
        let too_large = || Error::too_large(format!("the body is over the limit of {} MiB", MAX_BODY_BYTES >> 20));
        let declared = request
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        if declared.is_some_and(|length| length > MAX_BODY_BYTES) {
            return Err(too_large());
        }
        let bytes = Bytes::from_request(request, state).await.map_err(|cause| match cause.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            _ => Error::invalid(cause.body_text()),
        })?;
        let json = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii();
        let parsed = serde_json::from_slice(if json.is_empty() { b"{}" } else { json });
        parsed.map(Self).map_err(|cause| {
            Error::invalid(format!("the body is not what this route takes: {}", text::fit(&cause.to_string(), 600)))
        })
    }
}

pub(super) struct Query<T>(pub T);

impl<State: Send + Sync, T: DeserializeOwned> FromRequestParts<State> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &State) -> Result<Self> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|cause| Error::invalid(cause.body_text()))
    }
}

pub(super) struct Id<T>(pub T);

impl<State: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<State> for Id<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &State) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|cause| Error::invalid(cause.body_text()))
    }
}

/// The identity that the client's token proves. A name in the request's headers can't replace it.
#[derive(Debug, Clone)]
pub(super) struct Authenticated {
    pub name: String,
    pub access: Access,
}

/// What is known of the client, besides its name.
#[derive(Debug, Clone, Copy)]
pub(super) struct Peer {
    /// The access that its token grants. `None` on the Unix socket, which needs no token.
    token: Option<Access>,
    pub wants_heartbeats: bool,
}

impl Peer {
    pub fn is_read_only(self) -> bool {
        self.token == Some(Access::ReadOnly)
    }

    /// Refuses a pid that came over TCP, since on this box it would name an unrelated process.
    pub fn check_pid(self, pid: Option<u32>) -> Result<()> {
        match self.token.and(pid) {
            Some(_) => Err(Error::invalid("a pid sent over TCP means nothing on this box; only the socket takes one")),
            None => Ok(()),
        }
    }
}

impl<State: Send + Sync> FromRequestParts<State> for Peer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &State) -> Result<Self> {
        Ok(Self {
            token: parts.extensions.get::<Authenticated>().map(|known| known.access),
            wants_heartbeats: parts.headers.contains_key(wire::HEARTBEAT_HEADER),
        })
    }
}

impl<State: Send + Sync> FromRequestParts<State> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &State) -> Result<Self> {
        let header = |name| {
            let text = percent_encoding::percent_decode(parts.headers.get(name)?.as_bytes()).decode_utf8_lossy();
            Some(text::sanitize(&text).into_owned()).filter(|text| !text.is_empty())
        };
        let claimed = header(wire::ACTOR_HEADER).map(|actor| text::fit(&actor, MAX_HEADER_COLUMNS).into_owned());
        let actor = match (parts.extensions.get::<Authenticated>(), claimed) {
            (Some(Authenticated { name: known, .. }), Some(claimed)) => format!("{claimed} ({known})"),
            (Some(Authenticated { name: known, .. }), None) => known.clone(),
            (None, claimed) => claimed.unwrap_or_else(|| "api".to_owned()),
        };
        match header(wire::REQUEST_HEADER) {
            Some(id) if id.len() > MAX_HEADER_COLUMNS => {
                Err(Error::invalid(format!("the request id is over {MAX_HEADER_COLUMNS} bytes")))
            }
            request => Ok(Self { actor, request }),
        }
    }
}
