//! Shows a found session as a row. Of its conversation, the row has only a title and the latest line.

use std::path::Path;

use super::finder::{Holder, Mode, Status};
use super::sessions::Session;
use super::turn::Turn;
use crate::model::{
    Agent, Evidence, LastRun, Millis, Now, Outcome, Presence, RunRow, SessionRow, SessionState, StuckCause, text,
};
use crate::os;
use crate::sources::SourceSpec;
use crate::sources::support::strings::one_line;
use crate::verdict::Limit;

const MAX_NAME_COLUMNS: usize = 60;
/// A session that may be open counts as working for this long after its transcript grew.
const RECENTLY_MOVED: Millis = Millis::secs(60);
/// A headless agent that is still there this long after an API error is not about to exit.
const EXIT_WINDOW: Millis = Millis::secs(5);

impl Session {
    pub fn row(&self, spec: &SourceSpec, now: Now) -> SessionRow {
        let mut row = SessionRow {
            source: spec.name.clone(),
            name: self.found.id.clone(),
            title: Some(self.title()),
            presence: Some(match (&self.found.holder, &self.status) {
                (Holder::Nobody, _) => Presence::Closed,
                (Holder::Unknown(_), _) => Presence::Unknown,
                (_, Some(Status::Background)) => Presence::Background,
                (Holder::Process(..), _) => Presence::Open,
            }),
            warning: self.warning(),
            ..SessionRow::default()
        };
        let evidence = self.current_evidence(now);
        let is_recent = |turn: &Turn| turn.end.is_none() && now.wall.since(turn.moved_at) < RECENTLY_MOVED;
        let seems_to_work = matches!(self.found.holder, Holder::Unknown(_)) && self.turn().is_some_and(is_recent);
        if !self.is_archived() && (self.is_in_turn() || evidence.gave_up.is_some() || seems_to_work) {
            let is_judged = self.is_working() || evidence.gave_up.is_some();
            let verdict = is_judged.then(|| self.judge.verdict(&evidence, self.resumed_at(now), spec.stall, now.awake));
            let verdict = verdict.flatten();
            row.state = if verdict.is_some() { SessionState::Stuck } else { SessionState::Live };
            row.reason = verdict.as_ref().and_then(Limit::reason);
            row.run = Some(Box::new(self.run_row(&evidence, verdict, now)));
        } else {
            row.state = if self.is_archived() { SessionState::Archived } else { SessionState::Cold };
            row.last_run = self.turn().and_then(|turn| self.last_run(turn));
            let result = self.turn().and_then(|turn| turn.last_line.clone());
            row.last_agent = Some(Box::new(Agent { result, ..self.agent() }));
        }
        row
    }

    /// An API error counts only while the session sits at its prompt after it.
    fn current_evidence(&self, now: Now) -> Evidence {
        let mut evidence = self.evidence(now);
        let is_at_prompt = |failed_at| match self.found.mode() {
            Some(Mode::Headless) => now.awake.since(failed_at) > EXIT_WINDOW,
            mode => mode.is_some() && !self.is_in_turn(),
        };
        let started_at = self.found.process().and_then(os::started_at);
        let is_of_this_process = self.turn().map(|turn| turn.moved_at) >= started_at;
        evidence.gave_up.take_if(|failure| !is_at_prompt(failure.at) || !is_of_this_process);
        evidence
    }

    pub fn is_archived(&self) -> bool {
        let moved_at = self.turn().map(|turn| turn.moved_at).unwrap_or_default();
        self.archived_at.is_some_and(|at| moved_at <= at)
    }

    /// The id by which an action names the latest turn. A session that is not saved is known only by its process.
    pub fn turn_id(&self) -> String {
        let by_process = || format!("p{}", self.found.process().map_or(0, |process| process.pid));
        self.turn().map_or_else(by_process, Turn::id)
    }

    pub fn folder_name(&self) -> Option<String> {
        Some(one_line(&Path::new(self.directory()?).file_name()?.to_string_lossy()))
    }

    /// As in `billing: fix the flaky test`.
    pub fn title(&self) -> String {
        let facts = self.history.as_ref().map(|history| &history.facts);
        let in_transcript = facts.and_then(|facts| facts.title.as_deref().or(facts.first_prompt.as_deref()));
        let name = self.found.name.as_deref().or(in_transcript).filter(|name| !name.is_empty());
        let name = text::fit(&one_line(name.unwrap_or("no prompt")), MAX_NAME_COLUMNS).into_owned();
        self.folder_name().map_or_else(|| name.clone(), |folder| format!("{folder}: {name}"))
    }

    fn warning(&self) -> Option<String> {
        let facts = self.history.as_ref().map(|history| &history.facts);
        // An open session may be in the middle of writing a line.
        let is_torn = self.found.holder == Holder::Nobody && facts.is_some_and(|facts| facts.is_cut_short);
        let doubt = match (&self.found.holder, &self.status) {
            (Holder::Unknown(why), _) => Some(format!("can't tell whether it is open: {why}")),
            (_, Some(Status::Unclear(what))) => Some(what.clone()),
            _ => None,
        };
        let damage = self.error.clone().or_else(|| facts?.problem.clone());
        let damage = damage.or_else(|| is_torn.then(|| "its transcript is cut short".to_owned()));
        doubt.into_iter().chain(damage).reduce(|doubt, damage| format!("{doubt}; {damage}")).as_deref().map(one_line)
    }

    pub fn agent(&self) -> Agent {
        let counted = || self.history.as_ref().map(|history| history.spend()).unwrap_or_default();
        let (tokens, cost_usd) = self.found.spend.map_or_else(counted, |(tokens, cost)| (Some(tokens), Some(cost)));
        Agent {
            kind: self.cli.name().to_owned(),
            conversation: Some(self.found.id.clone()),
            directory: self.directory().map(one_line),
            input_tokens: tokens.map(|tokens| tokens.input),
            output_tokens: tokens.map(|tokens| tokens.output),
            cost_usd,
            ..Agent::default()
        }
    }

    fn run_row(&self, evidence: &Evidence, verdict: Option<Limit>, now: Now) -> RunRow {
        let observed = evidence.agent.clone().unwrap_or_default();
        let timed_wait = evidence.timed_wait.as_ref().filter(|wait| wait.until > now.awake);
        let call = evidence.inside.as_ref().filter(|_| observed.tool.is_some());
        let note = match (&self.status, call) {
            (Some(Status::AsksPermission), Some(call)) => Some(format!("permission for {call}")),
            (Some(Status::AsksPermission), None) => Some("permission".to_owned()),
            (Some(Status::Asks(what)), call) => Some(call.unwrap_or(what).clone()),
            _ => None,
        };
        let waiting_for = note.as_ref().map(|_| "a person".to_owned());
        let cause = verdict.as_ref().and_then(|limit| limit.cause);
        let mut detail = verdict.as_ref().and_then(|limit| limit.detail.clone());
        if let (Some(StuckCause::GaveUp), Some(wait), Some(error)) = (cause, timed_wait, &mut detail) {
            // The time is at the end of a long message, where a narrow column would cut it off.
            *error = format!("resets in {}: {error}", wait.until.since(now.awake));
        }
        let quiet_since = evidence.alive_at.max(self.judge.tree.progress_at);
        RunRow {
            id: self.turn_id(),
            pid: self.found.process().map(|process| process.pid),
            age_ms: self.turn().map(|turn| now.wall.since(turn.started_at)),
            quiet_ms: Some(now.awake.since(quiet_since)),
            value_ms: verdict.as_ref().map(|limit| limit.value(now.awake)),
            limit_ms: verdict.as_ref().and_then(|limit| limit.allowed.finite()).filter(|limit| limit.0 > 0),
            cause,
            detail,
            waiting_until: timed_wait.map(|wait| wait.until_wall),
            waiting_for: waiting_for.or(timed_wait.map(|wait| wait.what.clone())),
            needs_person: note.is_some(),
            note,
            last_line: self.turn().and_then(|turn| turn.last_line.clone()),
            agent: Some(Agent {
                activity: self.activity(call, observed.activity),
                tool: observed.tool,
                retries: observed.retries,
                ..self.agent()
            }),
            ..RunRow::default()
        }
    }

    /// The call that it is in, with what the call's processes do once they have been sampled.
    fn activity(&self, call: Option<&String>, otherwise: Option<String>) -> Option<String> {
        let Some(call) = call else { return otherwise.or_else(|| Some("working".to_owned())) };
        let tree = &self.judge.tree;
        let busy = tree.activity.as_ref().filter(|activity| activity.at >= tree.as_of).map(|it| it.what.clone());
        let doing = busy.or_else(|| Some(format!("waiting for {}", tree.waits_for.as_ref()?)));
        Some(doing.filter(|_| tree.tool.is_some()).map_or_else(|| call.clone(), |doing| format!("{call} ({doing})")))
    }

    /// `None` if how the turn ended can't be told.
    fn last_run(&self, turn: &Turn) -> Option<LastRun> {
        let outcome = match (turn.end, &self.found.holder) {
            (Some(outcome), _) => outcome,
            (None, _) if turn.has_just_answered && !self.cli.records_end_of_turn() => Outcome::Succeeded,
            (None, Holder::Nobody) => Outcome::Lost,
            (None, _) => return None,
        };
        Some(LastRun { id: turn.id(), outcome, exit_code: None, ended_at: Some(turn.moved_at), warning: None })
    }
}
