//! Processes that are not runs, such as a lock's holder: noticing their death, and ending them.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, oneshot};

use super::sweep::{Sweep, SweepStatus};
use crate::model::{ProcessId, Report, Span};
use crate::os;

pub(super) struct Watches {
    reports: UnboundedSender<Report>,
    entries: HashMap<ProcessId, Entry>,
}

#[derive(Default)]
struct Entry {
    /// Dropping it ends the watch, and it is closed once the death has been reported.
    watch: Option<oneshot::Sender<()>>,
    /// Held while the process and its descendants are being ended.
    stopping: Arc<Mutex<()>>,
}

impl Entry {
    fn is_watched(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| !watch.is_closed())
    }
}

impl Watches {
    pub fn new(reports: UnboundedSender<Report>) -> Self {
        Self { reports, entries: HashMap::new() }
    }

    fn entry(&mut self, process: &ProcessId) -> &mut Entry {
        // Finished entries are removed only when the map is full, which keeps the amortized cost constant.
        if self.entries.len() == self.entries.capacity() {
            self.entries.retain(|_, entry| entry.is_watched() || entry.stopping.try_lock().is_err());
            self.entries.reserve(self.entries.len());
        }
        self.entries.entry(process.clone()).or_default()
    }

    pub fn watch(&mut self, process: ProcessId) {
        let reports = self.reports.clone();
        let entry = self.entry(&process);
        if entry.is_watched() {
            return;
        }
        let (watch, unwatched) = oneshot::channel();
        entry.watch = Some(watch);
        let stopping = Arc::clone(&entry.stopping);
        tokio::spawn(async move {
            let gone = async {
                os::wait_for_exit(&process).await;
                drop(stopping.lock().await);
            };
            tokio::select! {
                biased;
                _ = unwatched => {}
                () = gone => drop(reports.send(Report::ProcessDied(process.clone()))),
            }
        });
    }

    pub fn unwatch(&mut self, process: &ProcessId) {
        if let Some(entry) = self.entries.get_mut(process) {
            entry.watch = None;
        }
    }

    pub fn stop(&mut self, process: ProcessId, grace: Span) {
        // Every keeper descends from this process, so a sweep from here would kill them all.
        if process.pid == std::process::id() {
            return tracing::warn!("the holder of the lock is the engine's own process, so it is not stopped");
        }
        let Ok(stopping) = Arc::clone(&self.entry(&process).stopping).try_lock_owned() else { return };
        let mut sweep = Sweep::new(os::awake() + grace);
        let mark = [format!("{}=1", process.holder_env_var())];
        sweep.add([process]);
        tokio::spawn(async move {
            let is_stray = move |id: &ProcessId| id.pid != std::process::id() && os::has_environment(id.pid, &mark);
            let search =
                move || os::all_members().into_iter().map(|member| member.id).filter(is_stray).collect::<Vec<_>>();
            sweep.add(os::blocking(search).await.unwrap_or_default());
            loop {
                match sweep.signal_tree() {
                    SweepStatus::Gone => return drop(stopping),
                    SweepStatus::Unkillable(pids) => tracing::warn!(?pids, "processes are still there after KILL"),
                    SweepStatus::NotYet => {}
                }
                super::sleep_until(sweep.termination.next_check()).await;
            }
        });
    }
}
