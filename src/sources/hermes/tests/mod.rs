//! Tests the Hermes adapter against homes that the tests write, and a recorded sample.

mod acting;
mod chats;
mod files;
mod fixture;
mod gateway;
mod jobs;
mod processes;

use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use self::fixture::Install;
use super::*;
use crate::model::{Millis, Outcome, ReminderRow, RunRow, SessionRow, SessionState, Span, StuckCause};
use crate::sources::testing::{assert_contains, read_and_assert_unchanged, server, spec};

struct Rig {
    install: Install,
    spec: SourceSpec,
    source: Box<dyn Source>,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let install = Install::new(&folder.path().join("home"));
        let spec = SourceSpec { data_dir: folder.path().join("ours"), ..spec("hermes", &install.home, None) };
        Self { install, source: open(spec.clone()), spec, _folder: folder }
    }

    fn with_stall(seconds: u64) -> Self {
        let mut rig = Self::new();
        rig.spec.stall = Some(Span::secs(seconds));
        rig.reopen();
        rig
    }

    /// From here on it reads as a new process would.
    fn reopen(&mut self) {
        self.source = open(self.spec.clone());
    }

    fn serve(&mut self) -> server::Server {
        let server = self.install.serve();
        self.spec.url = Some(server.url());
        self.reopen();
        server
    }

    fn read(&mut self) -> Snapshot {
        self.read_after(0)
    }

    /// The rows as they will be in that many minutes, if the gateway keeps beating and nothing else happens.
    fn read_after(&mut self, minutes: u64) -> Snapshot {
        self.install.beat_at(&later(minutes).to_string(), None);
        self.read_at(later(minutes))
    }

    fn read_at(&mut self, now: Timestamp) -> Snapshot {
        read_and_assert_unchanged(self.source.as_mut(), &self.install.home, now)
    }

    #[track_caller]
    fn await_rows(&mut self, wanted: impl Fn(&Snapshot) -> bool) -> Snapshot {
        let began = Instant::now();
        loop {
            let snapshot = self.read();
            if wanted(&snapshot) {
                return snapshot;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "{snapshot:#?}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

fn later(minutes: u64) -> Timestamp {
    os::wall() + Millis::secs(minutes * 60)
}

#[track_caller]
fn session<'a>(snapshot: &'a Snapshot, name: &str) -> &'a SessionRow {
    snapshot.sessions.iter().find(|row| row.name == name).unwrap_or_else(|| panic!("no {name} in {snapshot:#?}"))
}

#[track_caller]
fn run<'a>(snapshot: &'a Snapshot, name: &str) -> &'a RunRow {
    session(snapshot, name).run.as_deref().unwrap_or_else(|| panic!("{name} has no run in {snapshot:#?}"))
}

#[track_caller]
fn reminder<'a>(snapshot: &'a Snapshot, name: &str) -> &'a ReminderRow {
    snapshot.reminders.iter().find(|row| row.name == name).unwrap()
}

fn last_outcome(snapshot: &Snapshot, name: &str) -> Option<Outcome> {
    session(snapshot, name).last_run.as_ref().map(|last| last.outcome)
}

fn stuck(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.sessions.iter().filter(|row| row.state == SessionState::Stuck).map(|row| row.name.as_str()).collect()
}
