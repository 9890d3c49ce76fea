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
    /// Runs that someone had the right to end.
    pub doomed: BTreeSet<RunId>,
    pub doomed_processes: BTreeSet<ProcessId>,
    /// Leases that were released or revoked.
    pub given_up: BTreeSet<Token>,
    /// For each session, how far its messages have reached a reader.
    pub written_out: BTreeMap<SessionId, u64>,
    /// In the order in which they were armed.
    pub watchers: Vec<(WatcherId, SessionId)>,
    /// How often each thing happened, to show that the seeds reach it.
    pub seen: BTreeMap<String, u64>,
    pub spared_until: BTreeMap<RunId, Awake>,
    holders: BTreeMap<Name, (Token, Holder)>,
    fired: BTreeSet<(String, Timestamp)>,
    archived: BTreeSet<SessionId>,
}

const VERDICTS: [&str; 5] = ["silent", "timeout", "finished", "lock_overdue", "max_wait"];

impl World {
    /// A verdict acts whether or not it is committed, so it is checked before that.
    pub fn audit_verdicts(&mut self, writes: &[Write]) {
        let overstaying = self.disk.leases.values().filter(|lease| self.overstays(lease));
        let processes: Vec<_> = overstaying.filter_map(|lease| lease.holder.process.clone()).collect();
        self.audit.doomed_processes.extend(processes);
        for write in writes {
            let Write::Event { run, event, .. } = write else { continue };
            self.trace(|| format!("{}: {}", event.actor, event.message));
            if let (EventKind::RunStopping, Some(run), Some(rule)) = (event.kind, run, event.cause.as_deref())
                && VERDICTS.contains(&rule)
            {
                assert!(self.deserves(*run, rule), "a healthy run was ended: {}", event.message);
                self.audit.doomed.insert(*run);
            }
        }
    }

    fn deserves(&self, run: RunId, rule: &str) -> bool {
        let now = self.machine.now.awake;
        let tree = self.machine.trees.get(&run);
        let guest = self.machine.guests.get(&run);
        let agent = tree.map(|tree| tree.agent).or_else(|| guest?.agent);
        let Some(agent) = agent.filter(|_| self.machine.runs(run)) else { return true };
        // What it said while nobody could hear may be missed.
        let was_heard = tree.is_some_and(|tree| tree.mute_until == Awake(0));
        let slept = if guest.is_none() { agent.time_in(QuietPhase::Sleeps, now) } else { Millis(0) };
        let waited = Span::millis((agent.time_in(QuietPhase::WaitsForPerson, now) + slept).0);
        let is_spared = self.audit.spared_until.get(&run).is_some_and(|until| now < *until);
        let waits_for_lock = self.disk.claims.values().any(|claim| claim.holder.run == Some(run));
        !is_spared
            && match (rule, guest) {
                ("silent", Some(guest)) => guest.spoke_at + STALL <= now,
                ("silent", None) => Span::millis(agent.time_in(QuietPhase::Silent, now).0) >= STALL + AUTO_KILL,
                ("timeout", _) => agent.began + TIMEOUT + if was_heard { waited } else { Span::ZERO } <= now,
                ("finished", _) => {
                    let rests = guest.is_some() || agent.rests_from < now;
                    agent.lingers && rests && agent.finishes + GRACE <= now
                }
                ("max_wait", None) => waited >= MAX_WAIT || waits_for_lock,
                ("max_wait", Some(_)) => agent.lull_from + MAX_WAIT <= now || waits_for_lock,
                _ => self.disk.leases.values().any(|lease| lease.holder.run == Some(run) && self.overstays(lease)),
            }
    }

    fn overstays(&self, lease: &Lease) -> bool {
        lease.max_hold == MAX_HOLD && lease.granted + MAX_HOLD <= self.machine.now.awake
    }

    pub fn audit_stop(&self, run: RunId) {
        assert!(self.audit.doomed.contains(&run), "{run} was signalled, though nobody had the right to end it");
    }

    pub fn audit_stop_of_process(&self, process: &ProcessId) {
        let is_fair = self.audit.doomed_processes.contains(process) || !self.machine.lives(process);
        assert!(is_fair, "pid {} was signalled within its maxHold", process.pid);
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
                    let written_out = self.audit.written_out.get(id).copied().unwrap_or(0);
                    assert!(session.cursor <= written_out, "a message of {} was lost", session.name);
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
            *audit.seen.entry(format!("cause {cause}")).or_default() += 1;
        }
        *audit.seen.entry(what.trim_end().to_owned()).or_default() += 1;
        match event.kind {
            EventKind::RunStopping => audit.doomed.extend(run),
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
        let is_revoked = self.machine.guests.contains_key(id) && self.audit.doomed.contains(id);
        assert!(is_revoked || !self.machine.runs(*id), "{id} ended while it was still there");
        let left_alone = self.machine.trees.get(id).filter(|tree| tree.stopped_at.is_none() && !tree.lost);
        if let Some(tree) = left_alone.filter(|tree| !tree.traceless) {
            let expected = if tree.agent.succeeds { Outcome::Succeeded } else { Outcome::Failed };
            assert_eq!(past.outcome, expected, "{id} exited by itself");
        }
    }

    fn audit_lease(&mut self, token: Token, lease: &Lease) {
        let before = self.audit.holders.insert(lease.lock.clone(), (token, lease.holder.clone()));
        let Some((old, holder)) = before.filter(|(old, _)| *old != token) else { return };
        assert!(old < token, "the token of lock {} fell from {old} to {token}", lease.lock);
        // A run that has left the store is gone or revoked, or `audit_end` has objected.
        let run_holds = |run| self.disk.runs.contains_key(&run);
        let still_holds = holder.run.is_none_or(run_holds) && holder.process.is_none_or(|it| self.machine.lives(&it));
        assert!(!still_holds || self.audit.given_up.contains(&old), "lock {} has two holders", lease.lock);
    }
}
