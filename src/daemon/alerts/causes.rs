//! Which conditions are only the effects of another, so that one cause sends one page.

use super::conditions::Condition;
use super::rows::Rows;
use super::subject::{Kind, Subject};
use crate::config::AlertSettings;
use crate::model::{Millis, RunRow, Timestamp};

/// Effects outlast their cause: a job stays overdue until its next fire starts, and a killed run counts as failed.
pub(super) const AFTERMATH: Millis = Millis::secs(90);
/// The longest that an effect waits to see whether the quiet run behind it turns stuck.
const MAX_WAIT: Millis = Millis::secs(900);
/// Behind a run that had been quiet for less than this, the wait is only a multiple of that time.
const BRIEF_QUIET: Millis = Millis::secs(15);
const WAIT_PER_QUIET: u64 = 4;

/// An outage or a stuck run, present or recent.
pub(super) struct Cause {
    pub subject: Subject,
    pub condition: Condition,
    pub last_seen: Timestamp,
}

impl Kind {
    pub fn is_cause(self) -> bool {
        matches!(self, Self::Outage | Self::KillFailed | Self::Stuck)
    }

    pub fn can_be_effect(self) -> bool {
        matches!(self, Self::SkipStreak | Self::LockOverdue | Self::ReminderFailing | Self::ReminderOverdue)
    }
}

impl Cause {
    /// Whether the subject's condition follows from this cause, if they hold at about the same time.
    pub fn explains(&self, subject: &Subject, condition: &Condition) -> bool {
        let is_its_run = condition.run.is_some() && condition.run == self.condition.run;
        let is_its_reminder =
            subject.kind != Kind::LockOverdue && self.condition.reminder.as_ref() == Some(&subject.name);
        subject.kind.can_be_effect()
            && subject.source == self.subject.source
            && (self.subject.kind == Kind::Outage || is_its_run || is_its_reminder)
    }
}

impl Rows {
    /// The effects that a cause has now, however slight.
    pub fn effects_of(&self, cause: &Cause, now: Timestamp) -> Vec<(&Subject, Condition)> {
        let at_once = AlertSettings { skip_streak: 1, ..AlertSettings::default() };
        let subjects = self.candidates().iter().filter(|subject| subject.kind.can_be_effect());
        let observed = subjects.filter_map(|subject| Some((subject, self.observe(subject, &at_once, now)?.0)));
        observed.filter(|(subject, condition)| cause.explains(subject, condition)).collect()
    }

    /// How long a condition that began at `since` waits for the run behind it to turn stuck. It does not wait once that
    /// run has shown a sign of life.
    pub fn wait_for_verdict(
        &self,
        subject: &Subject,
        condition: &Condition,
        since: Timestamp,
        now: Timestamp,
    ) -> Millis {
        let quiet = || {
            let is_behind = |run: &RunRow| Some(&run.id) == condition.run.as_ref();
            let sessions = &self.source(&subject.source)?.sessions;
            let entry = sessions.values().find(|entry| entry.row.run.as_deref().is_some_and(is_behind))?;
            entry.at(now).run?.quiet_ms
        };
        let is_behind_a_run = subject.kind.can_be_effect() && condition.run.is_some();
        match is_behind_a_run.then(quiet).flatten().unwrap_or_default() - now.since(since) {
            quiet_before if quiet_before < BRIEF_QUIET => Millis(quiet_before.0 * WAIT_PER_QUIET),
            _ => MAX_WAIT,
        }
    }
}
