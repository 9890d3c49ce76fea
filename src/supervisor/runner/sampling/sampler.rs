//! Turns one run's successive samples into evidence.

use super::files::{FileGrowth, Files};
use super::{describe, roles};
use crate::model::{Activity, ByteSize, Liveness, Now, ProcessId, SampleContext, TreeEvidence};
use crate::os;
use crate::verdict::{Change, Role, Sample};

/// The most processes that are saved with a run when a limit ends it.
const MAX_SAVED_PROCESSES: usize = 100;

#[derive(Default)]
pub(crate) struct Sampler {
    evidence: TreeEvidence,
    previous: Option<Sample>,
    /// The sample that rates are measured from. It is replaced when activity is found, or when it is a whole window
    /// old.
    baseline: Option<Sample>,
    files: Files,
}

impl Sampler {
    /// It blocks.
    pub fn sample(&mut self, root: Option<&ProcessId>, context: SampleContext) -> TreeEvidence {
        let now = os::now();
        self.add(root.and_then(roles::sample), context, now)
    }

    /// `now` is when the sample was begun. It blocks.
    pub fn add(&mut self, sample: Option<Sample>, context: SampleContext, now: Now) -> TreeEvidence {
        let Some(sample) = sample else { return TreeEvidence::unreadable(now.awake) };
        let tool = describe::tool(&sample);
        self.update_activity(&sample, context);
        self.update_progress(&sample, context, now);
        // A tool's run time explains the silence so far, so its end counts as activity.
        if let Some(ended) = self.evidence.tool.take().filter(|_| tool.is_none()) {
            self.evidence.activity = Some(Activity { at: sample.at, what: format!("{ended} has ended") });
        }
        let mut processes = describe::rows(&sample, self.previous.as_ref());
        processes.truncate(MAX_SAVED_PROCESSES);
        self.evidence.as_of = sample.at;
        self.evidence.tool = tool;
        self.evidence.tool_started_at = describe::tool_started_at(&sample);
        self.evidence.agent_traffic = describe::agent_traffic(&sample);
        self.evidence.is_stopped = describe::is_stopped(&sample);
        self.evidence.waits_for = describe::waits_for(&sample);
        self.evidence.memory = context.max_memory.map(|cap| memory(&sample, cap));
        self.previous = Some(sample);
        TreeEvidence { processes, ..self.evidence.clone() }
    }

    fn update_activity(&mut self, sample: &Sample, context: SampleContext) {
        let Some(baseline) = self.baseline.as_ref().filter(|baseline| baseline.at >= context.progress_at) else {
            self.evidence.observed_since = Some(sample.at);
            self.baseline = Some(sample.clone());
            return;
        };
        let activity = sample.activity_since(baseline, context.window);
        if activity.is_some() || sample.at.since(baseline.at) >= context.window {
            self.baseline = Some(sample.clone());
        }
        if let Some(what) = activity {
            self.evidence.activity = Some(Activity { at: sample.at, what: describe::one_line(&what) });
        }
    }

    fn update_progress(&mut self, sample: &Sample, context: SampleContext, now: Now) {
        let nothing = Sample::default();
        let changes = sample.changes_since(self.previous.as_ref().unwrap_or(&nothing));
        let FileGrowth { progress_at, repetition } = self.files.scan(&changes, context.is_repeating, now);
        let is_repeating = context.is_repeating || repetition.is_some();
        let has_agent = changes.iter().any(|change| change.role == Role::Agent);
        // Write counters have no timestamps. So they count only if the keeper saw no progress since the previous
        // sample, which could explain them.
        let is_dated = self.previous.as_ref().is_some_and(|previous| previous.at >= context.progress_at);
        let shows_work = |change: &Change| match change.role {
            Role::Tool => change.wrote(),
            Role::Server => context.is_in_tool && change.wrote(),
            // It wrote to files that were not found. If the tree has an agent, the counters include its bookkeeping, so
            // they are ignored.
            Role::Job => change.wrote_to_disk() && progress_at.is_none() && !is_repeating && !has_agent,
            Role::Agent => false,
        };
        let undated_progress = (is_dated && changes.iter().any(shows_work)).then_some(sample.at);
        if let Some(at) = progress_at.max(undated_progress) {
            self.evidence.progress_at = self.evidence.progress_at.max(at);
        }
        if repetition.is_some() {
            self.evidence.repetition = repetition;
        }
    }
}

/// The tree's memory. Resident sizes count a shared page once for each process, so a sum over the cap is measured again
/// by proportional size.
fn memory(sample: &Sample, cap: ByteSize) -> ByteSize {
    let usages = || sample.processes.iter().map(|(process, _)| &process.usage);
    let resident = ByteSize(usages().map(|usage| usage.memory_bytes).sum());
    if resident <= cap {
        return resident;
    }
    let is_there = |process| os::liveness(process) != Liveness::Dead;
    let exact = usages().filter_map(|usage| {
        os::proportional_memory(&usage.id).or_else(|| is_there(&usage.id).then_some(usage.memory_bytes))
    });
    ByteSize(exact.sum())
}
