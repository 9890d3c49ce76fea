//! One limit of a run, as the moments at which it flags and ends the run.

use crate::model::{Awake, Millis, Span, StuckCause, StuckReason};

/// The kind of a limit. Where several have flagged a run, the first one's reason is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rule {
    Finished,
    /// No progress for `--stall`.
    Stall,
    /// A loop that is detected without waiting for `--stall`, or that goes on during a timed wait.
    Loop,
    LockOverdue,
    MaxStuck,
    Timeout,
    MaxWait,
}

impl Rule {
    /// The `cause` of the event that is recorded when this rule ends a run.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Finished => StuckReason::Finished.as_str(),
            Self::Stall => StuckReason::Silent.as_str(),
            Self::Loop => StuckReason::Looping.as_str(),
            Self::LockOverdue => StuckReason::LockOverdue.as_str(),
            Self::MaxStuck => "max_stuck",
            Self::Timeout => "timeout",
            Self::MaxWait => "max_wait",
        }
    }

    /// Whether it applies regardless of the run's activity, and so needs no fresh evidence.
    pub fn is_unconditional(self) -> bool {
        matches!(self, Self::Timeout | Self::LockOverdue)
    }
}

/// One limit, with the moments at which it flags and ends the run if nothing changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Limit {
    pub rule: Rule,
    /// The time from which its value is measured.
    pub from: Awake,
    /// How long after `from` it is reached. Zero for a verdict that is immediate.
    pub allowed: Span,
    /// The further time between flagging the run and ending it.
    pub(super) then_ends_after: Span,
    pub flags_at: Awake,
    pub ends_at: Awake,
    /// For a limit that depends on the process tree, the time of the latest sample. It is not judged past this time.
    pub known_until: Awake,
    pub cause: Option<StuckCause>,
    /// The tool, error or peer behind the cause.
    pub detail: Option<String>,
}

impl Limit {
    pub(super) fn flagging(rule: Rule, from: Awake, allowed: Span, then_ends_after: Span) -> Self {
        Self {
            rule,
            from,
            allowed,
            then_ends_after,
            flags_at: from + allowed,
            ends_at: from + allowed + then_ends_after,
            known_until: Awake::NEVER,
            cause: None,
            detail: None,
        }
    }

    pub(super) fn ending(rule: Rule, from: Awake, allowed: Span) -> Self {
        Self { flags_at: Awake::NEVER, ..Self::flagging(rule, from, allowed, Span::ZERO) }
    }

    pub fn has_flagged(&self, at: Awake) -> bool {
        self.flags_at <= at.min(self.known_until)
    }

    pub fn has_expired(&self, at: Awake) -> bool {
        self.ends_at <= at.min(self.known_until)
    }

    /// The stuck reason of a run that this limit has flagged.
    pub fn reason(&self) -> Option<StuckReason> {
        match self.rule {
            Rule::Finished => Some(StuckReason::Finished),
            Rule::Stall | Rule::Loop => Some(match self.cause {
                Some(StuckCause::SameCalls | StuckCause::SameErrors | StuckCause::ApiRetries) => StuckReason::Looping,
                _ => StuckReason::Silent,
            }),
            Rule::LockOverdue => Some(StuckReason::LockOverdue),
            Rule::MaxStuck | Rule::Timeout | Rule::MaxWait => None,
        }
    }

    /// Whether its cause suggests that the run may be working. Silence does not end a run while that is so.
    pub fn run_may_be_working(&self) -> bool {
        self.cause.is_some_and(|cause| !matches!(cause, StuckCause::Idle | StuckCause::Stopped))
    }

    pub fn value(&self, at: Awake) -> Millis {
        at.since(self.from)
    }

    /// The value at which it ends a run.
    pub fn total_allowed(&self) -> Span {
        self.allowed + self.then_ends_after
    }

    /// Describes why it ends a run. Only silence has two limits to name: `stall` and `auto-kill`.
    pub fn describe_end(&self, at: Awake) -> String {
        if self.rule != Rule::Stall || self.then_ends_after == Span::ZERO {
            return self.describe(at);
        }
        let limit = format!("{} (stall {} + auto-kill {})", self.total_allowed(), self.allowed, self.then_ends_after);
        format!("silent for {}, limit {limit}{}", self.value(at), self.describe_cause())
    }

    pub fn describe(&self, at: Awake) -> String {
        let value = self.value(at);
        let allowed = self.allowed;
        let measured = match (self.rule, self.cause) {
            (Rule::Finished, _) => format!("still there {value} after it reported its result, limit {allowed}"),
            (Rule::LockOverdue, _) => format!("holding a lock for {value}, maxHold {allowed}"),
            (Rule::MaxStuck, _) => format!("stuck for {value}, max-stuck {allowed}"),
            (Rule::Timeout, _) => format!("running for {value}, timeout {allowed}"),
            (Rule::MaxWait, _) => format!("waiting for {value}, limit {allowed}"),
            (_, Some(StuckCause::SameCalls)) => "making tool calls that bring nothing new".to_owned(),
            (_, Some(StuckCause::GaveUp)) => "its agent gave up after an API error".to_owned(),
            (_, Some(StuckCause::SameErrors)) => format!("only repeating errors for {value}, limit {allowed}"),
            (_, Some(StuckCause::ApiRetries)) => format!("only retrying the API for {value}, limit {allowed}"),
            (Rule::Stall | Rule::Loop, _) => format!("silent for {value}, limit {allowed}"),
        };
        measured + &self.describe_cause()
    }

    fn describe_cause(&self) -> String {
        match (self.cause, &self.detail) {
            (Some(StuckCause::Stopped), _) => "; stopped by a signal".to_owned(),
            (_, None) => String::new(),
            (Some(StuckCause::InTool), Some(tool)) => format!("; inside {tool}"),
            (Some(StuckCause::Busy), Some(activity)) => format!("; busy: {activity}"),
            (Some(StuckCause::Idle) | None, Some(wait)) => format!("; waiting for {wait}"),
            (Some(_), Some(repeated)) => format!(": {repeated}"),
        }
    }
}

/// The limit whose stuck reason is shown at `at`.
pub(crate) fn flagged(limits: &[Limit], at: Awake) -> Option<&Limit> {
    limits.iter().find(|limit| limit.has_flagged(at))
}
