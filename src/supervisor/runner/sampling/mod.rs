//! Samples the process trees of runs, off the engine's thread: for verdicts, for the rows, and for `show`.

mod describe;
mod files;
mod roles;
mod sampler;
mod usage;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use roles::sample_agent;
pub(crate) use sampler::Sampler;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;
use usage::UsageMeter;

use crate::model::{ProcessId, ProcessRow, Report, RunId, SampleContext, TreeEvidence};
use crate::os;
use crate::os::Home;
use crate::supervisor::keeper::Folder;

/// A tree that takes longer than this to read, as on a dead mount, counts as unreadable.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_SAMPLES_AT_ONCE: usize = 4;
/// The time between the two samples from which each process's CPU share is computed.
const CPU_WINDOW: Duration = Duration::from_millis(200);

pub(crate) type Measuring = futures_util::future::BoxFuture<'static, std::io::Result<()>>;

pub(super) struct Sampling {
    home: Home,
    reports: UnboundedSender<Report>,
    samplers: HashMap<RunId, Arc<tokio::sync::Mutex<Sampler>>>,
    permits: Arc<Semaphore>,
    meter: Arc<Mutex<UsageMeter>>,
}

impl Sampling {
    pub fn new(home: Home, reports: UnboundedSender<Report>) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_SAMPLES_AT_ONCE));
        Self { home, reports, samplers: HashMap::new(), permits, meter: Arc::default() }
    }

    pub fn sample(&mut self, run: RunId, context: SampleContext) {
        let sampler = self.samplers.entry(run).or_default().clone();
        let home = self.home.clone();
        let permits = self.permits.clone();
        let reports = self.reports.clone();
        tokio::spawn(async move {
            let report = move |tree| drop(reports.send(Report::Tree { run, tree }));
            // A sample that hangs holds its sampler's lock, so a run ties up one thread at most.
            let Ok(mut sampler) = tokio::time::timeout(SAMPLE_TIMEOUT, sampler.lock_owned()).await else {
                return report(TreeEvidence::unreadable(os::awake()));
            };
            let _permit = permits.acquire().await;
            let report_late = report.clone();
            let work = move || report_late(sampler.sample(root_of(&home, run).as_ref(), context));
            if !matches!(tokio::time::timeout(SAMPLE_TIMEOUT, os::try_blocking(work)).await, Ok(Ok(()))) {
                report(TreeEvidence::unreadable(os::awake()));
            }
        });
    }

    /// Reports what the runs use, unless that was done a moment ago. The task ends once the report is sent.
    pub fn measure(&self, runs: impl FnOnce() -> Vec<RunId>) -> Option<Measuring> {
        if !self.meter.try_lock().is_ok_and(|meter| meter.is_due(os::awake())) {
            return None;
        }
        let runs = Some(runs()).filter(|runs| !runs.is_empty())?;
        let home = self.home.clone();
        let meter = self.meter.clone();
        let reports = self.reports.clone();
        Some(Box::pin(os::try_blocking(move || {
            if let Some(mut meter) = meter.try_lock().ok().filter(|meter| meter.is_due(os::awake())) {
                let _ = reports.send(Report::Usage(meter.measure(&runs, |run| root_of(&home, run))));
            }
        })))
    }

    pub fn forget(&mut self, run: RunId) {
        self.samplers.remove(&run);
    }
}

/// The run's keeper, which is the root of its process tree.
fn root_of(home: &Home, run: RunId) -> Option<ProcessId> {
    Some(Folder(home.run(run)).record().ok()??.keeper)
}

/// Samples a run once, for use when no engine is running. It blocks.
pub(super) fn sample_once(home: &Home, run: RunId) -> [Report; 2] {
    let tree = Sampler::default().sample(root_of(home, run).as_ref(), SampleContext::default());
    [Report::Tree { run, tree }, Report::Usage(UsageMeter::default().measure(&[run], |run| root_of(home, run)))]
}

/// The processes of a run, and none if they can't be read. It blocks.
pub(crate) fn processes(home: &Home, run: RunId) -> Vec<ProcessRow> {
    let Some(root) = root_of(home, run) else { return Vec::new() };
    let Some(earlier) = roles::sample(&root) else { return Vec::new() };
    std::thread::sleep(CPU_WINDOW);
    roles::sample(&root).map(|sample| describe::rows(&sample, Some(&earlier))).unwrap_or_default()
}
