//! The test harness: an engine on a fake clock, with fake keepers that each test controls.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::disk::Disk;
use super::subscriber::Subscriber;
use crate::engine::{Acted, ClaimStatus, ENGINE, Effect, Engine, Write};
use crate::model::{
    Action, Activity, Awake, BootId, Event, EventKind, Evidence, Exit, Launch, LimitsPatch, LockRequest, LockRow,
    Millis, Now, Outcome, ProcessId, ReminderRow, ReminderSpec, Report, Result, RunId, SampleContext, Schedule,
    SessionRow, SessionSpec, Span, TreeEvidence,
};

/// More than this many turns in one stretch of time is a livelock.
pub const MAX_TURNS: usize = 20_000;
pub static START_TIME: LazyLock<Now> =
    LazyLock::new(|| Now { awake: Awake(1_000_000), wall: "2026-06-01T00:00:00Z".parse().unwrap() });

pub fn span(text: &str) -> Span {
    text.parse().unwrap()
}

pub fn time(text: &str) -> Millis {
    span(text).finite().unwrap()
}

/// Parses limits written as `stall=3s retries=2 locks=a,b`.
pub fn limits(text: &str) -> LimitsPatch {
    let field = |(key, value): (&str, &str)| match key {
        "retries" => (key.to_owned(), value.parse::<u32>().unwrap().into()),
        "locks" => (key.to_owned(), value.split(',').collect()),
        _ => (key.to_owned(), serde_json::Value::from(value)),
    };
    serde_json::from_value(text.split_whitespace().map(|pair| field(pair.split_once('=').unwrap())).collect()).unwrap()
}

pub fn launch() -> Launch {
    let cwd = std::env::temp_dir().display().to_string();
    Launch { command: vec!["agent".to_owned()], cwd, ..Launch::default() }
}

pub fn session(name: &str) -> SessionSpec {
    SessionSpec {
        name: name.parse().unwrap(),
        launch: Some(launch()),
        limits: LimitsPatch::default(),
        wake_budget: None,
        awaited_by: None,
    }
}

pub fn reminder(name: &str, every: &str) -> ReminderSpec {
    ReminderSpec {
        name: name.parse().unwrap(),
        schedule: Schedule::Every(span(every)),
        session: None,
        launch: Some(launch()),
        message: None,
        limits: LimitsPatch::default(),
        overlap: None,
        when_cold: None,
        catch_up: None,
        wake_budget: None,
        paused: false,
        fleet: false,
    }
}

pub fn lock_request(lock: &str) -> LockRequest {
    LockRequest {
        lock: lock.parse().unwrap(),
        run: None,
        pid: None,
        max_hold: None,
        wait_for: None,
        within: vec![],
        takeover: None,
    }
}

pub fn process(pid: u32) -> ProcessId {
    ProcessId { pid, start: 1, boot: BootId::default(), namespace: None }
}

pub fn kill(session: &str) -> Action {
    Action::Kill { session: session.to_owned(), run: None }
}

pub fn retry(session: &str) -> Action {
    Action::Retry { session: session.to_owned(), run: None }
}

pub fn archive(session: &str) -> Action {
    Action::Archive { session: session.to_owned(), run: None }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().message;
    assert!(message.contains(cause), "{message}");
}

/// A fake keeper. Its run is silent until a test says otherwise.
#[derive(Default)]
pub struct Keeper {
    pub evidence: Evidence,
    pub works: bool,
    pub repeats_errors: bool,
    pub survives_stops: bool,
    pub is_frozen: bool,
    pub was_stopped: bool,
    pub tree: TreeEvidence,
    pub writes_files: bool,
    pub computes: bool,
    pub is_unreadable: bool,
    gone_report: Option<Report>,
}

impl Keeper {
    fn sample(&mut self, now: Awake, context: SampleContext) -> TreeEvidence {
        if self.is_unreadable {
            return TreeEvidence::unreadable(now);
        }
        let tree = &mut self.tree;
        tree.as_of = now;
        if tree.observed_since.is_none_or(|since| since < context.progress_at) {
            tree.observed_since = Some(now);
        } else if self.computes {
            tree.activity = Some(Activity { at: now, what: "99% CPU".to_owned() });
        }
        if self.writes_files {
            tree.progress_at = now;
        }
        tree.clone()
    }
}

pub struct Harness {
    pub engine: Engine,
    pub now: Now,
    pub disk: Disk,
    pub events: Vec<Event>,
    /// Every effect that was carried out.
    pub effects: Vec<Effect>,
    pub keepers: BTreeMap<RunId, Keeper>,
    pub store_fails: bool,
    boot: BootId,
    subscriber: Subscriber,
}

impl Harness {
    pub fn new() -> Self {
        let disk = Disk::default();
        let boot = BootId("boot".to_owned());
        let now = *START_TIME;
        Self {
            engine: Engine::recover(disk.load(), LimitsPatch::default(), boot.clone(), now),
            now,
            disk,
            events: Vec::new(),
            effects: Vec::new(),
            keepers: BTreeMap::new(),
            store_fails: false,
            boot,
            subscriber: Subscriber::default(),
        }
    }

    /// Takes a step and commits it. Keepers answer at once.
    pub fn step<T>(&mut self, input: impl FnOnce(&mut Engine) -> T) -> T {
        let result = self.engine.step(self.now, "ops", input);
        let output = self.engine.take_output(true);
        let effects = if self.store_fails && !output.writes.is_empty() {
            self.engine.fall_back(output, Some(self.disk.load()), self.now).effects
        } else {
            self.disk.commit(&output.writes);
            self.events.extend(output.writes.into_iter().filter_map(|write| match write {
                Write::Event { event, .. } => Some(event),
                _ => None,
            }));
            self.subscriber.apply(output.changes);
            self.subscriber.assert_agrees_with(self.engine.rows(self.now));
            output.effects
        };
        self.dispatch(effects);
        result
    }

    pub fn dispatch(&mut self, effects: Vec<Effect>) {
        let reports: Vec<_> = effects.iter().flat_map(|effect| self.reports_for(effect)).collect();
        self.effects.extend(effects);
        reports.into_iter().for_each(|report| self.report(report));
    }

    fn reports_for(&mut self, effect: &Effect) -> Vec<Report> {
        let now = self.now.awake;
        let (run, may_start) = match effect {
            Effect::Start(start) => (start.run, true),
            Effect::Adopt(run, start) => (*run, start.is_some()),
            Effect::Probe(run) | Effect::Stop { run, .. } => (*run, false),
            Effect::Sample(run, context) => {
                let tree = self.keepers.get_mut(run).map(|keeper| keeper.sample(now, *context));
                return Vec::from_iter(tree.map(|tree| Report::Tree { run: *run, tree }));
            }
            _ => return Vec::new(),
        };
        if may_start && !self.keepers.contains_key(&run) {
            self.keepers.insert(run, Keeper { evidence: Evidence::starting_at(now), ..Keeper::default() });
            return vec![Report::Started { run, process: process(1000 + run.0 as u32), at: now }];
        }
        let Some(keeper) = self.keepers.get_mut(&run) else {
            let exit = Exit::Lost("no keeper recorded it".to_owned());
            return vec![Report::Gone { run, exit, stopped: false, at: None, evidence: None }];
        };
        let evidence = &mut keeper.evidence;
        evidence.as_of = now;
        evidence.alive_at = if keeper.works || keeper.repeats_errors { now } else { evidence.alive_at };
        evidence.progress_at = if keeper.works { now } else { evidence.progress_at };
        keeper.was_stopped |= keeper.gone_report.is_none() && matches!(effect, Effect::Stop { .. });
        match (&keeper.gone_report, keeper.was_stopped) {
            (Some(gone_report), _) => vec![gone_report.clone()],
            (None, true) if keeper.survives_stops => Vec::new(),
            (None, true) => vec![self.end_unreported(run, Exit::Signal(15))],
            _ if keeper.is_frozen => vec![Report::NoAnswer { run }],
            _ => vec![Report::Evidence { run, evidence: evidence.clone() }],
        }
    }

    pub fn report(&mut self, report: Report) {
        self.engine.step(self.now, ENGINE, |engine| engine.report(report));
        self.step(|_| ());
    }

    /// Ends the run's processes without telling the engine. Returns the report that would tell it.
    pub fn end_unreported(&mut self, run: RunId, exit: Exit) -> Report {
        let at = Some(self.now.awake);
        let keeper = self.keeper(run);
        let gone = Report::Gone { run, exit, stopped: keeper.was_stopped, at, evidence: Some(keeper.evidence.clone()) };
        keeper.gone_report.insert(gone).clone()
    }

    pub fn exit(&mut self, run: RunId, code: i32) {
        let gone = self.end_unreported(run, Exit::Code(code));
        self.report(gone);
    }

    /// Changes the keeper's evidence, and reports it to the engine.
    pub fn observe(&mut self, run: RunId, change: impl FnOnce(&mut Evidence, Awake)) {
        let now = self.now.awake;
        change(&mut self.keeper(run).evidence, now);
        for report in self.reports_for(&Effect::Probe(run)) {
            self.report(report);
        }
    }

    /// Advances the clock without ticking, as when the engine is down or paused.
    pub fn advance_without_ticks(&mut self, length: &str) {
        self.now = Now { awake: self.now.awake + time(length), wall: self.now.wall + time(length) };
    }

    /// Advances the clock, ticking at each deadline on the way.
    pub fn advance(&mut self, length: &str) {
        let until = self.now.awake + time(length);
        for _ in 0..MAX_TURNS {
            let deadline = self.engine.deadline();
            let now = self.now;
            let slot = deadline.wall.map(|slot| now.awake + slot.since(now.wall));
            let next = deadline.awake.into_iter().chain(slot).min().filter(|next| *next <= until);
            let jump = next.unwrap_or(until).since(now.awake);
            self.now = Now { awake: now.awake + jump, wall: now.wall + jump };
            if next.is_none() {
                return;
            }
            self.engine.step(self.now, ENGINE, Engine::tick);
            self.step(|_| ());
        }
        panic!("livelock: {MAX_TURNS} turns were not enough for {length}");
    }

    pub fn restart(&mut self) {
        self.keepers.values_mut().for_each(|keeper| keeper.tree.observed_since = None);
        self.engine = Engine::recover(self.disk.load(), LimitsPatch::default(), self.boot.clone(), self.now);
        self.subscriber = Subscriber::of(self.engine.rows(self.now));
        self.step(|_| ());
    }

    /// Simulates a power failure: all processes are gone and the awake clock restarts. Call `restart` next.
    pub fn cut_power(&mut self) {
        self.keepers.clear();
        self.boot.0.push('+');
        self.now.awake = Awake(5000);
    }

    pub fn run(&mut self, name: &str, limit_text: &str) -> RunId {
        self.step(|engine| engine.start_run(SessionSpec { limits: limits(limit_text), ..session(name) })).unwrap().0
    }

    /// A run that keeps making progress.
    pub fn run_healthy(&mut self, name: &str, limit_text: &str) -> RunId {
        let run = self.run(name, limit_text);
        self.keeper(run).works = true;
        run
    }

    pub fn remind(&mut self, spec: ReminderSpec) {
        self.step(|engine| engine.add_reminder(spec)).unwrap();
    }

    pub fn act(&mut self, action: Action) -> Result<Acted> {
        self.step(|engine| engine.act(&action))
    }

    pub fn lock_as(&mut self, pid: u32, lock: &str) -> Result<ClaimStatus> {
        self.step(|engine| engine.acquire(&lock_request(lock), Some(process(pid))))
    }

    pub fn lock_in(&mut self, run: RunId, lock: &str) -> Result<ClaimStatus> {
        self.step(|engine| engine.acquire(&LockRequest { run: Some(run), ..lock_request(lock) }, None))
    }

    pub fn keeper(&mut self, run: RunId) -> &mut Keeper {
        self.keepers.get_mut(&run).unwrap()
    }

    pub fn session(&self, name: &str) -> SessionRow {
        self.engine.rows(self.now).sessions.into_iter().find(|row| row.name == name).unwrap()
    }

    pub fn run_of(&self, name: &str) -> Option<RunId> {
        self.session(name).run.map(|run| run.id.parse().unwrap())
    }

    pub fn reminder(&self, name: &str) -> ReminderRow {
        self.engine.rows(self.now).reminders.into_iter().find(|row| row.name == name).unwrap()
    }

    /// How many of the reminder's slots were fired, skipped and missed.
    pub fn slot_counts(&self, name: &str) -> (u64, u64, u64) {
        let row = self.reminder(name);
        (row.fired.unwrap(), row.skipped_duplicates.unwrap(), row.missed.unwrap())
    }

    pub fn lock(&self, name: &str) -> Option<LockRow> {
        self.engine.rows(self.now).locks.into_iter().find(|row| row.name == name)
    }

    pub fn events(&self, kind: EventKind) -> Vec<&Event> {
        self.events.iter().filter(|event| event.kind == kind).collect()
    }

    pub fn is_in_flight(&self, run: RunId) -> bool {
        self.engine.run_status(run).is_some_and(|status| !status.stop)
    }

    /// Asserts that the run ended once with this outcome, and holds no lock, claim or guard.
    #[track_caller]
    pub fn assert_ended(&self, run: RunId, outcome: Outcome) {
        assert_eq!(self.disk.history.get(&run).map(|past| past.outcome), Some(outcome), "{run}");
        assert!(self.keepers.get(&run).is_none_or(|keeper| keeper.gone_report.is_some()), "its tree is still there");
        assert!(self.engine.run_status(run).is_none() && !self.disk.runs.contains_key(&run));
        assert!(self.disk.sessions.values().all(|session| session.run != Some(run)));
        assert!(self.disk.leases.values().all(|lease| lease.holder.run != Some(run)), "it still holds a lock");
        assert!(self.disk.claims.values().all(|claim| claim.holder.run != Some(run)), "it still waits for a lock");
        assert!(self.disk.reminders.values().all(|reminder| reminder.guard.is_none_or(|guard| guard.run != run)));
    }
}
