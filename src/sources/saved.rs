//! A read-only provider that serves a snapshot loaded from a file.

use std::future::ready;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::Provider;
use crate::model::{Action, Caller, Detail, Done, Error, LogChunk, LogCursor, Preview, Result, Snapshot, Update};

pub(crate) struct SavedSnapshot(pub Snapshot);

fn refuse<T: Send + 'static>(why: &str) -> BoxFuture<'static, Result<T>> {
    Box::pin(ready(Err(Error::refused(format!("this is a saved snapshot, {why}")))))
}

impl Provider for SavedSnapshot {
    fn owns(&self, _: &str) -> bool {
        true
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(ready(self.0.clone()))
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _ = updates.send(Update::Snapshot(Box::new(self.0.clone()))).await;
            updates.closed().await;
        })
    }

    fn preview<'a>(&'a self, _: &'a str, _: Action) -> BoxFuture<'a, Result<Preview>> {
        refuse("so nothing in it can be changed")
    }

    fn act<'a>(&'a self, _: &'a str, _: Action, _: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        refuse("so nothing in it can be changed")
    }

    fn detail<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<Detail>> {
        refuse("which holds only rows")
    }

    fn log<'a>(&'a self, _: &'a str, _: &'a str, _: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        refuse("which holds no logs")
    }
}
