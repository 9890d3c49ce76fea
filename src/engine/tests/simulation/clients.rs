//! The programs that talk to the engine: gateways, holders of locks, senders and watchers.

use super::agent::QuietPhase;
use super::machine::RegisteredRun;
use super::operator::{LOCKS, SESSIONS};
use super::world::World;
use super::{BEAT, MAX_HOLD};
use crate::engine::tests::bench::lock_request;
use crate::model::{Awake, LockRequest, Millis, Phase, Registration, RunId, RunMessage, SessionId, Span, Timestamp};

impl World {
    pub fn register(&mut self) {
        let old = self.machine.guests.values().map(|guest| &guest.gateway).find(|it| self.machine.lives(it)).cloned();
        let gateway = old.unwrap_or_else(|| self.machine.spawn(self.rng.up_to(200) + Millis(1), None));
        let slot = Timestamp::from_unix_ms(self.machine.now.wall.unix_ms() / 10_000 * 10_000);
        let asked = Registration {
            reminder: self.rng.one_in(2).then(|| "outside".to_owned()),
            slot: Some(slot),
            limits: self.any_limits(),
            ..Registration::new(self.rng.of(&SESSIONS))
        };
        if let Some(run) = self.ask(|engine| engine.register(&asked, Some(gateway.clone()))).and_then(|it| it.run) {
            let now = self.machine.now.awake;
            let guest = RegisteredRun { gateway, agent: None, speaks_at: now, spoke_at: now, is_over: false };
            self.machine.guests.insert(run, guest);
        }
    }

    pub fn gateway_deadline(&self) -> Option<Awake> {
        self.machine.guests.values().map(|guest| guest.speaks_at).min()
    }

    pub fn run_gateways(&mut self) {
        let now = self.machine.now.awake;
        let due = self.machine.guests.iter().filter(|(_, guest)| guest.speaks_at <= now).map(|(run, _)| *run);
        for run in due.collect::<Vec<_>>() {
            let stored = self.disk.runs.get(&run).map(|stored| (stored.phase, stored.since));
            let Some((phase, since)) = stored.filter(|_| self.machine.lives(&self.machine.guests[&run].gateway)) else {
                self.machine.guests.remove(&run);
                continue;
            };
            let mut agent = self.new_agent();
            agent.began = since;
            let guest = self.machine.guests.get_mut(&run).unwrap();
            guest.speaks_at = now + BEAT;
            if phase != Phase::Queued {
                guest.agent.get_or_insert(agent);
                self.speak(run);
            }
        }
    }

    fn speak(&mut self, run: RunId) {
        let now = self.machine.now.awake;
        let guest = self.machine.guests.get_mut(&run).unwrap();
        let agent = guest.agent.unwrap();
        guest.is_over |= agent.exits() <= now;
        if guest.is_over {
            self.submit(|engine| engine.end_registered(run, agent.succeeds, None));
            return;
        }
        let has_reported = self.disk.runs[&run].evidence.reported.is_some();
        let word = match agent.lull_at(now) {
            Some(QuietPhase::WaitsForPerson) => RunMessage::Waiting(None),
            None if now < agent.finishes => RunMessage::Beat(None),
            None if !has_reported => RunMessage::Done { ok: agent.succeeds },
            _ => return,
        };
        guest.spoke_at = now;
        if self.submit(|engine| engine.handle_message(run, word)) == Some(true) && self.rng.one_in(2) {
            self.machine.guests.get_mut(&run).unwrap().is_over = true;
        }
    }

    /// As a process, as a run, as a process in a run, or as one that holds a lock already.
    pub fn take_lock(&mut self) {
        let running = self.disk.runs.keys().copied().filter(|run| self.machine.runs(*run));
        let run = self.rng.pick(running).filter(|_| self.rng.one_in(2));
        let holder = self.rng.pick(self.disk.leases.values().filter_map(|lease| lease.holder.process.clone()));
        let process = match (run, holder.filter(|holder| self.machine.lives(holder))) {
            (Some(run), _) if self.machine.guests.contains_key(&run) || self.rng.one_in(2) => None,
            (None, Some(holder)) if self.rng.one_in(2) => Some(holder),
            _ => Some(self.machine.spawn(self.rng.up_to(30) + Millis(1), run)),
        };
        let asked = LockRequest {
            run,
            max_hold: self.rng.one_in(2).then_some(MAX_HOLD),
            wait_for: self.rng.of(&[None, Some(Span::ZERO), Some(Span::secs(10))]),
            ..lock_request(self.rng.of(&LOCKS))
        };
        self.submit(|engine| engine.acquire(&asked, process));
    }

    /// With the present token, or late, with one that is spent.
    pub fn release_lock(&mut self) {
        let Some((current, lease)) = self.rng.pick(&self.disk.leases) else { return };
        let token = self.rng.pick(&self.audit.given_up).filter(|_| self.rng.one_in(2)).unwrap_or(current);
        let lock = lease.lock.clone();
        let token = *token;
        self.audit.given_up.insert(token);
        self.submit(|engine| engine.release(&lock, token));
    }

    pub fn send(&mut self) {
        let to = self.rng.of(&SESSIONS);
        let text = format!("note {}", self.rng.below(1 << 32));
        if let Some((seq, inbox)) = self.ask(|engine| engine.send(to, text.clone())) {
            assert_eq!(self.disk.messages[&(inbox.session, seq)].text, text, "an accepted message is not stored");
        }
    }

    pub fn watch(&mut self) {
        let session = self.rng.of(&SESSIONS);
        let [watcher, owner] = [60, 120].map(|most| self.machine.spawn(self.rng.up_to(most) + Millis(1), None));
        if let Some(id) = self.ask(|engine| engine.watch(session, watcher, Some(owner)))
            && let Some(watcher) = self.disk.watchers.get(&id)
        {
            self.audit.watchers.push((id, watcher.session));
        }
    }

    /// The newest watcher of a session writes messages out. An older one writes to nobody, and says so all the same.
    pub fn read(&mut self) {
        let Some((id, session)) = self.rng.pick(self.audit.watchers.iter().copied()) else { return };
        let is_newest = self.audit.watchers.iter().rfind(|(_, of)| *of == session) == Some(&(id, session));
        let Some(sent) = self.disk.sessions.get(&session).map(|session| session.sent) else { return };
        if is_newest {
            self.write_out(session);
        }
        // It may be killed between the two.
        if !self.rng.one_in(4) {
            self.submit(|engine| engine.acknowledge(id, sent));
        }
    }

    pub fn pull(&mut self, session: SessionId) {
        let seq = self.write_out(session);
        let name = self.disk.sessions[&session].name.clone();
        self.ask(|engine| engine.acknowledge_pull(name.as_str(), seq));
    }

    fn write_out(&mut self, id: SessionId) -> u64 {
        let session = &self.disk.sessions[&id];
        for seq in session.cursor + 1..=session.sent {
            assert!(self.disk.messages.contains_key(&(id, seq)), "message {seq} of {} is missing", session.name);
        }
        self.audit.written_out.insert(id, session.sent);
        session.sent
    }
}
