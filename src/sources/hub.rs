//! Combines all sources into one provider. They are read concurrently.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{mpsc, watch};

use super::{Provider, unreadable};
use crate::model::{Action, Caller, Detail, Done, Error, LogChunk, LogCursor, Preview, Result, Snapshot, Update};
use crate::os;

type Members = Vec<Arc<dyn Provider>>;

pub(crate) struct Hub {
    members: watch::Sender<Members>,
}

impl Hub {
    pub fn new(members: Members) -> Self {
        Self { members: watch::Sender::new(members) }
    }

    /// Replaces the providers. Running `follow` calls restart with the new ones.
    pub fn replace(&self, members: Members) {
        self.members.send_replace(members);
    }

    /// The rows of all sources, unsorted and with `counts` not filled in.
    pub async fn unsorted_snapshot(&self) -> Snapshot {
        let members = self.members.borrow().clone();
        let parts = join_all(members.iter().map(|member| member.snapshot())).await;
        let mut merged = Snapshot::new(os::hostname(), os::wall());
        parts.into_iter().for_each(|part| merged.merge(part));
        merged
    }

    /// The provider of one source.
    pub fn provider_of(&self, source: &str) -> Result<Arc<dyn Provider>> {
        let members = self.members.borrow();
        let member = members.iter().find(|member| member.owns(source));
        member.cloned().ok_or_else(|| Error::not_found(format!("no source is named {source:?}")))
    }
}

impl Provider for Hub {
    fn owns(&self, source: &str) -> bool {
        self.provider_of(source).is_ok()
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(async {
            let mut merged = self.unsorted_snapshot().await;
            merged.sort_and_count();
            merged
        })
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        let mut members_watch = self.members.subscribe();
        Box::pin(async move {
            loop {
                let members = members_watch.borrow_and_update().clone();
                tokio::select! {
                    _ = join_all(members.iter().map(|member| member.follow(updates.clone()))) => return,
                    Ok(()) = members_watch.changed() => {}
                }
                let before = join_all(members.iter().map(|member| member.snapshot())).await;
                for source in before.into_iter().flat_map(|rows| rows.sources).filter(|source| !self.owns(&source.name))
                {
                    let emptied = unreadable(&source.name, &source.kind, &"it was taken out of the config");
                    let _ = updates.send(Update::Snapshot(Box::new(emptied))).await;
                }
            }
        })
    }

    fn preview<'a>(&'a self, source: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        Box::pin(async move { self.provider_of(source)?.preview(source, action).await })
    }

    fn act<'a>(&'a self, source: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move { self.provider_of(source)?.act(source, action, caller).await })
    }

    fn detail<'a>(&'a self, source: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        Box::pin(async move { self.provider_of(source)?.detail(source, session).await })
    }

    fn log<'a>(
        &'a self,
        source: &'a str,
        session: &'a str,
        from: Option<LogCursor>,
    ) -> BoxFuture<'a, Result<LogChunk>> {
        Box::pin(async move { self.provider_of(source)?.log(source, session, from).await })
    }
}
