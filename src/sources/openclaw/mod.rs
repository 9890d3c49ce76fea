//! OpenClaw, in both of its generations: sessions in JSON files, and sessions in SQLite.
//!
//! `state` reads its files, `watch` looks at its gateway's process, `analysis` turns both into rows, and `act` runs
//! actions through its gateway.

mod act;
mod analysis;
mod detail;
mod discover;
mod keys;
mod state;
#[cfg(test)]
mod tests;
mod watch;

pub(super) use discover::discover;

use std::time::{Duration, Instant};

use super::support::system::System;
use super::{Source, SourceSpec};
use crate::model::{Action, Detail, Done, Preview, Result, Snapshot, Timestamp, Verb};
use crate::os;
use analysis::Observation;
use discover::Install;

const FILES_STAY_CURRENT: Duration = Duration::from_millis(250);

const SYSTEM: System = System {
    kind: "openclaw",
    markers: &["openclaw.json", "clawdbot.json", "agents", "state"],
    unsupported: &[
        (
            &[Verb::Extend, Verb::SetLimits],
            "OpenClaw sets its own limits; change agents.defaults.timeoutSeconds in openclaw.json",
        ),
        (&[Verb::Delete], "its sessions are not deleted from here; use `openclaw gateway call sessions.delete`"),
    ],
};

struct OpenClaw {
    spec: SourceSpec,
    reader: state::Reader,
    health: watch::HealthCheck,
    judge: watch::Judge,
}

pub(super) fn open(spec: SourceSpec) -> Box<dyn Source> {
    Box::new(OpenClaw::new(spec, &|key| std::env::var(key).ok()))
}

impl OpenClaw {
    fn new(spec: SourceSpec, env: super::Env) -> Self {
        let reader = state::Reader::new(Install::at(&spec.path, env));
        Self { spec, reader, health: watch::HealthCheck::default(), judge: watch::Judge::default() }
    }

    fn observe_at(&mut self, now: Timestamp) -> Observation {
        let began = Instant::now();
        let mut state = self.reader.read(now);
        let asked = Instant::now();
        let health = self.health.check(&state, now);
        // Processes and connections are matched to the files by time, so all must be of one moment.
        if asked.elapsed() > FILES_STAY_CURRENT {
            state = self.reader.read(now);
        }
        let now = now + began.elapsed().into();
        let observation = Observation::of(state, health, self.spec.stall, now);
        let verdicts = self.judge.verdicts(&observation);
        observation.with_verdicts(verdicts)
    }

    fn observe(&mut self) -> Observation {
        self.observe_at(os::wall())
    }
}

impl Source for OpenClaw {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let observation = self.observe_at(now);
        let cannot = act::unavailable_actions(&observation);
        observation.into_snapshot(&self.spec, &cannot)
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        act::preview(&self.observe(), action)
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        act::perform(self, action)
    }

    fn detail(&mut self, session: &str) -> Result<Detail> {
        detail::of(&self.observe(), session)
    }
}
