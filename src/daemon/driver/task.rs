//! The task that owns the engine and the store. It sleeps until an input or a deadline comes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::{broadcast, mpsc, oneshot};

use super::beats::Beats;
use super::handle::{Handle, Input};
use super::starts;
use crate::config::Config;
use crate::engine::{ENGINE, Effect, Engine, Output, Start, Topic, Write};
use crate::model::{
    Awake, Change, Declared, Error, EventKind, Exit, Now, PastRun, Report, Result, RunId, RunMessage, Span, VERSION,
};
use crate::os;
use crate::os::Home;
use crate::sources::{View, Warnings};
use crate::store::{Answered, Opened, Store, StoreError};
use crate::supervisor::runner::{self, Runner, sleep_until};

const QUEUED_INPUTS: usize = 4096;
/// Inputs that share one commit, at most.
const BATCH: usize = 512;
/// A subscriber this many commits behind starts again from a snapshot.
const SUBSCRIBER_LAG: usize = 1024;
/// How long deadlines and adoption rest after a failed commit, which they would only repeat.
const COMMIT_RETRY_DELAY: Span = Span::secs(1);

/// How long routine beats gather before they reach the rows, if nothing else wakes the engine.
const BEATS_GATHER: Span = Span::millis(50);

type AfterCommit = Box<dyn FnOnce(&Result<()>)>;

pub(super) struct Driver {
    pub engine: Engine,
    pub store: Store,
    pub runner: Runner,
    pub warnings: Warnings,
    pub changes: broadcast::Sender<Arc<Vec<Change>>>,
    pub answers: Vec<Answered>,
    pub after_commit: Vec<AfterCommit>,
    pub waiters: HashMap<Topic, Vec<oneshot::Sender<()>>>,
    /// Who waits to hear that a run's keeper has started it.
    pub starting: HashMap<RunId, oneshot::Sender<()>>,
    home: Home,
    beats: Arc<Beats>,
    runs_per_session: u32,
    reports: mpsc::UnboundedSender<Report>,
    /// Ends that were seen but could not be committed.
    unrecorded: BTreeMap<RunId, PastRun>,
    rests_until: Option<Awake>,
    /// What the config declares, from the step that applies it until its commit.
    declaring: Option<Declared>,
    /// The same after that commit failed, to be applied again after the rest.
    undeclared: Option<Declared>,
    /// A commit failed and so did the reload, so nothing may be written on top.
    is_ahead_of_store: bool,
}

/// Opens the store, adopts what is in it, and drives the engine on a thread of its own until
/// [`Handle::shut_down`]. The caller holds the home's lock.
pub(crate) fn start(home: &Home, config: &Config) -> Result<(Handle, JoinHandle<()>)> {
    let opened = Store::open(home)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::doing("can't start the engine"))?;
    let (inputs, queue) = mpsc::channel(QUEUED_INPUTS);
    let handle = Handle::new(home.clone(), inputs);
    let home = home.clone();
    let config = config.clone();
    let beats = handle.beats.clone();
    let drive = async move || {
        let (reports, reported) = mpsc::unbounded_channel();
        let mut driver = Driver::new(home, beats, opened, &config, reports);
        driver.configure(config);
        driver.commit();
        driver.run(queue, reported).await;
    };
    let thread = std::thread::Builder::new().name("engine".to_owned()).spawn(move || runtime.block_on(drive()));
    Ok((handle, thread.map_err(Error::doing("can't start the engine"))?))
}

impl Driver {
    fn new(
        home: Home,
        beats: Arc<Beats>,
        opened: Opened,
        config: &Config,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        let Opened { store, mut saved, set_aside } = opened;
        // A new or restored store must not hand out the id of a run that has a folder.
        saved.counters.run = saved.counters.run.max(home.run_folders().map(|(run, _)| run.0).max().unwrap_or(0));
        let defaults = config.declared.defaults.clone();
        let mut engine = Engine::recover(saved, defaults, os::boot(), os::now());
        let started = format!("engine {VERSION} started as pid {}", std::process::id());
        let started = set_aside.iter().fold(started, |started, damage| format!("{started}; {damage}"));
        engine.step(os::now(), ENGINE, |engine| engine.note(EventKind::EngineStarted, started));
        Self {
            engine,
            store,
            runner: Runner::new(home.clone(), reports.clone()),
            warnings: Warnings { set_aside, ..Warnings::default() },
            changes: broadcast::Sender::new(SUBSCRIBER_LAG),
            answers: Vec::new(),
            after_commit: Vec::new(),
            waiters: HashMap::new(),
            starting: HashMap::new(),
            home,
            beats,
            runs_per_session: config.retention.runs_per_session,
            reports,
            unrecorded: BTreeMap::new(),
            rests_until: None,
            declaring: None,
            undeclared: None,
            is_ahead_of_store: false,
        }
    }

    async fn run(mut self, mut queue: mpsc::Receiver<Input>, mut reported: mpsc::UnboundedReceiver<Report>) {
        let mut inputs = Vec::new();
        let mut reports = Vec::new();
        let mut beats_due = None;
        loop {
            let deadline = self.engine.deadline();
            let wall = deadline.wall.filter(|_| self.rests_until.is_none());
            tokio::select! {
                received = queue.recv_many(&mut inputs, BATCH) => if received == 0 { return },
                _ = reported.recv_many(&mut reports, BATCH) => {}
                () = self.beats.arrived.notified(), if beats_due.is_none() => {
                    beats_due = Some(os::awake() + BEATS_GATHER);
                    continue;
                }
                () = sleep_until(beats_due.unwrap_or(Awake::NEVER)) => {}
                () = sleep_until(self.rests_until.or(deadline.awake).unwrap_or(Awake::NEVER)) => {}
                Some(()) = async { os::sleep_until_wall(wall?).await; Some(()) } => {}
            }
            // Whatever is waiting is read before any deadline is judged.
            reports.extend(std::iter::from_fn(|| reported.try_recv().ok()));
            inputs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUED_INPUTS));
            beats_due = None;
            self.take_in_beats(os::now());
            for report in reports.drain(..) {
                if let Report::Started { run, .. } = &report
                    && let Some(waiter) = self.starting.remove(run)
                {
                    let _ = waiter.send(());
                    self.runner.answered(*run);
                }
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
            if !stop && self.rests_until.is_none_or(|until| until <= os::awake()) {
                self.rests_until = None;
                self.engine.take_probes().into_iter().for_each(|effect| self.dispatch(effect));
                if let Some(declared) = self.undeclared.take() {
                    self.declare(declared);
                }
                // The time is read first, so that every beat answered before it counts.
                let now = os::now();
                self.take_in_beats(now);
                self.engine.step(now, ENGINE, Engine::tick);
            }
            self.commit();
            reads.into_iter().for_each(|read| read(&mut self));
            if stop {
                return;
            }
            // Lets the runner's tasks send what was just dispatched, however busy the queue is.
            tokio::task::yield_now().await;
        }
    }

    /// A run that has ended since refuses its beat, and hears so at its next.
    fn take_in_beats(&mut self, now: Now) {
        for (run, note) in self.beats.take() {
            let _ = self.engine.step(now, ENGINE, |engine| engine.handle_message(run, RunMessage::Beat(note)));
        }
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
        let mut problems = config.problems;
        if !config.broken {
            self.runs_per_session = config.retention.runs_per_session;
            problems.extend(self.declare(config.declared));
        }
        if let Some(path) = config.path {
            let loaded =
                problems.iter().fold(format!("read {}", path.display()), |text, problem| format!("{text}; {problem}"));
            self.engine.step(os::now(), "config", |engine| engine.note(EventKind::ConfigLoaded, loaded));
        }
        self.warnings.config = problems;
        self.publish_source();
    }

    fn declare(&mut self, declared: Declared) -> Vec<String> {
        self.declaring = Some(declared.clone());
        self.undeclared = None;
        self.engine.step(os::now(), "config", |engine| engine.declare(declared))
    }

    fn commit(&mut self) {
        let output = self.engine.take_output(self.changes.receiver_count() > 0);
        for topic in &output.topics {
            if let Topic::Run(run) = topic {
                self.beats.set_routine(*run, false);
                self.starting.remove(run);
            }
        }
        self.runner.expect(starts::expected(&output, &self.store));
        let answers = std::mem::take(&mut self.answers);
        let committed = if self.is_ahead_of_store {
            Err(StoreError::Other("it could not be read back".to_owned()))
        } else {
            self.store.commit(&output.writes, &answers, self.runs_per_session)
        };
        let result = match committed {
            Ok(forgotten) => {
                self.committed(output, forgotten);
                Ok(())
            }
            Err(cause) => Err(self.failed(output, &cause)),
        };
        self.runner.expect([]);
        if let (Some(declared), Err(_)) = (self.declaring.take(), &result) {
            self.undeclared = Some(declared);
        }
        self.after_commit.drain(..).for_each(|reply| reply(&result));
    }

    fn committed(&mut self, output: Output, forgotten: Vec<RunId>) {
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
        if !output.writes.is_empty() && self.warnings.store.take().is_some() {
            self.publish_source();
        }
        if !output.changes.is_empty() {
            let _ = self.changes.send(Arc::new(output.changes));
        }
        output.topics.into_iter().for_each(|topic| drop(self.waiters.remove(&topic)));
    }

    /// Goes back to what the store holds. Kills go ahead; nothing else does.
    fn failed(&mut self, output: Output, cause: &StoreError) -> Error {
        let error = Error::failed(format!("the store can't record changes: {cause}"));
        tracing::error!("{error}");
        self.beats.forget_routines();
        if matches!(cause, StoreError::Damaged(_)) {
            Store::mark_suspect(&self.home);
        }
        let stored = self.store.load().inspect_err(|cause| tracing::error!("can't reload the engine: {cause}")).ok();
        self.is_ahead_of_store = stored.is_none();
        let salvage = self.engine.fall_back(output, stored, os::now());
        self.rests_until.get_or_insert(os::awake() + COMMIT_RETRY_DELAY);
        salvage.effects.into_iter().for_each(|effect| self.dispatch(effect));
        self.unrecorded.extend(salvage.ended.into_iter().map(|finished| (finished.id, finished.run)));
        self.waiters.clear();
        self.starting.clear();
        self.warnings.store = Some(format!("{error}; kills still work, but nothing starts"));
        self.publish_source();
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

    /// A run whose command can't be read ends as not started.
    fn job(&self, start: Start) -> Option<runner::Job> {
        let run = start.run;
        starts::stored(start, &self.store)
            .inspect_err(|cause| {
                let exit = Exit::NotStarted(format!("its command can't be read from the store: {cause}"));
                let _ = self.reports.send(Report::Gone { run, exit, stopped: false, at: None, evidence: None });
            })
            .ok()
    }
}
