//! The requests that one box sends to another. Over ssh, each request and each reply is one line of JSON.
//!
//! The two ends may be of different versions, so fields and requests may only be added.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::client::Connection;
use crate::client::wire::{self, SessionQuery, SourceQuery};
use crate::model::{Action, Error, LogCursor, Result};

pub(super) type Json = Box<RawValue>;

/// `source` is always the remote box's own name for the source.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub(super) enum Request {
    /// Checks that the box responds. The reply's content is ignored.
    Ping,
    Snapshot {
        source: Option<String>,
    },
    Preview {
        source: String,
        action: Action,
    },
    Act {
        source: String,
        action: Action,
        actor: String,
    },
    Detail {
        source: String,
        session: String,
    },
    Log {
        source: String,
        session: String,
        from: Option<LogCursor>,
    },
}

impl Request {
    pub async fn send_to(&self, engine: &Connection) -> Result<Json> {
        let session_query =
            |source: &str, session| SessionQuery { source: Some(source.to_owned()), ..SessionQuery::named(session) };
        match self {
            Self::Ping => engine.get(wire::ENGINE, &()).await,
            Self::Snapshot { source } => engine.get(wire::SNAPSHOT, &SourceQuery { source: source.clone() }).await,
            Self::Preview { source, action } => engine.post_to_source(Some(source), wire::PREVIEW, action).await,
            Self::Act { source, action, actor } => {
                engine.acting_as(actor).post_to_source(Some(source), wire::ACTIONS, action).await
            }
            Self::Detail { source, session } => engine.get(wire::SESSION, &session_query(source, session)).await,
            Self::Log { source, session, from } => {
                engine.get(wire::LOG, &session_query(source, session).at(from.clone())).await
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct RequestEnvelope {
    pub id: u64,
    /// A [`Request`], which gets one reply. `None` subscribes to updates, each of which is sent as a reply.
    pub ask: Option<Json>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BridgeReply {
    pub to: u64,
    pub answer: Result<Json>,
}

pub(super) fn json(value: &impl Serialize) -> Result<Json> {
    serde_json::value::to_raw_value(value).map_err(Error::context("can't write JSON"))
}

pub(super) fn line(value: &impl Serialize) -> Result<String> {
    Ok(format!("{}\n", json(value)?))
}
