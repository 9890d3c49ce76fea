//! Sends an alert when something is wrong: once, again at growing intervals, and when it is over.
//!
//! `rows` mirrors every source, `conditions` finds what is wrong in it and `incidents` decides which notices to send,
//! all without I/O. `worker` drives them, and keeps the `outbox` on disk until `deliver` has emptied it.

mod conditions;
mod deliver;
mod describe;
mod digest;
mod findings;
mod incidents;
mod notice;
mod outbox;
mod ping;
mod rows;
mod state;
mod subject;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;

use tokio::sync::watch;

pub(crate) use findings::{Finding, Severity, findings};
pub(crate) use state::delivery_problems;

use crate::config::Config;
use crate::os::Home;
use crate::sources::Provider;

/// Sends alerts and pings until it is dropped. With nowhere to send them, it follows no rows and never wakes.
pub(crate) async fn run(home: Home, rows: Arc<dyn Provider>, config: watch::Receiver<Config>) {
    tokio::join!(ping::run(config.clone()), alert(&home, &*rows, config));
}

async fn alert(home: &Home, rows: &dyn Provider, mut config: watch::Receiver<Config>) {
    while config.wait_for(|config| config.alerts.has_destination()).await.is_ok() {
        worker::serve(home, rows, &mut config).await;
    }
}

/// Waits for the config to change. Never returns if its sender is gone.
async fn changed(config: &mut watch::Receiver<Config>) {
    if config.changed().await.is_err() {
        std::future::pending().await
    }
}
