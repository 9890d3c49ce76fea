//! One session's state, rebuilt from the events in its log.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::schedule::Reminders;
use super::transcript;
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

pub(super) struct Turn {
    pub number: u64,
    pub started_at: Timestamp,
    /// Approvals and questions that a person has not answered, by id.
    pub open_questions: BTreeMap<String, String>,
    pub last_line: Option<String>,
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
    pub written_at: Option<Timestamp>,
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
        match &*event.kind {
            "session/title" => self.title = event.data()["title"].as_str().map(one_line),
            _ if event.seq.is_some_and(|seq| seq < self.header.seed_length) => {}
            "schedule/change" => {
                self.bad_lines += usize::from(self.reminders.apply_change(&event.data(), at).is_none())
            }
            "turn/start" => {
                let number = event.data()["turn"].as_u64().unwrap_or_default();
                self.turn = Some(Turn { number, started_at: at, open_questions: BTreeMap::new(), last_line: None });
            }
            "turn/end" => self.end_turn(&event.data(), at),
            "approval/asked" | "approval/decided" | "tool/call" | "tool/result" | "assistant/message" => {
                self.turn.iter_mut().for_each(|turn| turn.apply(&event.kind, &event.data()));
            }
            _ => {}
        }
    }

    fn end_turn(&mut self, data: &Value, ended_at: Timestamp) {
        let reason = data["reason"]["kind"].as_str().unwrap_or_default();
        self.ended.push_back(EndedTurn {
            number: data["turn"].as_u64().unwrap_or_default(),
            outcome: match reason {
                "completed" => Outcome::Succeeded,
                "aborted" => Outcome::Terminated,
                "interrupted" => Outcome::Lost,
                _ => Outcome::Failed,
            },
            started_at: self.turn.take().map(|turn| turn.started_at),
            ended_at,
            reason: one_line(data["reason"]["error"]["message"].as_str().unwrap_or(reason)),
        });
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

impl Turn {
    fn apply(&mut self, kind: &str, data: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match kind {
            "approval/asked" => {
                self.open_questions.insert(text(&data["id"]), one_line(&format!("approve {}", text(&data["toolName"]))))
            }
            "approval/decided" => self.open_questions.remove(&text(&data["id"])),
            "tool/call" if data["name"] == "ask_user_question" => {
                self.open_questions.insert(text(&data["callId"]), "answer a question".to_owned())
            }
            "tool/result" => self.open_questions.remove(&text(&data["message"]["source"]["callId"])),
            _ => None,
        };
        self.last_line = transcript::describe_event(kind, data).or(self.last_line.take());
    }
}
