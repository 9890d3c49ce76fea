//! Follows a box through outages. While it is away its rows stay, marked as stale.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::link::{Feed, Link};
use super::naming::Naming;
use super::{PATIENCE, no_answer};
use crate::model::{Change, Error, ErrorKind, Result, SourceRow, Timestamp, Update};
use crate::os;

/// After this many spells of silence in a row, the connection is given up for a new one.
const SILENCES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Many refused logins in a short time get an address banned.
const LONGEST_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(120);

pub(super) struct Follower<'a> {
    link: &'a Link,
    naming: &'a Naming,
    updates: &'a mpsc::Sender<Update>,
    /// As last shown, outages aside.
    sources: BTreeMap<String, SourceRow>,
    heard_at: Option<Timestamp>,
    is_away: bool,
}

impl<'a> Follower<'a> {
    pub fn new(link: &'a Link, naming: &'a Naming, updates: &'a mpsc::Sender<Update>) -> Self {
        Self { link, naming, updates, sources: BTreeMap::new(), heard_at: None, is_away: false }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let (began, heard_before) = (Instant::now(), self.heard_at);
            let Err(error) = self.relay().await;
            self.link.hang_up();
            self.outage(&error).await;
            // What these rows missed is unknown, so each stays stale until the box sends it anew.
            let why = "the box has not reported it since it came back";
            self.sources = self.stale(why).map(|row| (row.name.clone(), row)).collect();
            if self.heard_at != heard_before && began.elapsed() > PATIENCE {
                pause = FIRST_PAUSE;
            }
            sleep(pause).await;
            let longest = if error.kind == ErrorKind::Forbidden { LONGEST_PAUSE_WHEN_REFUSED } else { LONGEST_PAUSE };
            pause = (pause * 2).min(longest);
        }
    }

    async fn relay(&mut self) -> Result<std::convert::Infallible> {
        let mut feed = timeout(PATIENCE, self.link.feed()).await.map_err(|_| no_answer())??;
        loop {
            let mut update = self.next(&mut feed).await?;
            self.naming.update(&mut update);
            self.heard_at = Some(os::wall());
            self.remember(&update);
            if !matches!(&update, Update::Changes(changes) if changes.is_empty()) {
                self.show(update).await;
            }
            if std::mem::take(&mut self.is_away) {
                self.show(Update::Changes(self.sources.values().cloned().map(Change::Source).collect())).await;
            }
        }
    }

    async fn next(&mut self, feed: &mut Feed) -> Result<Update> {
        let mut silences = 0;
        while silences < SILENCES {
            let before = feed.partial();
            match timeout(PATIENCE, feed.next()).await {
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

    fn remember(&mut self, update: &Update) {
        let keep = |row: &SourceRow| drop(self.sources.insert(row.name.clone(), row.clone()));
        match update {
            Update::Snapshot(rows) => rows.sources.iter().for_each(keep),
            Update::Changes(changes) => changes
                .iter()
                .filter_map(|change| if let Change::Source(row) = change { Some(row) } else { None })
                .for_each(keep),
        }
    }

    fn stale(&self, why: &str) -> impl Iterator<Item = SourceRow> {
        self.sources.values().map(move |row| SourceRow {
            ok: false,
            stale: true,
            error: Some(why.to_owned()),
            running: None,
            read_at: if row.ok && !row.stale { self.heard_at } else { row.read_at },
            ..row.clone()
        })
    }

    async fn outage(&mut self, error: &Error) {
        self.is_away = true;
        if !self.sources.contains_key(&self.naming.name) {
            self.show(Update::Snapshot(Box::new(self.naming.unreadable(error)))).await;
        }
        self.show(Update::Changes(self.stale(&error.message).map(Change::Source).collect())).await;
    }

    async fn show(&self, update: Update) {
        // The caller stops following once nobody listens.
        let _ = self.updates.send(update).await;
    }
}
