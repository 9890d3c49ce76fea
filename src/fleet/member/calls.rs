//! Calls `sync` at a steady rate, and at once when the engine's asks change.

use std::convert::Infallible;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::actions::{Actions, StoredAction, StoredResult};
use super::publisher::{Batch, Publisher};
use super::{Identity, Member};
use crate::config::FleetSettings;
use crate::fleet::database::{CALL_TIMEOUT, Database, Function, no_answer};
use crate::model::{Answer, Asks, Error, FleetReport, FleetStatus, Millis, Name, Result, Update, VERSION};
use crate::os;

/// How often a box that waits for a slot or a lock asks again.
const WAITING_INTERVAL: Duration = Duration::from_millis(250);
/// The longest wait after a call that failed.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A database that is slow must not hold up a stop for longer.
const LAST_CALL_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_CALL_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_SILENT_AFTER: Duration = Duration::from_secs(30);
const BEATS_BEFORE_SILENT: u32 = 15;
const UPDATES_BUFFERED: usize = 1024;

#[derive(Serialize)]
struct Request<'a> {
    #[serde(rename = "box")]
    box_name: &'a Name,
    secret: &'a str,
    boot: &'a str,
    seq: u64,
    version: &'static str,
    is_stopping: bool,
    takes_actions: bool,
    can_alert: bool,
    asks: Asks,
    batch: Batch,
    results: Vec<StoredResult>,
}

#[derive(Deserialize)]
struct Reply {
    refused: Option<String>,
    silent_after_ms: Millis,
    #[serde(flatten)]
    accepted: Option<Accepted>,
}

#[derive(Deserialize)]
struct Accepted {
    answer: Answer,
    rev: Option<u64>,
    alerter: Option<String>,
    trouble: FleetStatus,
    actions: Vec<StoredAction>,
}

pub(super) struct Calls<'a> {
    member: &'a Member,
    asks: watch::Receiver<Option<Asks>>,
    settings: FleetSettings,
    database: Database,
    identity: Option<Identity>,
    publisher: Publisher,
    actions: Actions,
    status: FleetStatus,
    seq: u64,
    silent_after: Duration,
}

impl<'a> Calls<'a> {
    pub fn new(member: &'a Member, settings: FleetSettings) -> Self {
        Self {
            member,
            asks: member.asks.clone(),
            database: Database::new(settings.database.clone()),
            identity: None,
            publisher: Publisher::new(settings.share_output),
            settings,
            actions: Actions::default(),
            status: FleetStatus { sends_alerts: true, ..FleetStatus::default() },
            seq: 0,
            silent_after: DEFAULT_SILENT_AFTER,
        }
    }

    /// Returns once the engine has stopped or `[fleet]` has changed, after telling the database so.
    pub async fn run(mut self) {
        let member = self.member;
        let (sender, mut updates) = mpsc::channel(UPDATES_BUFFERED);
        let follow = async {
            member.engine.follow(sender).await;
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            () = self.call_until_stopped(&mut updates) => {}
            never = follow => match never {},
        }
        if self.status.error.is_none() {
            self.take_updates(&mut updates);
            let _ = timeout(LAST_CALL_TIMEOUT, self.sync(true)).await;
        }
    }

    async fn call_until_stopped(&mut self, updates: &mut mpsc::Receiver<Update>) {
        let mut stopped = std::pin::pin!(stopped(self.member, self.settings.clone()));
        loop {
            self.take_updates(updates);
            let result = tokio::select! {
                biased;
                () = &mut stopped => return,
                result = self.sync(false) => result,
            };
            // This is never interrupted, or the last call could release a grant that the engine has just taken.
            self.handle(result).await;
            tokio::select! {
                () = &mut stopped => return,
                () = self.pause(updates) => {}
            }
        }
    }

    fn take_updates(&mut self, updates: &mut mpsc::Receiver<Update>) {
        while let Ok(update) = updates.try_recv() {
            self.publisher.apply(update, os::awake());
        }
    }

    async fn pause(&mut self, updates: &mut mpsc::Receiver<Update>) {
        let is_connected = self.status.error.is_none();
        let beat = self.silent_after / BEATS_BEFORE_SILENT;
        let is_waiting = self.asks.borrow().as_ref().is_some_and(Asks::is_waiting);
        let length = match () {
            () if !is_connected => beat.min(RETRY_INTERVAL),
            () if self.publisher.is_behind() => Duration::ZERO,
            () if is_waiting => WAITING_INTERVAL,
            () => beat,
        };
        let mut over = std::pin::pin!(sleep(length));
        loop {
            tokio::select! {
                () = &mut over => return,
                Ok(()) = self.asks.changed(), if is_connected => return,
                () = self.actions.next_result() => return,
                Some(update) = updates.recv() => self.publisher.apply(update, os::awake()),
            }
        }
    }

    async fn sync(&mut self, is_stopping: bool) -> Result<Accepted> {
        let identity = match &mut self.identity {
            Some(identity) => identity,
            unread => unread.insert(Identity::read_or_make(&self.member.home)?),
        };
        self.status.sends_alerts = identity.sends_alerts;
        // With no asks the call would release everything, so it waits for the engine's first commit.
        let mut asks = self.asks.wait_for(Option::is_some).await.map_err(Error::failed)?.clone().unwrap_or_default();
        if is_stopping {
            asks.withdraw();
        }
        let began = os::now();
        // All engines of one boot share the awake clock, so the next one's calls count on from these.
        self.seq = (self.seq + 1).max(began.awake.0 * 1000);
        let request = Request {
            box_name: &self.settings.box_name,
            secret: &identity.secret,
            boot: &identity.boot,
            seq: self.seq,
            version: VERSION,
            is_stopping,
            takes_actions: self.settings.actions,
            can_alert: self.member.config.borrow().alerts.has_destination(),
            asks,
            batch: self.publisher.batch(began.awake, self.seq),
            results: self.actions.results(),
        };
        let limit = (self.silent_after / 6).clamp(MIN_CALL_TIMEOUT, CALL_TIMEOUT);
        let reply: Reply =
            timeout(limit, self.database.call(Function::Sync, &request)).await.map_err(|_| no_answer(limit))??;
        self.silent_after = reply.silent_after_ms.into();
        // If the box was suspended or stopped meanwhile, a grant in the answer may have been taken over.
        let now = os::now();
        if now.wall.since(began.wall).max(now.awake.since(began.awake)) > limit.into() {
            return Err(no_answer(limit));
        }
        reply
            .accepted
            .ok_or_else(|| Error::refused(reply.refused.as_deref().unwrap_or("can't read the database's answer")))
    }

    async fn handle(&mut self, result: Result<Accepted>) {
        let report = match result {
            Ok(Accepted { answer, rev, alerter, mut trouble, actions }) => {
                let own_name = self.settings.box_name.as_str();
                trouble.silent.retain(|row| row.name != own_name);
                self.status = FleetStatus { sends_alerts: alerter.as_deref() == Some(own_name), ..trouble };
                self.remember_alerter();

                self.publisher.confirm(rev);
                self.actions.start(actions, &self.member.engine, &self.settings);
                FleetReport::Answered(answer)
            }
            Err(error) => FleetReport::Failed(self.status.error.insert(error.message).clone()),
        };
        self.member.engine.report(report, Some(self.status.clone())).await;
    }

    fn remember_alerter(&mut self) {
        let Some(identity) = self.identity.as_mut().filter(|it| it.sends_alerts != self.status.sends_alerts) else {
            return;
        };
        identity.sends_alerts = self.status.sends_alerts;
        if let Err(error) = identity.save(&self.member.home) {
            tracing::warn!("{error}");
        }
    }
}

async fn stopped(member: &Member, settings: FleetSettings) {
    let mut config = member.config.clone();
    let mut asks = member.asks.clone();
    tokio::select! {
        true = async { config.wait_for(|config| config.fleet.as_ref() != Some(&settings)).await.is_ok() } => {}
        _ = asks.wait_for(|_| false) => {}
    }
}
