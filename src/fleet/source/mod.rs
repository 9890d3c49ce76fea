//! A fleet as a source: every box over one connection, as `fleet/BOX`, and what they share, as `fleet`.

mod acting;
mod mirror;
mod overview;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::mpsc;

use super::admin::localize;
use super::database::{Database, Function, parse};
use crate::config::DatabaseSettings;
use crate::model::{
    Action, Caller, Detail, Done, Error, LogChunk, LogCursor, Millis, Preview, Result, Snapshot, Update,
};
use crate::os;
use crate::sources::{LocalEngine, Provider};
use mirror::{Mirror, Reading};
use overview::{Overview, Published};

const READ_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct FleetSource {
    name: String,
    own_box: Option<String>,
    database: Database,
    engine: Arc<dyn LocalEngine>,
    /// What `follow` has read.
    followed: Mutex<Mirror>,
}

impl FleetSource {
    /// The rows of `own_box` are left out, since its own engine shows them. `engine` records what no box does.
    pub fn new(
        name: String,
        settings: DatabaseSettings,
        own_box: Option<String>,
        engine: Arc<dyn LocalEngine>,
    ) -> Self {
        let followed = Mutex::new(Mirror::new(&name, own_box.clone()));
        Self { name, own_box, database: Database::new(settings), engine, followed }
    }

    fn followed(&self) -> MutexGuard<'_, Mirror> {
        self.followed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn box_of<'a>(&self, source: &'a str) -> Option<&'a str> {
        source.strip_prefix(&self.name)?.strip_prefix('/')
    }

    /// The rows above those that are `known`, of every box or `only` of one.
    async fn read(&self, known: BTreeMap<String, Published>, only: Option<&str>) -> Result<Reading> {
        let mut overview = String::new();
        let mut rows = BTreeMap::<String, Vec<_>>::new();
        let mut unreadable = BTreeSet::new();
        let each = |[name, age, body]: [Option<&str>; 3]| {
            let body = body.unwrap_or_default();
            let Some(name) = name else { return overview.push_str(body) };
            let age = Millis(age.and_then(|age| age.parse().ok()).unwrap_or(0));
            match serde_json::from_str(body) {
                Ok(change) => rows.entry(name.to_owned()).or_default().push((change, age)),
                Err(_) => drop(unreadable.insert(name.to_owned())),
            }
        };
        self.database.call_for_rows(Function::Read, &json!({ "known": known, "only": only }), each).await?;
        let mut overview: Overview = parse(&overview)?;
        localize(&mut overview.boxes, &self.name, overview.now);
        Ok(Reading { overview, rows, unreadable, location: self.database.location() })
    }

    async fn overview(&self) -> Result<Overview> {
        // No box has an empty name.
        Ok(self.read(BTreeMap::new(), Some("")).await?.overview)
    }

    async fn send_updates(&self, updates: &mpsc::Sender<Update>) -> Option<()> {
        *self.followed() = Mirror::new(&self.name, self.own_box.clone());
        loop {
            let known = self.followed().known();
            let made = match self.read(known, None).await {
                Ok(reading) => self.followed().apply(reading),
                Err(error) => vec![self.followed().fail(&error)],
            };
            for update in made {
                updates.send(update).await.ok()?;
            }
            tokio::time::sleep(READ_INTERVAL).await;
        }
    }
}

impl Provider for FleetSource {
    fn owns(&self, source: &str) -> bool {
        source == self.name || self.box_of(source).is_some()
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(async {
            let reading = match self.read(BTreeMap::new(), None).await {
                Ok(reading) => reading,
                Err(error) => return self.followed().snapshot(&error),
            };
            let mut rows = Snapshot::new(os::hostname(), os::wall());
            for update in Mirror::new(&self.name, self.own_box.clone()).apply(reading) {
                if let Update::Snapshot(part) = update {
                    rows.merge(*part);
                }
            }
            rows
        })
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::select! {
                _ = self.send_updates(&updates) => {}
                () = updates.closed() => {}
            }
        })
    }

    fn preview<'a>(&'a self, source: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        Box::pin(self.preview_action(source, action))
    }

    fn act<'a>(&'a self, source: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        Box::pin(self.perform(source, action, caller))
    }

    /// Commands, limits and past runs stay on their box.
    fn detail<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<Detail>> {
        Box::pin(async { Ok(Detail::default()) })
    }

    fn log<'a>(&'a self, _: &'a str, _: &'a str, _: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        Box::pin(async {
            Err(Error::refused("the fleet stores no logs; read it on the box, or add the box as a remote"))
        })
    }
}
