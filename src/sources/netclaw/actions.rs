//! The only actions that Netclaw's API allows: disabling and enabling a reminder.

use super::reminders::Reminder;
use super::{Netclaw, rows};
use crate::model::{Action, Done, Error, Preview, Result, text};
use crate::sources::support::actions::await_effect;

impl Netclaw {
    fn find(&mut self, id: &str) -> Result<Reminder> {
        let found = self.observe_uncached()?.reminders.into_iter().find(|reminder| reminder.definition.id == id);
        found.ok_or_else(|| Error::not_found(format!("{} has no reminder {id:?}", self.spec.name)))
    }

    /// Rereads the reminder. Fails if it is already in the wanted state or the API is unusable.
    fn reminder_to_change(&mut self, id: &str, enable: bool) -> Result<Reminder> {
        let reminder = self.find(id)?;
        if reminder.definition.enabled == enable {
            return Err(Error::refused(format!("reminder {id} is already {}", state_name(enable))));
        }
        self.daemon.api()?;
        Ok(reminder)
    }

    pub(super) fn preview_set_enabled(&mut self, id: &str, enable: bool) -> Result<Preview> {
        let target = self.reminder_to_change(id, enable)?;
        let reminder = id.to_owned();
        if enable {
            let effects = ["Netclaw clears its failures and schedules it again", "It does not run now"];
            let title = format!("Enable Netclaw reminder {}", target.label());
            return Ok(Preview::of(Action::Resume { reminder }, title, effects.map(str::to_owned).into()));
        }
        let mut effects = vec!["It fires no more until it is resumed".to_owned()];
        if let skips @ 1.. = rows::skipped(&target) {
            effects.push(format!("Netclaw sets its own skip count to 0 ({} so far)", text::count(skips, "skip")));
        }
        effects.extend(still_running(&target));
        Ok(Preview::of(Action::Pause { reminder }, format!("Disable Netclaw reminder {}", target.label()), effects))
    }

    pub(super) fn reminder_of(&mut self, session: &str) -> Result<String> {
        let observation = self.observe_uncached()?;
        let ids = observation.reminders.iter().filter(|reminder| reminder.fires_in(session));
        match &ids.map(|reminder| reminder.definition.id.as_str()).collect::<Vec<_>>()[..] {
            [id] => Ok((*id).to_owned()),
            [] => Err(Error::refused(format!("Netclaw has no archive, and {session} has no reminder to pause"))),
            ids => Err(Error::refused(format!("Netclaw has no archive; pause its reminders: {}", ids.join(", ")))),
        }
    }

    pub(super) fn offer_pause(&mut self, session: &str) -> Result<Preview> {
        let id = self.reminder_of(session)?;
        let preview = self.preview_set_enabled(&id, false)?;
        Ok(Preview { title: format!("Netclaw has no archive: disable reminder {id} instead"), ..preview })
    }

    pub(super) fn set_enabled(&mut self, id: &str, enable: bool) -> Result<Done> {
        let before = self.reminder_to_change(id, enable)?;
        self.daemon.set_enabled(id, enable)?;
        let timeout_message = format!("Netclaw agreed, but reminder {id} is still {}", state_name(!enable));
        let after = await_effect(timeout_message, || {
            self.find(id).ok().filter(|reminder| reminder.definition.enabled == enable)
        })?;
        let mut message = format!("reminder {id} is {}", state_name(enable));
        match (rows::skipped(&before), after.status.as_ref().and_then(|status| status.next_at())) {
            (_, Some(next)) if enable => message += &format!("; it fires next at {next}"),
            (skips @ 1.., _) if !enable => message += &format!("; it had skipped {}", text::count(skips, "fire")),
            _ => {}
        }
        Ok(Done { warnings: still_running(&after).into_iter().collect(), ..Done::with_message(message) })
    }
}

fn state_name(enabled: bool) -> &'static str {
    if enabled { "enabled" } else { "disabled" }
}

fn still_running(reminder: &Reminder) -> Option<String> {
    let run = reminder.run_id(reminder.guard.as_ref()?);
    Some(format!("Run {run} goes on and keeps the guard: only Netclaw's own limits or a restart end it"))
}
