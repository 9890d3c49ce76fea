//! The limits of one active run as deadlines: a pure function of its facts.

use super::records::{Lease, Run};
use crate::model::{Awake, Millis, Span, StuckReason};

/// In the order in which reasons are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    Finished,
    Silent,
    Looping,
    LockOverdue,
    Timeout,
    WaitLimit,
}

impl Rule {
    pub fn reason(self) -> Option<StuckReason> {
        match self {
            Self::Finished => Some(StuckReason::Finished),
            Self::Silent => Some(StuckReason::Silent),
            Self::Looping => Some(StuckReason::Looping),
            Self::LockOverdue => Some(StuckReason::LockOverdue),
            Self::Timeout | Self::WaitLimit => None,
        }
    }

    pub fn word(self) -> &'static str {
        match self.reason() {
            Some(reason) => reason.as_str(),
            None if self == Self::Timeout => "timeout",
            None => "max_wait",
        }
    }

    /// Whether it holds whatever the run has been doing, so that it needs no fresh evidence.
    pub fn is_unconditional(self) -> bool {
        matches!(self, Self::Timeout | Self::LockOverdue)
    }
}

/// One limit, with the moments at which it flags and ends the run if nothing changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Limit {
    pub rule: Rule,
    /// Where its value counts from.
    pub from: Awake,
    pub allowed: Span,
    /// How long a flagged run gets on top of that.
    then_ends_after: Span,
    pub flags_at: Awake,
    pub ends_at: Awake,
}

impl Limit {
    fn flagging(rule: Rule, from: Awake, allowed: Span, then_ends_after: Span) -> Self {
        Self {
            rule,
            from,
            allowed,
            then_ends_after,
            flags_at: from + allowed,
            ends_at: from + allowed + then_ends_after,
        }
    }

    fn ending(rule: Rule, from: Awake, allowed: Span) -> Self {
        Self { rule, from, allowed, then_ends_after: Span::ZERO, flags_at: Awake::NEVER, ends_at: from + allowed }
    }

    pub fn value(&self, at: Awake) -> Millis {
        at.since(self.from)
    }

    /// The value at which it ends a run.
    pub fn allowed_in_all(&self) -> Span {
        self.allowed + self.then_ends_after
    }

    /// Why it ends a run. Only silence has a second limit after its flag.
    pub fn describe_end(&self, at: Awake) -> String {
        if self.rule != Rule::Silent || self.then_ends_after == Span::ZERO {
            return self.describe(at);
        }
        let (value, in_all) = (self.value(at), self.allowed_in_all());
        format!("silent for {value}, limit {in_all} (stall {} + auto-kill {})", self.allowed, self.then_ends_after)
    }

    pub fn describe(&self, at: Awake) -> String {
        let (value, allowed) = (self.value(at), self.allowed);
        match self.rule {
            Rule::Finished => format!("still there {value} after it reported its result, limit {allowed}"),
            Rule::Silent => format!("silent for {value}, limit {allowed}"),
            Rule::Looping => format!("only repeating errors for {value}, limit {allowed}"),
            Rule::LockOverdue => format!("holding a lock for {value}, maxHold {allowed}"),
            Rule::Timeout => format!("running for {value}, timeout {allowed}"),
            Rule::WaitLimit => format!("waiting for {value}, limit {allowed}"),
        }
    }
}

/// `leases` are the run's own, each with whether someone waits for it.
pub(super) fn limits_of<'a>(run: &Run, leases: impl Iterator<Item = (&'a Lease, bool)>) -> Vec<Limit> {
    let (evidence, set, waits) = (&run.evidence, &run.limits, &run.lock_waits);
    let mut limits = Vec::new();
    if let Some(reported) = evidence.reported {
        limits.push(Limit::flagging(Rule::Finished, reported.at, set.term_grace, Span::ZERO));
    }
    let for_person = evidence.waiting.as_ref().map(|waiting| waiting.since);
    if let Some(since) = for_person.into_iter().chain((waits.open > 0).then_some(waits.edge)).min() {
        limits.push(Limit::ending(Rule::WaitLimit, since, set.max_wait));
    } else {
        limits.push(Limit::flagging(Rule::Silent, evidence.alive_at.max(waits.edge), set.stall, set.auto_kill));
        if evidence.alive_at > evidence.progress_at.max(waits.edge) {
            limits.push(Limit::flagging(Rule::Looping, evidence.progress_at.max(waits.edge), set.stall, Span::NEVER));
        }
        limits.push(Limit::ending(Rule::Timeout, run.since + evidence.waited + waits.total, set.timeout));
    }
    for (lease, is_wanted) in leases {
        let ends = is_wanted && lease.max_hold_is_set && set.auto_kill != Span::NEVER;
        let then_ends_after = if ends { Span::ZERO } else { Span::NEVER };
        limits.push(Limit::flagging(Rule::LockOverdue, lease.granted, lease.max_hold, then_ends_after));
    }
    for limit in &mut limits {
        limit.ends_at = (limit.ends_at + run.extension).max(run.spared_until);
        // It may have spoken while no engine listened, so it gets the time to speak again.
        if let (Rule::Silent | Rule::WaitLimit, Some(adopted_at)) = (limit.rule, run.adopted_at) {
            limit.ends_at = limit.ends_at.max(adopted_at + set.stall.min(limit.allowed));
        }
    }
    limits.sort_by_key(|limit| (limit.rule, limit.flags_at));
    limits
}

/// The limit behind the reason that is shown at `at`.
pub(super) fn flagged(limits: &[Limit], at: Awake) -> Option<&Limit> {
    limits.iter().find(|limit| limit.flags_at <= at)
}
