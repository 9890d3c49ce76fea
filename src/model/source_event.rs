//! Events that come from outside the engine's rules: mutes, alerts, repairs, and what happens on other systems.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Done, Error, Event, EventKind, LOCAL, Millis, Result, Span, text};

const MAX_COLUMNS: usize = 2000;

/// Something that happened to a source or to one of its rows, to be recorded as an event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceEvent {
    #[serde(default = "source_action")]
    pub kind: EventKind,
    pub source: String,
    /// The session, reminder or lock.
    pub name: Option<String>,
    pub cause: Option<String>,
    /// How long a mute lasts.
    pub limit_ms: Option<Millis>,
    /// What happened, in a sentence.
    pub message: String,
}

fn source_action() -> EventKind {
    EventKind::SourceAction
}

impl SourceEvent {
    pub fn new(kind: EventKind, source: &str, name: Option<&str>, message: String) -> Self {
        Self { kind, source: source.to_owned(), name: name.map(str::to_owned), cause: None, limit_ms: None, message }
    }

    pub fn caused_by(self, cause: &str) -> Self {
        Self { cause: Some(cause.to_owned()), ..self }
    }

    /// A mute exists only as this event, from which alerts learn of it. A length of zero ends an earlier one.
    pub fn mute(source: &str, name: Option<&str>, by: Span) -> Result<Self> {
        let length = by.finite().ok_or_else(|| Error::invalid("a mute must end; give a duration, such as 8h"))?;
        let what = name.map_or_else(|| format!("all of {source}"), str::to_owned);
        let message = if by == Span::ZERO { format!("unmuted {what}") } else { format!("muted {what} for {by}") };
        Ok(Self { limit_ms: Some(length), ..Self::new(EventKind::Muted, source, name, message) })
    }

    pub fn done(&self) -> Done {
        Done::with_message(&self.message)
    }

    /// The event, still without its time, actor and sequence number. Its message is one line of bounded length.
    pub fn into_event(self) -> Event {
        let Self { kind, source, name, cause, limit_ms, message } = self;
        // These name their source already.
        let is_whole = matches!(kind, EventKind::Alert | EventKind::SourceStuck | EventKind::SourceRecovered);
        let line = if is_whole || source == LOCAL { message } else { format!("{source}: {message}") };
        Event {
            source: LOCAL.to_owned(),
            kind,
            target_source: Some(source),
            target: name,
            cause,
            limit_ms,
            message: text::fit(&text::sanitize(&line), MAX_COLUMNS).into_owned(),
            ..Event::default()
        }
    }
}
