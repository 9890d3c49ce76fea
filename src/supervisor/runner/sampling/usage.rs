//! Measures the memory and CPU time of every run, for whoever is watching.

use std::collections::HashMap;

use super::describe::cpu_percent;
use crate::model::{Awake, ByteSize, Millis, ProcessId, ResourceUsage, RunId};
use crate::os;

/// A little under the two seconds between the requests of a console, so that none of them comes too early.
const MIN_INTERVAL: Millis = Millis(1900);
/// The pause after a round is at least this many times its length, which keeps it to about 1% of a core.
const PAUSE_PER_ROUND: u64 = 100;
const MAX_INTERVAL: Millis = Millis::secs(30);

#[derive(Default)]
pub(super) struct UsageMeter {
    due_at: Awake,
    readings: HashMap<RunId, CpuReading>,
}

struct CpuReading {
    root: ProcessId,
    at: Awake,
    cpu: Millis,
}

impl UsageMeter {
    pub fn is_due(&self, now: Awake) -> bool {
        self.due_at <= now
    }

    /// The CPU share covers the time since the previous reading, or since the run's start if there is none. It blocks.
    pub fn measure(
        &mut self,
        runs: &[RunId],
        root_of: impl Fn(RunId) -> Option<ProcessId>,
    ) -> Vec<(RunId, ResourceUsage)> {
        let began = os::awake();
        let mut earlier = std::mem::take(&mut self.readings);
        let mut usages = Vec::new();
        for &run in runs {
            let earlier = earlier.remove(&run);
            let Some(root) = earlier.as_ref().map(|it| it.root.clone()).or_else(|| root_of(run)) else { continue };
            let Some(tree) = os::tree_usage(&root) else { continue };
            let Some((keeper, below)) = tree.split_first() else { continue };
            let at = os::awake();
            let cpu = below.iter().fold(keeper.children_cpu, |sum, it| sum + it.cpu + it.children_cpu);
            let cpu_percent = match earlier {
                Some(earlier) => cpu_percent(cpu - earlier.cpu, at.since(earlier.at)),
                None => cpu_percent(cpu, keeper.age),
            };
            let memory = ByteSize(below.iter().map(|it| it.memory_bytes).sum());
            usages.push((run, ResourceUsage { memory, cpu_percent }));
            self.readings.insert(run, CpuReading { root, at, cpu });
        }
        let pause = Millis(os::awake().since(began).0.saturating_mul(PAUSE_PER_ROUND));
        self.due_at = began + pause.clamp(MIN_INTERVAL, MAX_INTERVAL);
        usages
    }
}
