//! `[alerts]`: where notices go, and when.

use std::fmt;
use std::path::Path;

use chrono::NaiveTime;
use reqwest::Url;
use toml::de::DeValue;

use super::table::{Table, positive_span, span, string, strings, time_text};
use super::{jobs, sections};
use crate::model::{Error, Launch, Result, Span, Zone};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct AlertSettings {
    pub destinations: Vec<Destination>,
    /// Time to an incident's first repeat.
    pub repeat: Span,
    /// How many skips in a row open an incident.
    pub skip_streak: u64,
    /// How long a backlog may go unwatched.
    pub backlog_after: Span,
    /// How long a session may wait for a person.
    pub waiting_after: Span,
    /// The limit on one delivery or ping.
    pub timeout: Span,
    /// The time of day of the digest.
    pub digest: Option<NaiveTime>,
    /// The zone of that time; `None` for the box's own.
    pub zone: Option<Zone>,
    /// A URL to ping regularly, for an outside monitor that alerts when the pings stop.
    pub ping: Option<SecretUrl>,
    pub ping_every: Span,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            destinations: Vec::new(),
            repeat: Span::secs(3600),
            skip_streak: 3,
            backlog_after: Span::secs(300),
            waiting_after: Span::secs(600),
            timeout: Span::secs(10),
            digest: None,
            zone: None,
            ping: None,
            ping_every: Span::secs(60),
        }
    }
}

impl AlertSettings {
    /// Whether notices are sent anywhere. `ping` does not count, since it carries no notice.
    pub fn has_destination(&self) -> bool {
        !self.destinations.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Destination {
    Webhook(SecretUrl),
    Slack(SecretUrl),
    Command(Launch),
}

/// A URL that contains a secret. It prints as only its host and port.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SecretUrl(Url);

impl SecretUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or_else(|| Error::invalid("expected a URL that starts with http:// or https://"))
    }

    pub fn is_loopback(&self) -> bool {
        crate::os::net::is_loopback(&self.0)
    }

    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.host_str().unwrap_or_default())?;
        self.0.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) fn read(table: &mut Table<'_>, folder: &Path) -> AlertSettings {
    let default = AlertSettings::default();
    let settings = AlertSettings {
        destinations: destinations(table, folder),
        repeat: table.get("repeat", positive_span).unwrap_or(default.repeat),
        skip_streak: table.get("skip_streak", sections::at_least_one).unwrap_or(default.skip_streak),
        backlog_after: table.get("backlog_after", span).unwrap_or(default.backlog_after),
        waiting_after: table.get("waiting_after", span).unwrap_or(default.waiting_after),
        timeout: table.get("timeout", finite_span).unwrap_or(default.timeout),
        digest: table.get("digest", time_of_day),
        zone: jobs::zone(table),
        ping: table.get("ping", |value| SecretUrl::parse(&string(value)?)),
        ping_every: table.get("ping_every", finite_span).unwrap_or(default.ping_every),
    };
    if settings.digest.is_some() && !settings.has_destination() {
        table.report_missing("the digest has nowhere to go; give a webhook, slack or command");
    }
    settings
}

fn destinations(table: &mut Table<'_>, folder: &Path) -> Vec<Destination> {
    let urls =
        |value: &DeValue<'_>| strings(value)?.iter().map(|url| SecretUrl::parse(url)).collect::<Result<Vec<_>>>();
    // Slack rejects any payload but its own format.
    let by_host = |url: SecretUrl| match url.0.host_str() {
        Some("hooks.slack.com") => Destination::Slack(url),
        _ => Destination::Webhook(url),
    };
    let webhooks = table.get("webhook", urls).into_iter().flatten().map(by_host);
    let slacks = table.get("slack", urls).into_iter().flatten().map(Destination::Slack);
    let env = table.get("env", jobs::env).unwrap_or_default();
    let command = table.get("command", |value| jobs::launch(value, folder)).map(|mut launch| {
        launch.env.extend(env);
        Destination::Command(launch)
    });
    webhooks.chain(slacks).chain(command).collect()
}

fn finite_span(value: &DeValue<'_>) -> Result<Span> {
    Some(positive_span(value)?).filter(|span| *span != Span::NEVER).ok_or_else(|| Error::invalid("it can't be never"))
}

fn time_of_day(value: &DeValue<'_>) -> Result<NaiveTime> {
    let time = time_text(value).ok().and_then(|text| text.parse().ok());
    time.ok_or_else(|| Error::invalid("write a time of day, such as \"09:00\""))
}
