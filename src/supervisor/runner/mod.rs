//! The engine's side of the keepers: starts them, follows them, and reports what becomes of each run.

mod env_file;
mod environment;
mod folder_state;
mod follower;
mod launch;
mod link;
mod logs;
mod offline;
mod sampling;
mod spawn;
mod sweep;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::HashMap;

pub(crate) use environment::own_environment;
pub(crate) use folder_state::unreleased_runs;
use follower::{Command, Follower};
pub(crate) use launch::{Job, check};
pub(crate) use logs::{read_log, tail};
pub(crate) use offline::{read_offline, stop_offline};
use sampling::{Measuring, Sampling};
pub(crate) use sampling::{Sampler, processes, sample_agent};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use watches::Watches;

use crate::model::{ProcessId, Report, RunId, SampleContext, Span};
use crate::os;
use crate::os::Home;
use crate::supervisor::keeper::Folder;

/// The methods never block, and need a Tokio runtime. Their results arrive as [`Report`]s. Dropping the runner leaves
/// every run running.
pub(crate) struct Runner {
    home: Home,
    reports: UnboundedSender<Report>,
    followers: HashMap<RunId, UnboundedSender<Command>>,
    sampling: Sampling,
    watches: Watches,
}

impl Runner {
    pub fn new(home: Home, reports: UnboundedSender<Report>) -> Self {
        os::raise_descriptor_limit();
        Self {
            sampling: Sampling::new(home.clone(), reports.clone()),
            home,
            watches: Watches::new(reports.clone()),
            reports,
            followers: HashMap::new(),
        }
    }

    /// Reports `Started`, `Evidence` as it changes, and `Gone`. A run starts at most once, whoever asks.
    pub fn start(&mut self, job: Job) {
        self.adopt(job.run, Some(job));
    }

    /// Reports the run's state: `Started` and fresh `Evidence`, or `Gone`. If no keeper ever claimed the run, the job
    /// `unstarted` is started; without a job, the run is reported as lost.
    pub fn adopt(&mut self, run: RunId, unstarted: Option<Job>) {
        if self.followers.contains_key(&run) {
            return self.send(run, Command::ReportState);
        }
        let (commands, inbox) = unbounded_channel();
        let follower = Follower::new(self.home.clone(), run, inbox, self.reports.clone());
        tokio::spawn(follower.follow(unstarted));
        self.followers.insert(run, commands);
    }

    /// Answered by `Evidence` as of now or later, by `NoAnswer`, or by `Gone`.
    pub fn probe(&mut self, run: RunId) {
        self.send(run, Command::Probe { asked: os::awake() });
    }

    /// Answered by `Tree` as of now or later.
    pub fn sample(&mut self, run: RunId, context: SampleContext) {
        self.sampling.sample(run, context);
    }

    /// Reports `Usage`, unless that was done a moment ago. The task ends once the report is sent.
    pub fn measure(&self, runs: impl FnOnce() -> Vec<RunId>) -> Option<Measuring> {
        self.sampling.measure(runs)
    }

    /// Sends TERM, and KILL after the grace. Reports `Gone` once the tree has exited, and `Unkillable` first if that
    /// takes long.
    pub fn stop(&mut self, run: RunId, grace: Span) {
        self.send(run, Command::Stop { grace });
    }

    fn send(&mut self, run: RunId, command: Command) {
        if !self.followers.contains_key(&run) {
            self.adopt(run, None);
        }
        // A follower lives for as long as this sender does.
        let _ = self.followers.get(&run).map(|follower| follower.send(command));
    }

    /// Removes everything except the run's log. Call it once the run's end is committed.
    pub fn release(&mut self, run: RunId) {
        self.followers.remove(&run);
        self.sampling.forget(run);
        let folder = Folder(self.home.run(run));
        drop(os::blocking(move || folder.release()));
    }

    /// Removes all that is left of runs that have ended.
    pub fn discard(&mut self, runs: Vec<RunId>) {
        for run in &runs {
            self.followers.remove(run);
        }
        let home = self.home.clone();
        drop(os::blocking(move || {
            for run in runs {
                match std::fs::remove_dir_all(home.run(run)) {
                    Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                        tracing::warn!(%run, %cause, "can't remove the run's folder");
                    }
                    _ => {}
                }
            }
        }));
    }

    /// Reports `ProcessDied` once the process is known to be dead.
    pub fn watch(&mut self, process: ProcessId) {
        self.watches.watch(process);
    }

    pub fn unwatch(&mut self, process: &ProcessId) {
        self.watches.unwatch(process);
    }

    /// Ends a process that is not a run, and its descendants. Its `ProcessDied` waits until they are gone too.
    pub fn stop_process(&mut self, process: ProcessId, grace: Span) {
        self.watches.stop(process, grace);
    }
}

/// Sleeps for ever if the deadline is `Awake::NEVER`.
pub(crate) async fn sleep_until(deadline: crate::model::Awake) {
    if deadline == crate::model::Awake::NEVER {
        return std::future::pending().await;
    }
    tokio::time::sleep(deadline.since(os::awake()).into()).await;
}
