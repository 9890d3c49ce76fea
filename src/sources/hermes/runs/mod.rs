//! Finds the runs in flight, and judges each.

pub(super) mod chats;
mod commands;
pub(super) mod cron;
mod judge;
mod queue;
mod requests;

use self::commands::Children;
pub(super) use self::commands::Watches;
use self::judge::Signs;
use super::state::State;
use super::state::executions::Execution;
use super::state::jobs::Job;
use super::state::messages::Call;
use super::state::sessions::Session;
use crate::model::{ProcessId, ProcessRow, Span, Timestamp};
use crate::verdict::Limit;

/// Half of Hermes's own limit on a silent cron run, so that the run is flagged while it still blocks the others.
const DEFAULT_STALL: Span = Span::secs(5 * 60);

/// A chat's turn, or one run of a cron job.
pub(super) struct Run<'a> {
    pub id: String,
    /// The name of its row.
    pub row: String,
    pub cron: Option<Cron<'a>>,
    pub session: Option<&'a Session>,
    pub pid: Option<u32>,
    /// The process that it runs in, if that can be seen.
    pub host: Option<ProcessId>,
    pub started_at: Timestamp,
    pub step: Step,
    pub signs: Signs,
    /// The position of the run that it waits for.
    pub behind: Option<usize>,
    pub verdict: Option<Limit>,
    pub processes: Vec<ProcessRow>,
}

#[derive(Clone, Copy)]
pub(super) struct Cron<'a> {
    pub job_id: &'a str,
    /// `None` if the job was removed while it ran.
    pub job: Option<&'a Job>,
    pub execution: &'a Execution,
}

/// What a run is doing.
pub(super) enum Step {
    /// It sent the model a request of about `size` bytes, at `asked_at` or just after.
    Model {
        asked_at: Timestamp,
        size: u64,
    },
    Tools(Vec<Call>),
    /// Its job's script. `is_shared` if those processes may be another run's.
    Script {
        roots: Vec<ProcessId>,
        is_shared: bool,
    },
    /// It has neither a session nor a script yet.
    Starting,
    Unknown,
}

impl Run<'_> {
    /// Whether its agent has put a question to the chat.
    pub fn needs_person(&self) -> bool {
        matches!(&self.step, Step::Tools(calls) if calls.first().is_some_and(|call| call.tool == "clarify"))
    }

    /// What to call its job or its session in a sentence.
    pub fn label(&self) -> String {
        self.cron.and_then(|cron| cron.job).map_or_else(|| self.row.clone(), Job::label)
    }
}

pub(super) fn in_flight<'a>(state: &'a State, watches: &mut Watches) -> Vec<Run<'a>> {
    let stall = state.spec.stall.unwrap_or(DEFAULT_STALL);
    let mut children = Children::default();
    let mut runs = cron::runs(state, &mut children);
    runs.extend(chats::runs(state));
    requests::add_traffic(&mut runs, state.now);
    for run in &mut runs {
        watches.add_signs(run, &mut children, stall, state.now);
    }
    watches.sweep();
    chats::credit_delegated_work(state, &mut runs);
    queue::credit_past_waits(state, &mut runs);
    if state.gateway.outage.is_none() {
        for run in runs.iter_mut().filter(|run| !run.needs_person()) {
            run.verdict = run.signs.verdict(stall, state.now - state.gateway.lateness);
        }
    }
    // With no process on record, a turn that hangs can't be told from one whose terminal was closed.
    runs.retain(|run| run.pid.is_some() || run.signs.verdict(stall.min(DEFAULT_STALL), state.now).is_none());
    queue::link(&mut runs);
    runs
}
