//! Adds what the host's processes and connections show to what a turn's log says, and asks the judge of our own runs.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::{
    Activity, Awake, Evidence, Millis, ProcessId, Repetition, RepetitionKind, RunRow, SampleContext, SessionRow,
    SessionState, Span, TreeEvidence,
};
use crate::os;
use crate::supervisor::runner::{Sampler, sample_agent};
use crate::verdict::{LifeSigns, Sample, stall_limit};

const MAX_SAMPLE_INTERVAL: Millis = Millis::secs(15);
/// The time between the two samples of a first look, which has no earlier one to compare with.
const FIRST_LOOK: Duration = Duration::from_millis(250);
/// No sample is begun once one read has spent this long on them.
const SAMPLING_BUDGET: Millis = Millis::secs(2);
/// Traffic may be another session's, and a busy tool may be spinning. They spare a turn for this long past its limit.
const BENEFIT_OF_DOUBT: Span = Span::secs(60 * 60);
/// Traffic this soon after a retry is that request and its error.
const RETRY_TRAFFIC: Millis = Millis::secs(2);

/// What a turn's log says that it is waiting for.
#[derive(Clone, Copy)]
pub enum Wait<'a> {
    /// A call, as in `bash: make test`.
    Tool(&'a str),
    /// A reply that is logged piece by piece, so that a silent log proves that none is arriving.
    LoggedReply,
    /// A reply that is logged only once it is whole.
    UnloggedReply,
    Unknown,
}

/// The latest retry of a call to the model.
#[derive(Clone)]
pub struct Retry {
    pub ago: Millis,
    pub delay: Millis,
    pub error: String,
}

pub struct Turn<'a> {
    pub wait: Wait<'a>,
    pub retry: Option<Retry>,
    /// Finds the process that hosts it.
    pub host: &'a dyn Fn() -> Option<ProcessId>,
    /// Whether a child of the host, by its pid, works for this turn.
    pub owns_child: &'a dyn Fn(u32) -> bool,
}

/// What has been seen of each quiet turn, by its session and run.
#[derive(Default)]
pub struct Turns {
    watches: HashMap<(String, String), Watch>,
    spent: Millis,
}

#[derive(Default)]
struct Watch {
    sampler: Sampler,
    sampled_at: Option<Awake>,
    progress_at: Option<Awake>,
    activity: Option<Activity>,
    used: bool,
}

impl Turns {
    /// Sets the session's run and state. `run.quiet_ms` is the time since the log showed progress. It blocks.
    pub fn attach(&mut self, row: &mut SessionRow, mut run: RunRow, turn: &Turn, stall: Span) {
        row.state = SessionState::Live;
        if let Wait::Tool(call) = turn.wait {
            run.note = run.note.or_else(|| Some(call.to_owned()));
        }
        if let Some((quiet, limit)) = run.quiet_ms.zip(stall.finite()).filter(|_| !run.needs_person) {
            let watch = self.watches.entry((row.name.clone(), run.id.clone())).or_default();
            watch.used = true;
            if quiet.0 >= limit.0 / 2 && self.spent < SAMPLING_BUDGET {
                let began = os::awake();
                watch.observe(turn, quiet, limit);
                self.spent += os::awake().since(began);
            }
            watch.judge(row, &mut run, turn, quiet, stall);
        }
        row.run = Some(Box::new(run));
    }

    /// Forgets the turns that are over. Call it after each read of the source.
    pub fn sweep(&mut self) {
        self.spent = Millis(0);
        self.watches.retain(|_, watch| std::mem::take(&mut watch.used));
    }
}

impl Watch {
    fn observe(&mut self, turn: &Turn, quiet: Millis, limit: Millis) {
        let interval = Millis(limit.0 / 4).min(MAX_SAMPLE_INTERVAL);
        if self.sampled_at.is_some_and(|at| os::awake().since(at) < interval) {
            return;
        }
        let is_first = self.sampled_at.replace(os::awake()).is_none();
        match turn.wait {
            Wait::Tool(_) => {
                if self.observe_tool(turn, is_first) && is_first && quiet >= limit {
                    std::thread::sleep(FIRST_LOOK);
                    self.observe_tool(turn, false);
                }
            }
            Wait::UnloggedReply => self.note(traffic(turn)),
            Wait::LoggedReply | Wait::Unknown => {}
        }
    }

    /// Returns whether the turn has any process.
    fn observe_tool(&mut self, turn: &Turn, is_first: bool) -> bool {
        let now = os::now();
        let Some(mut sample) = (turn.host)().and_then(|host| sample_agent(&host, turn.owns_child)) else {
            return false;
        };
        // What the host itself does may be for any session.
        sample.processes.drain(..sample.processes.len().min(1));
        let has_processes = !sample.processes.is_empty();
        self.note(latest_command(&sample, is_first));
        let tree = self.sampler.add(Some(sample), SampleContext { is_in_tool: true, ..SampleContext::default() }, now);
        self.progress_at = self.progress_at.max(Some(tree.progress_at).filter(|at| *at > Awake(0)));
        self.note(tree.activity);
        has_processes
    }

    fn note(&mut self, activity: Option<Activity>) {
        self.activity = self.activity.take().into_iter().chain(activity).max_by_key(|activity| activity.at);
    }

    fn judge(&self, row: &mut SessionRow, run: &mut RunRow, turn: &Turn, logged_quiet: Millis, stall: Span) {
        let ago = |at: Awake| os::awake().since(at);
        let mut quiet = self.progress_at.map_or(logged_quiet, |at| ago(at).min(logged_quiet));
        if let Some(activity) = self.activity.as_ref().filter(|_| Span::millis(quiet.0) < stall + BENEFIT_OF_DOUBT) {
            quiet = quiet.min(ago(activity.at));
        }
        // The judge's time zero is the latest progress, which may be from before this box started.
        let now = Awake(0) + quiet;
        let before_now = |ago: Millis| quiet.0.checked_sub(ago.0).map(Awake);
        let retry = |retry: &Retry| {
            let at = before_now(retry.ago)?;
            let what = retry.error.clone();
            Some(Repetition { kind: RepetitionKind::ApiRetries, at, next_at: at + retry.delay, what })
        };
        let evidence = Evidence {
            inside: if let Wait::Tool(call) = turn.wait { Some(call.to_owned()) } else { None },
            repetition: turn.retry.as_ref().and_then(retry),
            ..Evidence::default()
        };
        let tree = TreeEvidence {
            // Only an observed turn can be `idle`, and so be ended unattended.
            observed_since: matches!(turn.wait, Wait::LoggedReply).then_some(Awake(0)),
            activity: self.activity.clone().and_then(|it| Some(Activity { at: before_now(ago(it.at))?, ..it })),
            ..TreeEvidence::unreadable(now)
        };
        let signs = LifeSigns { evidence: &evidence, tree: Some(&tree), resumed_at: Awake(0) };
        let limit = stall_limit(&signs, stall, Span::NEVER, now);
        run.quiet_ms = Some(quiet);
        if limit.has_flagged(now) {
            row.state = SessionState::Stuck;
            row.reason = limit.reason();
            run.value_ms = Some(limit.value(now));
            run.limit_ms = limit.allowed.finite();
            run.cause = limit.cause;
            run.detail = limit.detail;
        }
    }
}

/// The start of the newest process. Unlike a rate, it shows in a single sample. A `sleep` counts only at the first
/// look, which can't see what a script did between two of them.
fn latest_command(sample: &Sample, is_first: bool) -> Option<Activity> {
    let commands =
        sample.processes.iter().map(|(process, _)| &process.usage).filter(|usage| is_first || usage.name != "sleep");
    let newest = commands.min_by_key(|usage| usage.age)?;
    Some(Activity { at: Awake(sample.at.0.saturating_sub(newest.age.0)), what: "it is running commands".to_owned() })
}

/// The latest bytes on a connection that the host opened. The kernel dates them, so one sample is enough.
fn traffic(turn: &Turn) -> Option<Activity> {
    let host = (turn.host)()?;
    let sample = sample_agent(&host, |_| false)?;
    let accepted = os::accepted_sockets(host.pid);
    let opened = sample.processes.first()?.0.connections.iter().filter(|it| !accepted.contains(&it.inode));
    let (idle, peer) = opened.filter_map(|it| Some((it.idle?, &it.peer))).min()?;
    let is_of_retry = turn.retry.as_ref().is_some_and(|retry| idle + retry.delay + RETRY_TRAFFIC > retry.ago);
    let at = Awake(sample.at.0.saturating_sub(idle.0));
    (!is_of_retry).then(|| Activity { at, what: format!("traffic with {peer}") })
}
