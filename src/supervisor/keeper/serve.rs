//! The keeper's loop. Each round reads all that is waiting, acts, and sleeps until there is more.

use super::folder::{Folder, Lock};
use super::log::Log;
use super::observer::Observer;
use super::peers::Peers;
use super::protocol::{Ending, KeeperMessage, Leader, Request, RunMessage};
use super::{Termination, leftovers};
use crate::model::{Awake, Exit, Leftovers, Millis, ProcessId, Span};
use crate::os::{self, Output, Poll, Reaper};

const PUSH_INTERVAL: Millis = Millis(250);
const FILE_POLL_INTERVAL: Millis = Millis::secs(1);
const RECORD_RETRY_INTERVAL: Millis = Millis::secs(1);

/// The run's processes, and where their output goes.
pub(super) struct Run {
    pub keeper: ProcessId,
    pub leader: Leader,
    pub term_grace: Span,
    pub leftovers: Leftovers,
    pub is_resumable: bool,
    pub reaper: Reaper,
    /// `None` once every writer has closed it, which says nothing of whether they have exited.
    pub output: Option<Output>,
    pub log: Log,
}

pub(super) struct Keeper {
    folder: Folder,
    _lock: Lock,
    peers: Peers,
    run: Run,
    observer: Observer,
    termination: Option<Termination>,
    /// The pids that were still alive long after KILL.
    survivors: Option<Vec<u32>>,
    stopped: bool,
    exited_at: Option<Awake>,
    /// When processes that outlived the command are ended, if they have not finished.
    end_leftovers_at: Option<Awake>,
    /// A warning that names the leftover processes which had to be terminated.
    leftovers_warning: Option<String>,
    /// A probe is pending. The next round answers it, so that the evidence is newer than the probe.
    probe_pending: bool,
    /// Set to the time of the last progress when a probe finds none newer. The watched files are then polled until
    /// there is more.
    stalled_at: Option<Awake>,
    was_looping: bool,
    changed: bool,
    next_push: Awake,
}

impl Keeper {
    pub fn new(folder: Folder, lock: Lock, peers: Peers, run: Run, observer: Observer) -> Self {
        Self {
            folder,
            _lock: lock,
            peers,
            run,
            observer,
            termination: None,
            survivors: None,
            stopped: false,
            exited_at: None,
            end_leftovers_at: None,
            leftovers_warning: None,
            probe_pending: false,
            stalled_at: None,
            was_looping: false,
            changed: false,
            next_push: Awake(0),
        }
    }

    pub fn serve(mut self) {
        while self.round() {
            self.sleep();
        }
        self.observer.scan_agents(os::awake());
        let mut evidence = self.observer.evidence(os::awake());
        evidence.warnings.extend(self.leftovers_warning.take());
        let ending = Ending {
            exit: self.run.reaper.exit().cloned().unwrap_or_else(|| Exit::Lost("its exit was not seen".into())),
            stopped: self.stopped,
            boot: os::boot(),
            at: self.exited_at,
            evidence: Some(evidence),
        };
        self.record(ending);
        if let Run { leftovers: Leftovers::Keep, reaper, output: Some(output), .. } = self.into_run() {
            leftovers::drain(reaper, output);
        }
    }

    /// Drops the lock, the socket and everything else that shows that the run has a keeper.
    fn into_run(self) -> Run {
        self.run
    }

    /// Returns whether the run goes on.
    fn round(&mut self) -> bool {
        let began = os::awake();
        let is_probed = std::mem::take(&mut self.probe_pending);
        // The order matters: output that was written before a request or an exit must be read before that is handled.
        let requests = self.peers.receive();
        let has_processes = self.run.reaper.reap();
        self.read_output();
        for (peer, request) in requests {
            self.handle_request(peer, request);
        }
        self.handle_exit();
        let goes_on = has_processes && !self.keeps_leftovers();
        if goes_on {
            if self.end_leftovers_at.is_some_and(|at| at <= os::awake()) {
                self.terminate(self.run.term_grace);
            }
            self.signal_tree();
            self.push_evidence(began, is_probed);
        }
        self.peers.drop_closed();
        goes_on
    }

    /// Acts once, when the command is first seen to have exited.
    fn handle_exit(&mut self) {
        let Some(exit) = self.run.reaper.exit().filter(|_| self.exited_at.is_none()) else { return };
        let now = os::awake();
        self.exited_at = Some(now);
        self.end_leftovers_at = Some(now + leftovers::time_to_finish(exit, self.run.term_grace));
        self.observer.finalize_result(false);
        if self.termination.is_some() {
            self.terminate(self.run.term_grace);
        }
    }

    /// Whether the command has exited by itself and its leftover processes are to keep running. A stop always ends
    /// them.
    fn keeps_leftovers(&self) -> bool {
        self.run.leftovers == Leftovers::Keep && self.exited_at.is_some() && self.termination.is_none()
    }

    fn push_evidence(&mut self, as_of: Awake, is_probed: bool) {
        if let Some(stalled_at) = self.stalled_at {
            self.observer.check_watch_files();
            if self.observer.progress_at() > stalled_at {
                self.stalled_at = None;
                self.changed = true;
            }
        }
        if is_probed {
            self.observer.scan_agents(as_of);
        } else if self.observer.next_poll().is_some_and(|at| at <= as_of) {
            self.changed |= self.observer.poll(as_of);
        }
        // A tool-call loop costs money with every call, so its start and its end are reported at once.
        if std::mem::replace(&mut self.was_looping, self.observer.is_looping()) != self.was_looping {
            self.changed = true;
            self.next_push = Awake(0);
        }
        self.changed |= self.peers.any_has_caught_up();
        if is_probed || (self.changed && as_of >= self.next_push) {
            let before = self.observer.progress_at();
            self.peers.announce(&KeeperMessage::Evidence(self.observer.evidence(as_of)));
            self.changed = false;
            self.next_push = as_of + PUSH_INTERVAL;
            if is_probed && self.observer.has_watch_files() && self.observer.progress_at() == before {
                self.stalled_at = Some(before);
            }
        }
    }

    fn read_output(&mut self) {
        match self.run.output.as_mut().and_then(Output::take) {
            Some(bytes) if bytes.is_empty() => {}
            Some(bytes) => {
                self.run.log.append(&bytes);
                self.observer.output(&bytes, os::awake());
                self.changed = true;
            }
            None => self.run.output = None,
        }
    }

    fn handle_request(&mut self, peer: usize, request: Request) {
        match request {
            Request::Follow => {
                self.peers.answer(peer, &KeeperMessage::Started(self.run.leader.clone()));
                if let Some(pids) = self.survivors.clone() {
                    self.peers.answer(peer, &KeeperMessage::Unkillable(pids));
                }
                self.probe_pending = true;
            }
            Request::Probe => self.probe_pending = true,
            Request::Stop { grace } => {
                self.stopped |= self.run.reaper.exit().is_none();
                self.terminate(grace);
                self.peers.answer(peer, &KeeperMessage::Stopping);
            }
            Request::Say(message) => {
                if !matches!(message, RunMessage::Beat(_)) {
                    self.next_push = Awake(0);
                }
                self.observer.handle_message(message, os::awake());
                self.changed = true;
                self.peers.answer(peer, &KeeperMessage::Heard);
            }
        }
    }

    fn terminate(&mut self, grace: Span) {
        let has_exited = self.run.reaper.exit().is_some();
        self.observer.finalize_result(!has_exited);
        self.end_leftovers_at = None;
        if has_exited && self.termination.is_none() {
            self.leftovers_warning = leftovers::warning(&os::trees([&self.run.keeper]));
        }
        let new = || Termination::keeping_turns(self.run.is_resumable);
        self.termination.get_or_insert_with(new).kill_by(os::awake() + grace);
    }

    fn signal_tree(&mut self) {
        let Some(termination) = self.termination.as_mut().filter(|it| it.next_check() <= os::awake()) else { return };
        if let Some(pids) = termination.signal_tree(&os::trees([&self.run.keeper])) {
            self.peers.announce(&KeeperMessage::Unkillable(pids.clone()));
            self.survivors = Some(pids);
        }
    }

    fn sleep(&self) {
        let mut poll = Poll::default();
        poll.readable(&self.run.reaper);
        if let Some(output) = &self.run.output {
            poll.readable(output);
        }
        self.peers.register(&mut poll);
        let deadlines = [
            self.probe_pending.then_some(Awake(0)),
            self.changed.then_some(self.next_push),
            self.stalled_at.map(|_| os::awake() + FILE_POLL_INTERVAL),
            self.observer.next_poll(),
            self.end_leftovers_at,
            self.termination.as_ref().map(Termination::next_check),
        ];
        let deadline = deadlines.into_iter().flatten().min();
        if deadline.is_none() {
            os::return_free_memory();
        }
        poll.wait(deadline.unwrap_or(Awake::NEVER));
    }

    /// Saves and announces the ending. While it can't be saved, the keeper stays and sends it to any peer that asks,
    /// until an engine releases the run.
    fn record(&mut self, ending: Ending) {
        let mut written = self.folder.write_ending(&ending);
        let message = KeeperMessage::Ended(ending.clone());
        self.peers.announce(&message);
        while written.is_err() {
            let mut poll = Poll::default();
            self.peers.register(&mut poll);
            poll.wait(os::awake() + RECORD_RETRY_INTERVAL);
            // Leftovers that are kept must not be held up by a full pipe.
            self.run.output.as_mut().and_then(Output::take);
            for (peer, _) in self.peers.receive() {
                self.peers.answer(peer, &message);
            }
            self.peers.drop_closed();
            if self.folder.is_released() {
                return;
            }
            written = self.folder.write_ending(&ending);
        }
        // A connected engine commits the ending at once. Without one, this file must survive a power cut.
        if !self.peers.is_followed() {
            let _ = written.and_then(|file| file.sync_all());
        }
    }
}
