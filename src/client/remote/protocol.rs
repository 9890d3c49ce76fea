//! What is asked of another box. Over ssh each question and each reply is one line of JSON.
//!
//! The two ends may be of different versions: fields and questions are only ever added.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::client::Connection;
use crate::client::wire::{self, OfSession, OnSource};
use crate::model::{Action, Error, LogCursor, Result};

pub(super) type Json = Box<RawValue>;

/// Sources go by the far box's own names for them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub(super) enum Request {
    /// Any answer will do.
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
    pub async fn put_to(&self, engine: &Connection) -> Result<Json> {
        let of = |source: &str, session| OfSession { source: Some(source.to_owned()), ..OfSession::named(session) };
        match self {
            Self::Ping => engine.get(wire::ENGINE, &()).await,
            Self::Snapshot { source } => engine.get(wire::SNAPSHOT, &OnSource { source: source.clone() }).await,
            Self::Preview { source, action } => engine.post_on(Some(source), wire::PREVIEW, action).await,
            Self::Act { source, action, actor } => {
                engine.acting_as(actor).post_on(Some(source), wire::ACTIONS, action).await
            }
            Self::Detail { source, session } => engine.get(wire::SESSION, &of(source, session)).await,
            Self::Log { source, session, from } => engine.get(wire::LOG, &of(source, session).at(from.clone())).await,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct RequestEnvelope {
    pub id: u64,
    /// An [`Request`], which gets one reply. Without one, every update is a reply.
    pub ask: Option<Json>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BridgeReply {
    pub to: u64,
    pub answer: Result<Json>,
}

pub(super) fn json(value: &impl Serialize) -> Result<Json> {
    serde_json::value::to_raw_value(value).map_err(Error::doing("can't write JSON"))
}

pub(super) fn line(value: &impl Serialize) -> Result<String> {
    Ok(format!("{}\n", json(value)?))
}
