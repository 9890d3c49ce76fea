//! Incidents on a made-up clock.

use std::collections::BTreeMap;

use super::source;
use crate::config::{AlertSettings, Repairs};
use crate::daemon::alerts::commands;
use crate::daemon::alerts::incidents::{Incidents, StepContext};
use crate::daemon::alerts::mutes::Mutes;
use crate::daemon::alerts::notice::{Notice, NoticeSubject, Sender, Stage};
use crate::daemon::alerts::rows::Rows;
use crate::daemon::alerts::subject::Kind;
use crate::model::{Change, Millis, Timestamp};

pub struct World {
    pub rows: Rows,
    pub incidents: Incidents,
    pub settings: AlertSettings,
    pub sender: Sender,
    pub now: Timestamp,
    pub mutes: Mutes,
    pub repairs: BTreeMap<String, Repairs>,
    next: Option<Timestamp>,
    pub notices: Vec<Notice>,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            rows: Rows::default(),
            incidents: Incidents::default(),
            settings: AlertSettings::default(),
            sender: Sender { host: "ops-1".into(), home: None, source_flags: Vec::new() },
            now: "2026-12-25T00:00:00Z".parse().unwrap(),
            mutes: Mutes::default(),
            repairs: BTreeMap::new(),
            next: None,
            notices: Vec::new(),
        };
        world.apply([Change::Source(source(true))]);
        world
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.rows.apply(change, self.now);
        }
        let mut incidents = std::mem::take(&mut self.incidents);
        let mut step = incidents.step(&self.context(self.now));
        for about in step.notices.iter_mut().filter_map(|notice| notice.incident.as_mut()) {
            about.commands = commands::write(&self.rows, &self.sender, &about.subject, &about.actions);
        }
        self.incidents = incidents;
        self.next = step.next;
        self.notices.extend(step.notices);
    }

    pub fn context(&self, now: Timestamp) -> StepContext<'_> {
        let Self { rows, settings, sender, mutes, repairs, .. } = self;
        StepContext { rows, settings, sender, mutes, repairs, now }
    }

    pub fn told(&self) -> Vec<(Kind, Stage)> {
        self.notices.iter().map(|notice| (notice.incident.as_ref().unwrap().subject.kind, notice.event)).collect()
    }

    /// Advances the clock, and steps only at the times that `Step::next` asks for, as the real worker does.
    pub fn advance(&mut self, seconds: u64) {
        let end = self.now + Millis::secs(seconds);
        while let Some(next) = self.next.filter(|next| *next <= end) {
            assert!(next > self.now);
            self.now = next;
            self.apply([]);
        }
        self.now = end;
    }

    pub fn restart(&mut self) {
        self.incidents = serde_json::from_str(&serde_json::to_string(&self.incidents).unwrap()).unwrap();
        self.rows = Rows::default();
        self.apply([]);
    }

    pub fn stages(&self) -> Vec<Stage> {
        self.notices.iter().map(|notice| notice.event).collect()
    }

    pub fn latest(&self) -> &NoticeSubject {
        self.notices.last().unwrap().incident.as_ref().unwrap()
    }
}
