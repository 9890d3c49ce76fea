//! Several engines that share a model of the fleet's database.

pub(crate) mod database;
mod rules;
pub(crate) mod simulation;

use super::harness::{Harness, START_TIME};
use crate::model::{Answer, Asks, Declared, FleetReport, Millis, Report, Timestamp};
use database::Database;

pub const NAMES: [&str; 3] = ["a", "b", "c"];
pub const SILENT_AFTER: Millis = Millis::secs(6);
const STEP: &str = "500ms";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Link {
    Open,
    Cut,
    LosesAnswers,
}

/// What the database was asked to do, so that the real one can be asked the same.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every step is a call")]
pub enum Step {
    Sync {
        name: &'static str,
        asks: Asks,
        answer: Answer,
    },
    Forget(&'static str),
    /// The replica catches up.
    Replicate,
    FailOver,
}

struct Fleet {
    boxes: [Harness; 3],
    links: [Link; 3],
    database: Database,
    replica: Database,
    script: Vec<(Timestamp, Step)>,
}

impl Fleet {
    fn new() -> Self {
        let database = Database::new(START_TIME.wall);
        let boxes = NAMES.map(|_| Harness::new());
        let mut fleet = Self { boxes, links: [Link::Open; 3], replica: database.clone(), database, script: Vec::new() };
        (0..NAMES.len()).for_each(|at| fleet.configure(at));
        fleet.replicate();
        fleet
    }

    fn now(&self) -> Timestamp {
        self.boxes[0].now.wall
    }

    fn configure(&mut self, at: usize) {
        let declared = Declared { box_name: Some(NAMES[at].parse().unwrap()), ..Declared::default() };
        self.boxes[at].step(|engine| engine.declare(declared));
    }

    fn restart(&mut self, at: usize) {
        self.boxes[at].restart();
        self.configure(at);
    }

    fn sync(&mut self, at: usize) {
        let mut report = FleetReport::Failed("no answer".to_owned());
        if self.links[at] != Link::Cut {
            let asks = self.boxes[at].engine.asks();
            let answer = self.database.sync(NAMES[at], &asks, self.now());
            self.script.push((self.now(), Step::Sync { name: NAMES[at], asks, answer: answer.clone() }));
            if self.links[at] == Link::Open {
                report = FleetReport::Answered(answer);
            }
        }
        self.boxes[at].report(Report::Fleet(report));
    }

    fn step(&mut self) {
        self.boxes.iter_mut().for_each(|each| each.advance(STEP));
        (0..NAMES.len()).for_each(|at| self.sync(at));
    }

    fn advance(&mut self, seconds: u64) {
        (0..2 * seconds).for_each(|_| self.step());
    }

    fn replicate(&mut self) {
        self.replica = self.database.clone();
        self.script.push((self.now(), Step::Replicate));
    }

    fn fail_over(&mut self) {
        self.database = self.replica.promoted(self.now());
        self.script.push((self.now(), Step::FailOver));
    }

    fn forget(&mut self, at: usize) {
        if self.database.forget(NAMES[at], self.now()) {
            self.script.push((self.now(), Step::Forget(NAMES[at])));
        }
    }
}
