//! Simulated operators, who act on rows that may be out of date.

use super::world::{World, defaults};
use super::{EXTENSION, MAX_HOLD};
use crate::engine::Awaited;
use crate::engine::tests::harness::{launch, reminder, session};
use crate::model::{
    Action, Declared, LimitsPatch, Overlap, ReminderPatch, ReminderSpec, RunId, Schedule, SessionSpec, Span, Token,
    UnlockMode, WhenCold,
};

pub const SESSIONS: [&str; 5] = ["lead", "Daily Report", "日报", "team:nightly", "spare"];
const REMINDERS: [&str; 4] = ["Daily Report", "日报", "team:nightly", "nudge"];
pub const LOCKS: [&str; 2] = ["feed.db", "repo"];

impl World {
    pub fn random_limits(&mut self) -> LimitsPatch {
        let locks = LOCKS.into_iter().filter(|_| self.rng.one_in(3)).map(str::to_owned).collect();
        LimitsPatch {
            locks: Some(locks),
            max_hold: self.rng.one_in(2).then_some(MAX_HOLD),
            auto_kill: self.rng.one_in(4).then_some(Span::NEVER),
            retries: Some(self.rng.choose(&[0, 0, 2])),
            ..LimitsPatch::default()
        }
    }

    fn random_schedule(&mut self) -> Schedule {
        match self.rng.below(8) {
            0 => Schedule::At(self.machine.now.wall + self.rng.up_to(60)),
            // Intervals differ, since of two reminders with the same one,
            // the second could always find the session busy.
            _ => Schedule::Every(Span::millis(8000 + self.rng.below(30_000))),
        }
    }

    fn random_reminder(&mut self, name: &str) -> ReminderSpec {
        let target = self.rng.one_in(2).then(|| self.rng.choose(&SESSIONS).to_owned());
        let message = self.rng.one_in(3).then(|| "look".to_owned());
        ReminderSpec {
            schedule: self.random_schedule(),
            session: target,
            launch: message.is_none().then(launch),
            message,
            limits: self.random_limits(),
            overlap: Some(self.rng.choose(&[Overlap::Skip, Overlap::Queue, Overlap::Replace])),
            when_cold: self.rng.one_in(6).then_some(WhenCold::Hold),
            wake_budget: self.rng.one_in(12).then_some(2),
            ..reminder(name, "1m")
        }
    }

    pub fn run(&mut self) {
        let spec = SessionSpec { limits: self.random_limits(), ..session(self.rng.choose(&SESSIONS)) };
        self.submit(|engine| engine.start_run(spec));
    }

    pub fn remind(&mut self) {
        let name = self.rng.choose(&REMINDERS);
        let spec = self.random_reminder(name);
        self.submit(|engine| engine.add_reminder(spec));
    }

    pub fn reconfigure(&mut self) {
        let reminder = self.rng.choose(&REMINDERS);
        let session = self.rng.choose(&SESSIONS);
        let other = self.rng.choose(&SESSIONS);
        match self.rng.below(6) {
            0 => drop(self.submit(|engine| engine.remove_reminder(reminder))),
            1 => drop(self.submit(|engine| engine.rename(session, other.parse()?))),
            2 => {
                let patch = ReminderPatch { schedule: Some(self.random_schedule()), ..ReminderPatch::default() };
                self.submit(|engine| engine.edit_reminder(reminder, patch));
            }
            3 => {
                let before = self.machine.now.wall;
                self.submit(|engine| Ok(engine.prune_sessions(before)));
            }
            _ => {
                let reminders = Vec::from_iter((!self.rng.one_in(4)).then(|| self.random_reminder("declared")));
                let declared = Declared { defaults: defaults(), reminders, ..Declared::default() };
                self.submit(|engine| Ok(engine.declare(declared)));
            }
        }
    }

    pub fn act(&mut self) {
        let session = self.rng.choose(&SESSIONS).to_owned();
        let reminder = self.rng.choose(&REMINDERS).to_owned();
        let stored = self.disk.sessions.values().find(|stored| stored.name.as_str() == session);
        let current = stored.and_then(|stored| stored.run).unwrap_or(RunId::NONE);
        let expected = if self.rng.one_in(4) { RunId(current.0.saturating_sub(1)) } else { current };
        let run = Some(expected.to_string());
        let action = match self.rng.below(12) {
            0 | 1 => Action::Kill { session, run },
            2 => Action::Archive { session, run },
            3 | 4 => Action::Unarchive { session },
            5 | 6 => Action::Retry { session, run },
            7 => Action::Fire { reminder, run: None },
            8 if self.rng.one_in(2) => Action::Pause { reminder },
            8 => Action::Resume { reminder },
            9 => Action::Extend { session, run, by: EXTENSION },
            10 => Action::Delete { session },
            _ => Action::StopWatcher { session, pid: None },
        };
        self.trace(|| format!("{action:?}"));
        match self.submit(|engine| engine.act(&action)).and_then(|acted| acted.awaited) {
            Some(Awaited::Ended(run)) => {
                assert_eq!(run, expected, "a kill landed on the replacement");
                self.audit.runs_to_end.insert(run);
            }
            Some(Awaited::Retired(run)) => assert_eq!(run, expected, "an archive landed on the replacement"),
            _ => {}
        }
    }

    pub fn unlock(&mut self) {
        let Some((current, lease)) = self.rng.pick(&self.disk.leases) else { return };
        let lock = lease.lock.to_string();
        let holder = lease.holder.clone();
        let expected = Token(current.0 - u64::from(self.rng.one_in(4)));
        let mode = self.rng.choose(&[UnlockMode::IfDead, UnlockMode::Force, UnlockMode::Revoke]);
        let is_current = expected == *current;
        let action = Action::Unlock { lock, lease: Some(expected.to_string()), mode };
        self.trace(|| format!("{action:?}"));
        if self.submit(|engine| engine.act(&action)).is_some() && is_current {
            match (mode, holder.run) {
                (UnlockMode::IfDead, _) => {}
                (UnlockMode::Force, Some(run)) => drop(self.audit.runs_to_end.insert(run)),
                (UnlockMode::Force, None) => self.audit.processes_to_end.extend(holder.process),
                (UnlockMode::Revoke, _) => drop(self.audit.released_tokens.insert(expected)),
            }
        }
    }
}
