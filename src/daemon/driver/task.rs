//! The task that owns the engine and the store. It sleeps until an input or a deadline comes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::asks::AsksChannel;
use crate::config::Config;
use crate::engine::{ENGINE, Effect, Engine, Output, Start, Topic, Write};
use crate::model::{
    Asks, Awake, Caller, Change, Declared, Error, EventKind, Exit, PastRun, Report, Result, RunId, Span, VERSION,
};
use crate::os;
use crate::os::Home;
use crate::sources::{View, Warnings};
use crate::store::{Opened, Store, StoreError, StoredAnswer};
use crate::supervisor::runner::{Job, Runner, sleep_until};

pub(super) const QUEUED_INPUTS: usize = 4096;
/// Inputs that share one commit, at most.
const BATCH: usize = 512;
/// A subscriber this many commits behind starts again from a snapshot.
const SUBSCRIBER_LAG: usize = 1024;
/// After a failed commit, deadlines and adoption wait this long, since their commit would fail too.
const COMMIT_RETRY_DELAY: Span = Span::secs(1);

type Work = Box<dyn FnOnce(&mut Driver) + Send>;

pub(super) enum Input {
    /// Runs before the batch's commit.
    Change(Work),
    /// Runs after the commit, so it sees only what is on disk.
    Read(Work),
    ShutDown,
}

type AfterCommit = Box<dyn FnOnce(&Result<()>)>;

pub(super) struct Driver {
    pub engine: Engine,
    pub store: Store,
    pub runner: Runner,
    pub warnings: Warnings,
    pub changes: broadcast::Sender<Arc<Vec<Change>>>,
    pub answers: Vec<StoredAnswer>,
    pub after_commit: Vec<AfterCommit>,
    pub waiters: HashMap<Topic, Vec<oneshot::Sender<()>>>,
    pub home: Home,
    /// When to test the store again while it fails, or to renew its copy while it has none.
    pub store_check_at: Awake,
    pub asks: AsksChannel,
    runs_per_session: u32,
    reports: mpsc::UnboundedSender<Report>,
    /// Runs that have ended, but whose end could not be committed.
    unrecorded: BTreeMap<RunId, PastRun>,
    /// Set after a failed commit: when to act on deadlines again.
    retry_at: Option<Awake>,
    /// The config's declarations, from when they are applied until they are committed.
    uncommitted_declarations: Option<Declared>,
    /// Declarations whose commit failed. They are applied again at `retry_at`.
    declarations_to_retry: Option<Declared>,
    /// A commit failed and so did the reload. The engine's state no longer matches the store, so nothing may be
    /// committed.
    is_ahead_of_store: bool,
}

/// Returns once it is told to shut down, or every sender is gone.
pub(super) async fn drive(
    home: Home,
    opened: Opened,
    config: Config,
    queue: mpsc::Receiver<Input>,
    asks: watch::Sender<Option<Asks>>,
) {
    let (reports, reported) = mpsc::unbounded_channel();
    let mut driver = Driver::new(home, opened, &config, reports, asks);
    driver.check_store();
    driver.configure(config);
    driver.commit();
    driver.run(queue, reported).await;
}

impl Driver {
    fn new(
        home: Home,
        opened: Opened,
        config: &Config,
        reports: mpsc::UnboundedSender<Report>,
        asks: watch::Sender<Option<Asks>>,
    ) -> Self {
        let Opened { store, saved, set_aside } = opened;
        let defaults = config.declared.defaults.clone();
        let mut engine = Engine::recover(saved, defaults, os::boot(), os::now());
        let started = format!("engine {VERSION} started as pid {}", std::process::id());
        engine.step(os::now(), ENGINE, |engine| engine.record_event(EventKind::EngineStarted, started));
        Self {
            engine,
            store,
            runner: Runner::new(home.clone(), reports.clone()),
            warnings: Warnings { set_aside, ..Warnings::default() },
            changes: broadcast::Sender::new(SUBSCRIBER_LAG),
            answers: Vec::new(),
            after_commit: Vec::new(),
            waiters: HashMap::new(),
            asks: AsksChannel::new(asks),
            home,
            store_check_at: Awake(0),
            runs_per_session: config.retention.runs_per_session,
            reports,
            unrecorded: BTreeMap::new(),
            retry_at: None,
            uncommitted_declarations: None,
            declarations_to_retry: None,
            is_ahead_of_store: false,
        }
    }

    async fn run(mut self, mut queue: mpsc::Receiver<Input>, mut reported: mpsc::UnboundedReceiver<Report>) {
        let mut inputs = Vec::new();
        let mut reports = Vec::new();
        loop {
            let deadline = self.engine.deadline();
            let wall = deadline.wall.filter(|_| self.retry_at.is_none());
            tokio::select! {
                received = queue.recv_many(&mut inputs, BATCH) => if received == 0 { return },
                _ = reported.recv_many(&mut reports, BATCH) => {}
                () = sleep_until(self.retry_at.or(deadline.awake).unwrap_or(Awake::NEVER)) => {}
                () = sleep_until(self.next_store_check()) => {}
                Some(()) = async { os::sleep_until_wall(wall?).await; Some(()) } => {}
            }
            // All pending input is handled before any deadline is checked.
            reports.extend(std::iter::from_fn(|| reported.try_recv().ok()));
            inputs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUED_INPUTS));
            for report in reports.drain(..) {
                self.engine.step(os::now(), ENGINE, |engine| engine.report(report));
            }
            let mut reads = Vec::new();
            let mut stop = false;
            for input in inputs.drain(..) {
                match input {
                    Input::Change(change) => change(&mut self),
                    Input::Read(read) => reads.push(read),
                    Input::ShutDown => stop = true,
                }
            }
            if !stop && self.retry_at.is_none_or(|until| until <= os::awake()) {
                self.retry_at = None;
                self.engine.take_recovery_effects().into_iter().for_each(|effect| self.dispatch(effect));
                if let Some(declared) = self.declarations_to_retry.take() {
                    self.declare(declared);
                }
                self.engine.step(os::now(), ENGINE, Engine::tick);
            }
            self.check_store();
            self.commit();
            reads.into_iter().for_each(|read| read(&mut self));
            if stop {
                return;
            }
            // Lets the runner's tasks send what was just dispatched, however busy the queue is.
            tokio::task::yield_now().await;
        }
    }

    /// Makes the change, unless the same request has made it before.
    pub fn change_once<T: Serialize + DeserializeOwned>(
        &mut self,
        caller: &Caller,
        change: impl FnOnce(&mut Engine) -> Result<T>,
    ) -> Result<T> {
        if let Some(request) = &caller.request {
            let in_this_batch = self.answers.iter().find(|answered| answered.request == *request);
            // A store that can't be read must not stand in the way of a kill.
            if let Some(answer) =
                in_this_batch.map(|answered| answered.answer.clone()).or_else(|| self.store.answer(request).ok()?)
            {
                return serde_json::from_str(&answer)
                    .map_err(|_| Error::invalid(format!("the request id {request:?} was used for something else")));
            }
        }
        let now = os::now();
        let value = self.engine.step(now, &caller.actor, change)?;
        if let (Some(request), Ok(answer)) = (caller.request.clone(), serde_json::to_string(&value)) {
            self.answers.push(StoredAnswer { request, at: now.wall, answer });
        }
        Ok(value)
    }

    pub fn view(&self) -> View<'_> {
        View {
            engine: &self.engine,
            store: Some(&self.store),
            unrecorded: &self.unrecorded,
            warnings: Some(&self.warnings),
            home: &self.home,
        }
    }

    /// A config that can't be used at all changes nothing.
    pub fn configure(&mut self, config: Config) {
        let mut problems: Vec<_> = config.messages().cloned().collect();
        if !config.broken {
            self.runs_per_session = config.retention.runs_per_session;
            problems.extend(self.declare(config.declared));
        }
        if let Some(path) = config.path {
            let loaded =
                problems.iter().fold(format!("read {}", path.display()), |text, problem| format!("{text}; {problem}"));
            self.engine.step(os::now(), "config", |engine| engine.record_event(EventKind::ConfigLoaded, loaded));
        }
        self.warnings.config = problems;
        self.publish_source();
    }

    fn declare(&mut self, declared: Declared) -> Vec<String> {
        self.uncommitted_declarations = Some(declared.clone());
        self.declarations_to_retry = None;
        self.asks.may_have_changed = true;
        self.engine.step(os::now(), "config", |engine| engine.declare(declared))
    }

    fn commit(&mut self) {
        let output = self.engine.take_output(self.changes.receiver_count() > 0);
        let answers = std::mem::take(&mut self.answers);
        let committed = if self.is_ahead_of_store {
            Err(StoreError::Other("it could not be read back".to_owned()))
        } else {
            self.store.commit(&output.writes, &answers, self.runs_per_session)
        };
        let result = match committed {
            Ok(forgotten) => {
                let has_written = !output.writes.is_empty();
                self.on_commit(output, forgotten);
                if has_written {
                    self.note_store_works();
                }
                self.asks.after_commit(&self.engine, has_written, self.warnings.store.is_some());
                Ok(())
            }
            Err(cause) => Err(self.on_commit_failure(output, &cause)),
        };
        if let (Some(declared), Err(_)) = (self.uncommitted_declarations.take(), &result) {
            self.declarations_to_retry = Some(declared);
        }
        self.after_commit.drain(..).for_each(|reply| reply(&result));
    }

    fn on_commit(&mut self, output: Output, forgotten: Vec<RunId>) {
        output.effects.into_iter().for_each(|effect| self.dispatch(effect));
        if !forgotten.is_empty() {
            self.runner.discard(forgotten);
        }
        for write in &output.writes {
            match write {
                Write::Event { event, .. } => {
                    tracing::info!(kind = %event.kind, session = event.session, actor = event.actor, "{}", event.message)
                }
                Write::Finished(finished) => drop(self.unrecorded.remove(&finished.id)),
                _ => {}
            }
        }
        if !output.changes.is_empty() {
            let _ = self.changes.send(Arc::new(output.changes));
        }
        output.topics.into_iter().for_each(|topic| drop(self.waiters.remove(&topic)));
    }

    /// Rolls the engine back to the store's state. Kills are still carried out; other effects are dropped.
    fn on_commit_failure(&mut self, output: Output, cause: &StoreError) -> Error {
        let error = self.note_store_failure(cause);
        let stored = self.store.load().inspect_err(|cause| tracing::error!("can't reload the engine: {cause}")).ok();
        self.is_ahead_of_store = stored.is_none();
        let wanted = self.engine.is_in_fleet().then(|| (self.engine.asks(), output.orphaned_leases.clone()));
        let surviving = self.engine.fall_back(output, stored, os::now());
        if let Some((wanted, orphaned)) = wanted {
            self.asks.after_failed_commit(&wanted, &orphaned, &surviving.ended);
        }
        self.retry_at.get_or_insert(os::awake() + COMMIT_RETRY_DELAY);
        surviving.effects.into_iter().for_each(|effect| self.dispatch(effect));
        self.unrecorded.extend(surviving.ended.into_iter().map(|finished| (finished.id, finished.run)));
        self.waiters.clear();
        error
    }

    pub fn publish_source(&self) {
        let _ = self.changes.send(Arc::new(vec![Change::Source(self.view().source_row())]));
    }

    fn dispatch(&mut self, effect: Effect) {
        match effect {
            Effect::Start(start) => self.job(start).into_iter().for_each(|job| self.runner.start(job)),
            Effect::Adopt(run, start) => {
                let job = start.and_then(|start| self.job(start));
                self.runner.adopt(run, job);
            }
            Effect::Probe(run) => self.runner.probe(run),
            Effect::Sample(run, context) => self.runner.sample(run, context),
            Effect::Stop { run, grace } => self.runner.stop(run, grace),
            Effect::Release(run) => self.runner.release(run),
            Effect::Watch(process) => self.runner.watch(process),
            Effect::Unwatch(process) => self.runner.unwatch(&process),
            Effect::StopProcess { process, grace } => self.runner.stop_process(process, grace),
        }
    }

    /// Builds the job, loading its command from the store. A run whose command can't be read ends as not started.
    fn job(&self, start: Start) -> Option<Job> {
        let run = start.run;
        let cause = match self.store.launch(start.launch) {
            Ok(Some(launch)) => {
                return Some(Job {
                    run,
                    session: start.session,
                    launch,
                    extra_env: start.env,
                    term_grace: start.term_grace,
                    watch_files: start.watch_files,
                    env_file: start.env_file,
                    tty: start.tty,
                    leftovers: start.leftovers,
                    is_resumable: start.is_resumable,
                    resume: start.resume,
                });
            }
            Ok(None) => "it is missing".to_owned(),
            Err(cause) => cause.to_string(),
        };
        let exit = Exit::NotStarted(format!("its command can't be read from the store: {cause}"));
        let _ = self.reports.send(Report::Gone { run, exit, stopped: false, at: None, evidence: None });
        None
    }
}
