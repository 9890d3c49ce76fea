//! An engine's part in the fleet: a thread that makes the calls, so that a slow database delays nothing local.

mod actions;
mod calls;
mod identity;
mod publisher;
mod sharing;

use std::sync::Arc;
use std::thread::JoinHandle;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

pub(super) use identity::Identity;

use crate::config::Config;
use crate::model::{Asks, Error, FleetReport, FleetStatus, Result};
use crate::os::{self, Home};
use crate::sources::Provider;
use calls::Calls;

/// What the thread needs of its engine.
pub(crate) trait MemberEngine: Provider {
    /// Returns once the engine has handled the report, and its asks are up to date.
    fn report(&self, report: FleetReport, status: Option<FleetStatus>) -> BoxFuture<'_, ()>;
}

#[derive(Clone)]
pub(crate) struct Member {
    pub home: Home,
    pub engine: Arc<dyn MemberEngine>,
    pub config: watch::Receiver<Config>,
    /// What the engine has committed. It is `None` before the first commit, and closed once the engine has stopped.
    pub asks: watch::Receiver<Option<Asks>>,
}

impl Member {
    /// Starts the thread, once the config has a `[fleet]`. The thread ends soon after the engine.
    pub async fn start(mut self) -> Option<JoinHandle<()>> {
        self.config.wait_for(|config| config.fleet.is_some()).await.ok()?;
        loop {
            match self.clone().spawn() {
                Ok(thread) => return Some(thread),
                Err(Error { message, .. }) => {
                    let status = FleetStatus { error: Some(message.clone()), ..FleetStatus::default() };
                    self.engine.report(FleetReport::Failed(message), Some(status)).await;
                }
            }
            tokio::time::sleep(calls::RETRY_INTERVAL).await;
        }
    }

    fn spawn(self) -> Result<JoinHandle<()>> {
        let (sender, runtime) = std::sync::mpsc::channel::<tokio::runtime::Runtime>();
        let serve = move || {
            let Ok(runtime) = runtime.recv() else { return };
            runtime.block_on(self.serve());
            // Looking up a host's name can't be interrupted.
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("fleet".to_owned()).spawn(serve);
        let thread = thread.map_err(Error::context("can't start the fleet's thread"))?;
        // The runtime is made last, since it must not be dropped inside the caller's.
        let _ = sender.send(os::runtime()?);
        Ok(thread)
    }

    async fn serve(mut self) {
        while self.asks.has_changed().is_ok() {
            let settings = self.config.borrow().fleet.clone();
            let Some(settings) = settings else {
                self.engine.report(FleetReport::Failed("the config has no [fleet]".to_owned()), None).await;
                tokio::select! {
                    true = async { self.config.wait_for(|config| config.fleet.is_some()).await.is_ok() } => {}
                    _ = self.asks.wait_for(|_| false) => {}
                }
                continue;
            };
            Calls::new(&self, settings).run().await;
        }
    }
}
