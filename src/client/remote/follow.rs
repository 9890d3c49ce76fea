//! Follows a box through outages. While it is away its rows stay, marked as stale.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::link::{BoxLink, Feed};
use super::{Remote, TIMEOUT, no_answer};
use crate::model::{Change, Error, ErrorKind, Result, Update};

/// After this many spells of silence in a row, the connection is given up for a new one.
const SILENCES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Many refused logins in a short time get an address banned.
const MAX_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(120);

pub(super) struct BoxFollower<'a> {
    remote: &'a Remote,
    link: &'a BoxLink,
    updates: &'a mpsc::Sender<Update>,
    is_away: bool,
}

impl<'a> BoxFollower<'a> {
    pub fn new(remote: &'a Remote, link: &'a BoxLink, updates: &'a mpsc::Sender<Update>) -> Self {
        Self { remote, link, updates, is_away: false }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let heard_before = self.remote.mirror().heard_at;
            let Err(error) = self.relay().await;
            self.link.disconnect();
            self.outage(&error).await;
            self.remote.mirror().expire();
            if self.remote.mirror().heard_at != heard_before && began.elapsed() > TIMEOUT {
                pause = FIRST_PAUSE;
            }
            sleep(pause).await;
            let longest = if error.kind == ErrorKind::Forbidden { MAX_PAUSE_WHEN_REFUSED } else { MAX_PAUSE };
            pause = (pause * 2).min(longest);
        }
    }

    async fn relay(&mut self) -> Result<Infallible> {
        let mut feed = timeout(TIMEOUT, self.link.feed()).await.map_err(|_| no_answer())??;
        loop {
            let mut update = self.next(&mut feed).await?;
            self.remote.naming.update(&mut update);
            self.remote.mirror().apply(update.clone());
            self.show(update).await;
            if std::mem::take(&mut self.is_away) {
                let sources = self.remote.mirror().sources().cloned().map(Change::Source).collect();
                self.show(Update::Changes(sources)).await;
            }
        }
    }

    async fn next(&mut self, feed: &mut Feed) -> Result<Update> {
        let mut silences = 0;
        while silences < SILENCES {
            let before = feed.partial();
            match timeout(TIMEOUT, feed.next()).await {
                Ok(update) => return update,
                // A large snapshot on a slow line.
                Err(_) if feed.partial() != before => {}
                Err(_) => {
                    silences += 1;
                    self.outage(&no_answer()).await;
                }
            }
        }
        Err(no_answer())
    }

    async fn outage(&mut self, error: &Error) {
        self.is_away = true;
        let naming = &self.remote.naming;
        let stale = self.remote.mirror().stale_sources(&error.message);
        if stale.iter().all(|row| row.name != naming.name) {
            self.show(Update::Snapshot(Box::new(naming.unreadable(error)))).await;
        }
        self.show(Update::Changes(stale.into_iter().map(Change::Source).collect())).await;
    }

    async fn show(&self, update: Update) {
        if !matches!(&update, Update::Changes(changes) if changes.is_empty()) {
            // The caller stops following once nobody listens.
            let _ = self.updates.send(update).await;
        }
    }
}
