//! Three engines under random work and faults. `UNSTUCK_FLEET_SEEDS=1000` runs more seeds.
//!
//! An even seed has only the faults under which there are never two holders. An odd one adds either take-overs, or
//! forgotten boxes and fail-overs at any moment. It must still end no run, and come to one holder again.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fleet, Link, NAMES, Step};
use crate::engine::Effect;
use crate::engine::tests::harness::{kill, limits, reminder, session};
use crate::engine::tests::simulation::rng::Rng;
use crate::model::{Action, EventKind, Phase, ReminderSpec, RunId, SessionSpec, Timestamp, Token};

const DEFAULT_SEEDS: u64 = 16;
const STEPS: u64 = 400;
const LOCKS: [&str; 3] = ["fleet:x", "fleet:y", "fleet:x,fleet:y"];
/// Long enough for every box to call again while nothing is granted.
const STEPS_AFTER_FAIL_OVER: u64 = 8;

struct Simulation {
    fleet: Fleet,
    rng: Rng,
    is_strict: bool,
    takes_over: bool,
    step: u64,
    /// The step at which each link opens again.
    mended_at: [u64; 3],
    no_faults_before: u64,
    killed: BTreeSet<(usize, RunId)>,
    tokens: BTreeMap<String, BTreeSet<Token>>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut simulation = Self {
            fleet: Fleet::new(),
            rng: Rng(seed),
            is_strict: seed.is_multiple_of(2),
            takes_over: seed % 4 == 1,
            step: 0,
            mended_at: [0; 3],
            no_faults_before: 0,
            killed: BTreeSet::new(),
            tokens: BTreeMap::new(),
        };
        let limits = limits(&format!("retries=1 {}", simulation.takeover()));
        for each in &mut simulation.fleet.boxes {
            each.remind(ReminderSpec { fleet: true, limits: limits.clone(), ..reminder("job", "5s") });
        }
        simulation
    }

    fn takeover(&self) -> &'static str {
        if self.takes_over { "takeover=1m" } else { "" }
    }

    fn started_runs(&self, at: usize) -> Vec<RunId> {
        self.fleet.boxes[at].disk.runs.iter().filter(|(_, run)| run.phase != Phase::Queued).map(|(id, _)| *id).collect()
    }

    fn work(&mut self, at: usize) {
        let run = self.rng.pick(self.started_runs(at));
        let takeover = self.takeover();
        // A run on a box that is cut off usually outlasts the cut.
        let may_end = self.fleet.links[at] == Link::Open || self.rng.one_in(60);
        let each = &mut self.fleet.boxes[at];
        match (self.rng.below(16), run) {
            (0 | 1, _) => {
                let limits = limits(&format!("locks={} {takeover}", self.rng.choose(&LOCKS)));
                let spec = SessionSpec { limits, ..session(self.rng.choose(&["one", "two"])) };
                drop(each.step(|engine| engine.start_run(spec)));
            }
            (2..=5, Some(run)) if may_end => each.exit(run, self.rng.choose(&[0, 0, 1])),
            (6, Some(run)) if may_end => {
                each.keeper(run).survives_stops = self.rng.one_in(2);
                self.killed.insert((at, run));
                each.act(kill(&each.engine.run_status(run).unwrap().session.unwrap())).unwrap();
            }
            (7, Some(run)) => drop(each.lock_in(run, self.rng.choose(&LOCKS[..2]))),
            (8, _) if self.rng.one_in(4) => drop(each.act(Action::Fire { reminder: "job".to_owned(), run: None })),
            (9, _) if self.rng.one_in(8) => drop(each.act(Action::Pause { reminder: "job".to_owned() })),
            (10, _) => drop(each.act(Action::Resume { reminder: "job".to_owned() })),
            _ => {}
        }
    }

    fn break_link(&mut self, at: usize, link: Link, steps: u64) {
        self.fleet.links[at] = link;
        self.mended_at[at] = self.mended_at[at].max(self.step + steps);
    }

    fn fault(&mut self, at: usize) {
        match self.rng.below(120) {
            0..=5 if self.fleet.links[at] == Link::Open => self.break_link(at, Link::LosesAnswers, 2),
            6..=8 if !self.started_runs(at).is_empty() && !self.fleet.links.contains(&Link::Cut) => {
                let steps = if self.takes_over { 150 } else { self.rng.choose(&[3, 30, 60]) };
                self.break_link(at, Link::Cut, steps);
            }
            26 if self.rng.one_in(2) => (0..NAMES.len()).for_each(|at| self.break_link(at, Link::Cut, 20)),
            9 | 10 => self.fleet.restart(at),
            11 if self.fleet.links[at] == Link::Open => {
                self.fleet.boxes[at].cut_power();
                self.fleet.restart(at);
            }
            12..=17 => self.sync_with_failing_store(at),
            18 | 19 => self.fleet.replicate(),
            20 | 21 if !self.takes_over => {
                self.fleet.fail_over();
                if self.is_strict {
                    self.mended_at = [0; 3];
                    self.no_faults_before = self.step + STEPS_AFTER_FAIL_OVER;
                }
            }
            22..=25 if !self.is_strict && !self.takes_over => {
                let cut_off = self.fleet.links.iter().position(|link| *link == Link::Cut);
                self.fleet.forget(cut_off.unwrap_or(at));
            }
            _ => {}
        }
    }

    fn sync_with_failing_store(&mut self, at: usize) {
        self.fleet.boxes[at].store_fails = true;
        self.fleet.sync(at);
        let each = &mut self.fleet.boxes[at];
        each.store_fails = false;
        let effects = each.engine.take_recovery_effects();
        each.dispatch(effects);
    }

    /// What is at work under each guard and lock, whatever its engine believes that it holds.
    fn holders(&self) -> BTreeMap<String, BTreeSet<(usize, Option<RunId>)>> {
        let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
        for (at, each) in self.fleet.boxes.iter().enumerate() {
            let started = each.disk.runs.iter().filter(|(_, run)| run.phase != Phase::Queued);
            for (id, run) in started {
                let names = run
                    .limits
                    .locks
                    .iter()
                    .map(ToString::to_string)
                    .chain(run.origin.reminder.map(|_| "job".to_owned()));
                for name in names {
                    holders.entry(name).or_default().insert((at, Some(*id)));
                }
            }
            for lease in each.disk.leases.values() {
                holders.entry(lease.lock.to_string()).or_default().insert((at, lease.holder.run));
            }
        }
        holders
    }

    fn check(&mut self) {
        let holders = self.holders();
        assert!(!self.is_strict || holders.values().all(|all| all.len() == 1), "two holders: {holders:?}");
        for (at, each) in self.fleet.boxes.iter_mut().enumerate() {
            for effect in each.effects.drain(..) {
                assert!(
                    !matches!(effect, Effect::Stop { run, .. } if !self.killed.contains(&(at, run))),
                    "a run was ended"
                );
            }
            for (token, lease) in &each.disk.leases {
                let earlier = self.tokens.entry(lease.lock.to_string()).or_default();
                assert!(!earlier.insert(*token) || !self.is_strict || earlier.last() == Some(token), "a token fell");
            }
            for claim in each.disk.claims.values().filter(|claim| claim.until > each.now.awake) {
                assert!(each.disk.leases.values().all(|lease| lease.holder.run != claim.holder.run), "a holder waits");
            }
        }
    }

    fn fired(&self) -> Vec<Timestamp> {
        let events = self.fleet.boxes.iter().flat_map(|each| each.events(EventKind::ReminderFired));
        events.filter(|event| event.cause.as_deref() != Some("operator")).filter_map(|event| event.slot).collect()
    }

    fn play(mut self) -> Fleet {
        while self.step < STEPS {
            self.step += 1;
            let at = self.rng.below(3) as usize;
            self.work(at);
            if self.step >= self.no_faults_before {
                self.fault(at);
            }
            for at in (0..NAMES.len()).filter(|at| self.mended_at[*at] <= self.step) {
                self.fleet.links[at] = Link::Open;
            }
            self.fleet.step();
            self.check();
        }
        self.settle();
        let fired = self.fired();
        assert!(!self.is_strict || fired.iter().collect::<BTreeSet<_>>().len() == fired.len(), "a slot fired twice");
        self.fleet
    }

    /// Once the faults stop, the reminder fires again, every waiter is served, and nothing stays held.
    fn settle(&mut self) {
        self.fleet.links = [Link::Open; 3];
        self.fleet.advance(1);
        self.fleet.boxes[0].act(Action::Resume { reminder: "job".to_owned() }).unwrap();
        let before = self.fired().len();
        self.finish_runs(40);
        assert!(self.fired().len() > before, "the reminder no longer fires");
        self.fleet.boxes[0].act(Action::Pause { reminder: "job".to_owned() }).unwrap();
        self.finish_runs(8);
        assert!(self.fleet.boxes.iter().all(|each| each.disk.runs.is_empty()), "a run still waits");
        assert!(!self.fleet.database.has_holds(), "something is still held");
    }

    fn finish_runs(&mut self, steps: u64) {
        for _ in 0..steps {
            for at in 0..NAMES.len() {
                self.started_runs(at).into_iter().for_each(|run| self.fleet.boxes[at].exit(run, 0));
            }
            self.fleet.step();
            self.check();
        }
    }
}

/// All that the database was asked in one seed, with the model's answers.
pub fn script(seed: u64) -> Vec<(Timestamp, Step)> {
    println!("seed {seed}");
    Simulation::new(seed).play().script
}

/// The cases that a script has reached.
pub fn cases(script: &[(Timestamp, Step)]) -> BTreeSet<String> {
    let cases = |(_, step): &(_, Step)| match step {
        Step::Sync { answer, .. } => (answer.revoked.iter().map(|revoked| format!("{:?}", revoked.cause)))
            .chain(answer.passed.iter().map(|passed| format!("{:?}", passed.why)))
            .chain(answer.blocked.iter().map(|_| "Blocked".to_owned()))
            .collect(),
        Step::FailOver => vec!["FailOver".to_owned()],
        Step::Forget(_) | Step::Replicate => Vec::new(),
    };
    script.iter().flat_map(cases).collect()
}

pub const CASES: [&str; 7] = ["Blocked", "Conflict", "FailOver", "Operator", "Skipped", "Taken", "Takeover"];

#[test]
fn every_fleet_is_safe_and_makes_progress() {
    let seeds = std::env::var("UNSTUCK_FLEET_SEEDS").map_or(DEFAULT_SEEDS, |seeds| seeds.parse().unwrap());
    let reached: BTreeSet<_> = (0..seeds).flat_map(|seed| cases(&script(seed))).collect();
    assert!(CASES.iter().all(|case| reached.contains(*case)), "the seeds reached only {reached:?}");
}
