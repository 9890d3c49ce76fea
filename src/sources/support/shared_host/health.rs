//! Tells a host that has failed from one that is starting, busy or long out of use.

use crate::model::{Liveness, Millis, Outage, OutageKind, ProcessId, ProcessState, Timestamp};
use crate::os;

const START_TIME: Millis = Millis::secs(60);
/// A host that answered or wrote this recently may only be busy.
const BUSY_TIME: Millis = Millis::secs(30);
/// A host that has been gone for longer is one that nobody uses.
pub const OUT_OF_USE_AFTER: Millis = Millis::secs(2 * 24 * 60 * 60);
/// How much later than its recorded start a process may have started, and still be the recorded one.
const CLOCK_SLACK: Millis = Millis::secs(60);

/// Whether a host whose latest sign of life was at `alive_at` is still expected to run.
pub fn has_run_lately(alive_at: Option<Timestamp>, now: Timestamp) -> bool {
    alive_at.is_some_and(|at| now.since(at) <= OUT_OF_USE_AFTER)
}

/// The process that a record names by its pid and start time. A jump of the wall clock makes a process seem newer than
/// its record, so one whose command has `name` in it is always taken.
pub fn process_since(pid: u32, recorded_start: Option<Timestamp>, name: &str) -> Result<ProcessId, Liveness> {
    let process = os::identify(pid)?;
    let started_later =
        recorded_start.zip(os::started_at(&process)).is_some_and(|(then, start)| start > then + CLOCK_SLACK);
    let has_name = || os::inspect(pid).is_some_and(|info| info.argv.iter().take(2).any(|word| word.contains(name)));
    if started_later && !has_name() { Err(Liveness::Dead) } else { Ok(process) }
}

pub fn is_stopped(process: &ProcessId) -> bool {
    os::tree_usage(process).is_some_and(|tree| tree.first().is_some_and(|it| it.state == ProcessState::Stopped))
}

/// What is known of a host that took a connection, and did not answer in time.
pub struct Unanswered<'a> {
    pub process: Option<&'a ProcessId>,
    pub address: String,
    pub started_at: Option<Timestamp>,
    pub answered_at: Option<Timestamp>,
    /// When it last wrote to a log.
    pub wrote_at: Option<Timestamp>,
}

pub enum Diagnosis {
    /// It is starting, or answered a moment ago.
    Passing,
    /// It still writes its logs, so only its API is in trouble.
    Working,
    Wedged(Outage),
}

impl Unanswered<'_> {
    pub fn diagnose(&self, now: Timestamp) -> Diagnosis {
        let is_within = |at: Option<Timestamp>, limit| at.is_some_and(|at| now.since(at) < limit);
        let pid = self.process.map(|process| process.pid);
        let evidence = match self.process {
            Some(process) if is_stopped(process) => format!("a signal has stopped pid {}", process.pid),
            _ if is_within(self.started_at, START_TIME) || is_within(self.answered_at, BUSY_TIME) => {
                return Diagnosis::Passing;
            }
            _ if is_within(self.wrote_at, BUSY_TIME) => return Diagnosis::Working,
            _ => match self.wrote_at {
                Some(at) => format!("it has logged nothing since {at}"),
                None => "it has logged nothing".to_owned(),
            },
        };
        let detail = format!("{} takes connections and does not answer, and {evidence}", self.address);
        Diagnosis::Wedged(Outage { kind: OutageKind::Wedged, pid, detail })
    }
}
