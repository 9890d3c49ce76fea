//! Watches the processes of scripts and tool calls, of which Hermes records nothing until they end.

use std::collections::HashMap;

use super::{Run, Step};
use crate::model::{Awake, Millis, ProcessId, SampleContext, Span, Timestamp, TreeEvidence};
use crate::os;
use crate::sources::hermes::state::messages::Call;
use crate::supervisor::runner::Sampler;
use crate::verdict::{Role, Sample};

/// The shortest time over which a rate of work is measured, unless `stall` is shorter still.
const WINDOW: Millis = Millis::secs(15);
/// A call's process starts within this time of its message.
const START_DELAY: Millis = Millis::secs(10);
const CLOCK_SLACK: Millis = Millis::secs(2);

pub(super) struct Child {
    pub id: ProcessId,
    pub argv: Vec<String>,
    pub started_at: Timestamp,
}

/// The children of each host, listed once in a read and only if they are needed.
#[derive(Default)]
pub(super) struct Children(HashMap<ProcessId, Vec<Child>>);

impl Children {
    pub fn of(&mut self, host: &ProcessId) -> &[Child] {
        self.0.entry(host.clone()).or_insert_with(|| {
            let direct = os::trees([host]).into_iter().filter(|member| member.parent == host.pid);
            let child =
                |id: ProcessId| Some(Child { argv: os::inspect(id.pid)?.argv, started_at: os::started_at(&id)?, id });
            direct.filter_map(|member| child(member.id)).collect()
        })
    }
}

/// The process trees that are being watched, by their roots.
#[derive(Default)]
pub struct Watches(HashMap<ProcessId, Watch>);

#[derive(Default)]
struct Watch {
    sampler: Sampler,
    /// The latest time at which it may have worked before it was first seen.
    unseen_work_at: Option<Awake>,
    is_used: bool,
}

impl Watches {
    pub(super) fn add_signs(&mut self, run: &mut Run, children: &mut Children, stall: Span, now: Timestamp) {
        let called_at = run.signs.progress_at;
        let roots = match &run.step {
            Step::Script { roots, .. } => roots.clone(),
            Step::Tools(calls) => {
                run.signs.inside = calls.first().map(Call::describe);
                let roots = run.host.as_ref().map(|host| processes_of(calls, called_at, children.of(host)));
                roots.unwrap_or_default()
            }
            Step::Model { .. } | Step::Starting | Step::Unknown => return,
        };
        let window = stall.finite().map_or(WINDOW, |stall| WINDOW.min(Millis(stall.0 / 4)));
        let trees: Vec<_> = roots.iter().filter_map(|root| self.sample(root, window)).collect();
        for tree in &trees {
            run.signs.add_progress(now - tree.as_of.since(tree.progress_at.max(tree.active_at())));
            run.signs.waits_for = tree.waits_for.clone();
            run.processes.extend(tree.processes.iter().cloned());
        }
        match (&run.step, &trees[..]) {
            (Step::Script { is_shared: false, .. }, [tree]) => {
                run.signs.is_watched = true;
                run.signs.is_stopped = tree.is_stopped;
            }
            // Its work can't be seen, as when it runs on another machine. Hermes ends it at its time-out.
            (Step::Tools(calls), []) => {
                let timeouts = calls.iter().filter_map(|call| call.timeout);
                run.signs.excused_until = timeouts.fold(called_at, |at, timeout| at + timeout);
            }
            _ => {}
        }
    }

    fn sample(&mut self, root: &ProcessId, window: Millis) -> Option<TreeEvidence> {
        let now = os::now();
        // As a tool's, whatever a process prints is progress.
        let processes = os::tree_details(root)?.into_iter().map(|process| (process, Role::Tool)).collect();
        let sample = Sample { at: now.awake, processes };
        let watch = self.0.entry(root.clone()).or_default();
        watch.is_used = true;
        let unseen_work_at = *watch.unseen_work_at.get_or_insert_with(|| unseen_work_at(&sample, window));
        let context = SampleContext { window, ..SampleContext::default() };
        let tree = watch.sampler.add(Some(sample), context, now);
        Some(TreeEvidence { progress_at: tree.progress_at.max(unseen_work_at), ..tree })
    }

    /// Forgets the trees that were not sampled since the last sweep.
    pub(super) fn sweep(&mut self) {
        self.0.retain(|_, watch| std::mem::take(&mut watch.is_used));
    }
}

/// Counters carry no dates. A tree that has done any work in its life may have done it just now, and only one that has
/// done none is known to have been idle, since its youngest process started.
fn unseen_work_at(sample: &Sample, window: Millis) -> Awake {
    let age = sample.processes.iter().map(|(process, _)| process.usage.age).min().unwrap_or_default();
    let at_birth = Sample { at: Awake(sample.at.0.saturating_sub(age.0)), processes: Vec::new() };
    let has_reaped = sample.processes.iter().any(|(process, _)| process.usage.children_faults > 0);
    if has_reaped || sample.activity_since(&at_birth, window).is_some() { sample.at } else { at_birth.at }
}

/// The children that carry out these calls. Their environment can name the wrong session, so it is not used.
fn processes_of(calls: &[Call], called_at: Timestamp, children: &[Child]) -> Vec<ProcessId> {
    // Hermes hands a command to a shell inside single quotes.
    let commands: Vec<_> =
        calls.iter().filter_map(|call| Some(call.command.as_ref()?.replace('\'', r"'\''"))).collect();
    let has_command = |child: &&Child| child.argv.iter().any(|word| commands.iter().any(|it| word.contains(it)));
    let since = || children.iter().filter(|child| child.started_at + CLOCK_SLACK >= called_at);
    let mut found: Vec<_> = since().filter(has_command).collect();
    if found.is_empty() {
        found.extend(since().filter(|child| child.started_at <= called_at + START_DELAY));
    }
    found.into_iter().map(|child| child.id.clone()).collect()
}
