//! Sends an alert when something is wrong: once, again at growing intervals, and when it is over.
//!
//! `rows` mirrors every source, `conditions` finds what is wrong in it and `incidents` decides which notices to send,
//! all without I/O. `worker` drives them, and keeps the `outbox` on disk until `deliver` has emptied it.

mod causes;
mod commands;
mod conditions;
mod deliver;
mod describe;
mod digest;
mod findings;
mod fleet;
mod incidents;
mod mutes;
mod notice;
mod outbox;
mod ping;
mod rows;
mod state;
mod subject;
#[cfg(test)]
mod tests;
mod verdicts;
mod worker;

use std::sync::Arc;

use tokio::sync::{mpsc, watch};

pub(crate) use findings::{Finding, Severity, findings};
pub(crate) use ping::ping_problem;
pub(crate) use state::delivery_problems;

use crate::config::Config;
use crate::model::SourceEvent;
use crate::os::Home;
use crate::sources::{LocalEngine, Provider, SourceFlag};

pub(crate) struct Alerter {
    pub home: Home,
    pub rows: Arc<dyn Provider>,
    /// Records notices, and the verdicts on other systems, as events.
    pub engine: Arc<dyn LocalEngine>,
    pub source_flags: Vec<SourceFlag>,
}

/// What the repairs have done, and the faults that this engine started after, in order.
type Reports = mpsc::UnboundedReceiver<SourceEvent>;

impl Alerter {
    /// Sends alerts and pings until it is dropped. With no destination and no repair, it follows no rows and never wakes.
    pub async fn run(self, mut config: watch::Receiver<Config>, mut reports: Reports) {
        let pings = ping::run(&self, config.clone());
        let alerts = async {
            while config.wait_for(Config::watches_sources).await.is_ok() {
                worker::serve(&self, &mut config, &mut reports).await;
            }
        };
        tokio::join!(pings, alerts);
    }
}

/// Waits for the config to change. Never returns if its sender is gone.
async fn changed(config: &mut watch::Receiver<Config>) {
    if config.changed().await.is_err() {
        std::future::pending().await
    }
}
