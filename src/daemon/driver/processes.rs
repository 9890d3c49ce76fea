//! Looks at the processes of runs for a reader. With nobody asking, nothing is measured.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Handle;
use crate::model::{Detail, Result};
use crate::supervisor::runner;

const USAGE_INTERVAL: Duration = Duration::from_secs(2);
/// A reader who has waited this long gets the figures from before.
const USAGE_TIMEOUT: Duration = Duration::from_millis(250);
const PROCESSES_TIMEOUT: Duration = Duration::from_secs(3);

impl Handle {
    /// Brings the memory and CPU figures of the rows up to date.
    pub(super) async fn refresh_usage(&self) {
        let started = self.with_driver(|driver| driver.runner.measure(|| driver.engine.supervised_runs())).await;
        if let Ok(Some(measuring)) = started {
            let _ = timeout(USAGE_TIMEOUT, measuring).await;
        }
    }

    pub async fn keep_usage_fresh(&self) -> Infallible {
        loop {
            self.refresh_usage().await;
            sleep(USAGE_INTERVAL).await;
        }
    }

    pub(super) async fn detail_with_processes(&self, session: String) -> Result<Detail> {
        let read = self.read(move |view| Ok((view.detail(&session)?, view.run_with_processes(&session))));
        let (mut detail, run) = read.await?;
        if let Some(run) = run {
            let home = self.home.clone();
            let reading = tokio::task::spawn_blocking(move || runner::processes(&home, run));
            if let Ok(Ok(processes)) = timeout(PROCESSES_TIMEOUT, reading).await {
                detail.processes = processes;
            }
        }
        Ok(detail)
    }
}
