//! OpenClaw, in both of its generations: sessions in JSON files, and sessions in SQLite.
//!
//! `state` reads its files, `analysis` turns them into rows, and `act` runs actions through its gateway.

mod act;
mod analysis;
mod detail;
mod discover;
mod keys;
mod state;
#[cfg(test)]
mod tests;

pub(super) use discover::discover;

use super::support::system::System;
use super::{Source, SourceSpec};
use crate::model::{Action, Detail, Done, Preview, Result, Snapshot, Timestamp, Verb};
use crate::os;
use analysis::Observation;
use discover::Install;

const SYSTEM: System = System {
    kind: "openclaw",
    markers: &["openclaw.json", "clawdbot.json", "agents", "state"],
    unsupported: &[
        (&[Verb::Pause], "its jobs are not edited from here; use `openclaw cron disable ID`"),
        (&[Verb::Resume], "its jobs are not edited from here; use `openclaw cron enable ID`"),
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
}

pub(super) fn open(spec: SourceSpec) -> Box<dyn Source> {
    Box::new(OpenClaw::new(spec, &|key| std::env::var(key).ok()))
}

impl OpenClaw {
    fn new(spec: SourceSpec, env: super::Env) -> Self {
        Self { reader: state::Reader::new(Install::at(&spec.path, env)), spec }
    }

    fn observe_at(&mut self, now: Timestamp) -> Observation {
        Observation::of(self.reader.read(now), self.spec.stall, now)
    }

    fn observe(&mut self) -> Observation {
        self.observe_at(os::wall())
    }
}

impl Source for OpenClaw {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let observation = self.observe_at(now);
        let cannot = act::unavailable_actions(&observation.state);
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
