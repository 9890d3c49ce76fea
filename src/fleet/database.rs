//! Calls the functions of the fleet's database, and reconnects as needed.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::connection::Connection;
use crate::config::DatabaseSettings;
use crate::model::{Error, ErrorKind, Millis, Result};

/// The version of the schema that this program speaks.
pub(super) const SCHEMA_VERSION: u32 = 1;
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// A function that a role may call.
#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Function {
    Sync,
    Examine,
    ListBoxes,
    Read,
    Act,
    Revoke,
    Forget,
}

impl Function {
    fn role(self) -> &'static str {
        match self {
            Self::Sync | Self::Examine => "unstuck_box",
            Self::ListBoxes | Self::Read => "unstuck_viewer or unstuck_operator",
            Self::Act | Self::Revoke | Self::Forget => "unstuck_operator",
        }
    }
}

#[derive(Serialize)]
struct Versioned<T> {
    schema: u32,
    #[serde(flatten)]
    request: T,
}

pub(crate) struct Database {
    settings: DatabaseSettings,
    connection: tokio::sync::Mutex<Option<Connection>>,
    location: Mutex<Option<String>>,
}

impl Database {
    /// Nothing is read or sent yet.
    pub fn new(settings: DatabaseSettings) -> Self {
        Self { settings, connection: tokio::sync::Mutex::default(), location: Mutex::default() }
    }

    /// Its hosts and its name, once it has been reached.
    pub fn location(&self) -> Option<String> {
        self.location.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) async fn query(&self, sql: &str, limit: Duration, each: impl FnMut([Option<&str>; 3])) -> Result<()> {
        let mut kept = self.connection.lock().await;
        // It is put back only after an answer, so a query that fails or is given up leaves no connection in use.
        let connection = match kept.take().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection,
            None => timeout(limit, Connection::open(&self.settings)).await.map_err(|_| no_answer(limit))??,
        };
        *self.location.lock().unwrap_or_else(PoisonError::into_inner) = Some(connection.location().to_owned());
        connection.query(sql, limit, each).await?;
        *kept = Some(connection);
        Ok(())
    }

    /// The request travels in Base64, so no name in it is ever read as SQL.
    pub(super) async fn call_for_rows(
        &self,
        function: Function,
        request: &impl Serialize,
        each: impl FnMut([Option<&str>; 3]),
    ) -> Result<()> {
        let json = serde_json::to_vec(&Versioned { schema: SCHEMA_VERSION, request }).map_err(Error::failed)?;
        let sql = format!("SELECT * FROM unstuck.{function}('{}')", BASE64_STANDARD.encode(json));
        self.query(&sql, CALL_TIMEOUT, each).await.map_err(|error| match error.kind {
            ErrorKind::Forbidden => Error::forbidden(format!("{error}; this needs the role {}", function.role())),
            _ => error,
        })
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, function: Function, request: &impl Serialize) -> Result<T> {
        let mut answer = String::new();
        self.call_for_rows(function, request, |[json, ..]| answer.push_str(json.unwrap_or_default())).await?;
        parse(&answer)
    }
}

pub(super) fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::context("can't read the database's answer"))
}

pub(super) fn no_answer(limit: Duration) -> Error {
    Error::unavailable(format!("the database gave no answer for {}", Millis::from(limit)))
}

/// Sixteen random bytes in hexadecimal.
pub(super) fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(Error::context("can't get random bytes"))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
