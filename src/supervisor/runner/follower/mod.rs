//! One task for each run, which finds its keeper, or starts one, and follows it to the end.

mod relay;
mod stop;

use std::pin::pin;

pub(super) use relay::Command;
use relay::{Cancelled, Relay};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinError;

use super::folder_state::{FolderState, read_folder_state};
use super::launch::{self, Job, Prepared};
use super::link::Link;
use super::sleep_until;
use super::sweep::{Sweep, SweepStatus, orphans_of_run};
use crate::model::{Error, Exit, Millis, Report, RunId};
use crate::os;
use crate::os::Home;
use crate::supervisor::keeper::protocol::Ending;
use crate::supervisor::keeper::{Folder, Record};

/// A keeper exits if it finds the folder locked, even briefly, so a launch is tried this many times.
const MAX_LAUNCHES: u32 = 3;
const MAX_PAUSE: Millis = Millis::secs(1);

/// Runs `work` on a blocking thread. A semaphore keeps a burst of starts from taking a thread each.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    static PERMITS: Semaphore = Semaphore::const_new(16);
    let _permit = PERMITS.acquire().await;
    tokio::task::spawn_blocking(work).await
}

pub(super) struct Follower {
    home: Home,
    run: RunId,
    folder: Folder,
    relay: Relay,
    /// This task has received a message from the keeper.
    has_reached_keeper: bool,
}

impl Follower {
    pub fn new(home: Home, run: RunId, commands: UnboundedReceiver<Command>, reports: UnboundedSender<Report>) -> Self {
        let folder = Folder(home.run(run));
        Self { relay: Relay::new(run, folder.clone(), commands, reports), home, run, folder, has_reached_keeper: false }
    }

    pub async fn follow(mut self, unstarted: Option<Job>) {
        if let Ok(ending) = self.until_ended(unstarted).await {
            self.relay.close(ending).await;
        }
    }

    async fn until_ended(&mut self, mut job: Option<Job>) -> Result<Ending, Cancelled> {
        let mut launches = 0;
        let mut pause = Millis(1);
        let mut unclaimed = Exit::Lost("no keeper ever recorded it".into());
        loop {
            if job.is_some() && (self.relay.is_stopping() || launches == MAX_LAUNCHES) {
                let why = if self.relay.is_stopping() { "it was stopped first" } else { "its keeper exited at once" };
                job = None;
                unclaimed = Exit::NotStarted(why.into());
            }
            let link = match (read_folder_state(&self.folder, job.is_none()), &job) {
                (Ok(FolderState::Ended(ending)), _) => return Ok(*ending),
                (Ok(FolderState::Abandoned(record)), _) => return self.sweep(record).await,
                (Ok(FolderState::Locked), _) => self.relay.run_until(Link::connect(self.folder.clone())).await?.ok(),
                (Ok(FolderState::Unclaimed), _) if self.has_reached_keeper => return self.sweep(None).await,
                (Ok(FolderState::Unclaimed), None) => return Ok(self.relay.unseen(unclaimed)),
                (Ok(FolderState::Unclaimed), Some(unstarted)) => {
                    launches += 1;
                    self.launch(unstarted.clone()).await?.unwrap_or_else(|cause| {
                        job = None;
                        unclaimed = Exit::NotStarted(cause.message);
                        None
                    })
                }
                (Err(cause), Some(_)) if !self.folder.path().exists() => {
                    return Ok(self.relay.unseen(Exit::NotStarted(format!("can't use the run's folder: {cause}"))));
                }
                // A read error does not show that the run is over, so try again.
                (Err(cause), _) => {
                    tracing::warn!(run = %self.run, %cause, "can't read the run's folder");
                    None
                }
            };
            if let Some(link) = link
                && let Some(ending) = self.listen(link, &mut job).await?
            {
                return Ok(ending);
            }
            self.relay.run_until(sleep_until(os::awake() + pause)).await?;
            pause = (pause + pause).min(MAX_PAUSE);
        }
    }

    /// Starts a keeper. Without a link, the caller must check the folder again.
    async fn launch(&mut self, job: Job) -> Result<Result<Option<Link>, Error>, Cancelled> {
        let home = self.home.clone();
        let mut preparing = pin!(blocking(move || launch::prepare(&home, job)));
        // A directory on a dead mount can hold this up for ever, and a stop must not wait for it.
        while !self.relay.is_stopping() {
            match self.relay.step(preparing.as_mut()).await? {
                Some(Ok(Ok(Prepared { keeper, request }))) => {
                    return Ok(Ok(self.relay.run_until(Link::start(keeper, request)).await?.ok()));
                }
                Some(Ok(Err(cause))) => return Ok(Err(cause)),
                Some(Err(cause)) => return Ok(Err(Error::failed(cause))),
                None => {}
            }
        }
        Ok(Ok(None))
    }

    /// `None` if the connection ends before the run does.
    async fn listen(&mut self, mut link: Link, job: &mut Option<Job>) -> Result<Option<Ending>, Cancelled> {
        self.relay.connect(Some(link.requests()));
        let mut ending = None;
        while ending.is_none()
            && let Some(message) = self.relay.run_until(link.next()).await?
        {
            // A keeper has claimed the run, so the job and its environment can be freed.
            *job = None;
            self.has_reached_keeper = true;
            ending = self.relay.handle_message(message);
        }
        self.relay.connect(None);
        Ok(ending)
    }

    /// Terminates the processes that a dead keeper left behind.
    async fn sweep(&mut self, record: Option<Record>) -> Result<Ending, Cancelled> {
        let Some(record) = record else {
            return Ok(self.relay.unseen(Exit::Lost("its keeper's record is gone or damaged".into())));
        };
        if record.keeper.boot != os::boot() {
            return Ok(Ending::unseen(Exit::Lost("the machine restarted".into())));
        }
        let ending = self.relay.unseen(Exit::Lost("its keeper died".into()));
        let mut sweep = Sweep::new(os::awake() + record.term_grace);
        let marker = launch::marker(&self.home, self.run).map(|(key, value)| format!("{key}={value}"));
        loop {
            let record = record.clone();
            let marker = marker.clone();
            let just_died = self.has_reached_keeper;
            match self.relay.run_until(blocking(move || orphans_of_run(&record, &marker, just_died))).await? {
                Ok(found) if found.is_empty() => return Ok(ending),
                Ok(found) => sweep.add(found),
                Err(_) => return Err(Cancelled),
            }
            loop {
                sweep.termination.kill_by(self.relay.kill_at());
                match sweep.signal_tree() {
                    SweepStatus::Gone => break,
                    SweepStatus::Unkillable(pids) => self.relay.unkillable(pids),
                    SweepStatus::NotYet => {}
                }
                self.relay.step(pin!(sleep_until(sweep.termination.next_check()))).await?;
            }
        }
    }
}
