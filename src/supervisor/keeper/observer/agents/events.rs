//! Applies an agent's events to its session, and to the state that all agents of the run share.

use super::conversation::Source;
use super::failures::Failures;
use super::processes::is_gone;
use super::session::Session;
use super::waits::Waits;
use crate::agent::{self, Cli, Delay, Event, Line, WaitEnd, WaitKind};
use crate::model::{Agent, Awake, GaveUp, Millis, Now, Repetition, RepetitionKind, Timestamp, Zone};
use crate::os;
use crate::supervisor::keeper::observer::lines::{bounded, shorten};

const MAX_WARNINGS: usize = 8;
const MAX_NEW_SESSIONS: usize = 64;

/// What a line is evidence of, from weakest to strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::supervisor::keeper::observer) enum EvidenceKind {
    Bookkeeping,
    /// The agent is alive but makes no progress: it retries, or starts again after a failure. The cause is already
    /// recorded.
    Alive,
    Heartbeat,
    /// Another turn has failed, and the model has not answered since the last one did.
    FailedAgain,
    /// Progress that can also follow the result.
    Progress,
    /// Progress that shows the agent has not finished.
    Work,
}

/// A result in the run's output.
pub(super) struct PrintedResult {
    pub cli: &'static dyn Cli,
    pub at: Now,
    pub ok: bool,
    /// Its agent had a task or a wake-up pending, and so will take another turn.
    pub is_interim: bool,
}

/// The state that all agents of a run share. Its strings are not sanitized yet.
#[derive(Default)]
pub(super) struct Shared {
    pub agent: Agent,
    pub waits: Waits,
    pub failures: Failures,
    pub warnings: Vec<String>,
    /// The run's `TZ`.
    zone: Option<String>,
    /// The summary of the latest stream line that had one, until the observer takes it.
    pub summary: Option<String>,
    pub new_result: Option<PrintedResult>,
    /// Pairs of session ids: a session that another one mentioned, and the one that mentioned it.
    pub new_sessions: Vec<(String, String)>,
    /// An agent has started since the last scan of processes.
    pub has_new_agent: bool,
    last_text: String,
    /// When the stream last had a line.
    printed_at: Timestamp,
}

/// Where and when a line was read.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub source: Source,
    pub subagent: &'a str,
    pub at: Now,
}

impl Shared {
    pub fn in_zone(zone: Option<String>) -> Self {
        Self { zone, ..Self::default() }
    }

    pub fn apply(&mut self, session: &mut Session, line: &Line, origin: Origin) -> EvidenceKind {
        if !line.events.is_empty() {
            session.last_seen_at = session.last_seen_at.max(origin.at.awake);
        }
        let kinds = line.events.iter().map(|event| self.apply_event(session, event, origin));
        kinds.max().unwrap_or(EvidenceKind::Bookkeeping)
    }

    fn apply_event(&mut self, session: &mut Session, event: &Event, origin: Origin) -> EvidenceKind {
        match origin.source {
            Source::Stream => session.spend.stream.add(event),
            Source::Transcript => session.spend.transcript.add(event),
        }
        let is_duplicate = origin.source == Source::Transcript && session.is_streamed && is_in_streams(event);
        let is_resent = match event {
            Event::Request => session.conversation(origin.subagent).request(origin.source),
            Event::TextDelta { timeout, .. } => {
                session.conversation(origin.subagent).record_delta(origin.at.awake) >= *timeout
            }
            _ => false,
        };
        if is_resent {
            return self.apply_event(session, &Event::resent(), origin);
        }
        let is_subagent_result = session.is_subagent && matches!(event, Event::Result { .. });
        // Transcripts are read with a delay, so a line must not overwrite newer state from the stream.
        let is_outdated = origin.source == Source::Transcript && origin.at.wall < self.printed_at;
        if origin.source == Source::Stream {
            self.printed_at = origin.at.wall;
        }
        if !is_duplicate && !session.is_guess && !is_subagent_result && !is_outdated {
            self.update_activity(event, origin.source);
        }
        let kind = self.classify(event, origin);
        if event.is_answer() {
            self.record_answer(session, origin);
        }
        if is_duplicate {
            return kind.min(EvidenceKind::Progress);
        }
        let is_authoritative = origin.source == Source::Stream || !session.is_streamed;
        if kind == EvidenceKind::Work && is_authoritative && origin.subagent.is_empty() {
            session.is_working = true;
            session.failure = None;
        }
        self.update_session(session, event, origin).unwrap_or(kind)
    }

    fn classify(&self, event: &Event, origin: Origin) -> EvidenceKind {
        let unless_failing = |kind| if self.failures.is_failing() { EvidenceKind::Alive } else { kind };
        match event {
            _ if event.is_answer() => EvidenceKind::Work,
            Event::Started { .. } | Event::Prompted => unless_failing(EvidenceKind::Work),
            Event::Request if origin.source == Source::Stream => unless_failing(EvidenceKind::Work),
            Event::Housekeeping | Event::Warning(_) => unless_failing(EvidenceKind::Progress),
            Event::TaskStarted { .. } | Event::TaskEnded { .. } | Event::Tasks(_) => EvidenceKind::Progress,
            Event::Ping | Event::ToolHeartbeat { .. } => EvidenceKind::Heartbeat,
            Event::Retry { .. } => EvidenceKind::Alive,
            _ => EvidenceKind::Bookkeeping,
        }
    }

    fn record_answer(&mut self, session: &mut Session, origin: Origin) {
        if session.is_pending() || origin.source == Source::Stream || !session.is_streamed {
            session.conversation(origin.subagent).answer(origin.source);
        }
        if session.is_guess {
            session.retry = None;
            return;
        }
        self.failures.answer(origin.at.wall);
        self.waits.end_usage_limit(origin.at);
        if !self.failures.is_failing() {
            session.retry = None;
            session.has_api_error = false;
            self.agent.retries = 0;
        }
    }

    /// Updates the session and the waits. Returns the kind of evidence if that depends on earlier events.
    fn update_session(&mut self, session: &mut Session, event: &Event, origin: Origin) -> Option<EvidenceKind> {
        let Origin { source, subagent, at } = origin;
        match event {
            Event::Started { .. } => self.start(session, at.awake),
            Event::Prompted if source == Source::Stream || !session.is_streamed => session.failure = None,
            Event::CallStarted { id, call } | Event::TranscriptCallStarted { id, call } => {
                let conversation = session.conversation(subagent);
                conversation.open(id, call);
                conversation.end_text();
            }
            Event::CallEnded { id, call, outcome } => {
                session.conversation(subagent).finish(id, call.as_ref(), outcome, at.awake);
                if outcome.is_error {
                    self.waits.end_call(&session.id, id, at.awake);
                }
            }
            Event::TranscriptCallEnded { id } => {
                session.conversation(subagent).close(id);
                self.waits.end_call(&session.id, id, at.awake);
            }
            Event::TaskStarted { id, what } => session.start_task(id, bounded(what)),
            Event::TaskEnded { id } => session.end_task(id),
            Event::Tasks(tasks) => session.set_tasks(tasks),
            Event::Retry { why, delay } => self.retry(session, why, *delay, at),
            Event::ApiError => session.has_api_error = true,
            Event::Result { .. } if !subagent.is_empty() => session.end_conversation(subagent),
            Event::Result { ok, text, .. } => return Some(self.result(session, *ok, text.as_deref(), origin)),
            Event::OtherSession(other) if self.new_sessions.len() < MAX_NEW_SESSIONS => {
                self.new_sessions.push(((*other).to_owned(), session.id.clone()));
            }
            _ if session.is_guess => {}
            Event::Denied { id, tool } => session.deny(source, id, bounded(tool)),
            Event::Wait { kind, id, end } => self.waits.start(*kind, &session.id, id, *end, at),
            Event::WakeUpCancelled => self.waits.end_session(&session.id, at.awake),
            Event::Warning(warning) => {
                let warning = shorten(warning);
                if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            _ => {}
        }
        None
    }

    /// A session starts again for each turn, and when another process resumes it.
    fn start(&mut self, session: &mut Session, at: Awake) {
        if !session.processes.is_empty() && session.processes.iter().all(is_gone) {
            self.end(session, at);
        }
        session.is_working = true;
        session.failure = None;
        self.has_new_agent = true;
        self.last_text.clear();
    }

    /// Ends a session whose process has exited.
    pub fn end(&mut self, session: &mut Session, at: Awake) {
        session.end(at);
        self.waits.end_session(&session.id, at);
    }

    fn retry(&mut self, session: &mut Session, why: &str, delay: Delay, now: Now) {
        let at = now.awake;
        let mut retry = Repetition {
            kind: RepetitionKind::ApiRetries,
            at,
            next_at: if let Delay::Of(delay) = delay { at + delay } else { Awake::NEVER },
            what: bounded(why).to_owned(),
        };
        // After a retry is announced, the transcript logs the resent request with less detail. Keep the earlier reason.
        match session.retry.take().filter(|_| why == Event::RESENT) {
            Some(earlier) if earlier.what != Event::RESENT => {
                retry.what = earlier.what;
                retry.next_at = if earlier.next_at == Awake::NEVER { at } else { earlier.next_at.max(at) };
            }
            _ if session.is_guess => {}
            _ => self.agent.retries = self.agent.retries.saturating_add(1),
        }
        session.retry = Some(retry);
        if !session.is_guess {
            self.failures.retry(now.wall);
        }
    }

    fn result(&mut self, session: &mut Session, ok: bool, text: Option<&str>, origin: Origin) -> EvidenceKind {
        let at = origin.at;
        session.end_turn();
        if session.is_guess || session.is_subagent {
            return EvidenceKind::Bookkeeping;
        }
        let text = text.map_or_else(|| self.last_text.clone(), |text| bounded(text).to_owned());
        let is_api_error = std::mem::take(&mut session.has_api_error) && !ok;
        session.failure = is_api_error.then(|| GaveUp { at: at.awake, error: shorten(&text) });
        if origin.source == Source::Stream {
            let is_interim = session.has_tasks() || self.waits.is_waiting_for(WaitKind::WakeUp, at.awake);
            self.new_result = Some(PrintedResult { cli: session.cli, at, ok, is_interim });
        }
        if let Some(tasks) = session.tasks_summary() {
            self.agent.activity = Some(format!("waiting for {tasks}"));
        }
        let has_failed_before = if ok {
            self.failures.answer(at.wall);
            self.waits.end_usage_limit(at);
            false
        } else {
            self.note_usage_limit(&text, at);
            self.failures.fail_turn(at.wall)
        };
        if at.wall >= self.printed_at {
            self.agent.result = Some(text).filter(|text| !text.is_empty());
            self.agent.is_error = Some(!ok);
        }
        self.agent.retries = 0;
        if has_failed_before { EvidenceKind::FailedAgain } else { EvidenceKind::Progress }
    }

    /// Starts a wait for the reset time in an error's text, unless the stream has already given a time, which is more
    /// exact.
    pub fn note_usage_limit(&mut self, error: &str, at: Now) {
        let zone = || self.zone.as_ref().and_then(|name| name.parse::<Zone>().ok()).unwrap_or_else(os::local_zone);
        if !self.waits.is_waiting_for(WaitKind::UsageLimit, at.awake)
            && let Some(reset) = agent::reset_time(error, at.wall, zone)
        {
            self.waits.start(WaitKind::UsageLimit, "", "", WaitEnd::At(reset), at);
        }
    }

    /// Updates the agent's activity and last text, which the session's row shows.
    fn update_activity(&mut self, event: &Event, source: Source) {
        let summary = event.summary().map(|mut summary| {
            summary.truncate(bounded(&summary).len());
            summary
        });
        let activity = match event {
            Event::Retry { why, .. } if why == Event::RESENT && self.agent.retries > 0 => return,
            Event::Thinking | Event::Prompted => Some("thinking".to_owned()),
            Event::CallEnded { outcome, .. } if !outcome.is_error => Some("thinking".to_owned()),
            Event::ToolHeartbeat { tool, seconds } => {
                let time = seconds.map(|seconds| format!(" for {}", Millis(seconds.saturating_mul(1000))));
                Some(format!("in {}{}", bounded(tool), time.unwrap_or_default()))
            }
            _ => summary.clone(),
        };
        match event {
            Event::Text(text) => bounded(text).clone_into(&mut self.last_text),
            Event::TextDelta { text, .. } if bounded(&self.last_text).len() == self.last_text.len() => {
                self.last_text.push_str(bounded(text));
            }
            Event::CallStarted { .. } => self.last_text.clear(),
            _ => {}
        }
        if matches!(event, Event::Started { .. } | Event::Prompted | Event::Text(_) | Event::CallStarted { .. }) {
            self.agent.result = None;
            self.agent.is_error = None;
        }
        if activity.is_some() {
            self.agent.activity = activity;
        }
        if source == Source::Stream && summary.is_some() {
            self.summary = summary;
        }
    }
}

/// Whether streams have this event too, so that in a streamed session's transcript it is a duplicate.
fn is_in_streams(event: &Event) -> bool {
    use Event::*;
    let is_sleep = matches!(event, Wait { kind: WaitKind::Sleep, .. });
    !is_sleep
        && !matches!(
            event,
            TranscriptCallStarted { .. }
                | TranscriptCallEnded { .. }
                | Denied { .. }
                | OtherSession(_)
                | Request
                | Retry { .. }
        )
}
