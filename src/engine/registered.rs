//! Runs that live inside another program. That program is never signalled.

use super::Engine;
use super::records::Origin;
use super::runs::End;
use crate::model::{
    Admission, Error, Name, Outcome, Phase, ProcessId, Registration, Reported, Result, RunId, Waiting, Word, text,
};

const MAX_NOTE_COLUMNS: usize = 500;

impl Engine {
    pub fn register(&mut self, asked: &Registration, host: Option<ProcessId>) -> Result<Admission> {
        let name: Name = asked.session.parse()?;
        let reminder_name: Option<Name> = asked.reminder.as_deref().map(str::parse).transpose()?;
        asked.limits.check()?;
        let known = self.index.sessions.exact(name.as_str());
        if let Some(session) = known {
            self.refuse_archived(session)?;
            if reminder_name.is_none() {
                self.refuse_busy(session)?;
            }
        }
        let known_reminder = reminder_name.as_ref().and_then(|name| self.index.reminders.exact(name.as_str()));
        if let Some(reminder) = known_reminder {
            self.check_outside_fire(reminder, asked.slot)?;
        }

        let session = self.ensure_session(&name);
        let reminder = known_reminder.or_else(|| Some(self.add_outside_reminder(reminder_name?, session)));
        let slot = asked.slot.unwrap_or(self.now.wall);
        if let Some(blocker) = reminder.and_then(|reminder| self.ask_guard(reminder, session, asked.slot)) {
            return Ok(Admission { run: None, blocked_by: Some(blocker) });
        }
        let limits = self.limits_for(session, reminder, &asked.limits);
        let run = self.begin_run(
            session,
            Origin { reminder, slot: reminder.map(|_| slot), ..Origin::default() },
            limits,
            None,
        );
        self.follow(host.as_ref());
        if let Some(record) = self.state.runs.edit(run) {
            record.process = host;
        }
        if let Some(reminder) = reminder {
            self.count_fire(reminder, slot, Some(run));
        }
        Ok(Admission { run: Some(run), blocked_by: None })
    }

    /// Whether the run is supervised, so that what it says belongs to its keeper.
    pub fn has_keeper(&self, id: RunId) -> bool {
        self.state.runs.get(id).is_some_and(|run| !run.is_registered())
    }

    /// Takes a registered run's word. Returns whether it should stop.
    pub fn hear(&mut self, id: RunId, word: Word) -> Result<bool> {
        let now = self.now.awake;
        let was_waiting = self.registered(id)?.evidence.waiting.is_some();
        let routine = matches!(word, Word::Beat(_)) && !was_waiting;
        let run = if routine { self.state.runs.touch(id) } else { self.state.runs.edit(id) };
        let Some(run) = run.filter(|run| run.phase == Phase::Active) else {
            return Ok(self.registered(id)?.stop.is_some());
        };
        let evidence = &mut run.evidence;
        (evidence.as_of, evidence.alive_at, evidence.progress_at) = (now, now, now);
        let waiting_since = evidence.waiting.take().map(|waiting| waiting.since);
        let brief = |note: String| text::fit(&text::inert(&note), MAX_NOTE_COLUMNS).into_owned();
        match word {
            Word::Waiting(note) => {
                evidence.waiting = Some(Waiting { since: waiting_since.unwrap_or(now), note: note.map(brief) })
            }
            Word::Beat(note) => evidence.note = note.map(brief).or(evidence.note.take()),
            Word::Done { ok } => evidence.reported = Some(Reported { at: now, ok }),
        }
        if let (Some(since), None) = (waiting_since, &evidence.waiting) {
            evidence.waited += now.since(since);
        }
        run.probed_at = None;
        self.judge(id, now, |_| false);
        Ok(false)
    }

    /// The program says that the run is over. Saying so twice is no error.
    pub fn end_registered(&mut self, id: RunId, ok: bool, why: Option<String>) -> Result<()> {
        if self.state.runs.get(id).is_none() && id.0 <= self.state.counters.run {
            return Ok(());
        }
        let why = why.map(|why| text::fit(&text::inert(&why), MAX_NOTE_COLUMNS).into_owned());
        let (outcome, why) = match &self.registered(id)?.stop {
            Some(_) => self.outcome_of_stop(id),
            None if ok => (Outcome::Succeeded, why),
            None => (Outcome::Failed, why),
        };
        self.end_run(id, End { outcome, why, exit: None, at: self.now.awake });
        Ok(())
    }

    /// The program did not end the run within its grace, so the run and its tokens are revoked.
    pub(super) fn revoke_registered(&mut self, id: RunId) {
        let (outcome, why) = self.outcome_of_stop(id);
        let why = why.map(|why| format!("{why}; revoked, since its program did not confirm"));
        self.end_run(id, End { outcome, why, exit: None, at: self.now.awake });
    }

    pub(super) fn lose_runs_hosted_by(&mut self, process: &ProcessId) {
        for id in self.state.runs.ids_where(|run| run.is_registered() && run.process.as_ref() == Some(process)) {
            self.lose_registered(id, format!("its program, pid {}, died", process.pid));
        }
    }

    pub(super) fn lose_registered(&mut self, id: RunId, why: String) {
        self.end_run(id, End { outcome: Outcome::Lost, why: Some(why), exit: None, at: self.now.awake });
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

    fn registered(&self, id: RunId) -> Result<&super::records::Run> {
        let run = self.run(id)?;
        if !run.is_registered() {
            return Err(Error::refused(format!("{id} is a supervised run; it ends when its command does")));
        }
        Ok(run)
    }
}
