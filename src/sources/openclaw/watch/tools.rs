//! Finds the processes of a run's tool call among the gateway's, and dates their last sign of work.

use std::collections::HashSet;

use crate::model::{Millis, Now, ProcessDetails, ProcessState, SampleContext, Span, Timestamp, TreeEvidence};
use crate::sources::openclaw::state::Call;
use crate::supervisor::runner::Sampler;
use crate::verdict::{Role, Sample};

/// A call is written to the transcript at about the time that its process starts.
const CLOCK_SLACK: Millis = Millis::secs(2);
const START_DELAY: Millis = Millis::secs(30);
const RATE_WINDOW: Millis = Millis::secs(15);
/// For this many times `stall`, a call's output of unknown age counts as new when we first look.
const BENEFIT_OF_DOUBT: u64 = 10;
/// A shell uses less CPU time than this to start.
const START_UP_CPU: Millis = Millis(500);

/// The processes of `call`, each parent before its children. `tree` starts with the gateway.
pub(super) fn processes_of<'a>(
    call: &Call,
    others: &[&Call],
    tree: &'a [ProcessDetails],
    now: Timestamp,
) -> Vec<&'a ProcessDetails> {
    let started_at = |process: &ProcessDetails| now - process.usage.age;
    let newer: Vec<_> = tree.iter().skip(1).filter(|process| started_at(process) + CLOCK_SLACK >= call.at).collect();
    let by_command = with_descendants(&newer, |process| runs(process, call));
    if !by_command.is_empty() || call.command.is_none() {
        return by_command;
    }
    // A shell replaces itself with a simple command, and a sandbox may hide it, so go by time.
    let is_top = |process: &ProcessDetails| newer.iter().all(|other| other.usage.id.pid != process.usage.parent);
    let is_taken = |process: &ProcessDetails| others.iter().any(|other| runs(process, other));
    let is_old_tool = |process: &ProcessDetails| {
        tree.iter().any(|parent| parent.usage.id.pid == process.usage.parent && is_taken(parent))
    };
    with_descendants(&newer, |it| {
        is_top(it) && started_at(it) <= call.at + START_DELAY && !is_taken(it) && !is_old_tool(it)
    })
}

/// The gateway wraps a command in a script, which changes its quoting.
fn runs(process: &ProcessDetails, call: &Call) -> bool {
    let unquoted = |text: &str| text.trim().replace(['\'', '"', '\\'], "");
    let command = call.command.as_deref().map(unquoted).filter(|command| !command.is_empty());
    command.is_some_and(|command| unquoted(&process.argv.join(" ")).contains(&command))
}

fn with_descendants<'a>(
    processes: &[&'a ProcessDetails],
    is_root: impl Fn(&ProcessDetails) -> bool,
) -> Vec<&'a ProcessDetails> {
    let mut kept = HashSet::new();
    let is_kept =
        |it: &&ProcessDetails| (kept.contains(&it.usage.parent) || is_root(it)) && kept.insert(it.usage.id.pid);
    processes.iter().copied().filter(is_kept).collect()
}

/// Follows the processes of one call.
pub(super) struct ToolWatch {
    pub call_at: Timestamp,
    sampler: Sampler,
    worked_at: Option<Timestamp>,
    pub tree: TreeEvidence,
}

impl ToolWatch {
    pub fn new(call_at: Timestamp) -> Self {
        Self { call_at, sampler: Sampler::default(), worked_at: None, tree: TreeEvidence::default() }
    }

    /// Adds a sample, and returns when the call last wrote, computed or moved data.
    pub fn observe(&mut self, processes: &[&ProcessDetails], stall: Span, now: Now) -> Timestamp {
        let processes: Vec<_> = processes.iter().map(|process| (ProcessDetails::clone(process), Role::Tool)).collect();
        let sample = Sample { at: now.awake, processes };
        let before = self.worked_at.unwrap_or_else(|| self.at_first_sight(&sample, stall, now.wall));
        let context = SampleContext { window: RATE_WINDOW, is_in_tool: true, ..SampleContext::default() };
        self.tree = self.sampler.add(Some(sample), context, now);
        let seen = Some(self.tree.progress_at.max(self.tree.active_at())).filter(|at| at.0 > 0);
        *self.worked_at.insert(seen.map_or(before, |at| before.max(now.wall - now.awake.since(at))))
    }

    /// A process's counters have no dates, and `unstuck check` takes only this one sample.
    fn at_first_sight(&self, sample: &Sample, stall: Span, now: Timestamp) -> Timestamp {
        let processes = || sample.processes.iter().map(|(process, _)| process);
        let has_worked = |it: &ProcessDetails| {
            it.io.is_none_or(|io| io.written > 0) || it.usage.cpu + it.usage.children_cpu > START_UP_CPU
        };
        let is_young = stall.finite().is_none_or(|stall| now.since(self.call_at).0 / BENEFIT_OF_DOUBT < stall.0);
        if processes().any(|it| it.usage.state == ProcessState::Running || (is_young && has_worked(it))) {
            return now;
        }
        let starts = processes().filter(|it| it.usage.name != "sleep").map(|it| it.usage.age);
        let traffic = processes().flat_map(|it| &it.connections).filter_map(|connection| connection.idle);
        starts.chain(traffic).min().map_or(self.call_at, |age| now - age)
    }
}
