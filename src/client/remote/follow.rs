//! Streams a box's updates, and reconnects after outages. During one, its rows stay and are marked as stale.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::link::{BoxLink, UpdateStream};
use super::{Remote, TIMEOUT, no_answer};
use crate::model::{Change, Error, ErrorKind, Result, Update};

/// Reconnect after this many read timeouts in a row.
const MAX_TIMEOUTS: u32 = 4;
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// Longer, since a server may ban an address after many refused logins in a short time.
const MAX_BACKOFF_WHEN_REFUSED: Duration = Duration::from_secs(120);

pub(super) struct BoxFollower<'a> {
    remote: &'a Remote,
    link: &'a BoxLink,
    updates: &'a mpsc::Sender<Update>,
    is_unreachable: bool,
}

impl<'a> BoxFollower<'a> {
    pub fn new(remote: &'a Remote, link: &'a BoxLink, updates: &'a mpsc::Sender<Update>) -> Self {
        Self { remote, link, updates, is_unreachable: false }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut backoff = MIN_BACKOFF;
        loop {
            let began = Instant::now();
            let updated_before = self.remote.mirror().updated_at;
            let Err(error) = self.relay().await;
            self.link.disconnect();
            self.report_outage(&error).await;
            self.remote.mirror().mark_stale();
            if self.remote.mirror().updated_at != updated_before && began.elapsed() > TIMEOUT {
                backoff = MIN_BACKOFF;
            }
            sleep(backoff).await;
            let max_backoff = if error.kind == ErrorKind::Forbidden { MAX_BACKOFF_WHEN_REFUSED } else { MAX_BACKOFF };
            backoff = (backoff * 2).min(max_backoff);
        }
    }

    async fn relay(&mut self) -> Result<Infallible> {
        let mut stream = timeout(TIMEOUT, self.link.subscribe()).await.map_err(|_| no_answer())??;
        loop {
            let mut update = self.next(&mut stream).await?;
            self.remote.names.update(&mut update);
            self.remote.mirror().apply(update.clone());
            self.publish(update).await;
            if std::mem::take(&mut self.is_unreachable) {
                let sources = self.remote.mirror().sources().cloned().map(Change::Source).collect();
                self.publish(Update::Changes(sources)).await;
            }
        }
    }

    async fn next(&mut self, stream: &mut UpdateStream) -> Result<Update> {
        let mut timeouts = 0;
        while timeouts < MAX_TIMEOUTS {
            let before = stream.buffered_bytes();
            match timeout(TIMEOUT, stream.next()).await {
                Ok(update) => return update,
                // Data is still arriving, as with a large snapshot on a slow link.
                Err(_) if stream.buffered_bytes() != before => {}
                Err(_) => {
                    timeouts += 1;
                    self.report_outage(&no_answer()).await;
                }
            }
        }
        Err(no_answer())
    }

    async fn report_outage(&mut self, error: &Error) {
        self.is_unreachable = true;
        let names = &self.remote.names;
        let stale = self.remote.mirror().stale_sources(&error.message);
        if stale.iter().all(|row| row.name != names.name) {
            self.publish(Update::Snapshot(Box::new(names.unreadable(error)))).await;
        }
        self.publish(Update::Changes(stale.into_iter().map(Change::Source).collect())).await;
    }

    async fn publish(&self, update: Update) {
        if !matches!(&update, Update::Changes(changes) if changes.is_empty()) {
            // The caller notices a closed channel, and cancels this task.
            let _ = self.updates.send(update).await;
        }
    }
}
