//! This box's engine as a source of rows. With no engine it answers from the store, and starts one
//! only to change something.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::Connection;
use super::wire::{self, OfSession, OnSource};
use super::{RESTART_TIMEOUT, ensure_engine};
use crate::model::{
    Action, Detail, Done, Error, ErrorKind, LOCAL, LogChunk, LogCursor, Preview, Result, Snapshot, Update,
};
use crate::os::Home;
use crate::sources;
use crate::sources::View;
use crate::sources::{Provider, unreadable};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// With no engine: how often to look for one, and after how many looks to read the store again.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const LOOKS_FOR_EACH_READ: u32 = 8;

pub(crate) struct Local {
    pub home: Home,
}

impl Local {
    /// Asks the engine, or if none answers, puts the same question to the store.
    pub async fn read<T, F>(&self, path: &str, query: &(impl Serialize + Sync), from_store: F) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
        F: FnOnce(&View) -> Result<T> + Send + 'static,
    {
        let ask = async { Connection::local(&self.home)?.get(path, query).await };
        match tokio::time::timeout(ANSWER_TIMEOUT, ask).await {
            Ok(Err(Error { kind: ErrorKind::Unavailable, .. })) | Err(_) => self.look(from_store).await,
            Ok(answer) => answer,
        }
    }

    async fn look<T: Send + 'static>(&self, read: impl FnOnce(&View) -> Result<T> + Send + 'static) -> Result<T> {
        let home = self.home.clone();
        tokio::task::spawn_blocking(move || sources::look(&home, read))
            .await
            .map_err(Error::doing("can't read the store"))?
    }

    /// Returns `None` once nobody listens.
    async fn relay(&self, updates: &mpsc::Sender<Update>) -> Option<()> {
        let mut looks = 0;
        loop {
            if let Ok(mut stream) = async { Connection::local(&self.home)?.updates(Some(LOCAL)).await }.await {
                while let Ok(mut update) = stream.next().await {
                    if let Update::Snapshot(snapshot) = &mut update {
                        note_version(snapshot);
                    }
                    updates.send(update).await.ok()?;
                }
                // An engine that is being replaced gets a moment before the screen says that there is none.
                looks = LOOKS_FOR_EACH_READ - 2;
            } else if looks % LOOKS_FOR_EACH_READ == 0 {
                updates.send(Update::Snapshot(Box::new(self.snapshot().await))).await.ok()?;
            }
            looks += 1;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn note_version(snapshot: &mut Snapshot) {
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
                .read(wire::SNAPSHOT, &OnSource { source: Some(LOCAL.to_owned()) }, |view| Ok(view.snapshot()))
                .await;
            let mut snapshot = read.unwrap_or_else(|error| unreadable(LOCAL, LOCAL, &error));
            note_version(&mut snapshot);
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
                    self.look(move |view| view.engine.preview(&action)).await
                }
                answer => answer,
            }
        })
    }

    fn act<'a>(&'a self, _: &'a str, action: Action, actor: &'a str) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move {
            let (connection, ..) = ensure_engine(&self.home).await?;
            connection.acting_as(actor).with_timeout(RESTART_TIMEOUT).post(wire::ACTIONS, &action).await
        })
    }

    fn detail<'a>(&'a self, _: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        let of = OfSession::named(session);
        let name = session.to_owned();
        Box::pin(async move { self.read(wire::SESSION, &of, move |view| view.detail_with_processes(&name)).await })
    }

    fn log<'a>(&'a self, _: &'a str, session: &'a str, from: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        let of = OfSession::named(session).at(from.clone());
        let name = session.to_owned();
        Box::pin(async move { self.read(wire::LOG, &of, move |view| view.log(&name, from.as_ref())).await })
    }
}
