//! A simulated agent: what it really does, as a function of time.

use super::rng::Rng;
use crate::model::{Activity, Awake, Evidence, Millis, Reported, TimedWait, Timestamp, TreeEvidence, Waiting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuietPhase {
    Silent,
    Looping,
    WaitsForPerson,
    /// It is in a timed wait whose end it announced.
    Sleeps,
    WritesFiles,
    Computes,
    InTool,
    /// It works in silence, and its processes can't be read.
    Hidden,
}

const QUIET_PHASES: [QuietPhase; 10] = {
    use QuietPhase::*;
    [Silent, Silent, Silent, Looping, WaitsForPerson, Sleeps, WritesFiles, Computes, InTool, Hidden]
};

/// It works from `began` until `finishes`, except for one quiet phase.
#[derive(Debug, Clone, Copy)]
pub struct Agent {
    pub began: Awake,
    pub quiet_phase: QuietPhase,
    pub quiet_from: Awake,
    pub quiet_until: Awake,
    pub finishes: Awake,
    pub succeeds: bool,
    /// Whether it keeps running after it has reported its result.
    pub lingers: bool,
    /// After reporting its result, it keeps computing until this time.
    pub idle_from: Awake,
}

impl Agent {
    pub fn healthy(began: Awake, works_for: Millis) -> Self {
        let finishes = began + works_for;
        let quiet_from = finishes;
        let quiet_until = finishes;
        Self {
            began,
            quiet_phase: QuietPhase::Silent,
            quiet_from,
            quiet_until,
            finishes,
            succeeds: true,
            lingers: false,
            idle_from: finishes,
        }
    }

    pub fn random(began: Awake, rng: &mut Rng) -> Self {
        let longest = rng.choose(&[2, 20, 80]);
        let mut agent = Self::healthy(began, rng.up_to(longest));
        agent.succeeds = !rng.one_in(3);
        agent.lingers = rng.one_in(6);
        if rng.one_in(2) {
            agent.quiet_phase = rng.choose(&QUIET_PHASES);
            agent.quiet_from = began + rng.up_to(10);
            agent.quiet_until = if rng.one_in(3) { Awake::NEVER } else { agent.quiet_from + rng.up_to(30) };
            agent.finishes = agent.quiet_until + rng.up_to(longest);
        }
        agent.idle_from = agent.finishes + if rng.one_in(2) { rng.up_to(20) } else { Millis(0) };
        agent
    }

    pub fn exits(&self) -> Awake {
        if self.lingers { Awake::NEVER } else { self.finishes }
    }

    pub fn quiet_phase_at(&self, now: Awake) -> Option<QuietPhase> {
        (self.quiet_from <= now && now < self.quiet_until).then_some(self.quiet_phase)
    }

    pub fn time_in(&self, quiet_phase: QuietPhase, now: Awake) -> Millis {
        if self.quiet_phase == quiet_phase { now.min(self.quiet_until).since(self.quiet_from) } else { Millis(0) }
    }

    /// What a keeper that has watched it until `now` knows.
    pub fn evidence(&self, now: Awake) -> Evidence {
        let quiet_phase = self.quiet_phase_at(now);
        let worked_until = now.min(self.finishes);
        let progress_at = if quiet_phase.is_some() { self.quiet_from } else { worked_until };
        Evidence {
            as_of: now,
            alive_at: if quiet_phase == Some(QuietPhase::Looping) { now } else { progress_at },
            progress_at,
            waiting: (quiet_phase == Some(QuietPhase::WaitsForPerson))
                .then_some(Waiting { since: self.quiet_from, note: None }),
            waited: if quiet_phase.is_none() { self.time_in(QuietPhase::WaitsForPerson, now) } else { Millis(0) },
            reported: (self.lingers && self.finishes <= now)
                .then_some(Reported { at: self.finishes, ok: self.succeeds }),
            inside: (quiet_phase == Some(QuietPhase::InTool)).then(|| "make".to_owned()),
            timed_wait: (self.quiet_phase == QuietPhase::Sleeps && self.quiet_from <= now).then(|| TimedWait {
                since: self.quiet_from,
                until: self.quiet_until,
                until_wall: Timestamp::default(),
                what: "a wake-up".to_owned(),
                is_usage_limit: false,
            }),
            ..Evidence::default()
        }
    }

    /// What a sample at `now` shows. Activity is seen only by comparison with an earlier sample, taken at `baseline`.
    pub fn sample(&self, observed_since: Awake, baseline: Option<Awake>, now: Awake) -> TreeEvidence {
        let quiet_phase = self.quiet_phase_at(now);
        if quiet_phase == Some(QuietPhase::Hidden) {
            return TreeEvidence::unreadable(now);
        }
        let overlaps = |from: Awake, until: Awake| baseline.is_some_and(|since| since.max(from) < now.min(until));
        let computed = (self.quiet_phase == QuietPhase::Computes && overlaps(self.quiet_from, self.quiet_until))
            || overlaps(self.finishes, self.idle_from);
        TreeEvidence {
            as_of: now,
            observed_since: Some(observed_since),
            progress_at: if quiet_phase == Some(QuietPhase::WritesFiles) { now } else { Awake(0) },
            activity: computed.then(|| Activity { at: now, what: "99% CPU".to_owned() }),
            ..TreeEvidence::default()
        }
    }
}
