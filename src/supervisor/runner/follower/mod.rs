//! One task for each run, which finds its keeper, or starts one, and follows it to the end.

mod orphans;
mod relay;
mod stop;

use std::pin::pin;

pub(super) use relay::Command;
use relay::{Cancelled, Relay};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use super::folder_state::{FolderState, read_folder_state};
use super::launch::{self, Job, Prepared};
use super::link::Link;
use super::sleep_until;
use crate::model::{Error, Exit, Millis, ProcessId, Report, RunId};
use crate::os;
use crate::os::Home;
use crate::supervisor::keeper::Folder;
use crate::supervisor::keeper::protocol::{Ending, KeeperMessage};

/// A keeper exits if it finds the folder locked, even briefly, so a launch is tried this many times.
const MAX_LAUNCHES: u32 = 3;
const MAX_PAUSE: Millis = Millis::secs(1);
const TIME_TO_REPORT_EXIT: Millis = Millis(300);

/// A semaphore keeps a burst of starts from taking a thread each.
async fn prepare(home: Home, job: Job) -> Result<Prepared, Error> {
    static PERMITS: Semaphore = Semaphore::const_new(16);
    let _permit = PERMITS.acquire().await;
    os::try_blocking(move || launch::prepare(&home, job)).await.map_err(Error::context("can't start a keeper"))?
}

/// A keeper that is stopped would not report the exit, and the run's locks would stay held.
async fn wake_keeper_after_exit(folder: Folder, command: ProcessId) {
    os::wait_for_exit(&command).await;
    loop {
        sleep_until(os::awake() + TIME_TO_REPORT_EXIT).await;
        folder.wake_keeper();
    }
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
        let mut not_started = None;
        loop {
            if job.is_some() && (self.relay.is_stopping() || launches == MAX_LAUNCHES) {
                let why = if self.relay.is_stopping() { "it was stopped first" } else { "its keeper exited at once" };
                job = None;
                not_started = Some(why.to_owned());
            }
            let link = match (read_folder_state(&self.folder, job.is_none()), &job) {
                (Ok(FolderState::Ended(ending)), _) => return Ok(*ending),
                (Ok(FolderState::Abandoned(Some(record))), _) => return self.end_orphans(record).await,
                (Ok(FolderState::Abandoned(None)), _) => return self.follow_without_record().await,
                (Ok(FolderState::Locked), _) => match self.connect().await? {
                    None if pause == MAX_PAUSE && matches!(self.folder.record(), Ok(None)) => {
                        return self.follow_without_record().await;
                    }
                    link => link,
                },
                (Ok(FolderState::Unclaimed), None) => {
                    return match not_started.filter(|_| !self.has_reached_keeper) {
                        Some(why) => Ok(self.relay.unseen(Exit::NotStarted(why))),
                        None => self.follow_without_record().await,
                    };
                }
                (Ok(FolderState::Unclaimed), Some(unstarted)) => {
                    launches += 1;
                    self.launch(unstarted.clone()).await?.unwrap_or_else(|cause| {
                        job = None;
                        not_started = Some(cause.message);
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

    async fn connect(&mut self) -> Result<Option<Link>, Cancelled> {
        self.folder.wake_keeper();
        Ok(self.relay.run_until(Link::connect(self.folder.clone())).await?.ok())
    }

    /// Starts a keeper. Without a link, the caller must check the folder again.
    async fn launch(&mut self, job: Job) -> Result<Result<Option<Link>, Error>, Cancelled> {
        let mut preparing = pin!(prepare(self.home.clone(), job));
        // A directory on a dead mount can hold this up for ever, and a stop must not wait for it.
        while !self.relay.is_stopping() {
            match self.relay.step(preparing.as_mut()).await? {
                Some(Ok(Prepared { keeper, request })) => {
                    return Ok(Ok(self.relay.run_until(Link::start(keeper, request)).await?.ok()));
                }
                Some(Err(cause)) => return Ok(Err(cause)),
                None => {}
            }
        }
        Ok(Ok(None))
    }

    /// `None` if the connection ends before the run does.
    async fn listen(&mut self, mut link: Link, job: &mut Option<Job>) -> Result<Option<Ending>, Cancelled> {
        self.relay.connect(Some(link.requests()));
        let mut ending = None;
        let mut waking = JoinSet::new();
        while ending.is_none()
            && let Some(message) = self.relay.run_until(link.next()).await?
        {
            // A keeper has claimed the run, so the job and its environment can be freed.
            *job = None;
            self.has_reached_keeper = true;
            if let KeeperMessage::Started(leader) = &message {
                waking.spawn(wake_keeper_after_exit(self.folder.clone(), leader.process.clone()));
            }
            ending = self.relay.handle_message(message);
        }
        self.relay.connect(None);
        Ok(ending)
    }
}
