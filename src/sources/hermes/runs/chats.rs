//! The turns of chats. Hermes keeps no mark of a running turn, so each is inferred from its messages and the log.

use super::{Run, Signs, Step};
use crate::model::{LastRun, Millis, Outcome, Timestamp};
use crate::sources::hermes::state::State;
use crate::sources::hermes::state::log::{self, End};
use crate::sources::hermes::state::messages::{Latest, Next};
use crate::sources::hermes::state::sessions::{Session, Sessions};

/// How far apart the times of one event can be in the database and in the log.
const SLACK: Millis = Millis::secs(2);

pub enum Turn {
    Open { id: String, started_at: Timestamp },
    Ended(LastRun),
}

pub(super) fn runs<'a>(state: &'a State) -> Vec<Run<'a>> {
    let Some(sessions) = state.sessions.as_deref() else { return Vec::new() };
    let mut chats: Vec<_> = sessions.latest.keys().filter_map(|id| sessions.get(id)).collect();
    chats.retain(|session| !session.is_continued && sessions.job_of(session).is_none());
    chats.sort_by_key(|session| (session.started_at, &session.id));
    let run = |session: &'a Session| {
        let Turn::Open { id, started_at } = latest_turn(state, sessions, session)? else { return None };
        let gateway = Some(&state.gateway).filter(|_| is_in_gateway(state, sessions, session));
        let (step, signs) = step(state, sessions, session, started_at);
        Some(Run {
            id,
            row: sessions.row_name(session).to_owned(),
            cron: None,
            session: Some(session),
            pid: gateway.and_then(|gateway| Some(gateway.recorded?.pid)),
            host: gateway.and_then(|gateway| gateway.process.clone()),
            started_at,
            step,
            signs,
            behind: None,
            verdict: None,
            processes: Vec::new(),
        })
    };
    chats.into_iter().filter_map(run).collect()
}

/// `None` if it has had none, or none that is recent enough to have been read.
pub fn latest_turn(state: &State, sessions: &Sessions, session: &Session) -> Option<Turn> {
    let latest = sessions.latest.get(&session.id)?;
    let prompt_at = latest.prompt_at.unwrap_or(latest.at);
    let is_logged = state.log.covers(prompt_at);
    let mut logged = logged_turn(state, sessions, session);
    if !is_logged && logged.last_line_at + SLACK < prompt_at {
        logged = log::Turn::default();
    }
    let has_answered = matches!(latest.next, Next::Nothing);
    let (started_at, id) = match logged.start.clone() {
        Some(start) => start,
        // Hermes also files messages that start no turn, such as a copy of what a job sent to the chat.
        None if is_logged && !has_answered => return None,
        None => (prompt_at, log::turn_id(&session.id, &prompt_at.to_string())),
    };
    let end = |at, outcome| End { at, outcome, error: None };
    let answered = (has_answered && latest.at >= started_at).then(|| end(latest.at, Outcome::Succeeded));
    let error = logged.retry.map(|(_, error)| error);
    let replied = || Some(End { error, ..end(replied_at(state, session, latest, started_at)?, Outcome::Failed) });
    let reset = session.ended_at.filter(|at| *at >= started_at).map(|at| end(at, Outcome::Terminated));
    let gateway = &state.gateway;
    let is_cut_off = gateway.running == Some(false) || gateway.started_at > Some(latest.at.max(started_at) + SLACK);
    let lost = (is_cut_off && is_in_gateway(state, sessions, session)).then(|| end(latest.at, Outcome::Lost));
    Some(match logged.end.or(answered).or_else(replied).or(reset).or(lost) {
        Some(End { at, outcome, error }) => {
            Turn::Ended(LastRun { id, outcome, exit_code: None, ended_at: Some(at), warning: error })
        }
        None => Turn::Open { id, started_at },
    })
}

/// What the agent of a session is doing in a run that began at `started_at`.
pub(super) fn step(state: &State, sessions: &Sessions, session: &Session, started_at: Timestamp) -> (Step, Signs) {
    let latest = sessions.latest.get(&session.id);
    let logged = logged_turn(state, sessions, session);
    let progress_at = latest.map_or(started_at, |latest| latest.at).max(started_at).max(session.started_at);
    let step = match latest.map(|latest| &latest.next) {
        Some(Next::Tools(calls)) => Step::Tools(calls.clone()),
        Some(Next::Model { size }) => Step::Model { asked_at: progress_at.max(logged.last_line_at), size: *size },
        Some(Next::Nothing) | None => Step::Unknown,
    };
    (step, Signs { retry: logged.retry, ..Signs::since(progress_at) })
}

/// A run that has delegated its work is as alive as its subagents are.
pub(super) fn credit_delegated_work(state: &State, runs: &mut [Run]) {
    let Some(sessions) = state.sessions.as_deref() else { return };
    let ancestors = |run: &Run| -> Vec<String> {
        run.session.into_iter().flat_map(|it| sessions.ancestry(it).skip(1)).map(|it| it.id.clone()).collect()
    };
    let delegators: Vec<String> = runs.iter().flat_map(ancestors).collect();
    for run in runs.iter_mut().filter(|run| matches!(run.step, Step::Tools(_))) {
        // A subagent that hangs is flagged on its own row.
        if run.session.is_some_and(|session| delegators.contains(&session.id)) {
            run.signs.excused_until = state.now;
        }
    }
}

/// The latest turn in the log. One that outgrows its context goes on under the id of a new session.
fn logged_turn(state: &State, sessions: &Sessions, session: &Session) -> log::Turn {
    let mut whole = log::Turn::default();
    for part in sessions.lineage(session).filter_map(|part| state.log.turns.get(&part.id)) {
        if part.last_line_at > whole.last_line_at {
            whole = log::Turn { end: part.end.clone().or(whole.end), ..part.clone() };
        }
        whole.start = part.start.clone();
        if whole.start.is_some() {
            break;
        }
    }
    whole
}

/// When the gateway sent the chat its reply to this turn. Some failures end a turn with no other trace.
fn replied_at(state: &State, session: &Session, latest: &Latest, started_at: Timestamp) -> Option<Timestamp> {
    let replies = state.log.replies.get(&(session.platform.clone(), session.chat.clone()?))?;
    // A group can have several sessions, so the reply must also be to a message of the right time.
    let is_to_prompt = |taken_up_at: Timestamp| latest.prompt_at.is_some_and(|at| at <= taken_up_at + SLACK);
    let reply = replies.iter().find(|(taken_up_at, at)| {
        is_to_prompt(*taken_up_at) && *taken_up_at <= started_at && latest.at.max(started_at) <= *at + SLACK
    });
    reply.map(|(_, at)| *at).filter(|at| *at >= started_at)
}

/// Other sessions run in a process of their own, such as a terminal's.
fn is_in_gateway(state: &State, sessions: &Sessions, session: &Session) -> bool {
    let is_served = |it: &Session| it.key.is_some() || matches!(it.platform.as_str(), "api_server" | "cron");
    state.gateway.recorded.is_some() && sessions.ancestry(session).any(is_served)
}
