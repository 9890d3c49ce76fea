//! Tells a gateway that has failed from one that was stopped, is starting or is busy.

use std::time::Duration;

use super::probe::Probe;
use crate::model::{Liveness, Millis, Outage, OutageKind, ProcessId, ProcessState, Timestamp};
use crate::os;
use crate::sources::openclaw::state::State;
use crate::sources::support::shared_host::has_run_lately;

/// A gateway listens well before it has loaded, and answers nothing for much of that time.
const START_UP: Millis = Millis::secs(180);
/// No burst of work keeps a gateway from answering for this long.
const WEDGED_AFTER: Millis = Millis::secs(30);
const UNWRITTEN_FOR: Millis = Millis::secs(60);
/// The first read may be the only one, so it waits for the answer. Later ones leave the request open and go on.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LATER_WAIT: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Default)]
pub(crate) struct Health {
    pub outage: Option<Outage>,
    /// Since when the gateway has been able to work. Nothing is late or silent for the time before.
    pub working_since: Timestamp,
}

#[derive(Default)]
pub(crate) struct HealthCheck {
    watched: Option<Watched>,
    seen_alive_at: Option<Timestamp>,
    failed_at: Timestamp,
    last_outage: Option<Outage>,
}

/// What is known of one gateway process.
struct Watched {
    process: ProcessId,
    /// Set once the process is seen to listen on it. No other port is contacted.
    port: Option<u16>,
    probe: Probe,
    was_asked: bool,
    has_answered: bool,
}

impl HealthCheck {
    pub fn check(&mut self, state: &State, now: Timestamp) -> Health {
        let outage = match state.gateway.liveness {
            Liveness::Dead => self.down(state, now),
            Liveness::Unknown => None,
            Liveness::Alive if self.is_ending_while_wedged() => self.last_outage.clone(),
            Liveness::Alive => {
                self.seen_alive_at = Some(now);
                self.wedged(state, now)
            }
        };
        self.last_outage.clone_from(&outage);
        if outage.is_some() {
            self.failed_at = now;
        }
        Health { outage, working_since: self.failed_at.max(state.gateway.started_at.unwrap_or_default()) }
    }

    /// A process that is killed closes its port some time before it is gone, and must not look recovered meanwhile.
    fn is_ending_while_wedged(&self) -> bool {
        let was_wedged = self.last_outage.as_ref().is_some_and(|outage| outage.kind == OutageKind::Wedged);
        let has_closed = |watched: &Watched| {
            watched.port.is_some_and(|port| !os::listens_on(watched.process.pid, port))
                && os::liveness(&watched.process) != Liveness::Dead
        };
        was_wedged && self.watched.as_ref().is_some_and(has_closed)
    }

    fn down(&mut self, state: &State, now: Timestamp) -> Option<Outage> {
        self.watched = None;
        let remains = state.gateway.remains?;
        let last_seen = [remains.at, state.written_at, self.seen_alive_at].into_iter().flatten().max();
        let detail = match remains.pid {
            Some(pid) => format!("pid {pid} is gone, and left its {}", remains.what),
            None => format!("it stopped renewing its {}", remains.what),
        };
        has_run_lately(last_seen, now).then_some(Outage { kind: OutageKind::Down, pid: remains.pid, detail })
    }

    fn wedged(&mut self, state: &State, now: Timestamp) -> Option<Outage> {
        let pid = state.gateway.pid?;
        let process = os::identify(pid).ok()?;
        self.watched.take_if(|watched| watched.process != process);
        let watched = self.watched.get_or_insert_with(|| Watched::new(process));
        let usage = os::tree_usage(&watched.process).and_then(|tree| tree.into_iter().next());
        let detail = if usage.as_ref().is_some_and(|usage| usage.state == ProcessState::Stopped) {
            format!("pid {pid} is stopped by a signal")
        } else {
            let age = state.gateway.started_at.map(|start| now.since(start)).or(usage.map(|usage| usage.age));
            watched.unanswered(state, age.is_some_and(|age| age < START_UP), now)?
        };
        Some(Outage { kind: OutageKind::Wedged, pid: Some(pid), detail })
    }
}

impl Watched {
    fn new(process: ProcessId) -> Self {
        Self { process, port: None, probe: Probe::default(), was_asked: false, has_answered: false }
    }

    /// The evidence, if it has left `/healthz` unanswered for too long.
    fn unanswered(&mut self, state: &State, is_starting: bool, now: Timestamp) -> Option<String> {
        let pid = self.process.pid;
        if is_starting {
            return None;
        }
        self.port = self.port.or_else(|| Some(state.port()).filter(|port| os::listens_on(pid, *port)));
        let port = self.port?;
        let patience = if std::mem::replace(&mut self.was_asked, true) { LATER_WAIT } else { FIRST_WAIT };
        let Some(silence) = self.probe.silence(port, patience) else {
            self.has_answered = true;
            return None;
        };
        let unanswered = format!("pid {pid} has not answered on port {port} for {silence}");
        if silence >= WEDGED_AFTER {
            return Some(unanswered);
        }
        // Without an earlier answer to count from, its files must show that this is no short burst of work.
        let idle = state.written_at.map(|at| now.since(at)).filter(|idle| *idle >= UNWRITTEN_FOR && !self.has_answered);
        idle.map(|idle| format!("{unanswered}, and has written nothing for {idle}"))
    }
}
