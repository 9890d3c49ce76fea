//! Which conditions are only the effects of another, so that one cause sends one page.

use super::conditions::Condition;
use super::rows::Rows;
use super::subject::{Kind, Subject};
use crate::config::AlertSettings;
use crate::model::{LOCAL, Millis, RunRow, Timestamp};

/// Effects outlast their cause: a job stays overdue until its next fire starts, and a killed run counts as failed.
const AFTERMATH: Millis = Millis::secs(90);
/// A job whose run was lost in an outage gets this long to succeed again.
const TIME_TO_RUN_AGAIN: Millis = Millis::secs(900);
/// The longest that an effect waits to see whether the quiet run behind it turns stuck.
const MAX_WAIT: Millis = Millis::secs(900);
/// Behind a run that had been quiet for less than this, the wait is only a multiple of that time.
const BRIEF_QUIET: Millis = Millis::secs(15);
const WAIT_PER_QUIET: u64 = 4;

/// An outage or a stuck run, present or recent.
pub(super) struct Cause {
    pub subject: Subject,
    pub condition: Condition,
    /// When it ended, or else the present.
    pub until: Timestamp,
    /// Whether the stuck run made progress again, so that how it ends is a matter of its own.
    pub has_resumed: bool,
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
        let is_its_run =
            self.condition.run.is_some() && [&condition.run, &condition.lock_holder].contains(&&self.condition.run);
        let is_its_reminder = self.condition.reminder.as_ref() == Some(&subject.name);
        subject.source == self.subject.source
            && match subject.kind {
                kind if !kind.can_be_effect() => false,
                _ if self.subject.kind == Kind::Outage => true,
                Kind::LockOverdue => is_its_run,
                // Another system may not say which run it was that failed.
                Kind::ReminderFailing => {
                    !self.has_resumed && (is_its_run || (is_its_reminder && subject.source != LOCAL))
                }
                _ => is_its_run || is_its_reminder,
            }
    }

    /// Until when a condition that it explains gets no notice.
    pub fn covers_until(&self, effect: Kind) -> Timestamp {
        let was_lost = self.subject.kind == Kind::Outage && effect == Kind::ReminderFailing;
        self.until + if was_lost { TIME_TO_RUN_AGAIN } else { AFTERMATH }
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
            let is_behind = |run: &RunRow| Some(&run.id) == condition.lock_holder.as_ref().or(condition.run.as_ref());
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
