//! Completes a stop that the keeper does not acknowledge: first sends the keeper CONT, then signals the run directly.

use crate::model::{Awake, Millis, Span};
use crate::os::{self, Signal};
use crate::supervisor::keeper::{Folder, Termination};

const WAKE_AFTER: Millis = Millis(100);
const TAKE_OVER_AFTER: Millis = Millis::secs(2);
/// After this long, a silent keeper whose run has no processes left is killed. The run's exit code is then lost.
const GIVE_UP_AFTER: Millis = Millis::secs(10);

pub(super) struct StopProgress {
    /// When the unanswered request was sent. After an acknowledgement, when the next one is due.
    asked: Awake,
    kill_at: Awake,
    next_check: Awake,
    termination: Termination,
    took_over: bool,
}

impl StopProgress {
    pub fn new() -> Self {
        Self {
            asked: Awake::NEVER,
            kill_at: Awake::NEVER,
            next_check: Awake::NEVER,
            termination: Termination::new(),
            took_over: false,
        }
    }

    /// Each request has to be acknowledged anew.
    pub fn kill_by(&mut self, deadline: Awake) {
        if self.asked > os::awake() {
            self.asked = os::awake();
            self.next_check = self.asked + WAKE_AFTER;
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

    pub fn next_check(&self) -> Awake {
        self.next_check
    }

    /// Whether the engine signalled the command directly. The keeper then does not know that it was stopped.
    pub fn took_over(&self) -> bool {
        self.took_over
    }

    /// Records the keeper's acknowledgement. The keeper could still freeze midway, so it is asked again after the
    /// grace.
    pub fn acknowledge(&mut self) {
        self.asked = self.kill_at.max(os::awake()) + Millis::secs(1);
        self.next_check = self.asked;
    }

    /// Wakes the keeper or takes over from it. Returns the pids that survived KILL, but only once.
    pub fn escalate(&mut self, folder: &Folder) -> Option<Vec<u32>> {
        let now = os::awake();
        self.next_check = now + WAKE_AFTER + Millis(now.since(self.asked).0.min(4000) / 4);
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
