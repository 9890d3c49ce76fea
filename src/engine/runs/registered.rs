//! Runs that live inside another program. That program is never signalled.

use super::ending::End;
use crate::engine::Engine;
use crate::engine::reminders::firing::Trigger;
use crate::engine::state::journal::entry;
use crate::engine::state::records::{Origin, Reminder, Run};
use crate::model::{
    Admission, Error, EventKind, Name, Outcome, Phase, ProcessId, Registration, ReminderId, Reported, Result, RunId,
    RunMessage, SessionId, Timestamp, Waiting, text,
};

const MAX_NOTE_COLUMNS: usize = 500;

fn shorten_note(note: String) -> String {
    text::fit(&text::sanitize(&note), MAX_NOTE_COLUMNS).into_owned()
}

impl Engine {
    pub fn register(&mut self, request: &Registration, program: Option<ProcessId>) -> Result<Admission> {
        let name: Name = request.session.parse()?;
        let reminder_name: Option<Name> = request.reminder.as_deref().map(str::parse).transpose()?;
        request.limits.check()?;
        self.refuse_fleet_locks_without_fleet(&request.limits)?;
        let known = self.index.sessions.exact(name.as_str());
        if let Some(session) = known {
            self.refuse_archived(session)?;
            if reminder_name.is_none() {
                self.refuse_busy(session)?;
            }
        }
        let known_reminder = reminder_name.as_ref().and_then(|name| self.index.reminders.exact(name.as_str()));
        if let Some(reminder) = known_reminder {
            self.check_external_fire(reminder, request.slot)?;
        }

        let session = self.ensure_session(&name);
        let reminder = known_reminder.or_else(|| Some(self.add_external_reminder(reminder_name?, session)));
        let slot = request.slot.unwrap_or(self.now.wall);
        if let Some(blocker) = reminder.and_then(|reminder| self.consume_external_slot(reminder, session, request.slot))
        {
            return Ok(Admission { run: None, blocked_by: Some(blocker) });
        }
        let limits = self.limits_for(session, reminder, &request.limits);
        let origin = Origin { reminder, slot: reminder.map(|_| slot), ..Origin::default() };
        let run = self.begin_run(session, origin, limits, None);
        self.watch_process(program.as_ref());
        self.state.runs.update(run, |run| run.process = program);
        if let Some(reminder) = reminder {
            self.take_guard(reminder, run);
            self.count_fire(reminder, slot, Some(run), Trigger::OnTime);
        }
        Ok(Admission { run: Some(run), blocked_by: None })
    }

    fn add_external_reminder(&mut self, name: Name, session: SessionId) -> ReminderId {
        let message = format!("another program began to ask the guard of reminder {name}");
        let id = self.insert_reminder(name, session);
        self.record(entry(EventKind::ReminderAdded, message).reminder(id));
        id
    }

    fn check_external_fire(&self, id: ReminderId, slot: Option<Timestamp>) -> Result<()> {
        let Reminder { name, schedule, paused, last_slot, session, .. } = self.reminder(id)?;
        self.refuse_archived(*session)?;
        match slot {
            _ if schedule.is_some() => {
                Err(Error::refused(format!("reminder {name} is scheduled by the engine; use another name")))
            }
            _ if *paused => Err(Error::refused(format!("reminder {name} is paused"))),
            Some(slot) if Some(slot) <= *last_slot => {
                Err(Error::refused(format!("slot {slot} of reminder {name} has already come")))
            }
            _ => Ok(()),
        }
    }

    /// Consumes a slot of a reminder that another program fires.
    /// If a run blocks it, counts a skip and returns that run.
    fn consume_external_slot(&mut self, id: ReminderId, session: SessionId, slot: Option<Timestamp>) -> Option<RunId> {
        let reminder = self.state.reminders.edit(id)?;
        reminder.last_slot = reminder.last_slot.max(slot);
        let blocker = reminder.guard.map(|guard| guard.run).or(self.state.sessions.get(session)?.run)?;
        self.count_skip(id, slot.unwrap_or(self.now.wall), blocker);
        Some(blocker)
    }

    /// Whether the run is supervised, in which case its messages must go to its keeper.
    pub fn has_keeper(&self, id: RunId) -> bool {
        self.state.runs.get(id).is_some_and(|run| !run.is_registered())
    }

    /// Handles a message from a registered run. Returns whether the run should stop.
    pub fn handle_message(&mut self, id: RunId, message: RunMessage) -> Result<bool> {
        let now = self.now.awake;
        let was_waiting = self.registered(id)?.evidence.waiting.is_some();
        let is_routine = matches!(message, RunMessage::Beat(_)) && !was_waiting;
        let run = if is_routine { self.state.runs.edit_in_memory(id) } else { self.state.runs.edit(id) };
        let Some(run) = run.filter(|run| run.phase == Phase::Active) else {
            return Ok(self.registered(id)?.stop.is_some());
        };
        run.record_silence_until(now);
        let evidence = &mut run.evidence;
        evidence.as_of = now;
        evidence.alive_at = now;
        evidence.progress_at = now;
        let waiting_since = evidence.waiting.take().map(|waiting| waiting.since);
        match message {
            RunMessage::Waiting(note) => {
                evidence.waiting = Some(Waiting { since: waiting_since.unwrap_or(now), note: note.map(shorten_note) })
            }
            RunMessage::Beat(note) => evidence.note = note.map(shorten_note).or(evidence.note.take()),
            RunMessage::Done { ok } => evidence.reported = Some(Reported { at: now, ok }),
        }
        if let (Some(since), None) = (waiting_since, &evidence.waiting) {
            evidence.waited += now.since(since);
        }
        run.probed_at = None;
        self.judge(id, now, |_| false);
        Ok(false)
    }

    /// Ends a registered run at its program's request. Ending it twice is not an error.
    pub fn end_registered(&mut self, id: RunId, ok: bool, why: Option<String>) -> Result<()> {
        if self.has_ended(id) {
            return Ok(());
        }
        let run = self.registered(id)?;
        let reported_failure = run.evidence.reported.is_some_and(|reported| !reported.ok);
        let (outcome, why) = match run.stop {
            Some(_) => self.outcome_of_stop(id),
            None if ok && !reported_failure => (Outcome::Succeeded, why.map(shorten_note)),
            None => (Outcome::Failed, why.map(shorten_note)),
        };
        self.end_run(id, End::at(self.now.awake, outcome, why));
        Ok(())
    }

    /// The program did not end the run within its grace, so the run and its tokens are revoked.
    pub(super) fn revoke_registered(&mut self, id: RunId) {
        let (outcome, why) = self.outcome_of_stop(id);
        let why = why.map(|why| format!("{why}; revoked, since its program did not confirm"));
        self.end_run(id, End::at(self.now.awake, outcome, why));
    }

    pub(in crate::engine) fn end_runs_hosted_by(&mut self, process: &ProcessId) {
        for id in self.state.runs.ids_where(|run| run.is_registered() && run.process.as_ref() == Some(process)) {
            self.end_as_lost(id, format!("its program, pid {}, died", process.pid));
        }
    }

    pub(in crate::engine) fn end_as_lost(&mut self, id: RunId, why: String) {
        self.end_run(id, End::at(self.now.awake, Outcome::Lost, Some(why)));
    }

    fn outcome_of_stop(&self, id: RunId) -> (Outcome, Option<String>) {
        let run = self.state.runs.get(id);
        let stop = run.and_then(|run| run.stop.as_ref());
        let outcome = match run.and_then(|run| run.evidence.reported) {
            Some(Reported { ok: true, .. }) => Outcome::Succeeded,
            Some(Reported { ok: false, .. }) => Outcome::Failed,
            None => stop.map_or(Outcome::Terminated, |stop| stop.outcome),
        };
        (outcome, stop.map(|stop| stop.why.clone()))
    }

    fn registered(&self, id: RunId) -> Result<&Run> {
        let run = self.run(id)?;
        if !run.is_registered() {
            return Err(Error::refused(format!("{id} is a supervised run; it ends when its command does")));
        }
        Ok(run)
    }
}
