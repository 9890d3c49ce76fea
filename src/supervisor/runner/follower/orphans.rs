//! Follows a run whose keeper is dead or out of reach. It is lost only once its processes are known to be gone.

use std::pin::pin;

use super::{Cancelled, Follower, MAX_PAUSE};
use crate::model::{Awake, Exit, ProcessId};
use crate::os;
use crate::supervisor::keeper::Record;
use crate::supervisor::keeper::protocol::Ending;
use crate::supervisor::runner::sweep::{self, Sweep, SweepStatus};
use crate::supervisor::runner::{launch, sleep_until};

impl Follower {
    /// Terminates the processes that a dead keeper left behind.
    pub(super) async fn end_orphans(&mut self, record: Record) -> Result<Ending, Cancelled> {
        if record.keeper.boot != os::boot() {
            return Ok(Ending::unseen(Exit::Lost("the machine restarted".into())));
        }
        let ending = self.relay.unseen(Exit::Lost("its keeper died".into()));
        let mut sweep = Sweep::new(os::awake() + record.term_grace);
        let (marker, just_died) = (self.marker(), self.has_reached_keeper);
        let search = move || sweep::orphans_of_run(&record, &marker, just_died);
        loop {
            match self.search(search.clone()).await? {
                found if found.is_empty() => return Ok(ending),
                found => self.terminate(&mut sweep, found).await?,
            }
        }
    }

    /// For a run whose files were removed. It may be healthy, so its processes are ended only if it is stopped.
    pub(super) async fn follow_without_record(&mut self) -> Result<Ending, Cancelled> {
        let (folder, marker) = (self.folder.clone(), self.marker());
        let search = move || sweep::unrecorded_processes(folder.path(), &marker);
        let mut sweep = Sweep::new(Awake::NEVER);
        loop {
            let found = self.search(search.clone()).await?;
            let Some(oldest) = found.iter().min_by_key(|process| process.start).cloned() else { break };
            let mut exit = pin!(os::wait_for_exit(&oldest));
            while !self.relay.is_stopping() && self.relay.step(exit.as_mut()).await?.is_none() {}
            if self.relay.is_stopping() {
                self.terminate(&mut sweep, found).await?;
            }
        }
        let lost = || self.relay.unseen(Exit::Lost("its keeper's files are gone, and so are its processes".into()));
        let ending = self.folder.ending().ok().flatten().unwrap_or_else(lost);
        // The keeper got no word of a stop.
        Ok(Ending { stopped: ending.stopped || self.relay.is_stopping(), ..ending })
    }

    fn marker(&self) -> [String; 2] {
        launch::marker(&self.home, self.run).map(|(key, value)| format!("{key}={value}"))
    }

    /// Tries again until the processes can be read.
    async fn search(
        &mut self,
        search: impl FnOnce() -> Option<Vec<ProcessId>> + Clone + Send + 'static,
    ) -> Result<Vec<ProcessId>, Cancelled> {
        loop {
            if let Ok(Some(found)) = self.relay.run_until(os::blocking(search.clone())).await? {
                return Ok(found);
            }
            self.relay.run_until(sleep_until(os::awake() + MAX_PAUSE)).await?;
        }
    }

    async fn terminate(&mut self, sweep: &mut Sweep, processes: Vec<ProcessId>) -> Result<(), Cancelled> {
        sweep.add(processes);
        loop {
            sweep.termination.kill_by(self.relay.kill_at());
            match sweep.signal_tree() {
                SweepStatus::Gone => return Ok(()),
                SweepStatus::Unkillable(pids) => self.relay.unkillable(pids),
                SweepStatus::NotYet => {}
            }
            self.relay.step(pin!(sleep_until(sweep.termination.next_check()))).await?;
        }
    }
}
