//! What an agent really does, as a function of time.

use super::rng::Rng;
use crate::model::{Activity, Awake, Evidence, Millis, Reported, TimedWait, Timestamp, TreeEvidence, Waiting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuietPhase {
    Silent,
    Looping,
    WaitsForPerson,
    /// It said until when.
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

/// It works from `began` until `finishes`, but for one lull.
#[derive(Debug, Clone, Copy)]
pub struct Agent {
    pub began: Awake,
    pub quiet_phase: QuietPhase,
    pub lull_from: Awake,
    pub lull_until: Awake,
    pub finishes: Awake,
    pub succeeds: bool,
    /// When it finishes, it reports its result and stays.
    pub lingers: bool,
    /// It computes until then, after that result.
    pub rests_from: Awake,
}

impl Agent {
    pub fn healthy(began: Awake, works_for: Millis) -> Self {
        let finishes = began + works_for;
        let lull_from = finishes;
        let lull_until = finishes;
        Self {
            began,
            quiet_phase: QuietPhase::Silent,
            lull_from,
            lull_until,
            finishes,
            succeeds: true,
            lingers: false,
            rests_from: finishes,
        }
    }

    pub fn any(began: Awake, rng: &mut Rng) -> Self {
        let longest = rng.of(&[2, 20, 80]);
        let mut agent = Self::healthy(began, rng.up_to(longest));
        agent.succeeds = !rng.one_in(3);
        agent.lingers = rng.one_in(6);
        if rng.one_in(2) {
            agent.quiet_phase = rng.of(&QUIET_PHASES);
            agent.lull_from = began + rng.up_to(10);
            agent.lull_until = if rng.one_in(3) { Awake::NEVER } else { agent.lull_from + rng.up_to(30) };
            agent.finishes = agent.lull_until + rng.up_to(longest);
        }
        agent.rests_from = agent.finishes + if rng.one_in(2) { rng.up_to(20) } else { Millis(0) };
        agent
    }

    pub fn exits(&self) -> Awake {
        if self.lingers { Awake::NEVER } else { self.finishes }
    }

    pub fn lull_at(&self, now: Awake) -> Option<QuietPhase> {
        (self.lull_from <= now && now < self.lull_until).then_some(self.quiet_phase)
    }

    pub fn time_in(&self, quiet_phase: QuietPhase, now: Awake) -> Millis {
        if self.quiet_phase == quiet_phase { now.min(self.lull_until).since(self.lull_from) } else { Millis(0) }
    }

    /// What a keeper that has watched it until `now` knows.
    pub fn evidence(&self, now: Awake) -> Evidence {
        let quiet_phase = self.lull_at(now);
        let worked_until = now.min(self.finishes);
        let progress_at = if quiet_phase.is_some() { self.lull_from } else { worked_until };
        Evidence {
            as_of: now,
            alive_at: if quiet_phase == Some(QuietPhase::Looping) { now } else { progress_at },
            progress_at,
            waiting: (quiet_phase == Some(QuietPhase::WaitsForPerson))
                .then_some(Waiting { since: self.lull_from, note: None }),
            waited: if quiet_phase.is_none() { self.time_in(QuietPhase::WaitsForPerson, now) } else { Millis(0) },
            reported: (self.lingers && self.finishes <= now)
                .then_some(Reported { at: self.finishes, ok: self.succeeds }),
            inside: (quiet_phase == Some(QuietPhase::InTool)).then(|| "make".to_owned()),
            timed_wait: (self.quiet_phase == QuietPhase::Sleeps && self.lull_from <= now).then(|| TimedWait {
                since: self.lull_from,
                until: self.lull_until,
                until_wall: Timestamp::default(),
                what: "a wake-up".to_owned(),
                is_usage_limit: false,
            }),
            ..Evidence::default()
        }
    }

    /// What a sample at `now` shows. Movement is seen only against an earlier one, taken at `baseline`.
    pub fn sample(&self, observed_since: Awake, baseline: Option<Awake>, now: Awake) -> TreeEvidence {
        let quiet_phase = self.lull_at(now);
        if quiet_phase == Some(QuietPhase::Hidden) {
            return TreeEvidence::unreadable(now);
        }
        let overlaps = |from: Awake, until: Awake| baseline.is_some_and(|since| since.max(from) < now.min(until));
        let computed = (self.quiet_phase == QuietPhase::Computes && overlaps(self.lull_from, self.lull_until))
            || overlaps(self.finishes, self.rests_from);
        TreeEvidence {
            as_of: now,
            observed_since: Some(observed_since),
            progress_at: if quiet_phase == Some(QuietPhase::WritesFiles) { now } else { Awake(0) },
            activity: computed.then(|| Activity { at: now, what: "99% CPU".to_owned() }),
            ..TreeEvidence::default()
        }
    }
}
