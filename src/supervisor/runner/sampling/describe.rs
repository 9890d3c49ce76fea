//! Describes a sample as text. Commands and file names come from the run, so they are sanitized here.

use std::collections::HashSet;

use super::roles::script_of;
use crate::model::{Activity, Awake, Millis, ProcessDetails, ProcessRow, ProcessState, text};
use crate::verdict::{Role, Sample};

const MAX_COLUMNS: usize = 300;

pub(super) fn one_line(line: &str) -> String {
    let bounded = &line[..line.floor_char_boundary(MAX_COLUMNS * 8)];
    text::fit(&text::sanitize(bounded), MAX_COLUMNS).into_owned()
}

fn command(process: &ProcessDetails) -> String {
    one_line(&if process.argv.is_empty() { process.usage.name.clone() } else { process.argv.join(" ") })
}

/// The share of one core, to a tenth of a percent.
pub(super) fn cpu_percent(used: Millis, elapsed: Millis) -> f64 {
    (used.0 as f64 * 1000.0 / elapsed.0.max(1) as f64).round() / 10.0
}

pub(super) fn rows(sample: &Sample, earlier: Option<&Sample>) -> Vec<ProcessRow> {
    let nothing = Sample::default();
    let changes = sample.changes_since(earlier.unwrap_or(&nothing));
    let rows = changes.iter().map(|change| {
        let usage = &change.process.usage;
        ProcessRow {
            pid: usage.id.pid,
            parent: usage.parent,
            command: command(change.process),
            state: usage.state,
            memory_bytes: Some(usage.memory_bytes),
            cpu_percent: earlier.map(|earlier| cpu_percent(change.cpu(), sample.at.since(earlier.at))),
            waits_for: change.process.waits_for.as_deref().map(one_line),
        }
    });
    rows.collect()
}

/// The command of the tool that an agent is running.
pub(super) fn tool(sample: &Sample) -> Option<String> {
    let (process, _) = sample.processes.iter().find(|(_, role)| *role == Role::Tool)?;
    Some(script_of(process).map_or_else(|| command(process), one_line))
}

pub(super) fn tool_started_at(sample: &Sample) -> Option<Awake> {
    let (process, _) = sample.processes.iter().find(|(_, role)| *role == Role::Tool)?;
    Some(Awake(sample.at.0.saturating_sub(process.usage.age.0)))
}

/// The latest traffic on the agents' own connections. `None` if they have none, or one that can't be read.
pub(super) fn agent_traffic(sample: &Sample) -> Option<Activity> {
    let agents = sample.processes.iter().filter(|(_, role)| *role == Role::Agent);
    let latest = agents.flat_map(|(process, _)| &process.connections).min_by_key(|connection| connection.idle)?;
    Some(Activity {
        at: Awake(sample.at.0.saturating_sub(latest.idle?.0)),
        what: format!("traffic with {}", latest.peer),
    })
}

/// The processes that the run is waiting on: those with no children, not counting an agent's servers.
fn blocking_processes(sample: &Sample) -> Vec<&ProcessDetails> {
    let working = || sample.processes.iter().filter(|(_, role)| *role != Role::Server).map(|(process, _)| process);
    let parents: HashSet<u32> = working().map(|process| process.usage.parent).collect();
    working().filter(|process| !parents.contains(&process.usage.id.pid)).collect()
}

/// What the run waits for. A process with a connection is preferred. One with piped input comes last, since the pipe's
/// other end is in the tree too.
pub(super) fn waits_for(sample: &Sample) -> Option<String> {
    let blocking_processes = blocking_processes(sample).into_iter().filter(|process| process.waits_for.is_some());
    let best = blocking_processes.min_by_key(|process| (process.connections.is_empty(), process.has_piped_input))?;
    best.waits_for.as_deref().map(one_line)
}

/// Whether a signal has stopped the command itself, or every process that it waits for.
pub(super) fn is_stopped(sample: &Sample) -> bool {
    let is_stopped = |process: &ProcessDetails| process.usage.state == ProcessState::Stopped;
    let blocking_processes = blocking_processes(sample);
    let leader = sample.processes.first().map(|(process, _)| process);
    leader.is_some_and(is_stopped) || (!blocking_processes.is_empty() && blocking_processes.into_iter().all(is_stopped))
}
