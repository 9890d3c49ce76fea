//! Repairs other systems unattended, for the sources whose owner turned that on.
//!
//! `trouble` lists what clearly calls for a repair and `policy` decides when to make one, both without I/O. `worker`
//! stores each decision in the `ledger`, and only then carries it out.

mod ledger;
mod policy;
mod restart;
#[cfg(test)]
mod tests;
mod trouble;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::config::Repairs;
use crate::model::SourceEvent;
use crate::os::Home;
use crate::sources::{Hub, LocalEngine};

#[derive(Clone)]
pub(crate) struct Repairer {
    pub home: Home,
    pub hub: Arc<Hub>,
    pub engine: Arc<dyn LocalEngine>,
    /// Alerts hear of repairs directly, so that a page goes out even when the store can't record an event.
    pub reports: mpsc::UnboundedSender<SourceEvent>,
}

impl Repairer {
    /// Runs one worker for each source in `settings`, and new ones after each change.
    pub async fn run(self, mut settings: watch::Receiver<BTreeMap<String, Repairs>>) {
        loop {
            let mut workers = JoinSet::new();
            let current = settings.borrow_and_update().clone();
            for (source, repairs) in current {
                workers.spawn(worker::Worker::new(self.clone(), source, repairs).run(settings.clone()));
            }
            if settings.changed().await.is_err() {
                return;
            }
            // Each finishes the repair that it has begun.
            while workers.join_next().await.is_some() {}
        }
    }
}
