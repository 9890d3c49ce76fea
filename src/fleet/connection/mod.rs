//! One connection to PostgreSQL, and its errors in words that say what to do.

mod address;
mod tls;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::config::DatabaseSettings;
use crate::model::{Error, ErrorKind, Millis, Result, text};
use crate::os;
use address::Address;

pub(super) struct Connection {
    client: Client,
    task: JoinHandle<()>,
    address: Address,
}

impl Connection {
    /// Reads the URL and the certificates anew, so that either can be replaced while an engine runs.
    pub async fn open(settings: &DatabaseSettings) -> Result<Self> {
        let settings = settings.clone();
        let prepare = move || {
            let address = Address::read(&settings)?;
            tls::connector(&address.trust).map(|tls| (address, tls))
        };
        let (address, tls) = os::try_blocking(prepare).await.map_err(Error::failed)??;
        // The library looks up a host's name in tokio's pool, which panics when no thread can start.
        let connected = AssertUnwindSafe(address.config.connect(tls)).catch_unwind().await;
        let connected =
            connected.map_err(|_| Error::unavailable("can't look up the database's host; is a limit used up?"))?;
        let (client, connection) = connected.map_err(|cause| explain(&cause, &address))?;
        let task = tokio::spawn(async { drop(connection.await) });
        Ok(Self { client, task, address })
    }

    /// The hosts and the database, without credentials.
    pub fn location(&self) -> &str {
        &self.address.location
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Runs one simple query, and passes on the first three columns of each row. It fails once nothing has arrived
    /// for `limit`. The rows count only if it succeeds, since the commit comes after them.
    ///
    /// A query with bound parameters is several messages, and a link that dies before the last leaves its locks held.
    pub async fn query(&self, sql: &str, limit: Duration, mut each: impl FnMut([Option<&str>; 3])) -> Result<()> {
        let failed = |cause| explain(&cause, &self.address);
        let late = |_| Error::unavailable(format!("{}: no answer for {}", self.location(), Millis::from(limit)));
        let mut messages = std::pin::pin!(self.client.simple_query_raw(sql).await.map_err(failed)?);
        while let Some(message) = timeout(limit, messages.next()).await.map_err(late)? {
            if let SimpleQueryMessage::Row(row) = message.map_err(failed)? {
                each([0, 1, 2].map(|column: usize| row.try_get(column).ok().flatten()));
            }
        }
        Ok(())
    }
}

impl Drop for Connection {
    /// The task would otherwise wait for the answer to a query that was given up.
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn explain(error: &tokio_postgres::Error, address: &Address) -> Error {
    let (kind, cause) = match error.as_db_error() {
        None => (ErrorKind::Unavailable, describe_failure(error)),
        Some(refusal) => match *refusal.code() {
            // Our own functions raise these two, with a whole sentence.
            SqlState::RAISE_EXCEPTION => (ErrorKind::Refused, refusal.message().to_owned()),
            SqlState::NO_DATA_FOUND => (ErrorKind::NotFound, refusal.message().to_owned()),
            SqlState::INVALID_SCHEMA_NAME | SqlState::UNDEFINED_FUNCTION => {
                (ErrorKind::Refused, "it holds no fleet; run `unstuck fleet init`".to_owned())
            }
            SqlState::INSUFFICIENT_PRIVILEGE => (ErrorKind::Forbidden, refusal.message().to_owned()),
            _ => (ErrorKind::Unavailable, refusal.message().to_owned()),
        },
    };
    Error::new(kind, text::sanitize(&format!("{}: {cause}", address.location)))
}

fn describe_failure(error: &tokio_postgres::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let cause = chain.last().map(ToString::to_string).unwrap_or_default();
    let advice = if cause.contains("UnknownIssuer") {
        "; set ca_file to the certificate that signed the server's"
    } else if cause.contains("does not support TLS") {
        "; turn on ssl there, or set insecure = true"
    } else if cause.contains("does not allow writes") {
        "; name the primary, not a replica"
    } else {
        ""
    };
    format!("{cause}{advice}")
}
