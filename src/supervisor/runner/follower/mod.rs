//! One task for each run, which finds its keeper, or starts one, and follows it to the end.

mod keeper_link;
mod stop;

use std::pin::pin;

pub(super) use keeper_link::Command;
use keeper_link::{Cancelled, KeeperLink};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinError;

use super::launch::{self, Job, Prepared};
use super::link::Link;
use super::sleep_until;
use super::survey::{Found, survey};
use super::sweep::{Sweep, Swept, orphans_of_run};
use crate::model::{Error, Exit, Millis, Report, RunId};
use crate::os;
use crate::os::Home;
use crate::supervisor::keeper::protocol::Ending;
use crate::supervisor::keeper::{Folder, Record};

/// A keeper backs out if it finds the folder locked, if only for a moment.
const MAX_LAUNCHES: u32 = 3;
const MAX_PAUSE: Millis = Millis::secs(1);

/// Runs `work` off the runtime's thread. A thousand starts at once take turns, and not a thread each.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    static TURNS: Semaphore = Semaphore::const_new(16);
    let _turn = TURNS.acquire().await;
    tokio::task::spawn_blocking(work).await
}

pub(super) struct Follower {
    home: Home,
    run: RunId,
    folder: Folder,
    keeper: KeeperLink,
    /// The keeper was heard from by this task.
    met_keeper: bool,
}

impl Follower {
    pub fn new(home: Home, run: RunId, commands: UnboundedReceiver<Command>, reports: UnboundedSender<Report>) -> Self {
        let folder = Folder(home.run(run));
        Self { keeper: KeeperLink::new(run, folder.clone(), commands, reports), home, run, folder, met_keeper: false }
    }

    pub async fn follow(mut self, unstarted: Option<Job>) {
        if let Ok(ending) = self.until_ended(unstarted).await {
            self.keeper.close(ending).await;
        }
    }

    async fn until_ended(&mut self, mut job: Option<Job>) -> Result<Ending, Cancelled> {
        let mut launches = 0;
        let mut pause = Millis(1);
        let mut unclaimed = Exit::Lost("no keeper ever recorded it".into());
        loop {
            if job.is_some() && (self.keeper.is_stopping() || launches == MAX_LAUNCHES) {
                let why = if self.keeper.is_stopping() { "it was stopped first" } else { "its keeper exited at once" };
                job = None;
                unclaimed = Exit::NotStarted(why.into());
            }
            let link = match (survey(&self.folder, job.is_none()), &job) {
                (Ok(Found::Ended(ending)), _) => return Ok(*ending),
                (Ok(Found::Abandoned(record)), _) => return self.sweep(record).await,
                (Ok(Found::Kept), _) => self.keeper.run_until(Link::connect(self.folder.clone())).await?.ok(),
                (Ok(Found::Unclaimed), _) if self.met_keeper => return self.sweep(None).await,
                (Ok(Found::Unclaimed), None) => return Ok(self.keeper.unseen(unclaimed)),
                (Ok(Found::Unclaimed), Some(unstarted)) => {
                    launches += 1;
                    self.launch(unstarted.clone()).await?.unwrap_or_else(|cause| {
                        job = None;
                        unclaimed = Exit::NotStarted(cause.message);
                        None
                    })
                }
                (Err(cause), Some(_)) if !self.folder.path().exists() => {
                    return Ok(self.keeper.unseen(Exit::NotStarted(format!("can't use the run's folder: {cause}"))));
                }
                // What can't be read is no evidence that the run is over.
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
            self.keeper.run_until(sleep_until(os::awake() + pause)).await?;
            pause = (pause + pause).min(MAX_PAUSE);
        }
    }

    /// No link means that the folder has to be looked at again.
    async fn launch(&mut self, job: Job) -> Result<Result<Option<Link>, Error>, Cancelled> {
        let home = self.home.clone();
        let mut preparing = pin!(blocking(move || launch::prepare(&home, job)));
        // A directory on a dead mount can hold this up for ever, and a stop must not wait for it.
        while !self.keeper.is_stopping() {
            match self.keeper.step(preparing.as_mut()).await? {
                Some(Ok(Ok(Prepared { keeper, request }))) => {
                    return Ok(Ok(self.keeper.run_until(Link::start(keeper, request)).await?.ok()));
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
        self.keeper.connect(Some(link.requests()));
        let mut ending = None;
        while ending.is_none()
            && let Some(message) = self.keeper.run_until(link.next()).await?
        {
            // The run is taken on, so its environment need not stay in memory.
            *job = None;
            self.met_keeper = true;
            ending = self.keeper.handle_message(message);
        }
        self.keeper.connect(None);
        Ok(ending)
    }

    /// Ends what a dead keeper left behind.
    async fn sweep(&mut self, record: Option<Record>) -> Result<Ending, Cancelled> {
        let Some(record) = record else {
            return Ok(self.keeper.unseen(Exit::Lost("its keeper's record is gone or damaged".into())));
        };
        if record.keeper.boot != os::boot() {
            return Ok(Ending::unseen(Exit::Lost("the machine restarted".into())));
        }
        let ending = self.keeper.unseen(Exit::Lost("its keeper died".into()));
        let mut sweep = Sweep::new(os::awake() + record.term_grace);
        let marker = launch::marker(&self.home, self.run).map(|(key, value)| format!("{key}={value}"));
        loop {
            let record = record.clone();
            let marker = marker.clone();
            let just_died = self.met_keeper;
            match self.keeper.run_until(blocking(move || orphans_of_run(&record, &marker, just_died))).await? {
                Ok(found) if found.is_empty() => return Ok(ending),
                Ok(found) => sweep.add(found),
                Err(_) => return Err(Cancelled),
            }
            loop {
                sweep.termination.kill_by(self.keeper.kill_at());
                match sweep.signal_tree() {
                    Swept::Gone => break,
                    Swept::Unkillable(pids) => self.keeper.unkillable(pids),
                    Swept::NotYet => {}
                }
                self.keeper.step(pin!(sleep_until(sweep.termination.next_look()))).await?;
            }
        }
    }
}
