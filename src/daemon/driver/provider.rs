//! The engine as a source of rows, for the parts of its own process: alerts and the API.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::Handle;
use crate::engine::Engine;
use crate::model::{
    Action, Caller, Detail, Done, LOCAL, LogChunk, LogCursor, Preview, Result, SessionSpec, Snapshot, SourceEvent,
    Update,
};
use crate::sources::{LocalEngine, Provider, unreadable};

impl Provider for Handle {
    fn owns(&self, source: &str) -> bool {
        source == LOCAL
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(async {
            self.refresh_usage().await;
            self.read(|view| Ok(view.snapshot())).await.unwrap_or_else(|error| unreadable(LOCAL, LOCAL, &error))
        })
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let relay = async {
                while let Ok((snapshot, mut changes)) = self.subscribe().await {
                    updates.send(Update::Snapshot(Box::new(snapshot))).await.ok()?;
                    // A subscriber that has fallen behind gets an error here, and starts again.
                    while let Ok(changes) = changes.recv().await {
                        updates.send(Update::Changes(Arc::unwrap_or_clone(changes))).await.ok()?;
                    }
                }
                Some(())
            };
            tokio::select! {
                _ = relay => {}
                () = updates.closed() => {}
            }
        })
    }

    fn preview<'a>(&'a self, _: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        Box::pin(self.read(move |view| view.engine.preview(&action)))
    }

    fn act<'a>(&'a self, _: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        Box::pin(self.perform(caller, action))
    }

    fn detail<'a>(&'a self, _: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        Box::pin(self.detail_with_processes(session.to_owned()))
    }

    fn log<'a>(&'a self, _: &'a str, session: &'a str, from: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        Box::pin(self.log_chunk(session.to_owned(), from))
    }
}

impl LocalEngine for Handle {
    fn is_working(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { self.with_driver(|driver| driver.test_store()).await.unwrap_or(false) })
    }

    fn start<'a>(&'a self, run: SessionSpec, actor: &'a str) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move { self.start_run(&Caller::named(actor), run).await })
    }

    fn record<'a>(&'a self, event: SourceEvent, actor: &'a str) -> BoxFuture<'a, Result<()>> {
        let record = move |engine: &mut Engine| {
            engine.record_source_event(event);
            Ok(())
        };
        Box::pin(async move { self.change(&Caller::named(actor), record).await })
    }
}
