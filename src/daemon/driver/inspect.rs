//! Reads the processes and the output of runs, off the engine's thread. Usage is measured only on request.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Handle;
use crate::model::{Detail, Error, LogChunk, LogCursor, Result};
use crate::os;

const USAGE_INTERVAL: Duration = Duration::from_secs(2);
/// If measuring takes longer than this, the reader gets the previous figures.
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

    /// The processes are left out if they take too long to read.
    pub(super) async fn detail_with_processes(&self, session: String) -> Result<Detail> {
        let pending = self.read(move |view| view.detail(&session)).await?;
        let pending = os::blocking(|| pending.with_output()).await.map_err(Error::context("can't read the output"))?;
        let without_processes = pending.detail.clone();
        let reading = timeout(PROCESSES_TIMEOUT, os::try_blocking(|| pending.with_processes())).await;
        Ok(reading.ok().and_then(Result::ok).unwrap_or(without_processes))
    }

    pub(super) async fn log_chunk(&self, session: String, from: Option<LogCursor>) -> Result<LogChunk> {
        let pending = self.read(move |view| view.log(&session, from.as_ref())).await?;
        os::blocking(|| pending.read()).await.map_err(Error::context("can't read the output"))?
    }
}
