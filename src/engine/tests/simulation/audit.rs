//! Safety: every commit and every signal is checked against the ground truth.

use std::collections::{BTreeMap, BTreeSet};

use super::agent::QuietPhase;
use super::world::World;
use super::{AUTO_KILL, EXTENSION, GRACE, MAX_HOLD, MAX_WAIT, STALL, TIMEOUT};
use crate::engine::state::records::Lease;
use crate::engine::{Finished, Holder, Write};
use crate::model::{
    Awake, Event, EventKind, Millis, Name, Outcome, ProcessId, RunId, SessionId, Span, Timestamp, Token, WatcherId,
};

#[derive(Default)]
pub struct Audit {
    /// Runs that a valid verdict or an operator has decided to end.
    pub runs_to_end: BTreeSet<RunId>,
    pub processes_to_end: BTreeSet<ProcessId>,
    /// Leases that were released or revoked.
    pub released_tokens: BTreeSet<Token>,
    /// For each session, how far its messages have reached a reader.
    pub delivered: BTreeMap<SessionId, u64>,
    /// In the order in which they were armed.
    pub watchers: Vec<(WatcherId, SessionId)>,
    /// How often each kind of event and stuck cause occurred, to check that the seeds cover it.
    pub coverage: BTreeMap<String, u64>,
    pub spared_until: BTreeMap<RunId, Awake>,
    holders: BTreeMap<Name, (Token, Holder)>,
    fired: BTreeSet<(String, Timestamp)>,
    archived: BTreeSet<SessionId>,
}

const VERDICTS: [&str; 5] = ["silent", "timeout", "finished", "lock_overdue", "max_wait"];

impl World {
    /// A verdict takes effect even if its commit fails, so it is checked before the commit.
    pub fn audit_verdicts(&mut self, writes: &[Write]) {
        let overdue = self.disk.leases.values().filter(|lease| self.is_overdue(lease));
        let processes: Vec<_> = overdue.filter_map(|lease| lease.holder.process.clone()).collect();
        self.audit.processes_to_end.extend(processes);
        for write in writes {
            let Write::Event { run, event, .. } = write else { continue };
            self.trace(|| format!("{}: {}", event.actor, event.message));
            if let (EventKind::RunStopping, Some(run), Some(rule)) = (event.kind, run, event.cause.as_deref())
                && VERDICTS.contains(&rule)
            {
                assert!(self.is_verdict_justified(*run, rule), "a healthy run was ended: {}", event.message);
                self.audit.runs_to_end.insert(*run);
            }
        }
    }

    fn is_verdict_justified(&self, run: RunId, rule: &str) -> bool {
        let now = self.machine.now.awake;
        let tree = self.machine.trees.get(&run);
        let registered = self.machine.registered_runs.get(&run);
        let agent = tree.map(|tree| tree.agent).or_else(|| registered?.agent);
        let Some(agent) = agent.filter(|_| self.machine.is_running(run)) else { return true };
        // The engine may not know of a wait that happened while the keeper was frozen.
        let keeper_never_froze = tree.is_some_and(|tree| tree.frozen_until == Awake(0));
        let slept = if registered.is_none() { agent.time_in(QuietPhase::Sleeps, now) } else { Millis(0) };
        let waited = Span::millis((agent.time_in(QuietPhase::WaitsForPerson, now) + slept).0);
        let is_spared = self.audit.spared_until.get(&run).is_some_and(|until| now < *until);
        let waits_for_lock = self.disk.claims.values().any(|claim| claim.holder.run == Some(run));
        !is_spared
            && match (rule, registered) {
                ("silent", Some(registered)) => registered.last_message_at + STALL <= now,
                ("silent", None) => Span::millis(agent.time_in(QuietPhase::Silent, now).0) >= STALL + AUTO_KILL,
                ("timeout", _) => agent.began + TIMEOUT + if keeper_never_froze { waited } else { Span::ZERO } <= now,
                ("finished", _) => {
                    let is_idle = registered.is_some() || agent.idle_from < now;
                    agent.lingers && is_idle && agent.finishes + GRACE <= now
                }
                ("max_wait", None) => waited >= MAX_WAIT || waits_for_lock,
                ("max_wait", Some(_)) => agent.quiet_from + MAX_WAIT <= now || waits_for_lock,
                _ => self.disk.leases.values().any(|lease| lease.holder.run == Some(run) && self.is_overdue(lease)),
            }
    }

    fn is_overdue(&self, lease: &Lease) -> bool {
        lease.max_hold == MAX_HOLD && lease.granted + MAX_HOLD <= self.machine.now.awake
    }

    pub fn audit_stop(&self, run: RunId) {
        assert!(self.audit.runs_to_end.contains(&run), "{run} was signalled, though nobody had the right to end it");
    }

    pub fn audit_stop_of_process(&self, process: &ProcessId) {
        let is_justified = self.audit.processes_to_end.contains(process) || !self.machine.is_alive(process);
        assert!(is_justified, "pid {} was signalled within its maxHold", process.pid);
    }

    /// Returns the run's session.
    pub fn audit_start(&self, run: RunId) -> SessionId {
        let stored = self.disk.runs.get(&run).unwrap_or_else(|| panic!("{run} started, but is not in the store"));
        assert!(!self.machine.trees.contains_key(&run), "{run} started twice");
        if let Some((other, _)) = self.machine.living_trees().find(|(_, tree)| tree.session == stored.session) {
            panic!("{run} started while {other} of the same session was still there");
        }
        stored.session
    }

    pub fn audit_commit(&mut self, writes: &[Write]) {
        for write in writes {
            match write {
                Write::Event { session, run, event } => self.audit_event(*session, *run, event),
                Write::Finished(finished) => self.audit_end(finished),
                Write::Lease(token, Some(lease)) => self.audit_lease(*token, lease),
                Write::Watcher(_, Some(new)) => {
                    let of_its_session = self.disk.watchers.values().filter(|watcher| watcher.session == new.session);
                    assert_eq!(of_its_session.count(), 1, "a session has two watchers");
                }
                Write::Session(id, Some(session)) => {
                    let is_left_running = |run| self.disk.runs[&run].stop.is_none();
                    assert!(
                        !(session.archived && session.run.is_some_and(is_left_running)),
                        "archive left a run going"
                    );
                    let delivered = self.audit.delivered.get(id).copied().unwrap_or(0);
                    assert!(session.cursor <= delivered, "a message of {} was lost", session.name);
                }
                _ => {}
            }
        }
    }

    fn audit_event(&mut self, session: Option<SessionId>, run: Option<RunId>, event: &Event) {
        let audit = &mut self.audit;
        let now = self.machine.now.awake;
        let what = format!("{} {}", event.kind, event.cause.as_deref().unwrap_or_default());
        if let Some(cause) = run.and_then(|run| self.disk.runs.get(&run)?.cause) {
            *audit.coverage.entry(format!("cause {cause}")).or_default() += 1;
        }
        *audit.coverage.entry(what.trim_end().to_owned()).or_default() += 1;
        match event.kind {
            EventKind::RunStopping => audit.runs_to_end.extend(run),
            EventKind::RunExtended => audit.spared_until.extend(run.map(|run| (run, now + EXTENSION))),
            EventKind::SessionArchived => audit.archived.extend(session),
            EventKind::SessionUnarchived => audit.archived.retain(|archived| Some(*archived) != session),
            EventKind::ReminderAdded => audit.fired.retain(|(name, _)| Some(name) != event.reminder.as_ref()),
            EventKind::ReminderFired => {
                assert!(!audit.archived.contains(&session.unwrap()), "{} in an archived session", event.message);
                let is_slot = event.cause.as_deref() != Some("operator");
                let is_new = !is_slot || audit.fired.insert((event.reminder.clone().unwrap(), event.slot.unwrap()));
                assert!(is_new, "{} twice for one slot", event.message);
            }
            _ => {}
        }
    }

    fn audit_end(&self, Finished { id, run: past, .. }: &Finished) {
        let is_revoked = self.machine.registered_runs.contains_key(id) && self.audit.runs_to_end.contains(id);
        assert!(is_revoked || !self.machine.is_running(*id), "{id} ended while it was still there");
        let left_alone = self.machine.trees.get(id).filter(|tree| tree.stopped_at.is_none() && !tree.lost);
        if let Some(tree) = left_alone.filter(|tree| !tree.files_lost) {
            let expected = if tree.agent.succeeds { Outcome::Succeeded } else { Outcome::Failed };
            assert_eq!(past.outcome, expected, "{id} exited by itself");
        }
    }

    fn audit_lease(&mut self, token: Token, lease: &Lease) {
        let before = self.audit.holders.insert(lease.lock.clone(), (token, lease.holder.clone()));
        let Some((old, holder)) = before.filter(|(old, _)| *old != token) else { return };
        assert!(old < token, "the token of lock {} fell from {old} to {token}", lease.lock);
        // A run that is no longer in the store is gone or revoked, which `audit_end` checks.
        let run_holds = |run| self.disk.runs.contains_key(&run);
        let still_holds =
            holder.run.is_none_or(run_holds) && holder.process.is_none_or(|it| self.machine.is_alive(&it));
        assert!(!still_holds || self.audit.released_tokens.contains(&old), "lock {} has two holders", lease.lock);
    }
}
