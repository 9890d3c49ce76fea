//! Gets runs ready while their commit waits for the disk. A keeper touches nothing until it is sent its order,
//! and exits if its connection closes first, so one that turns out not to be needed costs only its start.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;

use super::launch::{self, Job, Prepared};
use super::spawn::spawn_keeper;
use crate::model::{Awake, Result, RunId, Span};
use crate::os;
use crate::os::Home;

/// No more keepers than this could load during one commit.
const MAX_EXPECTED: usize = 4;
/// Starts this close together are taken for a burst, and a keeper waits this long for the next of them.
const BURST: Span = Span::millis(100);

pub(super) type Preparing = JoinHandle<Result<Prepared>>;
type Spare = Arc<Mutex<Option<os::Stream>>>;

/// Its work goes on while the runtime's thread is blocked.
#[derive(Default)]
pub(super) struct Standby {
    expected: HashMap<RunId, Preparing>,
    /// A keeper for the run that will come next, if the burst goes on.
    spare: Option<(RunId, Spare)>,
    burst_ends: Awake,
}

fn take(spare: &Spare) -> Option<os::Stream> {
    spare.lock().ok()?.take()
}

impl Standby {
    /// Takes the place of what was expected before.
    pub fn expect(&mut self, home: &Home, jobs: impl IntoIterator<Item = Job>) {
        self.expected.clear();
        for job in jobs.into_iter().take(MAX_EXPECTED) {
            let home = home.clone();
            let run = job.run;
            let keeper = self.spare.take_if(|(meant, _)| *meant == run).and_then(|(_, spare)| take(&spare));
            self.expected.insert(run, tokio::task::spawn_blocking(move || launch::prepare(&home, job, keeper)));
        }
    }

    /// In a burst, the next run's keeper loads while the caller prepares its next request.
    pub fn answered(&mut self, home: &Home, run: RunId) {
        if std::mem::replace(&mut self.burst_ends, os::awake() + BURST) > os::awake() {
            let next = RunId(run.0.saturating_add(1));
            self.spare = Some((next, spare_for(home, next)));
        }
    }

    pub fn claim(&mut self, run: RunId) -> Option<Preparing> {
        self.expected.remove(&run)
    }
}

fn spare_for(home: &Home, run: RunId) -> Spare {
    let spare = Spare::default();
    let folder = home.run(run);
    let filled = spare.clone();
    let emptied = spare.clone();
    let spawning = tokio::task::spawn_blocking(move || {
        let keeper = spawn_keeper(&folder).ok();
        if let Ok(mut slot) = filled.lock() {
            *slot = keeper;
        }
    });
    tokio::spawn(async move {
        let _ = spawning.await;
        tokio::time::sleep(BURST.into()).await;
        drop(take(&emptied));
    });
    spare
}
