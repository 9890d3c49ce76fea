//! Another box as a source: all of its sources, through ssh or a URL.

mod address;
mod bridge;
mod follow;
mod http;
mod link;
mod mirror;
mod naming;
mod protocol;
mod ssh;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

pub(crate) use bridge::Bridge;

use super::lenient;
use crate::config::SourceEntry;
use crate::model::{
    Action, Caller, Detail, Done, Error, ErrorKind, LOCAL, LogChunk, LogCursor, Preview, Result, Snapshot, Update,
};
use crate::os;
use crate::sources::Provider;
use follow::BoxFollower;
use link::BoxLink;
use mirror::Mirror;
use naming::SourceNames;
use protocol::Request;

/// A box that is silent for this long counts as unreachable.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for all of a box's sources before also asking for its engine's rows alone.
const OTHER_SOURCES_TIMEOUT: Duration = Duration::from_secs(3);
const PING_INTERVAL: Duration = Duration::from_secs(2);

fn no_answer() -> Error {
    Error::unavailable(format!("no answer for {}s", TIMEOUT.as_secs()))
}

pub(crate) struct Remote {
    names: SourceNames,
    link: Result<BoxLink>,
    mirror: Mutex<Mirror>,
}

impl Remote {
    /// Nothing is sent yet. An invalid entry shows as an error in the source's row.
    pub fn new(entry: SourceEntry) -> Self {
        let link = BoxLink::new(&entry);
        Self {
            names: SourceNames { name: entry.name, location: entry.url.filter(|_| link.is_ok()) },
            link,
            mirror: Mutex::default(),
        }
    }

    fn mirror(&self) -> MutexGuard<'_, Mirror> {
        self.mirror.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn link(&self) -> Result<&BoxLink> {
        self.link.as_ref().map_err(Error::clone)
    }

    async fn read(&self) -> Result<Snapshot> {
        let rows_of = async |source: Option<String>| {
            lenient::snapshot(self.link()?.request(&Request::Snapshot { source }).await?.get().as_bytes())
        };
        let mut all = std::pin::pin!(rows_of(None));
        let own = async {
            sleep(OTHER_SOURCES_TIMEOUT).await;
            rows_of(Some(LOCAL.to_owned())).await
        };
        let mut own = tokio::select! {
            biased;
            all = &mut all => return all,
            own = own => own?,
        };
        // If only the login was slow, the full snapshot is about to arrive too.
        timeout(TIMEOUT / 10, all).await.unwrap_or_else(|_| {
            let warning = "its other sources did not answer in time, and are left out";
            own.sources.iter_mut().for_each(|row| row.warnings.push(warning.to_owned()));
            Ok(own)
        })
    }

    /// Waits for as long as the box answers pings, with no fixed timeout: a kill can take the run's whole grace period.
    async fn call<T: DeserializeOwned>(&self, source: &str, make_request: impl FnOnce(String) -> Request) -> Result<T> {
        let remote_source =
            self.names.remote_name(source).ok_or_else(|| Error::not_found(format!("no source is named {source:?}")))?;
        let link = self.link()?;
        let request = make_request(remote_source.to_owned());
        let ping_timeout = async {
            sleep(PING_INTERVAL).await;
            while timeout(TIMEOUT, link.request(&Request::Ping)).await.is_ok() {
                sleep(PING_INTERVAL).await;
            }
        };
        let answer = tokio::select! {
            answer = link.request(&request) => answer,
            () = ping_timeout => Err(no_answer()),
        };
        let answer = answer.map_err(|error| {
            let is_outcome_unknown = error.kind == ErrorKind::Unavailable && matches!(request, Request::Act { .. });
            let suffix = if is_outcome_unknown { "; whether it was done is not known" } else { "" };
            Error::new(error.kind, format!("{}: {error}{suffix}", self.names.name))
        })?;
        serde_json::from_str(answer.get()).map_err(Error::context(format!("can't read the answer of {source}")))
    }
}

impl Provider for Remote {
    fn owns(&self, source: &str) -> bool {
        self.names.remote_name(source).is_some()
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(async {
            match timeout(TIMEOUT, self.read()).await.unwrap_or_else(|_| Err(no_answer())) {
                Ok(mut rows) => {
                    self.names.snapshot(&mut rows);
                    rows
                }
                Err(error) => {
                    self.mirror().stale_snapshot(&error.message).unwrap_or_else(|| self.names.unreadable(&error))
                }
            }
        })
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            match &self.link {
                Ok(link) => tokio::select! {
                    () = BoxFollower::new(self, link, &updates).run() => {}
                    () = updates.closed() => link.disconnect(),
                },
                Err(error) => {
                    let _ = updates.send(Update::Snapshot(Box::new(self.names.unreadable(error)))).await;
                    updates.closed().await;
                }
            }
        })
    }

    fn preview<'a>(&'a self, source: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        Box::pin(async move {
            let preview: Preview = self.call(source, |source| Request::Preview { source, action }).await?;
            // Boxes often have sessions of the same name.
            Ok(Preview { title: format!("{} on {source}", preview.title), ..preview })
        })
    }

    fn act<'a>(&'a self, source: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        let actor = format!("{}@{}", caller.actor, os::hostname());
        Box::pin(self.call(source, |source| Request::Act { source, action, actor }))
    }

    fn detail<'a>(&'a self, source: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        Box::pin(self.call(source, |source| Request::Detail { source, session: session.to_owned() }))
    }

    fn log<'a>(
        &'a self,
        source: &'a str,
        session: &'a str,
        from: Option<LogCursor>,
    ) -> BoxFuture<'a, Result<LogChunk>> {
        Box::pin(self.call(source, |source| Request::Log { source, session: session.to_owned(), from }))
    }
}
