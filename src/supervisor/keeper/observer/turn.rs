//! Gives the evidence of a turn that no keeper looks after, by the same rules, from the lines of its transcript.

use super::Observer;
use crate::agent::{Cli, Event, Line};
use crate::model::{Awake, Evidence, Launch, Now};

pub(crate) struct TurnObserver {
    cli: &'static dyn Cli,
    observer: Observer,
}

impl TurnObserver {
    pub fn begin(cli: &'static dyn Cli, at: Now) -> Self {
        let observer = Observer { evidence: Evidence::starting_at(at.awake), ..Observer::new(&Launch::default(), &[]) };
        let mut turn = Self { cli, observer };
        turn.apply(&Line { events: vec![Event::Prompted], ..Line::default() }, at);
        turn
    }

    pub fn apply(&mut self, line: &Line, at: Now) {
        let kind = self.observer.agents.apply_recorded(self.cli, line, at);
        self.observer.record(kind, at.awake);
    }

    pub fn evidence(&self, as_of: Awake) -> Evidence {
        Evidence { gave_up: self.observer.agents.failure().cloned(), ..self.observer.build_evidence(as_of) }
    }
}
