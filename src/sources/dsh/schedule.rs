//! Reminders. The first generation logs them as `schedule/change` events, and the second stores them as tasks.

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Outcome, Schedule, Slot, SlotResult, Span, Timestamp};
use crate::sources::support::strings::one_line;

const RECENT_SLOTS: usize = 24;

/// A reminder that has yet to fire, or to fire again.
pub(super) struct Pending {
    pub id: String,
    pub prompt: Option<String>,
    kind: String,
    every: Option<Span>,
    pub due: Timestamp,
    pub fired: u64,
    pub missed: u64,
    pub recent: Vec<Slot>,
    /// It has fired, and the turn that it started has not ended.
    is_running: bool,
    pub failure_streak: u64,
    pub last_error: Option<String>,
}

impl Pending {
    fn from_record(record: &Value) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Record {
            #[serde(default)]
            id: String,
            kind: String,
            title: Option<String>,
            prompt: Option<String>,
            every_seconds: Option<u64>,
            scheduled_at: Timestamp,
        }
        let Record { id, kind, title, prompt, every_seconds, scheduled_at: due } = Record::deserialize(record).ok()?;
        let prompt = title.or(prompt).as_deref().map(one_line);
        let every = every_seconds.map(Span::secs);
        Some(Self {
            id,
            prompt,
            kind,
            every,
            due,
            fired: 0,
            missed: 0,
            recent: Vec::new(),
            is_running: false,
            failure_streak: 0,
            last_error: None,
        })
    }

    pub fn schedule(&self) -> String {
        match (self.every, self.kind.as_str()) {
            (Some(every), _) => Schedule::Every(every).to_string(),
            (None, "after" | "at") => Schedule::At(self.due).to_string(),
            (None, kind) => one_line(kind),
        }
    }

    /// Records one fire for all the slots up to `at`. The earlier slots count as missed.
    fn record_fire(&mut self, every: Span, at: Timestamp) {
        let schedule = Schedule::Every(every);
        let passed = schedule.passed(self.due, at);
        if passed.count > 1 {
            let at = passed.latest - every.finite().unwrap_or_default();
            self.recent.push(Slot { at, result: SlotResult::Missed, count: passed.count - 1 });
        }
        self.recent.push(Slot { at: passed.latest, result: SlotResult::Succeeded, count: 1 });
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_SLOTS));
        self.fired += 1;
        self.is_running = true;
        self.missed = self.missed.saturating_add(passed.count - 1);
        self.due = schedule.after(passed.latest).unwrap_or(passed.latest);
    }
}

#[derive(Default)]
pub(super) struct Reminders {
    pub pending: Vec<Pending>,
    pub dispatched: u64,
}

impl Reminders {
    /// Reminders fire only in an idle session, so the next turn to end is theirs.
    pub fn end_turn(&mut self, outcome: Outcome, reason: &str) {
        for pending in self.pending.iter_mut().filter(|pending| pending.is_running) {
            pending.is_running = false;
            match outcome {
                Outcome::Succeeded => (pending.failure_streak, pending.last_error) = (0, None),
                Outcome::Failed => {
                    pending.failure_streak += 1;
                    pending.last_error = Some(reason.to_owned());
                    pending.recent.last_mut().into_iter().for_each(|slot| slot.result = SlotResult::Failed);
                }
                // Somebody cancelled it, or stopped the host.
                _ => {}
            }
        }
    }

    /// Applies a `schedule/change` event. `None` if it is not understood.
    pub fn apply_change(&mut self, data: &Value, at: Timestamp) -> Option<()> {
        let index = self.pending.iter().position(|pending| data["id"] == pending.id);
        match ((data["version"] == 1).then_some(data["operation"].as_str()?)?, index) {
            ("create", _) => self.pending.push(Pending::from_record(&data["schedule"])?),
            ("dispatch", Some(index)) => {
                self.dispatched += 1;
                let accepted = data["acceptedAt"].as_str().and_then(|time| time.parse().ok());
                match self.pending[index].every {
                    Some(every) => self.pending[index].record_fire(every, accepted.unwrap_or(at)),
                    None => drop(self.pending.remove(index)),
                }
            }
            ("delete", Some(index)) => drop(self.pending.remove(index)),
            ("dispatch" | "delete", None) => {}
            _ => return None,
        }
        Some(())
    }
}

/// A reminder of the second generation, which its host fires even in a cold session.
pub(super) struct Task {
    pub pending: Pending,
    pub session: Option<String>,
    pub paused: bool,
}

impl Task {
    pub fn has_ended(task: &Value) -> bool {
        task["status"] == "inactive" || task["status"] == "ended"
    }

    pub fn from_stored(id: &str, task: &Value) -> Option<Self> {
        Some(Self {
            pending: Pending { id: id.to_owned(), ..Pending::from_record(&task["record"])? },
            session: task["sessionId"].as_str().or(task["target"]["sessionId"].as_str()).map(str::to_owned),
            paused: task["status"] == "paused",
        })
    }
}
