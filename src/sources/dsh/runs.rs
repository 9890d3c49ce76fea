//! Gathers the evidence about a running turn, and has it judged.

use super::host_status::HostStatus;
use super::logs::Log;
use super::rows::Observation;
use super::session::Session;
use crate::model::{RunRow, SessionRow, SessionState, Span};
use crate::os;
use crate::sources::support::shared_host::{self, Retry, Turns, Wait};

impl Observation<'_> {
    pub fn attach_run(&self, row: &mut SessionRow, id: String, log: &Log, turns: &mut Turns) {
        let session = &log.session;
        let run = RunRow { id, registered: true, ..RunRow::default() };
        let Some(turn) = &session.turn else {
            row.state = SessionState::Live;
            row.run = Some(Box::new(run));
            return;
        };
        let sessions = self.with_subagents(session);
        let in_flight = sessions.iter().filter(|member| self.run_of(member).is_some());
        let open_turns: Vec<_> = in_flight.filter_map(|member| member.turn.as_ref()).collect();
        let question = open_turns.iter().find_map(|turn| turn.open_questions.values().next());
        // The time in which its host was wedged is not the turn's silence.
        let progress_at = sessions.iter().filter_map(|member| member.progress_at).max().max(self.recovered_at);
        let run = RunRow {
            age_ms: Some(self.now.since(turn.started_at)),
            quiet_ms: progress_at.map(|at| self.now.since(at)),
            waiting_for: question.map(|_| "a person".to_owned()),
            needs_person: question.is_some(),
            note: question.cloned(),
            last_line: turn.last_line.clone(),
            ..run
        };
        let wait = match open_turns.iter().rev().find_map(|turn| turn.calls.last()) {
            Some((_, call)) => Wait::Tool(call),
            None if turn.is_compacting => Wait::UnloggedReply,
            None if !turn.awaits_model || open_turns.len() > 1 => Wait::Unknown,
            None if self.logs_each_piece(log) => Wait::LoggedReply,
            None => Wait::UnloggedReply,
        };
        let retry = turn.retry.as_ref().map(|it| Retry {
            ago: self.now.since(it.at),
            delay: it.delay,
            error: it.error.clone(),
        });
        let owns_child = |pid| {
            os::environment_variable(pid, "DSH_SESSION_ID").is_some_and(|id| sessions.iter().any(|it| it.id == id))
        };
        let turn = shared_host::Turn { wait, retry, host: &|| self.process.find(), owns_child: &owns_child };
        // No turn can move while its host does not.
        let stall = if matches!(self.host_status, HostStatus::Silent { .. }) { Span::NEVER } else { self.stall };
        turns.attach(row, run, &turn, stall);
    }

    /// Later formats log a reply only once it is whole.
    fn logs_each_piece(&self, log: &Log) -> bool {
        let is_first = matches!(self.host_status, HostStatus::Answering(list) if list.first_generation);
        is_first && log.session.header.version == 0 && log.error.is_none() && !log.is_torn
    }

    /// A session writes nothing while it waits for its subagents, so their work counts as its own.
    fn with_subagents<'s>(&'s self, session: &'s Session) -> Vec<&'s Session> {
        let mut sessions = vec![session];
        let mut next = 0;
        while let Some(&member) = sessions.get(next) {
            for Log { session: other, .. } in self.logs.iter() {
                if other.delegating_parent() == Some(&member.id) && sessions.iter().all(|known| known.id != other.id) {
                    sessions.push(other);
                }
            }
            next += 1;
        }
        sessions
    }
}
