//! Gathers the evidence about each run in flight, and puts it to the judge of our own runs.

use std::collections::HashMap;

use super::streams::{Link, Stream, Streams, Waiter};
use super::tools::{self, ToolWatch};
use crate::model::{
    Activity, Awake, Evidence, Millis, Now, ProcessDetails, Span, StuckCause, StuckReason, Timestamp, TreeEvidence,
};
use crate::sources::openclaw::analysis::{Observation, Run};
use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Call, OpenCalls, Report, Reports};
use crate::verdict::{LifeSigns, stall_limit};
use crate::{agent, os};

/// A connection may be gone this long before the files show its answer.
const WRITE_LAG: Millis = Millis::secs(20);

/// What a run is doing, and whether it is stuck.
#[derive(Debug, Clone, Default)]
pub(crate) struct Verdict {
    pub progress_at: Timestamp,
    /// The tool call that it is in, as in `exec: make test`.
    pub inside: Option<String>,
    /// Set if it is stuck.
    pub reason: Option<StuckReason>,
    pub cause: Option<StuckCause>,
    pub detail: Option<String>,
}

#[derive(Default)]
pub(crate) struct Judge {
    reports: Reports,
    calls: OpenCalls,
    /// By run id.
    tools: HashMap<String, ToolWatch>,
    /// The progress that was last found for each run.
    progress: HashMap<String, Timestamp>,
    /// The runs whose streams were unclear at the last read.
    unclear: Vec<String>,
}

/// What is known of one run before its processes are looked at.
struct Subject<'a> {
    run: &'a Run,
    report: Option<Report>,
    call: Option<Call>,
    was_unclear: bool,
}

/// What the gateway's processes and connections add.
#[derive(Default)]
struct Findings {
    progress_at: Timestamp,
    /// Something that moves, and may be the run's.
    activity: Option<(Timestamp, String)>,
    /// Whether it is known that nothing else moves for it.
    is_complete: bool,
    waits_for: Option<String>,
}

impl Judge {
    /// One verdict for each of the observation's runs.
    pub fn verdicts(&mut self, observation: &Observation) -> Vec<Verdict> {
        let Observation { state, runs, now, stall, .. } = observation;
        // The log and the processes are read only once a verdict is near.
        let is_quiet = |run: &Run| stall.finite().is_some_and(|limit| now.since(run.active_at).0 >= limit.0 / 2);
        let any_is_quiet = runs.iter().any(is_quiet);
        if let Some((path, stamp)) = state.log.as_ref().filter(|_| any_is_quiet) {
            self.reports.update(path, *stamp);
        }
        let subjects: Vec<_> = runs.iter().map(|run| self.subject(observation, run)).collect();
        self.calls.sweep();
        self.tools.retain(|id, _| runs.iter().any(|run| run.id == *id));

        let gateway = state.gateway.pid.filter(|_| any_is_quiet).and_then(|pid| os::identify(pid).ok());
        let tree = gateway.and_then(|gateway| os::tree_details(&gateway));
        let mut findings: Vec<_> = subjects.iter().map(|_| Findings::default()).collect();
        if let Some(tree) = tree {
            let rest = self.look_at_tools(&subjects, &mut findings, tree, observation);
            look_at_streams(&subjects, &mut findings, &rest, observation);
        }
        let unclear = runs.iter().zip(&findings).filter(|(_, findings)| findings.activity.is_some());
        self.unclear = unclear.map(|(run, _)| run.id.clone()).collect();
        let earlier = std::mem::take(&mut self.progress);
        for (run, findings) in runs.iter().zip(&mut findings) {
            let recent = earlier.get(&run.id).copied().filter(|at| now.since(*at) < WRITE_LAG);
            findings.progress_at = findings.progress_at.max(recent.unwrap_or_default());
            self.progress.insert(run.id.clone(), findings.progress_at);
        }
        subjects.iter().zip(findings).map(|(subject, findings)| verdict(subject, findings, observation)).collect()
    }

    fn subject<'a>(&mut self, observation: &Observation, run: &'a Run) -> Subject<'a> {
        let state = &observation.state;
        let found = state.find(run.merged_key.as_ref().unwrap_or(&run.session));
        let session_id = found.and_then(|(_, entry)| entry.session_id.as_deref());
        // Profiles may share a log, and then only the session's id tells their main sessions apart.
        let is_about_run = |report: &Report| {
            let has_other_id = report.session_id.as_deref().zip(session_id).is_some_and(|(one, other)| one != other);
            let is_own_key = run.job.is_some() && keys::own_base_of_run(&report.key) == Some(&run.session);
            report.at > run.active_at && (is_own_key || (report.key == run.session && !has_other_id))
        };
        let report = self.reports.latest(is_about_run).cloned();
        // No row names the transcript of a cron run in the JSON generation.
        let locked = observation.locks.iter().find(|lock| lock.run() == Some(&run.id));
        let reported = report.as_ref().and_then(|report| report.session_id.as_ref());
        let reported = reported.filter(|id| !id.contains(['/', '\\'])).map(|id| format!("{id}.jsonl"));
        let file = locked.map(|lock| lock.file.transcript.clone()).or(reported.filter(|_| run.job.is_some()));
        let call = found.and_then(|(agent, entry)| self.calls.of(agent, entry, file));
        let in_report = || {
            let report = report.as_ref()?;
            Some(Call { at: report.progress_at.unwrap_or(report.at), name: report.tool.clone()?, command: None })
        };
        // A run that was cut off leaves its call open in the transcript.
        let call = call.filter(|call| Some(call.at) >= run.started_at).or_else(in_report);
        Subject { run, report, call, was_unclear: self.unclear.contains(&run.id) }
    }

    /// Returns the processes that belong to no tool call.
    fn look_at_tools(
        &mut self,
        subjects: &[Subject],
        findings: &mut [Findings],
        mut tree: Vec<ProcessDetails>,
        observation: &Observation,
    ) -> Vec<ProcessDetails> {
        let now = Now { wall: observation.now, awake: os::awake() };
        let calls: Vec<_> = subjects.iter().filter_map(|subject| subject.call.as_ref()).collect();
        let mut in_tools = Vec::new();
        for (Subject { run, call, .. }, findings) in subjects.iter().zip(findings) {
            let Some(call) = call else { continue };
            let others: Vec<_> = calls.iter().copied().filter(|other| !std::ptr::eq(*other, call)).collect();
            let processes = tools::processes_of(call, &others, &tree, now.wall);
            let watch = self.tools.entry(run.id.clone()).or_insert_with(|| ToolWatch::new(call.at));
            if watch.call_at != call.at {
                *watch = ToolWatch::new(call.at);
            }
            findings.progress_at = watch.observe(&processes, observation.stall, now);
            findings.waits_for = watch.tree.waits_for.clone();
            in_tools.extend(processes.iter().map(|process| process.usage.id.pid));
        }
        tree.retain(|process| !in_tools.contains(&process.usage.id.pid));
        tree
    }
}

fn look_at_streams(
    subjects: &[Subject],
    findings: &mut [Findings],
    tree: &[ProcessDetails],
    observation: &Observation,
) {
    let now = observation.now;
    let connections = || tree.iter().flat_map(|process| &process.connections);
    let links = connections()
        .filter_map(|it| Some(Link { peer: it.peer.clone(), sent_at: now - it.since_sent?, moved_at: now - it.idle? }));
    let links: Vec<_> = links.collect();
    let are_all_dated = links.len() == connections().count() && tree.first().is_some_and(|it| it.io.is_some());
    // The gateway sees little of a run that an agent CLI carries out for it, and has called healthy ones stalled.
    let has_agent_cli = tree.iter().skip(1).any(|process| agent::is_agent(&process.argv));
    let waiting = || subjects.iter().filter(|subject| subject.call.is_none());
    let waiters: Vec<_> = waiting()
        .map(|it| Waiter { wrote_at: it.run.active_at, report: it.report.as_ref(), was_unclear: it.was_unclear })
        .collect();
    let streams =
        Streams { waiters: &waiters, links: &links, now, stall: observation.stall.finite().unwrap_or_default() };
    let findings = subjects.iter().zip(findings).filter(|(subject, _)| subject.call.is_none());
    for (waiter, (_, findings)) in waiters.iter().zip(findings) {
        let is_seen = are_all_dated && (!has_agent_cli || waiter.report.is_some_and(|report| report.is_model_call));
        match streams.of(waiter) {
            Stream::Own(link) => {
                findings.progress_at = link.moved_at;
                findings.is_complete = is_seen;
                findings.waits_for = Some(format!("its model at {}", link.peer));
            }
            Stream::Stalled => findings.is_complete = is_seen,
            Stream::Unclear(link) => {
                let moved_at = streams.moved_no_earlier_than(waiter).filter(|at| *at < link.moved_at);
                findings.progress_at = moved_at.unwrap_or_default();
                findings.activity = Some((link.moved_at, format!("traffic with {} may be its own", link.peer)));
            }
            Stream::Unknown => {}
        }
    }
}

fn verdict(subject: &Subject, findings: Findings, observation: &Observation) -> Verdict {
    // OpenClaw dates everything by the wall clock, so that stands in for awake time here.
    let awake = |time: Timestamp| Awake(0) + time.since(Timestamp::default());
    let Observation { state, health, now, stall, .. } = observation;
    let report = subject.report.as_ref();
    let reported = report.and_then(|report| report.progress_at).unwrap_or_default();
    let progress_at = subject.run.active_at.max(reported).max(findings.progress_at);
    let inside = subject.call.as_ref().map(|call| state.settings.redact(&call.describe()));
    let known_wait = report.and_then(|report| Some((*now, report.known_wait.as_ref()?.replace('_', " "))));
    let tree = TreeEvidence {
        observed_since: findings.is_complete.then(|| awake(progress_at - Millis(1))),
        activity: known_wait.or(findings.activity).map(|(at, what)| Activity { at: awake(at), what }),
        waits_for: findings.waits_for,
        ..TreeEvidence::unreadable(awake(*now))
    };
    let evidence = Evidence { inside: inside.clone(), ..Evidence::starting_at(awake(progress_at)) };
    let signs = LifeSigns { evidence: &evidence, tree: Some(&tree), resumed_at: awake(health.working_since) };
    let limit = stall_limit(&signs, *stall, Span::NEVER, awake(*now));
    let verdict = Verdict { progress_at, inside, ..Verdict::default() };
    if !limit.has_flagged(awake(*now)) {
        return verdict;
    }
    let detail = limit.detail.as_ref().map(|detail| state.settings.redact(detail));
    Verdict { reason: limit.reason(), cause: limit.cause, detail, ..verdict }
}
