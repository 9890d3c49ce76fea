//! The parsed config.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::{AlertSettings, FleetSettings, LastGood, Repairs};
use crate::model::{Declared, Error, Result, Span};

const DAY_SECS: u64 = 86_400;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Config {
    /// The file that was found, usable or not.
    pub path: Option<PathBuf>,
    /// Errors, each as one sanitized line.
    pub problems: Vec<String>,
    /// Like `problems`, for settings that look wrong but are used as written.
    pub warnings: Vec<String>,
    /// The file is unusable and there is no last good copy, so `declared` must be ignored.
    pub broken: bool,
    pub declared: Declared,
    pub retention: Retention,
    pub alerts: AlertSettings,
    pub sources: Vec<SourceEntry>,
    /// Look for other agent systems in their usual folders.
    pub discover: bool,
    /// Keep the titles and last lines of found agent sessions out of alerts and exports.
    pub hide_agent_text: bool,
    pub console: ConsoleSettings,
    pub listen: Option<Listen>,
    pub fleet: Option<FleetSettings>,
    /// The text that this config was parsed from, for `save_last_good`.
    pub last_good: Option<LastGood>,
}

impl Config {
    /// The mistakes, then the warnings.
    pub fn messages(&self) -> impl Iterator<Item = &String> {
        self.problems.iter().chain(&self.warnings)
    }

    pub fn has_repairs(&self) -> bool {
        self.sources.iter().any(|source| source.enabled && source.repairs.is_some())
    }

    /// Whether an engine has to follow every source, even with no run or reminder of its own.
    pub fn watches_sources(&self) -> bool {
        self.alerts.has_destination() || self.has_repairs()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: None,
            problems: Vec::new(),
            warnings: Vec::new(),
            broken: false,
            declared: Declared::default(),
            retention: Retention::default(),
            alerts: AlertSettings::default(),
            sources: Vec::new(),
            discover: true,
            hide_agent_text: false,
            console: ConsoleSettings::default(),
            listen: None,
            fleet: None,
            last_good: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Retention {
    pub runs_per_session: u32,
    /// The age at which runs, events and logs are deleted.
    pub history: Span,
    pub events: u64,
    /// The size of all runs' logs together.
    pub log_bytes: u64,
    pub delivered_messages: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            runs_per_session: 200,
            history: Span::secs(30 * DAY_SECS),
            events: 100_000,
            log_bytes: 1 << 30,
            delivered_messages: Span::secs(7 * DAY_SECS),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct SourceEntry {
    pub name: String,
    /// An adapter's name, `remote` or `fleet`.
    pub kind: String,
    /// Its state folder. For a fleet, the file that holds its URL.
    pub path: Option<PathBuf>,
    /// A remote's `ssh://[user@]host[:port][/home]` or `http(s)://`, or another system's gateway.
    pub url: Option<String>,
    pub stall: Option<Span>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// The name or path of the `unstuck` program on the remote box.
    pub program: Option<String>,
    pub insecure: bool,
    pub enabled: bool,
    pub repairs: Option<Repairs>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ConsoleSettings {
    pub theme: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub bell: bool,
    /// The keys of each action that is remapped.
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Default for ConsoleSettings {
    fn default() -> Self {
        Self { theme: None, ascii: false, mouse: false, bell: true, keys: BTreeMap::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Listen {
    pub address: SocketAddr,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    /// Allows plain HTTP on addresses other than loopback.
    pub insecure: bool,
}

impl Listen {
    pub fn parse_address(text: &str) -> Result<SocketAddr> {
        let local = text.strip_prefix("localhost:").and_then(|port| port.parse::<u16>().ok());
        let address = local.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|| text.parse().ok());
        address.ok_or_else(|| Error::invalid("write an IP address and a port, such as 127.0.0.1:7070"))
    }

    pub fn check(&self) -> Result<()> {
        if self.tls_cert.is_some() != self.tls_key.is_some() {
            Err(Error::invalid("tls_cert and tls_key go together"))
        } else if !self.address.ip().is_loopback() && self.tls_cert.is_none() && !self.insecure {
            Err(Error::refused("off loopback it needs tls_cert and tls_key, or insecure = true"))
        } else {
            Ok(())
        }
    }
}
