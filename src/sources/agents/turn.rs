//! One turn of a session: from a prompt until the agent stops.

use crate::agent::{Cli, Event, Line};
use crate::model::{Awake, Evidence, Now, Outcome, Timestamp};
use crate::sources::support::strings::one_line;
use crate::supervisor::keeper::TurnObserver;

pub(super) struct Turn {
    pub started_at: Timestamp,
    /// The time of its latest prompt, answer or result. A retry is none of these.
    pub moved_at: Timestamp,
    pub end: Option<Outcome>,
    /// The latest thing that the agent said or did. It is never the prompt.
    pub last_line: Option<String>,
    /// Its latest event is text from the model.
    pub has_just_answered: bool,
    /// Whether its start was read. If not, `started_at` is the time of the first line that was.
    pub has_prompt: bool,
    observer: TurnObserver,
}

/// The moment on the awake clock of a time in the past.
pub(super) fn moment_of(time: Timestamp, now: Now) -> Now {
    Now { awake: Awake(now.awake.0.saturating_sub(now.wall.since(time).0)), wall: time }
}

impl Turn {
    /// Applies a line to the latest turn, or begins the next turn with it.
    pub fn advance(latest: &mut Option<Self>, cli: &'static dyn Cli, line: &Line, now: Now) {
        let Some(written_at) = line.written_at.or(latest.as_ref().map(|turn| turn.moved_at)) else { return };
        let has = |wanted: fn(&Event) -> bool| line.events.iter().any(wanted);
        let is_own = line.subagent.is_none();
        let has_prompt = is_own && has(|event| matches!(event, Event::Prompt(_)));
        // An agent also wakes by itself, as when a background task ends.
        let has_woken = match latest {
            Some(turn) => turn.end.is_some() && written_at > turn.moved_at && has(|event| event.is_answer()),
            None => has(|event| event.is_answer() || matches!(event, Event::Result { .. })),
        };
        if has_prompt || (is_own && has_woken) {
            *latest = Some(Self {
                started_at: written_at,
                moved_at: written_at,
                end: None,
                last_line: None,
                has_just_answered: false,
                has_prompt: has_prompt || latest.as_ref().is_some_and(|earlier| earlier.has_prompt),
                observer: TurnObserver::begin(cli, moment_of(written_at, now)),
            });
        }
        // A subagent in the background outlives the turn that started it.
        let belongs = |turn: &&mut Self| if is_own { turn.end.is_none() } else { written_at >= turn.started_at };
        if let Some(turn) = latest.as_mut().filter(belongs) {
            turn.apply(line, moment_of(written_at.max(turn.moved_at), now));
        }
    }

    fn apply(&mut self, line: &Line, at: Now) {
        self.observer.apply(line, at);
        for event in &line.events {
            let is_result = matches!(event, Event::Result { .. });
            if event.is_answer() || is_result || *event == Event::Prompted {
                self.moved_at = at.wall;
                self.has_just_answered = matches!(event, Event::Text(_));
            }
            match event {
                Event::Result { ok: true, .. } if line.subagent.is_none() => self.end = Some(Outcome::Succeeded),
                _ if *event == Event::interrupted() && line.subagent.is_none() => self.end = Some(Outcome::Terminated),
                Event::Result { text, .. } if line.subagent.is_none() => {
                    self.end = Some(Outcome::Failed);
                    self.last_line = text.as_deref().map(one_line);
                }
                _ if event.is_answer() => {
                    self.last_line = event.summary().as_deref().map(one_line).or(self.last_line.take());
                }
                _ => {}
            }
        }
    }

    /// It is the same for every reader of the transcript, so one process can act on what another one saw.
    pub fn id(&self) -> String {
        format!("t{:08x}", self.started_at.unix_ms() as u32)
    }

    pub fn evidence(&self, as_of: Awake) -> Evidence {
        self.observer.evidence(as_of)
    }

    /// The tool of the call that has no result yet.
    pub fn open_tool(&self) -> Option<String> {
        self.evidence(Awake(0)).agent?.tool
    }
}
