//! OpenClaw, in both of its generations: sessions in JSON files, and sessions in SQLite.
//!
//! `state` reads its files, `analysis` turns them into rows, and `act` runs actions through its gateway.

mod act;
mod detail;
mod discover;
mod judge;
mod keys;
mod state;
#[cfg(test)]
mod tests;

pub(super) use discover::discover;

use super::support::system::System;
use super::{Source, SourceSpec};
use crate::model::{Action, Detail, Done, Preview, Result, Snapshot, Timestamp, Verb};
use crate::os;
use discover::Install;
use judge::Observation;

const SYSTEM: System = System {
    kind: "openclaw",
    marks: &["openclaw.json", "clawdbot.json", "agents", "state"],
    cannot: &[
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

    fn look_at(&mut self, now: Timestamp) -> Observation {
        Observation::of(self.reader.read(now), self.spec.stall, now)
    }

    fn look(&mut self) -> Observation {
        self.look_at(os::wall())
    }
}

impl Source for OpenClaw {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let observation = self.look_at(now);
        let cannot = act::cannot(&observation.state);
        observation.into_snapshot(&self.spec, &cannot)
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        act::preview(&self.look(), action)
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        act::perform(self, action)
    }

    fn detail(&mut self, session: &str) -> Result<Detail> {
        detail::of(&self.look(), session)
    }
}
