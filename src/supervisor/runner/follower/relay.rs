//! Passes the engine's commands to a keeper and its reports back, whatever else the follower is waiting for.

use std::collections::VecDeque;
use std::pin::{Pin, pin};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::stop::StopProgress;
use crate::model::{Awake, Evidence, Exit, Millis, Report, RunId, Span};
use crate::os;
use crate::supervisor::keeper::Folder;
use crate::supervisor::keeper::protocol::{Ending, KeeperMessage, Leader, Request};
use crate::supervisor::runner::link::Requests;
use crate::supervisor::runner::sleep_until;

const PROBE_TIMEOUT: Millis = Millis::secs(2);

#[derive(Debug)]
pub(in crate::supervisor::runner) enum Command {
    /// Report the run's current state again.
    ReportState,
    Probe {
        asked: Awake,
    },
    Stop {
        grace: Span,
    },
}

/// The runner has dropped this run's command channel.
pub(super) struct Cancelled;

pub(super) struct Relay {
    run: RunId,
    folder: Folder,
    commands: UnboundedReceiver<Command>,
    reports: UnboundedSender<Report>,
    keeper: Option<Requests>,
    /// When each unanswered probe was asked, oldest first.
    probes: VecDeque<Awake>,
    stop: Option<StopProgress>,
    leader: Option<Leader>,
    evidence: Option<Evidence>,
    survivors: Option<Vec<u32>>,
}

impl Relay {
    pub fn new(
        run: RunId,
        folder: Folder,
        commands: UnboundedReceiver<Command>,
        reports: UnboundedSender<Report>,
    ) -> Self {
        Self {
            run,
            folder,
            commands,
            reports,
            keeper: None,
            probes: VecDeque::new(),
            stop: None,
            leader: None,
            evidence: None,
            survivors: None,
        }
    }

    /// Awaits `work`, handling commands and deadlines meanwhile.
    pub async fn run_until<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Cancelled> {
        let mut work = pin!(work);
        loop {
            if let Some(done) = self.step(work.as_mut()).await? {
                return Ok(done);
            }
        }
    }

    /// Awaits `work`, or handles one command or deadline, whichever comes first.
    pub async fn step<T>(&mut self, work: Pin<&mut impl Future<Output = T>>) -> Result<Option<T>, Cancelled> {
        let probe_due = self.probes.front().map(|&asked| asked + PROBE_TIMEOUT);
        let due = probe_due.into_iter().chain(self.stop.as_ref().map(StopProgress::next_check)).min();
        // `biased`, so that an answer which has already arrived is read before its timeout fires.
        tokio::select! {
            biased;
            command = self.commands.recv() => self.handle_command(command.ok_or(Cancelled)?),
            done = work => return Ok(Some(done)),
            () = sleep_until(due.unwrap_or(Awake::NEVER)) => self.handle_deadlines(),
        }
        Ok(None)
    }

    fn handle_command(&mut self, command: Command) {
        match command {
            Command::ReportState => {
                self.report_started();
                if let Some(pids) = self.survivors.clone() {
                    self.unkillable(pids);
                }
                self.send_request(&Request::Probe);
            }
            Command::Probe { asked } => {
                self.probes.push_back(asked);
                self.send_request(&Request::Probe);
            }
            Command::Stop { grace } => {
                self.stop.get_or_insert_with(StopProgress::new).kill_by(os::awake() + grace);
                self.request_stop();
            }
        }
    }

    fn handle_deadlines(&mut self) {
        let now = os::awake();
        while self.probes.pop_front_if(|asked| *asked + PROBE_TIMEOUT <= now).is_some() {
            self.report(Report::NoAnswer { run: self.run });
            self.folder.wake_keeper();
        }
        if let Some(stop) = self.stop.as_mut().filter(|stop| stop.next_check() <= now) {
            if let Some(pids) = stop.escalate(&self.folder) {
                self.unkillable(pids);
            }
            self.request_stop();
        }
    }

    /// Sets or clears the connection. Any unanswered probe or stop is sent again on a new one.
    pub fn connect(&mut self, keeper: Option<Requests>) {
        self.keeper = keeper;
        if !self.probes.is_empty() {
            self.send_request(&Request::Probe);
        }
        self.request_stop();
    }

    fn send_request(&self, request: &Request) {
        if let Some(keeper) = &self.keeper {
            keeper.send(request);
        }
    }

    fn request_stop(&self) {
        if let Some(stop) = &self.stop {
            self.send_request(&Request::Stop { grace: stop.grace_left() });
        }
    }

    /// Reports a keeper's message to the engine. An ending is returned instead.
    pub fn handle_message(&mut self, message: KeeperMessage) -> Option<Ending> {
        match message {
            KeeperMessage::Started(leader) => {
                self.leader = Some(leader);
                self.report_started();
            }
            KeeperMessage::Evidence(evidence) => {
                self.probes.retain(|&asked| asked > evidence.as_of);
                self.evidence = Some(evidence.clone());
                self.report(Report::Evidence { run: self.run, evidence });
            }
            KeeperMessage::Stopping => self.stop.iter_mut().for_each(StopProgress::acknowledge),
            KeeperMessage::Unkillable(pids) => self.unkillable(pids),
            KeeperMessage::Ended(ending) => return Some(ending),
            KeeperMessage::Heard => {}
        }
        None
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    pub fn kill_at(&self) -> Awake {
        self.stop.as_ref().map_or(Awake::NEVER, StopProgress::kill_at)
    }

    pub fn unkillable(&mut self, pids: Vec<u32>) {
        self.survivors = Some(pids.clone());
        self.report(Report::Unkillable { run: self.run, pids });
    }

    /// An ending for a run whose keeper reported none, with the last known evidence.
    pub fn unseen(&self, exit: Exit) -> Ending {
        Ending { stopped: self.is_stopping(), evidence: self.evidence.clone(), ..Ending::unseen(exit) }
    }

    /// Reports the end, and again in answer to any command, until the runner drops the channel.
    pub async fn close(mut self, ending: Ending) {
        let stopped = ending.stopped || self.stop.as_ref().is_some_and(StopProgress::took_over);
        let gone = Ending { stopped, ..ending }.report(self.run);
        self.report(gone.clone());
        while self.commands.recv().await.is_some() {
            self.report(gone.clone());
        }
    }

    fn report_started(&self) {
        if let Some(Leader { process, at }) = self.leader.clone() {
            self.report(Report::Started { run: self.run, process, at });
        }
    }

    fn report(&self, report: Report) {
        // If the engine is gone, the next one gets the same information from the keeper.
        let _ = self.reports.send(report);
    }
}
