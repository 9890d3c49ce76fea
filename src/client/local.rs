//! This box's engine as a source of rows. With no engine it answers from the store, and starts one
//! only to change something.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::Connection;
use super::wire::{self, Empty, SessionQuery, SourceQuery};
use super::{RESTART_TIMEOUT, ensure_engine};
use crate::model::{
    Action, Caller, Detail, Done, Error, ErrorKind, Event, LOCAL, LogChunk, LogCursor, Preview, Result, SessionSpec,
    Snapshot, SourceEvent, Update,
};
use crate::os::{self, EngineLock, Home};
use crate::sources::{self, LocalEngine, Provider, View, unreadable};
use crate::store::Store;
use crate::supervisor::runner;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// While no engine runs: how often to poll for one, and after how many polls to read the store again.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const POLLS_PER_STORE_READ: u32 = 8;

pub(crate) struct Local {
    pub home: Home,
}

impl Local {
    /// Sends a GET to the engine. If none answers, calls `from_store` instead.
    pub async fn read<T, F>(&self, path: &str, query: &(impl Serialize + Sync), from_store: F) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
        F: FnOnce(&View) -> Result<T> + Send + 'static,
    {
        let request = async { Connection::local(&self.home)?.get(path, query).await };
        match tokio::time::timeout(ANSWER_TIMEOUT, request).await {
            Ok(Err(Error { kind: ErrorKind::Unavailable, .. })) | Err(_) => self.read_store(from_store).await,
            Ok(answer) => answer,
        }
    }

    /// Reads what is committed to the store, whether or not an engine runs.
    pub async fn read_store<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let home = self.home.clone();
        os::blocking(move || sources::read_store(&home, read)).await.map_err(Error::context("can't read the store"))?
    }

    /// For when no engine can start or answer, as on a full disk. Any action but a kill fails with that `failure`.
    pub async fn kill_without_engine(&self, action: Action, failure: Error) -> Result<Done> {
        let target = self.read_store(move |view| Ok(view.engine.run_to_kill(&action))).await.ok().flatten();
        let Some((run, grace)) = target.filter(|_| failure.kind == ErrorKind::Failed) else { return Err(failure) };
        runner::stop_offline(&self.home, run, grace).await?;
        let warnings = vec![format!("{failure}; the kill went ahead, but it is not recorded yet")];
        Ok(Done { message: format!("ended run {run}"), run: Some(run.to_string()), warnings })
    }

    /// Forwards the engine's updates, or snapshots of the store while there is none. Returns once `updates` is closed.
    async fn relay(&self, updates: &mpsc::Sender<Update>) -> Option<()> {
        let mut polls = 0;
        loop {
            if let Ok(mut stream) = async { Connection::local(&self.home)?.updates(Some(LOCAL)).await }.await {
                while let Ok(mut update) = stream.next().await {
                    if let Update::Snapshot(snapshot) = &mut update {
                        add_version_warning(snapshot);
                    }
                    updates.send(update).await.ok()?;
                }
                // Delay the next read of the store, so that a restart does not show as "no engine".
                polls = POLLS_PER_STORE_READ - 2;
            } else if polls % POLLS_PER_STORE_READ == 0 {
                updates.send(Update::Snapshot(Box::new(self.snapshot().await))).await.ok()?;
            }
            polls += 1;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn add_version_warning(snapshot: &mut Snapshot) {
    for source in &mut snapshot.sources {
        source.warnings.extend(source.version.as_deref().and_then(super::version_notice));
    }
}

impl Provider for Local {
    fn owns(&self, source: &str) -> bool {
        source == LOCAL
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(async {
            let began = Instant::now();
            let read = self
                .read(wire::SNAPSHOT, &SourceQuery { source: Some(LOCAL.to_owned()) }, |view| Ok(view.snapshot()))
                .await;
            let mut snapshot = read.unwrap_or_else(|error| unreadable(LOCAL, LOCAL, &error));
            add_version_warning(&mut snapshot);
            let is_hung = began.elapsed() >= ANSWER_TIMEOUT && self.home.has_engine();
            for source in snapshot.sources.iter_mut().filter(|source| is_hung && source.running == Some(false)) {
                let error = format!(
                    "the engine did not answer within {}s; these rows are the store's",
                    ANSWER_TIMEOUT.as_secs()
                );
                source.ok = false;
                source.error = Some(error);
                source.warnings = Vec::new();
            }
            snapshot
        })
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::select! {
                _ = self.relay(&updates) => {}
                () = updates.closed() => {}
            }
        })
    }

    fn preview<'a>(&'a self, _: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        Box::pin(async move {
            match async { Connection::local(&self.home)?.post(wire::PREVIEW, &action).await }.await {
                Err(Error { kind: ErrorKind::Unavailable, .. }) => {
                    self.read_store(move |view| view.engine.preview(&action)).await
                }
                answer => answer,
            }
        })
    }

    fn act<'a>(&'a self, _: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move {
            let connection = match ensure_engine(&self.home).await {
                Ok((connection, ..)) => connection,
                Err(error) => return self.kill_without_engine(action, error).await,
            };
            connection.acting_as(&caller.actor).with_timeout(RESTART_TIMEOUT).post(wire::ACTIONS, &action).await
        })
    }

    fn detail<'a>(&'a self, _: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        let query = SessionQuery::named(session);
        let name = session.to_owned();
        Box::pin(async move {
            self.read(wire::SESSION, &query, move |view| Ok(view.detail(&name)?.with_output().with_processes())).await
        })
    }

    fn log<'a>(&'a self, _: &'a str, session: &'a str, from: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        let query = SessionQuery::named(session).at(from.clone());
        let name = session.to_owned();
        Box::pin(async move { self.read(wire::LOG, &query, move |view| view.log(&name, from.as_ref())?.read()).await })
    }
}

impl LocalEngine for Local {
    fn start<'a>(&'a self, run: SessionSpec, actor: &'a str) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move {
            let (connection, ..) = ensure_engine(&self.home).await?;
            connection.acting_as(actor).with_timeout(RESTART_TIMEOUT).post(wire::RUNS, &run).await
        })
    }

    /// Records through the engine, or in the store if none runs: an action on another source should not start one.
    fn record<'a>(&'a self, event: SourceEvent, actor: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let home = self.home.clone();
            let stored = Event { at: os::wall(), actor: actor.to_owned(), ..event.clone().into_event() };
            let appended = os::blocking(move || append_without_engine(&home, stored));
            let recorded = async {
                if appended.await.map_err(Error::failed)?? {
                    return Ok(());
                }
                let engine = Connection::local(&self.home)?.acting_as(actor).with_timeout(RESTART_TIMEOUT);
                engine.post::<Empty>(wire::SOURCE_ACTIONS, &event).await.map(drop)
            };
            let timed_out = |_| Error::unavailable("the engine did not answer");
            tokio::time::timeout(ANSWER_TIMEOUT, recorded).await.map_err(timed_out)?
        })
    }
}

/// Returns false and writes nothing if an engine is running, since only it may write to the store then.
fn append_without_engine(home: &Home, event: Event) -> Result<bool> {
    if home.has_engine() && home.socket().exists() {
        return Ok(false);
    }
    home.check_owner()?;
    home.create()?;
    // Another command that appends holds the lock only briefly, and `take` waits that long.
    match EngineLock::take(home) {
        Ok(_lock) => Store::append_event(home, event).map(|()| true),
        Err(Error { kind: ErrorKind::Refused, .. }) => Ok(false),
        Err(cause) => Err(cause),
    }
}
