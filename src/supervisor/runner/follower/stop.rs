//! Sees a stop through when the keeper does not take it up: first wakes the keeper, then does its work for it.

use crate::model::{Awake, Millis, Span};
use crate::os::{self, Signal};
use crate::supervisor::keeper::{Folder, Termination};

const WAKE_AFTER: Millis = Millis(100);
const TAKE_OVER_AFTER: Millis = Millis::secs(2);
/// By then a keeper with nothing left to keep is itself killed, and the run's exit code is lost with it.
const GIVE_UP_AFTER: Millis = Millis::secs(10);

pub(super) struct StopProgress {
    /// Since when the keeper has owed an answer, or from when it will.
    asked: Awake,
    kill_at: Awake,
    next_look: Awake,
    termination: Termination,
    took_over: bool,
}

impl StopProgress {
    pub fn new() -> Self {
        Self {
            asked: Awake::NEVER,
            kill_at: Awake::NEVER,
            next_look: Awake::NEVER,
            termination: Termination::new(),
            took_over: false,
        }
    }

    /// Each request has to be acknowledged anew.
    pub fn kill_by(&mut self, deadline: Awake) {
        if self.asked > os::awake() {
            self.asked = os::awake();
            self.next_look = self.asked + WAKE_AFTER;
        }
        self.kill_at = self.kill_at.min(deadline);
        self.termination.kill_by(deadline);
    }

    pub fn kill_at(&self) -> Awake {
        self.kill_at
    }

    pub fn grace_left(&self) -> Span {
        if self.kill_at == Awake::NEVER { Span::NEVER } else { Span::millis(self.kill_at.since(os::awake()).0) }
    }

    pub fn next_look(&self) -> Awake {
        self.next_look
    }

    /// Whether the command was signalled from here, which its keeper can't know.
    pub fn took_over(&self) -> bool {
        self.took_over
    }

    /// The keeper is at work on it. It could still be stopped midway, so it is asked again after the grace.
    pub fn acknowledge(&mut self) {
        self.asked = self.kill_at.max(os::awake()) + Millis::secs(1);
        self.next_look = self.asked;
    }

    /// Returns the pids that outlived KILL, once.
    pub fn escalate(&mut self, folder: &Folder) -> Option<Vec<u32>> {
        let now = os::awake();
        self.next_look = now + WAKE_AFTER + Millis(now.since(self.asked).0.min(4000) / 4);
        let record = folder.record().ok()??;
        let _ = os::signal(&record.keeper, Signal::Continue);
        if now.since(self.asked) < TAKE_OVER_AFTER {
            return None;
        }
        let mut tree = os::trees([&record.keeper]);
        tree.retain(|member| member.id != record.keeper);
        if tree.is_empty() {
            if now.since(self.asked) >= GIVE_UP_AFTER {
                let _ = os::signal(&record.keeper, Signal::Kill);
            }
            return None;
        }
        self.took_over |= record.leader.is_some_and(|leader| tree.iter().any(|member| member.id == leader.process));
        self.termination.signal_tree(&tree)
    }
}
