//! Carries out effects on the machine, as the runner and the keepers do, and reports back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::agent::Agent;
use super::machine::Tree;
use super::world::World;
use crate::engine::Effect;
use crate::model::{Awake, Exit, Millis, ProcessId, Report, RunId, SampleContext, Span, TreeEvidence};

#[allow(clippy::large_enum_variant, reason = "there are only a few at a time")]
enum Follower {
    Launching(Awake),
    Following { reported_survivors: bool },
    Closed(Report),
}

/// The runner's in-memory state, which is lost when the engine crashes.
#[derive(Default)]
pub struct Runner {
    followers: BTreeMap<RunId, Follower>,
    watched: BTreeSet<ProcessId>,
    /// Since when each tree has been observed, and when it was last sampled.
    sampled: BTreeMap<RunId, (Awake, Awake)>,
    /// Reports on their way to the engine, in order, each with its arrival time.
    pub pending_reports: VecDeque<(Awake, Report)>,
}

impl World {
    pub fn dispatch(&mut self, effect: Effect) {
        self.trace(|| format!("  {effect:?}"));
        match effect {
            Effect::Start(start) => self.adopt(start.run, true),
            Effect::Adopt(run, start) => self.adopt(run, start.is_some()),
            Effect::Probe(run) => self.probe(run),
            Effect::Sample(run, context) => self.sample(run, context),
            Effect::Stop { run, grace } => self.stop(run, grace),
            Effect::Release(run) => drop(self.runner.followers.remove(&run)),
            Effect::Watch(process) => drop(self.runner.watched.insert(process)),
            Effect::Unwatch(process) => drop(self.runner.watched.remove(&process)),
            Effect::StopProcess { process, .. } => {
                self.audit_stop_of_process(&process);
                self.machine.kill(&process, self.rng.up_to(2));
            }
        }
    }

    fn adopt(&mut self, run: RunId, may_start: bool) {
        if !self.runner.followers.contains_key(&run) {
            let follower = match self.machine.trees.get(&run).filter(|tree| !tree.files_lost) {
                Some(_) => Follower::Following { reported_survivors: false },
                None if may_start => Follower::Launching(self.machine.now.awake + self.lag()),
                None => Follower::Closed(never_began(run, Exit::Lost("no keeper recorded it".to_owned()), false)),
            };
            self.runner.followers.insert(run, follower);
        }
        if let Some(Follower::Following { reported_survivors }) = self.runner.followers.get_mut(&run) {
            *reported_survivors = false;
            let tree = &self.machine.trees[&run];
            if self.machine.is_running(run) {
                self.queue_report(Report::Started { run, process: tree.leader.clone(), at: tree.agent.began });
            }
        }
        self.answer(run, None);
    }

    fn probe(&mut self, run: RunId) {
        if !self.runner.followers.contains_key(&run) {
            self.adopt(run, false);
        }
        self.answer(run, Some(Report::NoAnswer { run }));
    }

    fn sample(&mut self, run: RunId, context: SampleContext) {
        let now = self.machine.now.awake;
        let earlier = self.runner.sampled.get(&run).copied().filter(|(_, at)| *at >= context.progress_at);
        let observed_since = earlier.map_or(now, |(since, _)| since);
        self.runner.sampled.insert(run, (observed_since, now));
        let tree = match self.machine.trees.get(&run).filter(|tree| now < tree.gone_at) {
            Some(tree) => tree.agent.sample(observed_since, earlier.map(|(_, at)| at), now),
            None => TreeEvidence::unreadable(now),
        };
        self.queue_report(Report::Tree { run, tree });
    }

    /// Sends the run's evidence or its `Gone` report, or `if_frozen` if its keeper is frozen.
    pub fn answer(&mut self, run: RunId, if_frozen: Option<Report>) {
        let now = self.machine.now.awake;
        let report = match (self.runner.followers.get(&run), self.machine.trees.get(&run)) {
            (Some(Follower::Closed(gone_report)), _) => Some(gone_report.clone()),
            (Some(Follower::Following { .. }), Some(tree)) if now < tree.gone_at && now >= tree.frozen_until => {
                Some(Report::Evidence { run, evidence: tree.agent.evidence(now) })
            }
            (Some(Follower::Following { .. }), Some(tree)) if now < tree.gone_at => if_frozen,
            _ => None,
        };
        if let Some(report) = report {
            self.queue_report(report);
        }
    }

    fn stop(&mut self, run: RunId, grace: Span) {
        self.audit_stop(run);
        if !self.runner.followers.contains_key(&run) {
            self.adopt(run, false);
        }
        if let Some(follower @ Follower::Launching(_)) = self.runner.followers.get_mut(&run) {
            *follower = Follower::Closed(never_began(run, Exit::NotStarted("it was stopped first".to_owned()), true));
        }
        let now = self.machine.now.awake;
        match self.machine.trees.get_mut(&run).filter(|tree| now < tree.gone_at) {
            Some(Tree { stopped_at: Some(_), .. }) => {}
            Some(tree) => {
                tree.stopped_at = Some(now);
                tree.gone_at = now + self.rng.choose(&[Span::ZERO, grace]);
                if self.has_faults && self.rng.one_in(8) {
                    tree.survives_at = now + grace + Span::secs(2);
                    tree.gone_at = tree.survives_at + self.rng.up_to(20);
                }
            }
            None => self.answer(run, None),
        }
    }

    fn launch(&mut self, run: RunId) {
        let session = self.audit_start(run);
        let agent = self.new_agent();
        let tree = Tree {
            session,
            agent,
            leader: self.machine.new_process_id(),
            gone_at: agent.exits(),
            stopped_at: None,
            survives_at: Awake::NEVER,
            lost: false,
            files_lost: false,
            frozen_until: Awake(0),
        };
        self.machine.trees.insert(run, tree);
        self.runner.followers.remove(&run);
        self.adopt(run, false);
    }

    pub fn new_agent(&mut self) -> Agent {
        let now = self.machine.now.awake;
        if self.only_healthy_runs { Agent::healthy(now, Millis(1)) } else { Agent::random(now, &mut self.rng) }
    }

    /// When the run's follower next has something to do.
    fn due(&self, run: RunId, follower: &Follower) -> Awake {
        match (follower, self.machine.trees.get(&run)) {
            (Follower::Launching(at), _) => *at,
            (Follower::Following { reported_survivors: false }, Some(tree)) => tree.gone_at.min(tree.survives_at),
            (Follower::Following { .. }, Some(tree)) => tree.gone_at,
            _ => Awake::NEVER,
        }
    }

    pub fn runner_deadline(&self) -> Option<Awake> {
        let followers = self.runner.followers.iter().map(|(run, follower)| self.due(*run, follower));
        let deaths = self.runner.watched.iter().map(|process| self.machine.dies_at(process));
        followers.chain(deaths).chain(self.runner.pending_reports.front().map(|(arrives, _)| *arrives)).min()
    }

    /// Starts what is ready, and reports what has happened by now.
    pub fn run_keepers(&mut self) {
        let now = self.machine.now.awake;
        let is_due = |(run, follower): (&RunId, &Follower)| (self.due(*run, follower) <= now).then_some(*run);
        for run in self.runner.followers.iter().filter_map(is_due).collect::<Vec<_>>() {
            match self.runner.followers.get_mut(&run).unwrap() {
                Follower::Launching(_) => self.launch(run),
                Follower::Following { reported_survivors } if self.machine.is_running(run) => {
                    *reported_survivors = true;
                    self.queue_report(Report::Unkillable { run, pids: vec![self.machine.trees[&run].leader.pid] });
                }
                follower => {
                    *follower = Follower::Closed(self.machine.trees[&run].gone_report(run, &self.machine.boot));
                    self.answer(run, None);
                }
            }
        }
        let dead: Vec<_> = self.runner.watched.extract_if(.., |process| !self.machine.is_alive(process)).collect();
        dead.into_iter().for_each(|process| self.queue_report(Report::ProcessDied(process)));
    }

    fn lag(&mut self) -> Millis {
        if self.has_faults && self.rng.one_in(5) { self.rng.up_to(3) } else { Millis(0) }
    }

    /// Queues a report, which may be delayed or dropped. `Gone` and `ProcessDied` are lost only if the engine crashes.
    fn queue_report(&mut self, report: Report) {
        let can_be_lost = matches!(report, Report::Started { .. } | Report::Evidence { .. } | Report::NoAnswer { .. });
        if !(can_be_lost && self.has_faults && self.rng.one_in(12)) {
            let arrives = self.machine.now.awake + self.lag();
            self.runner.pending_reports.push_back((arrives, report));
        }
    }
}

fn never_began(run: RunId, exit: Exit, stopped: bool) -> Report {
    Report::Gone { run, exit, stopped, at: None, evidence: None }
}
