//! The programs that talk to the engine: gateways, holders of locks, senders and watchers.

use super::agent::QuietPhase;
use super::machine::RegisteredRun;
use super::operator::{LOCKS, SESSIONS};
use super::world::World;
use super::{BEAT, MAX_HOLD};
use crate::engine::tests::harness::lock_request;
use crate::model::{Awake, LockRequest, Millis, Phase, Registration, RunId, RunMessage, SessionId, Span, Timestamp};

impl World {
    pub fn register(&mut self) {
        let old = self
            .machine
            .registered_runs
            .values()
            .map(|registered| &registered.gateway)
            .find(|it| self.machine.is_alive(it))
            .cloned();
        let gateway = old.unwrap_or_else(|| self.machine.spawn(self.rng.up_to(200) + Millis(1), None));
        let slot = Timestamp::from_unix_ms(self.machine.now.wall.unix_ms() / 10_000 * 10_000);
        let request = Registration {
            reminder: self.rng.one_in(2).then(|| "outside".to_owned()),
            slot: Some(slot),
            limits: self.random_limits(),
            ..Registration::new(self.rng.choose(&SESSIONS))
        };
        if let Some(run) =
            self.submit_and_commit(|engine| engine.register(&request, Some(gateway.clone()))).and_then(|it| it.run)
        {
            let now = self.machine.now.awake;
            let registered =
                RegisteredRun { gateway, agent: None, next_message_at: now, last_message_at: now, is_over: false };
            self.machine.registered_runs.insert(run, registered);
        }
    }

    pub fn gateway_deadline(&self) -> Option<Awake> {
        self.machine.registered_runs.values().map(|registered| registered.next_message_at).min()
    }

    pub fn run_gateways(&mut self) {
        let now = self.machine.now.awake;
        let due = self
            .machine
            .registered_runs
            .iter()
            .filter(|(_, registered)| registered.next_message_at <= now)
            .map(|(run, _)| *run);
        for run in due.collect::<Vec<_>>() {
            let stored = self.disk.runs.get(&run).map(|stored| (stored.phase, stored.since));
            let Some((phase, since)) =
                stored.filter(|_| self.machine.is_alive(&self.machine.registered_runs[&run].gateway))
            else {
                self.machine.registered_runs.remove(&run);
                continue;
            };
            let mut agent = self.new_agent();
            agent.began = since;
            let registered = self.machine.registered_runs.get_mut(&run).unwrap();
            registered.next_message_at = now + BEAT;
            if phase != Phase::Queued {
                registered.agent.get_or_insert(agent);
                self.send_run_message(run);
            }
        }
    }

    fn send_run_message(&mut self, run: RunId) {
        let now = self.machine.now.awake;
        let registered = self.machine.registered_runs.get_mut(&run).unwrap();
        let agent = registered.agent.unwrap();
        registered.is_over |= agent.exits() <= now;
        if registered.is_over {
            self.submit(|engine| engine.end_registered(run, agent.succeeds, None));
            return;
        }
        let has_reported = self.disk.runs[&run].evidence.reported.is_some();
        let message = match agent.quiet_phase_at(now) {
            Some(QuietPhase::WaitsForPerson) => RunMessage::Waiting(None),
            None if now < agent.finishes => RunMessage::Beat(None),
            None if !has_reported => RunMessage::Done { ok: agent.succeeds },
            _ => return,
        };
        registered.last_message_at = now;
        if self.submit(|engine| engine.handle_message(run, message)) == Some(true) && self.rng.one_in(2) {
            self.machine.registered_runs.get_mut(&run).unwrap().is_over = true;
        }
    }

    /// Requests a lock as a process, a run, a process in a run, or a process that already holds a lock.
    pub fn take_lock(&mut self) {
        let running = self.disk.runs.keys().copied().filter(|run| self.machine.is_running(*run));
        let run = self.rng.pick(running).filter(|_| self.rng.one_in(2));
        let holder = self.rng.pick(self.disk.leases.values().filter_map(|lease| lease.holder.process.clone()));
        let process = match (run, holder.filter(|holder| self.machine.is_alive(holder))) {
            (Some(run), _) if self.machine.registered_runs.contains_key(&run) || self.rng.one_in(2) => None,
            (None, Some(holder)) if self.rng.one_in(2) => Some(holder),
            _ => Some(self.machine.spawn(self.rng.up_to(30) + Millis(1), run)),
        };
        let request = LockRequest {
            run,
            max_hold: self.rng.one_in(2).then_some(MAX_HOLD),
            wait_for: self.rng.choose(&[None, Some(Span::ZERO), Some(Span::secs(10))]),
            ..lock_request(self.rng.choose(&LOCKS))
        };
        self.submit(|engine| engine.acquire(&request, process));
    }

    /// Releases a lock, with its current token or with one that was already released or revoked.
    pub fn release_lock(&mut self) {
        let Some((current, lease)) = self.rng.pick(&self.disk.leases) else { return };
        let token = self.rng.pick(&self.audit.released_tokens).filter(|_| self.rng.one_in(2)).unwrap_or(current);
        let lock = lease.lock.clone();
        let token = *token;
        self.audit.released_tokens.insert(token);
        self.submit(|engine| engine.release(&lock, token));
    }

    pub fn send(&mut self) {
        let to = self.rng.choose(&SESSIONS);
        let text = format!("note {}", self.rng.below(1 << 32));
        if let Some((seq, inbox)) = self.submit_and_commit(|engine| engine.send(to, text.clone())) {
            assert_eq!(self.disk.messages[&(inbox.session, seq)].text, text, "an accepted message is not stored");
        }
    }

    pub fn watch(&mut self) {
        let session = self.rng.choose(&SESSIONS);
        let [watcher, owner] = [60, 120].map(|most| self.machine.spawn(self.rng.up_to(most) + Millis(1), None));
        if let Some(id) = self.submit_and_commit(|engine| engine.watch(session, watcher, Some(owner)))
            && let Some(watcher) = self.disk.watchers.get(&id)
        {
            self.audit.watchers.push((id, watcher.session));
        }
    }

    /// A random watcher acknowledges messages. Only a session's newest watcher really delivers them first.
    pub fn read(&mut self) {
        let Some((id, session)) = self.rng.pick(self.audit.watchers.iter().copied()) else { return };
        let is_newest = self.audit.watchers.iter().rfind(|(_, of)| *of == session) == Some(&(id, session));
        let Some(sent) = self.disk.sessions.get(&session).map(|session| session.sent) else { return };
        if is_newest {
            self.deliver(session);
        }
        // It may be killed between delivering and acknowledging.
        if !self.rng.one_in(4) {
            self.submit(|engine| engine.acknowledge(id, sent));
        }
    }

    pub fn pull(&mut self, session: SessionId) {
        let seq = self.deliver(session);
        let name = self.disk.sessions[&session].name.clone();
        self.submit_and_commit(|engine| engine.acknowledge_pull(name.as_str(), seq));
    }

    fn deliver(&mut self, id: SessionId) -> u64 {
        let session = &self.disk.sessions[&id];
        for seq in session.cursor + 1..=session.sent {
            assert!(self.disk.messages.contains_key(&(id, seq)), "message {seq} of {} is missing", session.name);
        }
        self.audit.delivered.insert(id, session.sent);
        session.sent
    }
}
