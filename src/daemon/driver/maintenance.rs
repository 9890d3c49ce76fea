//! Retention: `prune` on request, the limits that apply by themselves, and the hourly check of the store's copy.

use std::time::Duration;

use tokio::sync::watch;

use super::Handle;
use crate::config::{Config, Retention};
use crate::model::{Caller, Error, EventKind, Millis, Pruned, Result, RunId, Span, Timestamp};
use crate::os::{self, Markers};
use crate::sources::View;
use crate::store::{self, Sweep};

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// How long a request can be repeated and still act only once.
const ANSWER_RETENTION: Millis = Millis::secs(86_400);

/// A closed conversation is listed for a day, and its marker must outlast that.
const MARKER_RETENTION: Duration = Duration::from_secs(2 * 86_400);

fn ago(span: Span) -> Timestamp {
    span.finite().map_or_else(Timestamp::default, |age| os::wall() - age)
}

/// Applies the limits at the start, whenever the config changes, and every hour.
pub(crate) async fn maintain(handle: Handle, mut config: watch::Receiver<Config>) {
    loop {
        // Skipped while the config file is broken, since the defaults may delete what its owner wanted to keep.
        let retention = Some(config.borrow_and_update()).filter(|config| !config.broken).map(|config| config.retention);
        if let Some(retention) = retention
            && let Err(error) = handle.apply_limits(retention).await
        {
            tracing::warn!("retention: {error}");
        }
        tokio::select! {
            () = tokio::time::sleep(SWEEP_EVERY) => handle.verify_copy().await,
            Ok(()) = config.changed() => {}
        }
    }
}

impl View<'_> {
    /// What `prune` would remove.
    pub fn prunable(&self, older_than: Span) -> Result<Pruned> {
        let before = ago(older_than);
        let count = |sweep| self.stored(|store| store.count(sweep));
        Ok(Pruned {
            applied: false,
            runs: count(Sweep::RunsBefore(before))?,
            events: count(Sweep::EventsBefore(before))?,
            messages: count(Sweep::DeliveredBefore(before))?,
            sessions: self.engine.idle_sessions(before).into_iter().map(|(_, name)| name).collect(),
        })
    }
}

impl Handle {
    pub async fn prune(&self, caller: &Caller, older_than: Span) -> Result<Pruned> {
        let before = ago(older_than);
        let runs = self.sweep(Sweep::RunsBefore(before)).await?;
        let events = self.sweep(Sweep::EventsBefore(before)).await?;
        let messages = self.sweep(Sweep::DeliveredBefore(before)).await?;
        self.change(caller, move |engine| {
            let pruned = Pruned { applied: true, runs, events, messages, sessions: engine.prune_sessions(before) };
            engine.record_event(EventKind::Pruned, format!("pruned what was older than {older_than}: {pruned}"));
            Ok(pruned)
        })
        .await
    }

    async fn verify_copy(&self) {
        let home = self.home.clone();
        if let Ok(Err(error)) = os::try_blocking(move || store::verify_copy(&home)).await {
            tracing::warn!("the store's copy is made anew: {error}");
            let _ = self.with_driver(|driver| driver.renew_copy()).await;
        }
    }

    async fn apply_limits(&self, retention: Retention) -> Result<()> {
        let sweeps = [
            Sweep::RunsBefore(ago(retention.history)),
            Sweep::EventsBefore(ago(retention.history)),
            Sweep::EventsBeyond(retention.events),
            Sweep::DeliveredBefore(ago(retention.delivered_messages)),
            Sweep::AnswersBefore(os::wall() - ANSWER_RETENTION),
        ];
        for sweep in sweeps {
            self.sweep(sweep).await?;
        }
        for markers in [self.home.conversations(), Markers(self.home.hook_stops())] {
            drop(os::blocking(move || markers.remove_older_than(MARKER_RETENTION)).await);
        }
        self.cap_logs(retention.log_bytes).await
    }

    /// Removes the rows a chunk at a time, between the engine's other work.
    async fn sweep(&self, sweep: Sweep) -> Result<u64> {
        let mut removed = 0;
        loop {
            let chunk = self.with_driver(move |driver| {
                let ids = driver.store.sweep(sweep)?;
                if matches!(sweep, Sweep::RunsBefore(_)) && !ids.is_empty() {
                    driver.runner.discard(ids.iter().copied().map(RunId).collect());
                }
                Ok::<_, Error>(ids.len() as u64)
            });
            match chunk.await?? {
                0 => return Ok(removed),
                more => removed += more,
            }
        }
    }

    /// Removes the oldest logs until the rest fit. The runs stay in the history.
    async fn cap_logs(&self, most_bytes: u64) -> Result<()> {
        let home = self.home.clone();
        let size = |folder| {
            std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|file| file.metadata().ok())
                .map(|file| file.len())
                .sum()
        };
        let measure =
            move || home.run_folders().map(|(run, folder)| (run, size(folder))).collect::<Vec<(RunId, u64)>>();
        let mut logs = os::blocking(measure).await.map_err(Error::context("can't measure the logs"))?;
        logs.sort_unstable();
        let mut total: u64 = logs.iter().map(|(_, bytes)| bytes).sum();
        for (run, bytes) in logs {
            if total <= most_bytes {
                break;
            }
            let discard = self.with_driver(move |driver| {
                let may_go = !driver.store.is_protected(run)?;
                if may_go {
                    driver.runner.discard(vec![run]);
                }
                Ok::<_, Error>(may_go)
            });
            if discard.await?? {
                total -= bytes;
            }
        }
        Ok(())
    }
}
