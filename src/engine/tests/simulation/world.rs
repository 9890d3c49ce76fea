//! The real engine in a model of its driver. Each turn: reports, requests, a tick, a commit, then the effects.

use super::audit::Audit;
use super::keepers::Runner;
use super::machine::Machine;
use super::rng::Rng;
use super::{AUTO_KILL, GRACE, MAX_WAIT, STALL, TIMEOUT};
use crate::engine::tests::disk::Disk;
use crate::engine::tests::harness::{MAX_TURNS, START_TIME};
use crate::engine::tests::subscriber::Subscriber;
use crate::engine::{ENGINE, Engine};
use crate::model::{Awake, BootId, LimitsPatch, Millis, Result, Span};

const COMMIT_RETRY_DELAY: Span = Span::secs(1);

pub struct World {
    pub rng: Rng,
    pub machine: Machine,
    pub disk: Disk,
    pub runner: Runner,
    pub audit: Audit,
    /// `None` while the engine is down.
    pub engine: Option<Engine>,
    /// Whether reports can be late or lost, and kills can fail.
    pub has_faults: bool,
    /// Whether every new run is short and healthy.
    pub only_healthy_runs: bool,
    pub is_traced: bool,
    pub commits_fail_until: Awake,
    pub loads_fail_until: Awake,
    pub dies_after_next_commit: bool,
    subscriber: Option<Subscriber>,
    retry_at: Option<Awake>,
    is_ahead_of_store: bool,
}

pub fn defaults() -> LimitsPatch {
    LimitsPatch {
        stall: Some(STALL),
        auto_kill: Some(AUTO_KILL),
        timeout: Some(TIMEOUT),
        term_grace: Some(GRACE),
        max_wait: Some(MAX_WAIT),
        ..LimitsPatch::default()
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut machine = Machine::default();
        machine.now = *START_TIME;
        machine.boot = BootId("boot".to_owned());
        let mut world = Self {
            rng: Rng(seed),
            machine,
            disk: Disk::default(),
            runner: Runner::default(),
            audit: Audit::default(),
            engine: None,
            has_faults: false,
            only_healthy_runs: false,
            is_traced: false,
            commits_fail_until: Awake(0),
            loads_fail_until: Awake(0),
            dies_after_next_commit: false,
            subscriber: None,
            retry_at: None,
            is_ahead_of_store: false,
        };
        world.start_engine();
        world
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:>8} {}", self.machine.now.awake.0, line());
        }
    }

    pub fn start_engine(&mut self) {
        if self.engine.is_none() {
            self.trace(|| "the engine starts".to_owned());
            let Machine { boot, now, .. } = &self.machine;
            self.engine = Some(Engine::recover(self.disk.load(), defaults(), boot.clone(), *now));
            self.commit();
        }
    }

    pub fn crash(&mut self) {
        self.trace(|| "the engine dies".to_owned());
        self.engine = None;
        self.runner = Runner::default();
        self.subscriber = None;
        self.retry_at = None;
        self.is_ahead_of_store = false;
        self.dies_after_next_commit = false;
    }

    /// Adds a request to the batch that the next turn commits. `None` if it is refused, or no engine runs.
    pub fn submit<T>(&mut self, request: impl FnOnce(&mut Engine) -> Result<T>) -> Option<T> {
        self.engine.as_mut()?.step(self.machine.now, "operator", request).ok()
    }

    /// The answer to a request, if it was accepted and committed.
    pub fn submit_and_commit<T>(&mut self, request: impl FnOnce(&mut Engine) -> Result<T>) -> Option<T> {
        let answer = self.submit(request);
        let committed = self.turn();
        answer.filter(|_| committed)
    }

    /// Returns whether its commit worked.
    pub fn turn(&mut self) -> bool {
        let now = self.machine.now;
        if self.engine.is_none() {
            return false;
        }
        while let Some((_, report)) = self.runner.pending_reports.pop_front_if(|(arrives, _)| *arrives <= now.awake) {
            self.trace(|| format!("  {report:?}"));
            self.engine.as_mut().unwrap().step(now, ENGINE, |engine| engine.report(report));
        }
        if self.retry_at.is_none_or(|until| until <= now.awake) {
            self.retry_at = None;
            self.engine.as_mut().unwrap().take_recovery_effects().into_iter().for_each(|effect| self.dispatch(effect));
            self.engine.as_mut().unwrap().step(now, ENGINE, Engine::tick);
        }
        self.commit()
    }

    fn commit(&mut self) -> bool {
        let now = self.machine.now;
        let output = self.engine.as_mut().unwrap().take_output(true);
        self.audit_verdicts(&output.writes);
        if self.is_ahead_of_store || (now.awake < self.commits_fail_until && !output.writes.is_empty()) {
            self.trace(|| "the commit fails".to_owned());
            let stored = (now.awake >= self.loads_fail_until).then(|| self.disk.load());
            self.is_ahead_of_store = stored.is_none();
            self.retry_at.get_or_insert(now.awake + COMMIT_RETRY_DELAY);
            let surviving = self.engine.as_mut().unwrap().fall_back(output, stored, now);
            surviving.effects.into_iter().for_each(|effect| self.dispatch(effect));
            return false;
        }
        self.disk.commit(&output.writes);
        self.audit_commit(&output.writes);
        if self.dies_after_next_commit && !output.effects.is_empty() {
            self.crash();
            return true;
        }
        output.effects.into_iter().for_each(|effect| self.dispatch(effect));
        match &mut self.subscriber {
            Some(subscriber) => subscriber.apply(output.changes),
            None => self.subscriber = Some(Subscriber::of(self.engine.as_ref().unwrap().rows(now))),
        }
        true
    }

    pub fn audit_subscriber(&mut self) {
        if self.turn()
            && let (Some(subscriber), Some(engine)) = (&self.subscriber, &self.engine)
        {
            subscriber.assert_agrees_with(engine.rows(self.machine.now));
        }
    }

    fn engine_deadline(&self) -> Option<Awake> {
        let deadline = self.engine.as_ref()?.deadline();
        let now = self.machine.now;
        let slot = deadline.wall.map(|slot| now.awake + slot.since(now.wall));
        self.retry_at.or(deadline.awake.into_iter().chain(slot).min())
    }

    /// Advances the clock by `time`, taking a turn at each deadline on the way.
    pub fn advance(&mut self, time: Millis) {
        let until = self.machine.now.awake + time;
        for _ in 0..MAX_TURNS {
            self.run_keepers();
            self.run_gateways();
            self.turn();
            let deadlines = [self.engine_deadline(), self.runner_deadline(), self.gateway_deadline()];
            let next = deadlines.into_iter().flatten().min().unwrap_or(Awake::NEVER);
            self.machine.advance(next.min(until).since(self.machine.now.awake));
            // Anything due exactly at `until` is left unhandled, so that it races with the next move.
            if next >= until {
                return;
            }
        }
        panic!("livelock: {MAX_TURNS} turns were not enough for {time}");
    }
}
