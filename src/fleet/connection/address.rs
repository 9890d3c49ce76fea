//! Reads the database's URL from its file. No error quotes the URL, since it holds a password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::config::DatabaseSettings;
use crate::model::{Error, Result, text};
use crate::os;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Leaves time for the next of several hosts.
const HOST_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_PORT: u16 = 5432;

pub(super) struct Address {
    pub config: Config,
    pub trust: Trust,
    pub location: String,
}

/// Which certificates a server may present.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Trust {
    Any,
    System,
    File(PathBuf),
}

/// The parts of a URL that the client library does not read.
#[derive(Default)]
struct TlsOptions {
    mode: Option<String>,
    root: Option<String>,
}

pub(super) fn read_text(file: &Path) -> Result<String> {
    let bytes = os::open_without_waiting(file).and_then(|opened| os::read_at_most(opened, MAX_FILE_BYTES));
    let bytes = bytes.map_err(Error::context(format!("can't read {}", file.display())))?;
    let text = bytes.ok_or_else(|| Error::too_large("it is too large")).and_then(|bytes| text::decode(&bytes));
    text.map_err(Error::context(format!("can't read {}", file.display())))
}

impl Address {
    pub fn read(settings: &DatabaseSettings) -> Result<Self> {
        let file = &settings.url_file;
        DatabaseSettings::check_is_path(&file.to_string_lossy())?;
        let text = read_text(file)?;
        if os::is_open_to_others(file) {
            let file = file.display();
            return Err(Error::refused(format!(
                "others can read {file}, which holds a password; run `chmod 600 {file}`"
            )));
        }
        Self::parse(text.trim(), settings).map_err(Error::context(file.display()))
    }

    fn parse(url: &str, settings: &DatabaseSettings) -> Result<Self> {
        check_form(url)?;
        let (url, tls) = without_tls_options(url);
        let mut config: Config = url.parse().map_err(|cause: tokio_postgres::Error| {
            let cause = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
            // A bare `&` in a password makes the rest of it the name of an option.
            match url.contains("password=") {
                true => Error::invalid("its URL has a wrong port or option; in a password, write & as %26"),
                false => Error::invalid(format!("its URL is not valid: {cause}")),
            }
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(Error::invalid("its URL names no host"));
        }
        let (mode, trust) = choose_tls(&tls, settings, is_local(&config))?;
        config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("unstuck");
        }
        if config.get_hosts().len() > 1 && config.get_connect_timeout().is_none() {
            config.connect_timeout(HOST_TIMEOUT);
        }
        Ok(Self { location: location(&config), config, trust })
    }
}

/// In a mistyped URL, the password could be read as a part of a host, a name or an option. Those are shown.
fn check_form(url: &str) -> Result<()> {
    let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
    if !is_url || url.contains(char::is_whitespace) {
        return Err(Error::invalid(
            "it must hold one URL and nothing else: postgres://USER:PASSWORD@HOST:PORT/DATABASE",
        ));
    }
    if url.rsplit_once('@').is_some_and(|(login, _)| login.contains(['@', '?'])) {
        return Err(Error::invalid("in its URL's user or password, write @ as %40 and ? as %3F"));
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (login, place) = base.rsplit_once('@').unwrap_or(("", base));
    let user = login.split(':').nth(1).unwrap_or_default();
    let is_option = |option: &str| {
        option.split_once('=').is_some_and(|(key, value)| {
            key.chars().all(|it| it.is_ascii_alphabetic() || it == '_')
                && (matches!(key, "password" | "options") || !value.contains(['=', '?', ';']))
        })
    };
    if [user, place].concat().contains(['=', '&', ';']) || !query.split_terminator('&').all(is_option) {
        return Err(Error::invalid("in its URL, options come last, as in ?NAME=VALUE&NAME=VALUE"));
    }
    Ok(())
}

fn without_tls_options(url: &str) -> (String, TlsOptions) {
    let mut tls = TlsOptions::default();
    let Some((base, query)) = url.split_once('?') else { return (url.to_owned(), tls) };
    let mut others = Vec::new();
    for option in query.split('&') {
        match option.split_once('=') {
            Some(("sslmode", mode)) => tls.mode = Some(mode.to_owned()),
            Some(("sslrootcert", file)) => tls.root = Some(percent_decode_str(file).decode_utf8_lossy().into_owned()),
            _ => others.push(option),
        }
    }
    (format!("{base}?{}", others.join("&")), tls)
}

fn choose_tls(options: &TlsOptions, settings: &DatabaseSettings, is_local: bool) -> Result<(SslMode, Trust)> {
    let in_url = options.root.as_ref().filter(|root| *root != "system");
    let beside_url = |root| settings.url_file.parent().unwrap_or(Path::new("")).join(root);
    let trust = settings.ca_file.clone().or(in_url.map(beside_url)).map_or(Trust::System, Trust::File);
    let must_verify = !is_local && !settings.insecure;
    let is_verified = must_verify || trust != Trust::System || options.root.is_some();
    Ok(match options.mode.as_deref().unwrap_or("prefer") {
        "disable" if must_verify => {
            return Err(Error::refused("off loopback, sslmode=disable needs insecure = true"));
        }
        "disable" => (SslMode::Disable, Trust::Any),
        "verify-ca" | "verify-full" => (SslMode::Require, trust),
        "allow" | "prefer" | "require" if is_verified => (SslMode::Require, trust),
        "allow" | "prefer" => (SslMode::Prefer, Trust::Any),
        "require" => (SslMode::Require, Trust::Any),
        _ => return Err(Error::invalid("its sslmode is not one of disable, prefer, require and verify-full")),
    })
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn location(config: &Config) -> String {
    let ports = config.get_ports();
    let host = |(at, host): (usize, &Host)| match host {
        Host::Tcp(name) => format!("{name}:{}", ports.get(at).or(ports.first()).unwrap_or(&DEFAULT_PORT)),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    };
    let hosts: Vec<_> = config.get_hosts().iter().enumerate().map(host).collect();
    format!("postgres://{}/{}", hosts.join(","), config.get_dbname().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, insecure: bool) -> Result<Address> {
        Address::parse(url, &DatabaseSettings { url_file: "/etc/fleet.url".into(), ca_file: None, insecure })
    }

    #[test]
    fn tls_is_verified_off_loopback_unless_insecure_is_set() {
        for (rest, insecure, mode, trust) in [
            ("db.example/ops", false, SslMode::Require, Trust::System),
            ("db.example/ops?sslmode=require", false, SslMode::Require, Trust::System),
            ("localhost,db.example/ops", false, SslMode::Require, Trust::System),
            ("localhost/ops?hostaddr=192.0.2.1", false, SslMode::Require, Trust::System),
            (
                "db.example/ops?sslrootcert=ca.pem&sslmode=verify-full",
                false,
                SslMode::Require,
                Trust::File("/etc/ca.pem".into()),
            ),
            ("db.example/ops?sslmode=verify-full", true, SslMode::Require, Trust::System),
            ("db.example/ops?sslmode=require", true, SslMode::Require, Trust::Any),
            ("db.example/ops?sslmode=disable", true, SslMode::Disable, Trust::Any),
            ("[::1]:5433/ops", false, SslMode::Prefer, Trust::Any),
        ] {
            let address = parse(&format!("postgres://ops:secret@{rest}"), insecure).unwrap();
            assert_eq!((address.config.get_ssl_mode(), address.trust), (mode, trust), "{rest}");
            assert!(!address.location.contains("secret"));
        }
    }

    #[test]
    fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
        for (url, cause) in [
            ("", "one URL"),
            ("host=db password=secret", "one URL"),
            ("mysql://ops:secret@db/ops", "one URL"),
            ("postgres://ops:top@secret@db/ops", "%40"),
            ("postgres://db:5432/ops?password=top@secret", "%40"),
            ("postgres://ops:secret/ops", "port"),
            ("postgres://ops:secret@db/ops?sslmode=disable", "insecure = true"),
            ("postgres://ops:secret@db/ops?sslmode=on", "sslmode"),
            ("postgres://ops:secret@db/ops?pool=1", "pool"),
            ("postgres://ops:secret@/ops", "no host"),
            ("postgres://ops@db/ops&password=secret", "options come last"),
            ("postgres://db;password=secret/ops", "options come last"),
            ("postgres://ops&password=secret@db/ops", "options come last"),
            ("postgres://ops@db/ops?password:secret&user=ops", "options come last"),
            ("postgres://ops@db/ops?sslrootcert=ca.pem?password=secret", "options come last"),
            ("postgres://ops@db/ops?password=top&secret=1", "%26"),
        ] {
            let message = parse(url, false).err().unwrap_or_else(|| panic!("{url} was accepted")).message;
            assert!(message.contains(cause) && !message.contains("secret"), "{url}: {message}");
        }
    }
}
