//! A box's engine at a URL, reached with a token.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{ClientBuilder, Url, redirect};

use crate::client::Connection;
use crate::config::SourceEntry;
use crate::model::{Error, Result, text};
use crate::os::net;

pub(super) const TOKEN_VARIABLE: &str = "UNSTUCK_TOKEN";
/// Shorter than the engine's own timeout for idle connections.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct HttpLink {
    url: Url,
    token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    connection: Mutex<Option<Connection>>,
}

impl HttpLink {
    pub fn new(url: Url, entry: &SourceEntry) -> Self {
        Self { url, token_file: entry.token_file.clone(), ca_file: entry.ca_file.clone(), connection: Mutex::default() }
    }

    pub fn connection(&self) -> Result<Connection> {
        let mut current = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        match &*current {
            Some(connection) => Ok(connection.clone()),
            None => Ok(current.insert(self.connect()?).clone()),
        }
    }

    /// The next request reads the token and the CA file again, and opens a new connection.
    pub fn disconnect(&self) {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn connect(&self) -> Result<Connection> {
        let is_tls = self.url.scheme() == "https";
        if is_tls && cfg!(not(feature = "tls")) {
            return Err(Error::refused("this build has no TLS"));
        }
        let mut client = net::client(is_tls)
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, self.authorization()?)]))
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIMEOUT);
        // A proxy could read an unencrypted token.
        if !is_tls || net::is_loopback(&self.url) {
            client = client.no_proxy();
        }
        if let Some(file) = self.ca_file.as_ref().filter(|_| is_tls) {
            client = trust_only(client, file)?;
        }
        let client =
            client.build().map_err(|cause| Error::failed(format!("can't set up a client: {}", net::cause(cause))))?;
        Ok(Connection::with_client(client, self.url.as_str()))
    }

    fn authorization(&self) -> Result<HeaderValue> {
        let (token, origin) = match &self.token_file {
            Some(file) => {
                let token =
                    text::decode(&read(file)?).map_err(Error::context(format!("can't read {}", file.display())))?;
                (token, file.display().to_string())
            }
            None => (std::env::var(TOKEN_VARIABLE).unwrap_or_default(), TOKEN_VARIABLE.to_owned()),
        };
        let token = token.trim();
        if token.is_empty() {
            return Err(Error::failed(format!("{origin} holds no token; `unstuck token add` on that box makes one")));
        }
        let value = HeaderValue::try_from(format!("Bearer {token}")).ok();
        let mut value = value
            .filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| Error::failed(format!("{origin} must hold one token and nothing else")))?;
        value.set_sensitive(true);
        Ok(value)
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    // Opening a FIFO could block, and stall every other source.
    if file.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::failed(format!("{} is not a regular file", file.display())));
    }
    std::fs::read(file).map_err(Error::context(format!("can't read {}", file.display())))
}

#[cfg(feature = "tls")]
fn trust_only(client: ClientBuilder, file: &Path) -> Result<ClientBuilder> {
    let roots = reqwest::Certificate::from_pem_bundle(&read(file)?).ok().filter(|roots| !roots.is_empty());
    let roots = roots.ok_or_else(|| Error::failed(format!("{} holds no certificate in PEM form", file.display())))?;
    Ok(client.tls_certs_only(roots))
}

#[cfg(not(feature = "tls"))]
fn trust_only(client: ClientBuilder, _: &Path) -> Result<ClientBuilder> {
    Ok(client)
}
