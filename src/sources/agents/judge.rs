//! Gathers the evidence about a found session's turn, and puts it to the judge of our own runs.

use std::net::SocketAddr;

use super::finder::{Finder, Found, Mode};
use super::processes::is_command_of_thread;
use crate::model::{
    Awake, Evidence, LimitsPatch, Millis, RepetitionKind, SampleContext, Span, StuckCause, TreeEvidence,
};
use crate::os;
use crate::supervisor::runner::{Sampler, sample_agent};
use crate::verdict::{self, Facts, LifeSigns, Limit, Sample};

/// A verdict here ends nothing, so a model that sends no byte or only errors is flagged sooner than a silent run is.
const MODEL_STALL: Span = Span::secs(60);
const MAX_SAMPLE_INTERVAL: Millis = Millis::secs(15);
/// Traffic this soon after a retry is that request and its error. Later traffic is an answer.
const RETRY_TRAFFIC: Millis = Millis::secs(2);

/// The agent's process and its tools. Of a shared process, only the tools of this session, and no connection to one of
/// its `terminals`.
pub(super) fn sample(found: &Found, terminals: &[u32]) -> Option<Sample> {
    let is_shared = matches!(found.mode()?, Mode::Daemon | Mode::Server);
    let mut sample = sample_agent(found.process()?, |child| !is_shared || is_command_of_thread(child, &found.id))?;
    if let Some((agent, _)) = sample.processes.first_mut().filter(|_| is_shared && !terminals.is_empty()) {
        let ports = os::listening_ports(terminals);
        let is_terminal = |peer: SocketAddr| peer.ip().is_loopback() && ports.contains(&peer.port());
        agent.connections.retain(|connection| !connection.peer.parse().is_ok_and(is_terminal));
        // What it waits for is told from all its connections, and would name the wrong one.
        agent.waits_for = agent.connections.iter().min_by_key(|it| it.idle).map(|it| it.peer.clone());
    }
    Some(sample)
}

#[derive(Default)]
pub(super) struct Judge {
    sampler: Sampler,
    pub tree: TreeEvidence,
}

impl Judge {
    /// Samples the processes, but only once the turn has been quiet for long enough that a verdict is near.
    pub fn observe(&mut self, found: &Found, finder: &dyn Finder, evidence: &Evidence, stall: Option<Span>) {
        let now = os::now();
        let Some(limit) = stall.unwrap_or(MODEL_STALL).finite() else { return };
        let interval = Millis(limit.0 / 4).min(MAX_SAMPLE_INTERVAL);
        if self.tree.as_of < evidence.progress_at || self.tree.observed_since.is_none() {
            self.tree = TreeEvidence::unreadable(evidence.progress_at.max(self.tree.as_of));
        }
        if now.awake >= self.tree.as_of + interval && now.awake.since(evidence.progress_at).0 >= limit.0 / 2 {
            let context = SampleContext {
                progress_at: evidence.progress_at,
                window: interval,
                is_in_tool: evidence.inside.is_some(),
                is_repeating: evidence.alive_at > evidence.progress_at,
                max_memory: None,
            };
            self.tree = self.sampler.add(sample(found, &finder.terminals()), context, now);
        }
    }

    /// The limit that has flagged the turn. `resumed_at` is when it last stopped waiting for a person.
    pub fn verdict(&self, evidence: &Evidence, resumed_at: Awake, stall: Option<Span>, now: Awake) -> Option<Limit> {
        let mut evidence = evidence.clone();
        let traffic = self.tree.agent_traffic.as_ref();
        let retry = evidence.repetition.as_ref().filter(|it| it.kind == RepetitionKind::ApiRetries).map(|it| it.at);
        let answer = traffic.filter(|traffic| retry.is_none_or(|at| traffic.at > at + RETRY_TRAFFIC));
        if retry.is_some() && answer.is_some() {
            evidence.repetition = None;
            evidence.alive_at = evidence.progress_at;
        }
        // The kernel dates the traffic, so even one sample covers the whole silence.
        let by_traffic = TreeEvidence {
            observed_since: traffic.map(|_| evidence.progress_at),
            activity: answer.cloned(),
            ..self.tree.clone()
        };
        let mut whole = self.tree.clone();
        whole.merge(TreeEvidence {
            observed_since: by_traffic.observed_since.or(whole.observed_since),
            ..by_traffic.clone()
        });
        let resumed_at = resumed_at.max(self.tree.tool_started_at.unwrap_or_default());
        let flagged =
            |tree, stall| flagged(LifeSigns { evidence: &evidence, tree: Some(tree), resumed_at }, stall, now);
        let is_about_model = |limit: &Limit| {
            matches!(limit.cause, Some(StuckCause::Idle | StuckCause::ApiRetries | StuckCause::Stopped))
        };
        flagged(&by_traffic, stall.or(Some(MODEL_STALL))).filter(is_about_model).or_else(|| flagged(&whole, stall))
    }
}

fn flagged(signs: LifeSigns, stall: Option<Span>, at: Awake) -> Option<Limit> {
    let limits = LimitsPatch { stall, auto_kill: Some(Span::NEVER), ..LimitsPatch::default() }.resolve(false);
    let facts = Facts {
        signs,
        limits: &limits,
        at,
        started_at: at,
        waits_for_lock_since: None,
        locks: Vec::new(),
        extension: Millis(0),
        spared_until: Awake(0),
        adopted_at: None,
    };
    verdict::flagged(&facts.limits(), at).cloned()
}
