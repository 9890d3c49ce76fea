//! Adding, changing, pausing and removing reminders.

pub(super) mod firing;
pub(super) mod guard;
pub(super) mod slots;
pub(super) mod stats;

use super::Engine;
use super::state::journal::entry;
use super::state::records::{Reminder, ReminderStats, next};
use crate::model::{
    Done, Error, ErrorKind, EventKind, Launch, LimitsPatch, Message, Name, Overlap, ReminderId, ReminderPatch,
    ReminderSpec, Result, RowKind, Schedule, SessionId, Span, Timestamp, WhenCold,
};

pub(super) const DEFAULT_CATCH_UP: Span = Span::secs(3600);

impl Engine {
    pub(super) fn find_reminder(&self, given_name: &str) -> Result<ReminderId> {
        self.index.reminders.find("reminder", given_name)
    }

    pub(super) fn reminder(&self, id: ReminderId) -> Result<&Reminder> {
        self.state.reminders.get(id).ok_or_else(|| Error::not_found("the reminder has been removed"))
    }

    pub(super) fn reminders_in(&self, session: SessionId) -> impl Iterator<Item = (ReminderId, &Reminder)> {
        self.index.reminders_of.of(&session).into_iter().filter_map(|id| Some((id, self.state.reminders.get(id)?)))
    }

    pub fn add_reminder(&mut self, spec: ReminderSpec) -> Result<Done> {
        if self.index.reminders.exact(spec.name.as_str()).is_some() {
            return Err(Error::refused(format!("a reminder named {} already exists; edit or remove it", spec.name)));
        }
        let first = spec.schedule.first(self.now.wall)?;
        let target = self.target_of(&spec)?;
        if let Some(session) = self.index.sessions.exact(target.as_str()) {
            self.refuse_archived(session)?;
        }
        let session = self.ensure_session(&target);
        let id = self.insert_reminder(spec.name.clone(), session);
        let paused = spec.paused;
        self.apply_spec(id, spec, Some(first));
        if let Some(reminder) = self.state.reminders.edit(id) {
            reminder.paused = paused;
            if paused {
                reminder.note_pause(self.now.wall);
            }
        }
        self.record_reminder_change(id, EventKind::ReminderAdded, "added")
    }

    /// Checks a spec, and names the session that it fires in, which may not exist yet.
    pub(super) fn target_of(&self, spec: &ReminderSpec) -> Result<Name> {
        check_payload(spec.launch.as_ref(), spec.message.as_deref(), &spec.limits)?;
        self.refuse_fleet_locks_without_fleet(&spec.limits)?;
        if spec.fleet {
            Self::check_shared(spec.session.is_some(), spec.message.is_some(), spec.overlap)?;
            self.require_fleet("a fleet reminder")?;
        }
        let known = match &spec.session {
            None => self.index.sessions.exact(spec.name.as_str()),
            Some(given_name) => match self.find_session(given_name) {
                Err(error) if error.kind == ErrorKind::NotFound && spec.launch.is_some() => {
                    return given_name.parse();
                }
                found => Some(found?),
            },
        };
        if spec.launch.is_none() && spec.message.is_none() && known.is_none_or(|id| self.command_of(id).is_err()) {
            return Err(Error::invalid(format!("reminder {} needs a command or a message", spec.name)));
        }
        known.map_or_else(|| Ok(spec.name.clone()), |id| Ok(self.session(id)?.name.clone()))
    }

    pub(super) fn insert_reminder(&mut self, name: Name, session: SessionId) -> ReminderId {
        let id = ReminderId(next(&mut self.state.counters.other));
        self.index.reminders.insert(&name, id);
        self.index.reminders_of.add(session, id);
        let reminder = Reminder {
            name,
            session,
            owns_session: true,
            schedule: None,
            launch: None,
            message: None,
            limits: LimitsPatch::default(),
            overlap: Overlap::default(),
            when_cold: WhenCold::default(),
            catch_up: DEFAULT_CATCH_UP,
            paused: false,
            declared_paused: None,
            declares_wake_budget: false,
            next_at: None,
            last_slot: None,
            guard: None,
            pending: None,
            tally: ReminderStats::default(),
            fleet: None,
        };
        self.state.reminders.insert(id, reminder);
        id
    }

    /// Sets every field from the spec except `paused`. `first`, the first slot, is used only if the schedule changed.
    pub(super) fn apply_spec(&mut self, id: ReminderId, spec: ReminderSpec, first: Option<Timestamp>) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        reminder.owns_session = spec.session.is_none();
        reminder.limits = spec.limits;
        reminder.overlap = spec.overlap.unwrap_or_default();
        reminder.when_cold = spec.when_cold.unwrap_or_default();
        reminder.catch_up = spec.catch_up.unwrap_or(DEFAULT_CATCH_UP);
        let is_new_to_fleet =
            spec.fleet && (reminder.fleet.is_none() || reminder.schedule.as_ref() != Some(&spec.schedule));
        let has_left_fleet = !spec.fleet && reminder.fleet.take().is_some();
        reschedule(reminder, spec.schedule, first);
        if is_new_to_fleet {
            reminder.fleet.get_or_insert_default();
            reminder.note_schedule(self.now.wall);
        }
        if has_left_fleet || is_new_to_fleet {
            self.drop_pending(id, "it has changed");
        }
        self.set_payload(id, spec.launch, spec.message);
        self.set_wake_budget(id, spec.wake_budget);
    }

    pub fn edit_reminder(&mut self, given_name: &str, patch: ReminderPatch) -> Result<Done> {
        let id = self.find_reminder(given_name)?;
        self.refuse_declared_reminder(id)?;
        if self.reminder(id)?.schedule.is_none() {
            return Err(self.external_schedule_error(id));
        }
        check_payload(patch.launch.as_ref(), patch.message.as_deref(), &patch.limits)?;
        self.refuse_fleet_locks_without_fleet(&patch.limits)?;
        if self.reminder(id)?.fleet.is_some() {
            Self::check_shared(false, patch.message.is_some(), patch.overlap)?;
        }
        let first = patch.schedule.as_ref().map(|schedule| schedule.first(self.now.wall)).transpose()?;
        if let Some(reminder) = self.state.reminders.edit(id) {
            reminder.limits = patch.limits.or(&reminder.limits);
            reminder.overlap = patch.overlap.unwrap_or(reminder.overlap);
            reminder.when_cold = patch.when_cold.unwrap_or(reminder.when_cold);
            reminder.catch_up = patch.catch_up.unwrap_or(reminder.catch_up);
            if let Some(schedule) = patch.schedule {
                reschedule(reminder, schedule, first);
                reminder.note_schedule(self.now.wall);
                if reminder.fleet.is_some() {
                    self.drop_pending(id, "it has changed");
                }
            }
        }
        if patch.launch.is_some() || patch.message.is_some() {
            self.set_payload(id, patch.launch, patch.message);
        }
        self.set_wake_budget(id, patch.wake_budget);
        self.record_reminder_change(id, EventKind::ReminderChanged, "changed")
    }

    /// Sets the reminder's command or message.
    /// Its session gets the new command too, if it had none or shared the old one.
    fn set_payload(&mut self, id: ReminderId, launch: Option<Launch>, message: Option<String>) {
        let launch = launch.map(|launch| self.store_launch(launch));
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        let old = std::mem::replace(&mut reminder.launch, launch);
        reminder.message = message;
        let Some(session) = self.state.sessions.edit(reminder.session).filter(|_| launch.is_some()) else { return };
        let shares_command = session.launch.is_none() || session.launch == old;
        if shares_command {
            session.launch = launch;
        }
        if shares_command || (reminder.owns_session && old.is_none()) {
            session.last_reminder = Some(id);
        }
    }

    fn set_wake_budget(&mut self, id: ReminderId, budget: Option<u32>) {
        let session = self.state.reminders.get(id).and_then(|reminder| self.state.sessions.edit(reminder.session));
        if let Some(session) = session {
            session.set_wake_budget(budget);
        }
    }

    /// `None` for a reminder that is scheduled by the program that registers its runs.
    pub fn schedule_of(&self, given_name: &str) -> Result<Option<Schedule>> {
        Ok(self.reminder(self.find_reminder(given_name)?)?.schedule.clone())
    }

    pub fn remove_reminder(&mut self, given_name: &str) -> Result<Done> {
        let id = self.find_reminder(given_name)?;
        self.refuse_declared_reminder(id)?;
        let reminder = self.reminder(id)?;
        let message = match reminder.guard {
            Some(guard) => format!("removed reminder {}; its run {} goes on", reminder.name, guard.run),
            None => format!("removed reminder {}", reminder.name),
        };
        self.drop_reminder(id);
        Ok(Done::with_message(message))
    }

    pub(super) fn drop_reminder(&mut self, id: ReminderId) {
        let Some(name) = self.state.reminders.get(id).map(|reminder| reminder.name.clone()) else { return };
        self.record(entry(EventKind::ReminderRemoved, format!("reminder {name} removed")).reminder(id));
        self.take_pending(id);
        if let Some(reminder) = self.state.reminders.remove(id) {
            self.index.reminders_of.remove(&reminder.session, id);
            // If the session got its command from this reminder, it loses that command. But if another reminder needs
            // the command, the session keeps it along with this reminder's limits.
            let is_needed = self.reminders_in(reminder.session).any(|(_, other)| other.runs_its_sessions_command());
            self.state.sessions.update(reminder.session, |session| {
                match session.launch.is_some() && session.launch == reminder.launch {
                    true if is_needed => session.limits = session.limits.or(&reminder.limits),
                    true => session.launch = None,
                    false => {}
                }
            });
            // The run's row shows the reminder's name.
            if let Some(guard) = reminder.guard {
                self.state.runs.mark_dirty(guard.run);
            }
        }
        self.index.reminders.remove(&name);
        self.index.awaiting_catch_up.remove(&id);
        self.remove_row(RowKind::Reminder, &name);
    }

    pub(super) fn set_paused(&mut self, id: ReminderId, paused: bool) -> Result<Done> {
        let reminder = self.reminder(id)?;
        let verb = if paused { "paused" } else { "resumed" };
        if reminder.paused == paused {
            return Ok(Done::with_message(format!(
                "reminder {} is already {}",
                reminder.name,
                if paused { "paused" } else { "active" }
            )));
        }
        let message = format!("{verb} reminder {}", reminder.name);
        let obstacle = self.fleet_obstacle().filter(|_| reminder.fleet.is_some());
        let warning = obstacle.map(|obstacle| format!("the other boxes may not know of it yet: {obstacle}"));
        if let Some(reminder) = self.state.reminders.edit(id) {
            reminder.paused = paused;
            reminder.note_pause(self.now.wall);
        }
        if paused {
            self.drop_pending(id, "it was paused");
        } else {
            self.discard_past_slots(id);
        }
        self.record(entry(EventKind::ReminderChanged, &message).reminder(id));
        Ok(Done { warnings: warning.into_iter().collect(), ..Done::with_message(message) })
    }

    /// Records the change, and says when the reminder fires and when its runs would be ended.
    pub(super) fn record_reminder_change(&mut self, id: ReminderId, kind: EventKind, verb: &str) -> Result<Done> {
        let reminder = self.reminder(id)?;
        let schedule = reminder.schedule.as_ref().map(ToString::to_string).unwrap_or_default();
        let mut message = format!("{verb} reminder {}: {schedule}", reminder.name);
        match self.next_slot(id) {
            Some(slot) => message += &format!(", next in {}", slot.since(self.now.wall)),
            None if reminder.paused => message += ", paused",
            None => {}
        }
        if reminder.message.is_none() || self.wakes_with_message(reminder) {
            let limits = self.limits_for(reminder.session, Some(id), &LimitsPatch::default());
            message += &format!("; a run is {}", limits.ending_in_fleet(reminder.fleet.is_some()));
        }
        self.record(entry(kind, &message).reminder(id));
        Ok(Done::with_message(message))
    }

    fn refuse_declared_reminder(&self, id: ReminderId) -> Result<()> {
        match self.reminder(id)? {
            Reminder { declared_paused: Some(_), name, .. } => {
                Err(Error::refused(format!("config.toml declares reminder {name}; change it there")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn external_schedule_error(&self, id: ReminderId) -> Error {
        let name = self.state.reminders.get(id).map(|reminder| reminder.name.to_string()).unwrap_or_default();
        Error::refused(format!("another program schedules and runs reminder {name}; only its guard is kept here"))
    }
}

fn check_payload(launch: Option<&Launch>, message: Option<&str>, limits: &LimitsPatch) -> Result<()> {
    if launch.is_some() && message.is_some() {
        return Err(Error::invalid("a reminder has a command or a message, not both"));
    }
    launch.map(Launch::check).transpose()?;
    message.map(Message::check).transpose()?;
    limits.check()
}

fn reschedule(reminder: &mut Reminder, schedule: Schedule, first: Option<Timestamp>) {
    if reminder.schedule.as_ref() != Some(&schedule) {
        // If the clock has stepped back, the new schedule may begin at or before a slot that was already handled.
        reminder.next_at = match (first, reminder.last_slot) {
            (Some(first), Some(last)) if first <= last => schedule.after(last),
            _ => first,
        };
        reminder.schedule = Some(schedule);
    }
}
