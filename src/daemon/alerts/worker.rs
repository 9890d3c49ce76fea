//! The task that feeds row updates to the incidents, saves what they decide, and then sends it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::conditions::Condition;
use super::deliver::{self, Failure};
use super::incidents::StepContext;
use super::notice::{DigestCounts, Notice, NoticeSubject, Sender, Stage};
use super::rows::Rows;
use super::state::State;
use super::subject::{Kind, Subject};
use super::{Alerter, Reports, commands};
use crate::config::{AlertSettings, Config, Repairs};
use crate::model::{Change, EventKind, Millis, SourceEvent, Timestamp, Update, Zone};
use crate::os;
use crate::sources::{self, SourceFlag};

const UPDATES_BUFFERED: usize = 1024;
/// Changes that come this close together share one step.
const BATCH: Duration = Duration::from_millis(100);
/// The longest single sleep. Timers pause during a suspend, but the deadlines are on the wall clock.
const MAX_SLEEP: Millis = Millis::secs(300);
/// Changes that leave the outbox as it was are saved at most this often, so that a busy job causes few writes.
const SAVE_DELAY: Millis = Millis::secs(10);

const ACTOR: &str = "engine";

struct AlertWorker<'a> {
    alerter: &'a Alerter,
    events: mpsc::UnboundedSender<SourceEvent>,
    repairs: BTreeMap<String, Repairs>,
    /// Notices that still lack their commands.
    decided: Vec<Notice>,
    sender: Sender,
    zone: Zone,
    settings: AlertSettings,
    /// The key of each destination, in the settings' order.
    keys: Vec<String>,
    rows: Rows,
    state: State,
    saved: State,
    saved_at: Timestamp,
    deliveries: JoinSet<(String, Notice, Result<(), Failure>)>,
    busy: BTreeSet<String>,
    /// When to step next.
    wake: Option<Instant>,
}

/// Returns once the config has no destination and no repair left.
pub(super) async fn serve(alerter: &Alerter, config: &mut watch::Receiver<Config>, reports: &mut Reports) {
    let (sender, updates) = mpsc::channel(UPDATES_BUFFERED);
    let (events, mut unrecorded) = mpsc::unbounded_channel();
    let following = async {
        alerter.rows.follow(sender).await;
        std::future::pending().await
    };
    // Beside the worker, so that a slow store delays no notice.
    let recording = async {
        while let Some(event) = unrecorded.recv().await {
            if let Err(cause) = alerter.engine.record(event, ACTOR).await {
                tracing::warn!("can't record an event: {cause}");
            }
        }
    };
    tokio::select! {
        () = following => {}
        () = recording => {}
        () = AlertWorker::open(alerter, events).work(updates, config, reports) => {}
    }
}

impl<'a> AlertWorker<'a> {
    fn open(alerter: &'a Alerter, events: mpsc::UnboundedSender<SourceEvent>) -> Self {
        let home = &alerter.home;
        let state = State::load(home);
        let path = (!home.is_default()).then(|| home.path().display().to_string());
        let source_flags = alerter.source_flags.iter().filter_map(SourceFlag::shareable).collect();
        Self {
            alerter,
            events,
            sender: Sender { host: os::hostname(), home: path, source_flags },
            repairs: BTreeMap::new(),
            decided: Vec::new(),
            zone: os::local_zone(),
            settings: AlertSettings::default(),
            keys: Vec::new(),
            rows: Rows::default(),
            saved: state.clone(),
            state,
            saved_at: Timestamp::default(),
            deliveries: JoinSet::new(),
            busy: BTreeSet::new(),
            wake: None,
        }
    }

    async fn work(
        mut self,
        mut updates: mpsc::Receiver<Update>,
        config: &mut watch::Receiver<Config>,
        reports: &mut Reports,
    ) {
        self.configure(config);
        while config.borrow().watches_sources() {
            tokio::select! {
                Some(report) = reports.recv() => self.handle_report(report),
                Some(update) = updates.recv() => self.handle_update(update),
                Some(Ok((key, notice, result))) = self.deliveries.join_next() => self.record_delivery(&key, &notice, result),
                () = super::changed(config) => self.configure(config),
                () = sleep_until(self.wake.unwrap_or_else(Instant::now)), if self.wake.is_some() => {
                    self.wake = None;
                    self.decide();
                    self.enqueue().await;
                    self.save().await;
                    self.dispatch();
                }
            }
        }
    }

    fn configure(&mut self, config: &mut watch::Receiver<Config>) {
        let config = config.borrow_and_update();
        self.settings = config.alerts.clone();
        self.repairs = sources::repairs(&config, &self.alerter.source_flags);
        self.keys = self.settings.destinations.iter().map(deliver::key).collect();
        self.state.outbox.set_destinations(&self.keys);
        let counts = self.state.tally.take().unwrap_or_else(|| DigestCounts::starting(os::wall()));
        self.state.tally = self.settings.digest.map(|_| counts);
        self.wake_in(Duration::ZERO);
    }

    fn handle_update(&mut self, update: Update) {
        let now = os::wall();
        let mut has_new_candidate = false;
        match update {
            Update::Snapshot(snapshot) => {
                snapshot.events.iter().for_each(|event| self.state.mutes.note_event(event, now));
                self.rows.replace(*snapshot, now);
            }
            Update::Changes(changes) => {
                for change in changes {
                    match &change {
                        Change::Event(event) => {
                            self.state.mutes.note_event(event, now);
                            self.state.tally.iter_mut().for_each(|counts| counts.note_event(event));
                        }
                        Change::Renamed { source, from, to } => {
                            self.state.incidents.rename(source, from, to);
                            self.state.mutes.rename(source, from, to);
                        }
                        _ => {}
                    }
                    has_new_candidate |= self.rows.apply(change, now);
                }
            }
        }
        // A run can become stuck and end within one batch. Step now, so that it still gets a notice.
        if has_new_candidate {
            self.decide();
        }
        self.wake_in(BATCH);
    }

    fn handle_report(&mut self, report: SourceEvent) {
        self.state.incidents.note_repair(&report);
        let kind = match report.kind {
            EventKind::RepairFailed => Kind::RepairFailed,
            EventKind::RepairsStopped => Kind::RepairsStopped,
            EventKind::EngineCrashed => Kind::EngineCrashed,
            EventKind::StoreRestored => Kind::StoreRestored,
            _ => return,
        };
        let now = os::wall();
        let subject = Subject::new(kind, &report.source, report.name.as_ref().unwrap_or(&report.source));
        let target = Condition { session: report.name.clone(), ..Condition::default() };
        if self.state.mutes.until(&subject, &target).is_none_or(|until| until <= now) {
            let message = match kind {
                Kind::EngineCrashed | Kind::StoreRestored => report.message,
                _ => format!("repair of {}", report.into_event().message),
            };
            let notice = self.sender.notice(Stage::Opened, message, now);
            self.decided.push(Notice { incident: Some(NoticeSubject::new(subject, now)), ..notice });
            self.wake_in(Duration::ZERO);
        }
    }

    fn record_delivery(&mut self, key: &str, notice: &Notice, result: Result<(), Failure>) {
        if let Err(failure) = &result {
            tracing::warn!("can't deliver alert {}: {}", notice.id, failure.cause);
        }
        self.busy.remove(key);
        self.state.outbox.record_delivery(key, notice, result, os::wall());
        self.wake_in(Duration::ZERO);
    }

    fn decide(&mut self) {
        let now = os::wall();
        self.state.verdicts.step(&self.rows, now).into_iter().for_each(|event| drop(self.events.send(event)));
        if !self.settings.has_destination() {
            return;
        }
        let context = StepContext {
            rows: &self.rows,
            settings: &self.settings,
            sender: &self.sender,
            mutes: &self.state.mutes,
            repairs: &self.repairs,
            now,
        };
        let mut step = self.state.incidents.step(&context);
        let mut next_digest = None;
        if let Some(counts) = self.state.tally.as_mut().filter(|_| self.rows.sources().next().is_some()) {
            step.notices.iter().for_each(|notice| counts.note_notice(notice));
            if counts.due(&self.settings, self.zone).is_some_and(|due| due <= context.now) {
                step.notices.push(counts.make_digest(&context));
            }
            next_digest = counts.due(&self.settings, self.zone);
        }
        self.decided.extend(step.notices);
        step.next.into_iter().chain(next_digest).for_each(|time| self.wake_at(time));
    }

    async fn enqueue(&mut self) {
        let mut notices = std::mem::take(&mut self.decided);
        let write_commands = |about: &'_ mut NoticeSubject| {
            let (subject, actions) = (about.subject.clone(), std::mem::take(&mut about.actions));
            let (provider, rows, sender) = (&*self.alerter.rows, &self.rows, &self.sender);
            async move {
                commands::write(rows, sender, &subject, &commands::check(provider, &subject.source, actions).await)
            }
        };
        let written =
            join_all(notices.iter_mut().filter_map(|notice| notice.incident.as_mut()).map(write_commands)).await;
        for (about, commands) in notices.iter_mut().filter_map(|notice| notice.incident.as_mut()).zip(written) {
            about.commands = commands;
        }
        for notice in notices.into_iter().filter(|_| self.settings.has_destination()) {
            notice.as_event().into_iter().for_each(|event| drop(self.events.send(event)));
            self.state.outbox.enqueue(notice);
        }
    }

    /// A failure is logged and the notices still go out: a full disk is when they are needed.
    async fn save(&mut self) {
        if self.state == self.saved {
            return;
        }
        let now = os::wall();
        if self.state.outbox == self.saved.outbox && (self.saved_at..self.saved_at + SAVE_DELAY).contains(&now) {
            return self.wake_at(self.saved_at + SAVE_DELAY);
        }
        self.saved = self.state.clone();
        self.saved_at = now;
        let state = self.state.clone();
        let home = self.alerter.home.clone();
        if let Ok(Err(cause)) = os::blocking(move || state.save(&home)).await {
            tracing::warn!("can't save the state of alerts: {cause}");
        }
    }

    fn dispatch(&mut self) {
        let now = os::wall();
        for (key, destination) in self.keys.clone().into_iter().zip(self.settings.destinations.clone()) {
            match self.state.outbox.next(&key, now).filter(|_| !self.busy.contains(&key)) {
                Some((_, not_before)) if not_before > now => self.wake_at(not_before),
                Some((notice, _)) => {
                    let limit = self.settings.timeout.into();
                    self.busy.insert(key.clone());
                    self.deliveries.spawn(async move {
                        let result = deliver::deliver(&destination, &notice, limit).await;
                        (key, notice, result)
                    });
                }
                None => {}
            }
        }
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.wake_in(time.since(os::wall()).min(MAX_SLEEP).into());
    }

    fn wake_in(&mut self, wait: Duration) {
        let time = Instant::now() + wait;
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }
}
