//! Brings sessions and reminders in line with the config. Counters and runs in flight are kept.

use std::collections::BTreeSet;

use crate::engine::Engine;
use crate::model::{Declared, Error, EventKind, ReminderSpec, Result, Schedule, SessionSpec};

impl Engine {
    /// Applies the config. Returns a message for each reminder that was rejected.
    pub fn declare(&mut self, declared: Declared) -> Vec<String> {
        let Declared { defaults, sessions, reminders, set_aside, box_name } = declared;
        self.set_fleet(box_name);
        self.defaults = defaults;

        let named: BTreeSet<_> = sessions.iter().map(|spec| spec.name.clone()).collect();
        for id in self.state.sessions.ids_where(|session| session.declared && !named.contains(&session.name)) {
            self.state.sessions.update(id, |session| session.declared = false);
        }
        sessions.into_iter().for_each(|spec| self.declare_session(spec));

        let named: BTreeSet<_> = reminders.iter().map(|spec| spec.name.to_string()).chain(set_aside).collect();
        let dropped = self
            .state
            .reminders
            .ids_where(|reminder| reminder.declared_paused.is_some() && !named.contains(reminder.name.as_str()));
        dropped.into_iter().for_each(|id| self.drop_reminder(id));
        reminders.iter().for_each(|spec| self.remove_declared_wake_budget(spec));
        let problem = |spec: ReminderSpec| {
            let name = spec.name.clone();
            self.declare_reminder(spec).err().map(|error| format!("reminder {name} is set aside: {error}"))
        };
        reminders.into_iter().filter_map(problem).collect()
    }

    fn declare_session(&mut self, spec: SessionSpec) {
        let id = self.ensure_session(&spec.name);
        let launch = spec.launch.map(|launch| self.store_launch(launch));
        if let Some(session) = self.state.sessions.edit(id) {
            session.declared = true;
            session.launch = launch.or(session.launch);
            session.limits = spec.limits;
            session.wake_budget = spec.wake_budget;
        }
    }

    /// Undoes the budget that the entry last set, so that removing its key removes the budget.
    fn remove_declared_wake_budget(&mut self, spec: &ReminderSpec) {
        let known = self.index.reminders.exact(spec.name.as_str()).and_then(|id| self.state.reminders.get(id));
        let session = known.filter(|reminder| reminder.declares_wake_budget).map(|reminder| reminder.session);
        if let Some(session) = session.and_then(|id| self.state.sessions.edit(id)).filter(|session| !session.declared) {
            session.wake_budget = None;
        }
    }

    fn declare_reminder(&mut self, spec: ReminderSpec) -> Result<()> {
        let known = self.index.reminders.exact(spec.name.as_str());
        let before = known.and_then(|id| self.state.reminders.get(id)).cloned();
        if before.as_ref().is_some_and(|reminder| reminder.declared_paused.is_none()) {
            return Err(Error::refused("one of that name was added by a command; remove that one first"));
        }
        let first = match spec.schedule {
            Schedule::At(at) if at <= self.now.wall => None,
            ref schedule => Some(schedule.first(self.now.wall)?),
        };
        let target = self.target_of(&spec)?;
        let session = self.ensure_session(&target);
        let id = known.unwrap_or_else(|| self.insert_reminder(spec.name.clone(), session));
        let paused = spec.paused;
        let Some(reminder) = self.state.reminders.edit(id) else { return Ok(()) };
        reminder.declares_wake_budget = spec.wake_budget.is_some();
        // An operator's pause or resume lasts until `paused` changes in the config.
        let pause_changed = reminder.declared_paused.replace(paused) != Some(paused);
        let moved_from = std::mem::replace(&mut reminder.session, session);
        if moved_from != session {
            self.index.reminders_of.remove(&moved_from, id);
            self.index.reminders_of.add(session, id);
            self.drop_pending(id, "it moved to another session");
            self.discard_past_slots(id);
        }
        let rescheduled = before.as_ref().is_some_and(|before| before.schedule.as_ref() != Some(&spec.schedule));
        self.apply_spec(id, spec, first);
        if pause_changed {
            self.set_paused(id, paused)?;
        }
        if before.is_none() {
            self.record_reminder_change(id, EventKind::ReminderAdded, "declared")?;
        } else if rescheduled {
            self.record_reminder_change(id, EventKind::ReminderChanged, "rescheduled")?;
        }
        Ok(())
    }
}
