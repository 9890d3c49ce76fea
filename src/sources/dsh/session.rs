//! One session's state, rebuilt from the events in its log.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::schedule::Reminders;
use super::turn::Turn;
use crate::model::{Outcome, PastRun, Timestamp};
use crate::sources::support::strings::one_line;

/// Only format 0 was tested. Formats up to this one are assumed to have the same events.
pub(super) const NEWEST_FORMAT: u32 = 4;
const MAX_ENDED_TURNS: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Header {
    pub version: u32,
    id: Option<String>,
    pub cwd: Option<String>,
    parent_session: Option<String>,
    delegation_depth: u32,
    /// Events before this one were copied from the session that this one is a fork of.
    seed_length: u64,
    /// From format 2, a fork says only that it is one, and a marker follows the copied events. The marker clears this.
    is_seeded: bool,
}

#[derive(Deserialize)]
pub(super) struct Event<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    #[serde(alias = "seq0")]
    seq: Option<u64>,
    time: Option<i64>,
    /// The start time of a line that packs several streamed chunks.
    time0: Option<i64>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

impl Event<'_> {
    pub fn data(&self) -> Value {
        self.data.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// A failed call to the model, and the next attempt at it, bring a turn no further.
    fn is_progress(&self) -> bool {
        match &*self.kind {
            "assistant/chunk" => self.data()["chunk"]["type"] != "finish",
            kind => !matches!(
                kind,
                "llm/retry" | "llm/retry-started" | "assistant/attempt" | "request/header" | "request/context"
            ),
        }
    }

    pub fn at(&self) -> Option<Timestamp> {
        #[derive(Deserialize)]
        struct Packed {
            dt: Vec<i64>,
        }
        let last_chunk = || {
            let start = self.time0?;
            let packed = serde_json::from_str::<Packed>(self.data?.get()).ok()?;
            Some(packed.dt.into_iter().fold(start, i64::saturating_add))
        };
        self.time.or_else(last_chunk).map(Timestamp::from_unix_ms)
    }
}

pub(super) struct EndedTurn {
    pub number: u64,
    pub outcome: Outcome,
    started_at: Option<Timestamp>,
    pub ended_at: Timestamp,
    reason: String,
}

#[derive(Default)]
pub(super) struct Session {
    pub id: String,
    pub header: Header,
    pub title: Option<String>,
    /// The turn that has no end in the log.
    pub turn: Option<Turn>,
    /// Oldest first.
    pub ended: VecDeque<EndedTurn>,
    /// The number of the latest turn that began, even if that was in the session that this one is a fork of.
    pub last_turn: u64,
    pub written_at: Option<Timestamp>,
    pub progress_at: Option<Timestamp>,
    pub reminders: Reminders,
    pub bad_lines: usize,
}

impl Session {
    pub fn named(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// The session that waits for this one, if this one is a subagent.
    pub fn delegating_parent(&self) -> Option<&str> {
        self.header.parent_session.as_deref().filter(|_| self.header.delegation_depth > 0)
    }

    /// Turn numbers are unique only within a session, so a run id starts with a prefix of the session id.
    pub fn run_id(&self, turn: u64) -> String {
        format!("{:.8}/turn-{turn}", self.id.trim_start_matches("session-"))
    }

    pub fn apply_line(&mut self, text: &[u8]) {
        if self.header.version > NEWEST_FORMAT || text.is_empty() {
            return;
        }
        match serde_json::from_slice::<Event>(text) {
            Ok(event) if event.kind == "session" => match serde_json::from_slice::<Header>(text) {
                Ok(mut header) => {
                    self.id = header.id.take().unwrap_or_else(|| self.id.clone());
                    self.header = header;
                }
                Err(_) => self.bad_lines += 1,
            },
            Ok(event) => self.apply(&event),
            Err(_) => self.bad_lines += 1,
        }
    }

    fn apply(&mut self, event: &Event) {
        self.written_at = self.written_at.max(event.at());
        let at = self.written_at.unwrap_or_default();
        if event.is_progress() {
            self.progress_at = self.written_at;
        }
        let is_inherited = self.header.is_seeded || event.seq.is_some_and(|seq| seq < self.header.seed_length);
        match &*event.kind {
            "session/title" => self.title = event.data()["title"].as_str().map(one_line),
            "session/end-seed" if event.data()["inherited"] == true => self.end_seed(),
            "turn/start" => {
                self.last_turn = event.data()["turn"].as_u64().unwrap_or_default();
                self.turn = (!is_inherited).then(|| Turn { number: self.last_turn, started_at: at, ..Turn::default() });
            }
            _ if is_inherited => {}
            "schedule/change" => {
                self.bad_lines += usize::from(self.reminders.apply_change(&event.data(), at).is_none())
            }
            "turn/end" => self.end_turn(&event.data(), at),
            kind => {
                if let Some(turn) = &mut self.turn {
                    turn.apply(kind, at, || event.data());
                }
            }
        }
    }

    /// A fork of a fork has its ancestors' markers too, so each one drops all that came before it.
    fn end_seed(&mut self) {
        self.header.is_seeded = false;
        self.turn = None;
        self.ended.clear();
        self.reminders = Reminders::default();
    }

    fn end_turn(&mut self, data: &Value, ended_at: Timestamp) {
        let reason = data["reason"]["kind"].as_str().unwrap_or_default();
        let outcome = match reason {
            // It closes the parent's turn, which was open when the fork was made.
            "forked" => return,
            "completed" => Outcome::Succeeded,
            "aborted" => Outcome::Terminated,
            "interrupted" => Outcome::Lost,
            _ => Outcome::Failed,
        };
        let reason = one_line(data["reason"]["error"]["message"].as_str().unwrap_or(reason));
        self.reminders.end_turn(outcome, &reason);
        let number = data["turn"].as_u64().unwrap_or_default();
        let started_at = self.turn.take().map(|turn| turn.started_at);
        self.ended.push_back(EndedTurn { number, outcome, started_at, ended_at, reason });
        if self.ended.len() > MAX_ENDED_TURNS {
            self.ended.pop_front();
        }
    }

    pub fn past_runs(&self) -> Vec<PastRun> {
        let runs = self.ended.iter().rev().map(|turn| PastRun {
            id: self.run_id(turn.number),
            outcome: turn.outcome,
            exit_code: None,
            signal: None,
            started_at: turn.started_at,
            ended_at: Some(turn.ended_at),
            duration_ms: turn.started_at.map(|start| turn.ended_at.since(start)),
            reminder: None,
            why: (turn.outcome != Outcome::Succeeded).then(|| turn.reason.clone()),
            agent: None,
            next: None,
            warning: None,
            processes: Vec::new(),
        });
        runs.collect()
    }
}
