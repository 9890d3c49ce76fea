//! Hermes Agent: its chats, cron jobs, claims and gateway, from its files and its processes.

mod act;
mod api;
mod detail;
mod discover;
mod rows;
mod runs;
mod state;
#[cfg(test)]
mod tests;

pub(super) use self::discover::discover;
use self::runs::{Run, Watches};
use self::state::{Reader, State};
use super::support::system::System;
use super::support::warnings::Warnings;
use super::{Source, SourceSpec};
use crate::model::{Action, Detail, Done, Preview, Result, Snapshot, Timestamp, Verb};
use crate::os;

const HERMES: System = System {
    kind: "hermes",
    markers: &["state.db", "cron/jobs.json", "gateway_state.json", "gateway.pid"],
    unsupported: &[
        (
            &[Verb::Unlock],
            "Hermes's claims lapse by themselves, and its other locks are in the gateway's memory: wait, or end the \
             run that holds the lock",
        ),
        (
            &[Verb::Archive, Verb::Unarchive],
            "Hermes's archive only hides a session and stops nothing: use its dashboard (`hermes serve`), or pause \
             the job",
        ),
        (&[Verb::Close], "Hermes's runs share one process: `hermes gateway restart` interrupts them all"),
        (
            &[Verb::Extend, Verb::SetLimits],
            "Hermes has its own limits, such as HERMES_CRON_TIMEOUT; this source's stall sets when a run is flagged",
        ),
        (&[Verb::Delete], "use `hermes sessions delete ID`, or `hermes cron remove ID` for a job"),
        (&[Verb::StopWatcher], "Hermes has no watchers"),
        (&[Verb::MarkSeen], "Hermes does not mark sessions as unseen"),
    ],
};

pub(super) fn open(spec: SourceSpec) -> Box<dyn Source> {
    Box::new(Hermes { spec, reader: Reader::default(), watches: Watches::default() })
}

struct Hermes {
    spec: SourceSpec,
    reader: Reader,
    watches: Watches,
}

impl Hermes {
    /// Reads the home, judges the runs in flight, and passes both to `then`.
    fn observe<T>(&mut self, now: Timestamp, then: impl FnOnce(&State, &[Run], Warnings) -> Result<T>) -> Result<T> {
        let mut warnings = Warnings::default();
        let state = self.reader.read(&self.spec, now, &mut warnings)?;
        then(&state, &runs::in_flight(&state, &mut self.watches), warnings)
    }

    fn observe_now<T>(&mut self, then: impl FnOnce(&State, &[Run]) -> Result<T>) -> Result<T> {
        self.observe(os::wall(), |state, runs, _| then(state, runs))
    }
}

impl Source for Hermes {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let snapshot = self.observe(now, |state, runs, warnings| Ok(rows::snapshot(state, runs, warnings)));
        snapshot.unwrap_or_else(|error| HERMES.snapshot(&self.spec, now, Err(error)))
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        Ok(self.observe_now(|state, runs| act::Plan::of(&action, state, runs))?.preview())
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        self.observe_now(|state, runs| act::Plan::of(&action, state, runs))?.carry_out(self)
    }

    fn detail(&mut self, session: &str) -> Result<Detail> {
        self.observe_now(|state, runs| detail::of(session, state, runs))
    }
}
