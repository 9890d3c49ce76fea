//! Turns conditions into incidents: one notice, spaced repeats, one recovery. The caller supplies the time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::causes::Cause;
use super::conditions::{Absence, Condition};
use super::describe::{Description, clause, possible_repair};
use super::mutes::Mutes;
use super::notice::{Notice, NoticeSubject, Sender, Stage};
use super::rows::Rows;
use super::subject::{Kind, Subject};
use crate::config::{AlertSettings, Repairs};
use crate::model::{EventKind, Millis, Phase, RowKind, SessionState, SourceEvent, Span, Timestamp};

/// Trouble that returns within this time is flapping. It is also the upper limit of `Incident::calm`.
const FLAP_WINDOW: Millis = Millis::secs(3600);
/// The longest interval between repeats, unless the configured first interval is longer.
const MAX_REPEAT_INTERVAL: Millis = Millis::secs(86_400);
/// An incident whose source has been gone this long is dropped with no notice.
const FORGET_AFTER: Millis = Millis::secs(30 * 86_400);
/// A gateway that is being restarted, or a disk that is nearly full, can look well for a moment, so it must stay so for this long.
const OUTAGE_CALM: Millis = Millis::secs(10);
/// After this many hangs in one incident, a further one is told only when their number has doubled.
const HANGS_ALWAYS_TOLD: u64 = 4;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Subject, Incident)>", into = "Vec<(Subject, Incident)>")]
pub(super) struct Incidents(BTreeMap<Subject, Incident>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum IncidentState {
    /// Observed, but not yet for long enough to send a notice.
    #[default]
    Pending,
    Open,
    /// Over, and kept for a while in case it comes back.
    Recovered,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Incident {
    standing: IncidentState,
    since: Timestamp,
    /// When the latest notice was sent.
    told_at: Timestamp,
    repeats: u32,
    /// The number of failures, skips or occurrences.
    count: u64,
    last: Condition,
    /// The age of `last`'s run when the condition was first observed in it.
    onset: Millis,
    /// The condition was not observed at the latest step.
    absent: bool,
    over_since: Option<Timestamp>,
    /// How long the condition must stay away before the recovery is sent. It grows while the incident flaps.
    calm: Millis,
    /// When the condition was first no longer observed.
    ended_at: Option<Timestamp>,
    /// Whether `last`'s run has been live again since then.
    has_resumed: bool,
    /// When `last`'s run was first observed with the condition.
    run_since: Timestamp,
    /// Whether `last`'s run is a further hang, which is still to be told.
    is_new_hang: bool,
    /// The streak that another incident has accounted for.
    explained_streak: Option<u64>,
    /// The config key of the repair that was made for it.
    repaired_by: Option<String>,
}

/// The inputs of a step.
pub(super) struct StepContext<'a> {
    pub rows: &'a Rows,
    pub settings: &'a AlertSettings,
    pub sender: &'a Sender,
    pub mutes: &'a Mutes,
    /// By the name of their source.
    pub repairs: &'a BTreeMap<String, Repairs>,
    pub now: Timestamp,
}

#[derive(Default)]
pub(super) struct Step {
    pub notices: Vec<Notice>,
    /// When to step again if no row changes.
    pub next: Option<Timestamp>,
}

impl Step {
    /// Whether `time` has come. If not, it schedules a step for then.
    fn reached(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if time > now {
            self.next = Some(self.next.map_or(time, |next| next.min(time)));
        }
        time <= now
    }
}

impl Incidents {
    pub fn step(&mut self, context: &StepContext<'_>) -> Step {
        for subject in context.rows.candidates() {
            if !self.0.contains_key(subject) && context.observe(subject).is_some() {
                self.0.insert(subject.clone(), Incident { since: context.now, absent: true, ..Incident::default() });
            }
        }
        let mut step = Step::default();
        // Causes sort before their effects, so this is complete by the time that it is needed.
        let mut causes = Vec::new();
        self.0.retain(|subject, incident| {
            incident.rewind_to(context.now);
            let is_kept = match context.observe(subject) {
                Some((condition, timeout)) => {
                    incident.record(subject, condition, context);
                    if !incident.is_held(subject, &causes, context, &mut step) {
                        incident.announce(subject, timeout, context, &mut step);
                    }
                    true
                }
                None => incident.handle_absent(subject, context, &mut step),
            };
            if is_kept && subject.kind.is_cause() {
                let (until, has_resumed) = (incident.ended_at.unwrap_or(context.now), incident.has_resumed);
                causes.push(Cause { subject: subject.clone(), condition: incident.last.clone(), until, has_resumed });
            }
            is_kept
        });
        step
    }

    /// Notes a repair that has begun, or one that came to nothing, for the notice of recovery.
    pub fn note_repair(&mut self, repair: &SourceEvent) {
        let is_its_target =
            |subject: &Subject| subject.source == repair.source && subject.row_name() == repair.name.as_deref();
        for (_, incident) in self.0.iter_mut().filter(|(subject, _)| is_its_target(subject)) {
            match repair.kind {
                EventKind::RepairStarted => incident.repaired_by.clone_from(&repair.cause),
                EventKind::RepairCancelled | EventKind::RepairFailed => incident.repaired_by = None,
                _ => {}
            }
        }
    }

    /// An incident follows its session through a rename.
    pub fn rename(&mut self, source: &str, from: &str, to: &str) {
        let renamed = std::mem::take(&mut self.0).into_iter().map(|(mut subject, mut incident)| {
            if subject.source == source && incident.last.session.as_deref() == Some(from) {
                incident.last.session = Some(to.to_owned());
            }
            if subject.is_about(RowKind::Session, source, from) {
                to.clone_into(&mut subject.name);
            }
            (subject, incident)
        });
        self.0 = renamed.collect();
    }
}

impl StepContext<'_> {
    fn observe(&self, subject: &Subject) -> Option<(Condition, Span)> {
        self.rows.observe_current(subject, self.settings, self.now)
    }
}

impl Incident {
    /// If the clock was set back, moves times that are now in the future to `now`.
    fn rewind_to(&mut self, now: Timestamp) {
        let optional = self.over_since.iter_mut().chain(&mut self.ended_at);
        for time in [&mut self.since, &mut self.told_at, &mut self.run_since].into_iter().chain(optional) {
            *time = now.min(*time);
        }
    }

    fn record(&mut self, subject: &Subject, condition: Condition, context: &StepContext<'_>) {
        let now = context.now;
        if self.standing == IncidentState::Recovered {
            let gap = now.since(self.over_since.unwrap_or(now));
            let calm = if gap < FLAP_WINDOW {
                FLAP_WINDOW.min((gap + gap + gap).max(self.calm + self.calm))
            } else {
                Millis(0)
            };
            *self = Self { since: now, absent: true, calm, ..Self::default() };
        }
        let is_new = self.absent || condition.run != self.last.run;
        self.count = self.count.saturating_add(match (condition.streak, self.last.streak) {
            (Some(streak), Some(before)) if !self.absent && streak >= before => streak - before,
            (Some(streak), _) => streak,
            (None, _) => u64::from(is_new),
        });
        if subject.kind == Kind::Stuck && self.standing == IncidentState::Open && condition.run != self.last.run {
            // A job that hangs at every fire would otherwise page all night.
            self.is_new_hang |= self.count <= HANGS_ALWAYS_TOLD || self.count.is_power_of_two();
        }
        if is_new {
            self.run_since = now;
            self.repaired_by.take_if(|_| subject.kind != Kind::Outage);
            let session =
                condition.session.as_ref().and_then(|name| context.rows.source(&subject.source)?.sessions.get(name));
            self.onset = session.and_then(|entry| entry.at(now).run?.age_ms).unwrap_or_default().min(FLAP_WINDOW);
        }
        self.last = condition;
        self.absent = false;
        self.over_since = None;
        self.ended_at = None;
        self.has_resumed = false;
    }

    /// Whether it gets no notice for now: it is muted, or is or may yet become a part of another incident.
    fn is_held(&mut self, subject: &Subject, causes: &[Cause], context: &StepContext<'_>, step: &mut Step) -> bool {
        let now = context.now;
        let covers = |cause: &&Cause| {
            cause.explains(subject, &self.last) && !step.reached(cause.covers_until(subject.kind), now)
        };
        if let Some(cause) = causes.iter().rfind(covers) {
            // After an outage, it can't be told which failures were its doing.
            if (cause.subject.kind, subject.kind) != (Kind::Outage, Kind::ReminderFailing) {
                self.explained_streak = self.last.streak;
            }
            return true;
        }
        if self.standing == IncidentState::Pending {
            let has_not_grown = self.explained_streak.is_some() && self.last.streak <= self.explained_streak;
            let wait = context.rows.wait_for_verdict(subject, &self.last, self.since, now);
            if has_not_grown || !step.reached(self.since + wait, now) {
                return true;
            }
        }
        context.mutes.until(subject, &self.last).is_some_and(|until| !step.reached(until, now))
    }

    fn announce(&mut self, subject: &Subject, timeout: Span, context: &StepContext<'_>, step: &mut Step) {
        let (stage, due) = match self.standing {
            IncidentState::Open if self.is_new_hang => {
                (Stage::Opened, timeout.finite().map(|timeout| self.run_since + timeout))
            }
            IncidentState::Open => (Stage::Repeated, self.next_repeat(context.settings)),
            _ => (Stage::Opened, timeout.finite().map(|timeout| self.since + timeout)),
        };
        if due.is_some_and(|due| step.reached(due, context.now)) {
            self.repeats = self.repeats.saturating_add(u32::from(stage == Stage::Repeated));
            self.standing = IncidentState::Open;
            self.told_at = context.now;
            self.is_new_hang = false;
            let mut description = context.rows.describe_incident(subject, &self.last, context.now);
            description.repair =
                context.repairs.get(&subject.source).and_then(|repairs| possible_repair(subject.kind, repairs));
            step.notices.push(self.notice(subject, stage, description, context));
            if let Some(next) = self.next_repeat(context.settings) {
                step.reached(next, context.now);
            }
        }
    }

    /// Each wait is twice the one before.
    fn next_repeat(&self, settings: &AlertSettings) -> Option<Timestamp> {
        let first = settings.repeat.finite()?;
        Some(
            self.told_at
                + Millis(first.0.saturating_mul(2_u64.saturating_pow(self.repeats)))
                    .min(MAX_REPEAT_INTERVAL.max(first)),
        )
    }

    /// Handles a condition that is no longer observed, and returns whether to keep the incident.
    fn handle_absent(&mut self, subject: &Subject, context: &StepContext<'_>, step: &mut Step) -> bool {
        let now = context.now;
        if self.standing == IncidentState::Recovered {
            return now.since(self.told_at) < FLAP_WINDOW;
        }
        self.ended_at.get_or_insert(now);
        let session = context.rows.source(&subject.source).and_then(|rows| rows.session(self.last.session.as_ref()?));
        let run = session.filter(|row| row.state == SessionState::Live).and_then(|row| row.run.as_ref());
        self.has_resumed |=
            run.is_some_and(|run| run.phase == Phase::Active && Some(&run.id) == self.last.run.as_ref());
        let text = match context.rows.absence(subject, &self.last, self.onset, now) {
            Absence::Unknown => return now.since(self.told_at.max(self.since)) < FORGET_AFTER,
            _ if self.standing == IncidentState::Pending => return false,
            Absence::Unconfirmed(until) => {
                self.absent = true;
                self.over_since = None;
                if let Some(until) = until {
                    step.reached(until, now);
                }
                return true;
            }
            Absence::Over(text) => text,
        };
        self.absent = true;
        let calm = if matches!(subject.kind, Kind::Outage | Kind::StoreFailing) {
            self.calm.max(OUTAGE_CALM)
        } else {
            self.calm
        };
        if step.reached(*self.over_since.get_or_insert(now) + calm, now) {
            self.standing = IncidentState::Recovered;
            self.told_at = now;
            let text = text + &clause("; repaired by ", self.repaired_by.as_deref());
            let description = Description { message: context.rows.sentence(subject, &text), ..Description::default() };
            step.notices.push(self.notice(subject, Stage::Recovered, description, context));
        }
        true
    }

    fn notice(&self, subject: &Subject, stage: Stage, description: Description, context: &StepContext<'_>) -> Notice {
        let Description { message, reason, cause, ends_at, repair, includes, actions } = description;
        let incident = NoticeSubject {
            session: self.last.session.clone(),
            run: self.last.run.clone(),
            reason,
            cause,
            count: self.count,
            ends_at,
            repair,
            includes,
            actions,
            ..NoticeSubject::new(subject.clone(), self.since)
        };
        Notice { incident: Some(incident), ..context.sender.notice(stage, message, context.now) }
    }
}

impl From<Vec<(Subject, Incident)>> for Incidents {
    fn from(list: Vec<(Subject, Incident)>) -> Self {
        Self(list.into_iter().collect())
    }
}

impl From<Incidents> for Vec<(Subject, Incident)> {
    fn from(incidents: Incidents) -> Self {
        incidents.0.into_iter().collect()
    }
}
