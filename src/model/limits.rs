//! The limits on a run: what a user set, and what applies once the defaults fill the gaps.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ByteSize, Dollars, Error, Leftovers, Name, Result, Span, TokenCount, describe_takeover, is_fleet_lock};

const MAX_RETRIES: u32 = 100;
const MAX_LISTED: usize = 64;
/// Twice the time after which a box is silent, so that a restart of its engine is never taken for its death.
const MIN_TAKEOVER: Span = Span::secs(60);
/// No process fits in less, so a smaller cap means that the user left out the unit.
const MIN_MEMORY: ByteSize = ByteSize(1_000_000);

/// The limits that someone set. `None` leaves a limit as it was, or at its default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Limits)]
#[non_exhaustive]
pub struct LimitsPatch {
    /// Silence after which a run is stuck.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<Span>,
    /// Further silence after which it is ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_kill: Option<Span>,
    /// The cap on a run's age.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Time between TERM and KILL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub term_grace: Option<Span>,
    /// How long a lock may be held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_hold: Option<Span>,
    /// How long a run may wait for a person or a lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wait: Option<Span>,
    /// How often a run that failed or timed out is repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// Locks that the run gets before it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locks: Option<Vec<String>>,
    /// Files whose growth counts as progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch_files: Option<Vec<String>>,
    /// A file of `KEY=value` lines, read at each start. Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_file: Option<String>,
    /// How long a run may stay stuck, whatever the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_stuck: Option<Span>,
    /// The cap on tokens in and out, over all agents and retries of a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_tokens: Option<TokenCount>,
    /// The cap on the cost that agents report, over all agents and retries of a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_cost: Option<Dollars>,
    /// The cap on the memory of a run's process tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_memory: Option<ByteSize>,
    /// Gives the command a terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tty: Option<bool>,
    /// What happens to processes that outlive the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leftovers: Option<Leftovers>,
    /// Makes a retry continue the conversation of the attempt before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resume: Option<bool>,
    /// How long its box may be silent before the fleet gives its guard and its locks to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) takeover: Option<Span>,
}

impl LimitsPatch {
    /// These limits, with each unset one taken from `base`.
    pub(crate) fn or(&self, base: &Self) -> Self {
        Self {
            stall: self.stall.or(base.stall),
            auto_kill: self.auto_kill.or(base.auto_kill),
            timeout: self.timeout.or(base.timeout),
            term_grace: self.term_grace.or(base.term_grace),
            max_hold: self.max_hold.or(base.max_hold),
            max_wait: self.max_wait.or(base.max_wait),
            retries: self.retries.or(base.retries),
            locks: self.locks.clone().or_else(|| base.locks.clone()),
            watch_files: self.watch_files.clone().or_else(|| base.watch_files.clone()),
            env_file: self.env_file.clone().or_else(|| base.env_file.clone()),
            max_stuck: self.max_stuck.or(base.max_stuck),
            max_tokens: self.max_tokens.or(base.max_tokens),
            max_cost: self.max_cost.or(base.max_cost),
            max_memory: self.max_memory.or(base.max_memory),
            tty: self.tty.or(base.tty),
            leftovers: self.leftovers.or(base.leftovers),
            resume: self.resume.or(base.resume),
            takeover: self.takeover.or(base.takeover),
        }
    }

    /// Refuses values that would end every run at once, or make one impossible to end.
    pub(crate) fn check(&self) -> Result<()> {
        let zeros = [
            ("stall", self.stall == Some(Span::ZERO)),
            ("timeout", self.timeout == Some(Span::ZERO)),
            ("max-hold", self.max_hold == Some(Span::ZERO)),
            ("max-wait", self.max_wait == Some(Span::ZERO)),
            ("max-stuck", self.max_stuck == Some(Span::ZERO)),
            ("max-tokens", self.max_tokens == Some(TokenCount(0))),
            ("max-cost", self.max_cost == Some(Dollars(0))),
            ("max-memory", self.max_memory == Some(ByteSize(0))),
        ];
        if let Some((limit, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::invalid(format!("{limit} must be more than 0; write \"never\" for no limit")));
        }
        if let Some(size) = self.max_memory.filter(|size| *size < MIN_MEMORY) {
            return Err(Error::invalid(format!(
                "max-memory {size} would end every run; write at least {MIN_MEMORY}, with its unit, such as 512MB"
            )));
        }
        if self.term_grace == Some(Span::NEVER) {
            return Err(Error::invalid("term-grace can't be never: a run that ignores TERM could not be ended"));
        }
        if self.retries.is_some_and(|retries| retries > MAX_RETRIES) {
            return Err(Error::invalid(format!("retries can be at most {MAX_RETRIES}")));
        }
        if [&self.locks, &self.watch_files].into_iter().flatten().any(|list| list.len() > MAX_LISTED) {
            return Err(Error::too_large(format!(
                "a run can have at most {MAX_LISTED} locks and {MAX_LISTED} watch files"
            )));
        }
        if self.takeover.is_some_and(|after| after < MIN_TAKEOVER) {
            return Err(Error::invalid(format!("takeover must be at least {MIN_TAKEOVER}, or \"never\"")));
        }
        let (shared, local): (Vec<_>, Vec<_>) = self.locks.iter().flatten().partition(|lock| is_fleet_lock(lock));
        if let Some((shared, local)) = shared.first().zip(local.first()) {
            return Err(Error::invalid(format!(
                "a run's locks are all fleet locks or all local, but {shared} and {local} differ"
            )));
        }
        self.locks.iter().flatten().try_for_each(|lock| lock.parse::<Name>().map(drop))
    }

    /// Fills the gaps with the defaults, which differ for a run that a reminder starts.
    pub(crate) fn resolve(&self, for_reminder: bool) -> Limits {
        let mut locks: Vec<Name> = self.locks.iter().flatten().filter_map(|lock| lock.parse().ok()).collect();
        locks.sort();
        locks.dedup();
        Limits {
            stall: self.stall.unwrap_or(Span::secs(600)),
            auto_kill: self.auto_kill.unwrap_or(Span::secs(600)),
            timeout: self.timeout.unwrap_or(if for_reminder { Span::secs(3600) } else { Span::NEVER }),
            term_grace: self.term_grace.unwrap_or(Span::secs(5)),
            max_hold: self.max_hold.unwrap_or(Span::secs(900)),
            max_hold_is_set: self.max_hold.is_some(),
            max_wait: self.max_wait.unwrap_or(Span::secs(86_400)),
            retries: self.retries.unwrap_or(0),
            locks,
            watch_files: self.watch_files.clone().unwrap_or_default(),
            env_file: self.env_file.clone().filter(|path| !path.is_empty()),
            stall_is_default: self.stall.is_none(),
            max_stuck: self.max_stuck.filter(|limit| *limit != Span::NEVER),
            max_tokens: self.max_tokens.filter(|limit| *limit != TokenCount::NEVER),
            max_cost: self.max_cost.filter(|limit| *limit != Dollars::NEVER),
            max_memory: self.max_memory.filter(|limit| *limit != ByteSize::NEVER),
            tty: self.tty.unwrap_or_default(),
            leftovers: self.leftovers.unwrap_or_default(),
            resume: self.resume.unwrap_or_default(),
            takeover: self.takeover.filter(|after| *after != Span::NEVER),
        }
    }
}

/// The limits in force for one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = LimitsInForce)]
pub(crate) struct Limits {
    pub stall: Span,
    pub auto_kill: Span,
    pub timeout: Span,
    pub term_grace: Span,
    pub max_hold: Span,
    /// Whether the user set `max_hold`. The default never ends a run.
    pub max_hold_is_set: bool,
    pub max_wait: Span,
    pub retries: u32,
    pub locks: Vec<Name>,
    pub watch_files: Vec<String>,
    pub env_file: Option<String>,
    /// Whether `stall` is the default, in which case the session's history may lengthen it.
    #[serde(default)]
    pub stall_is_default: bool,
    pub max_stuck: Option<Span>,
    pub max_tokens: Option<TokenCount>,
    pub max_cost: Option<Dollars>,
    pub max_memory: Option<ByteSize>,
    #[serde(default)]
    pub tty: bool,
    #[serde(default)]
    pub leftovers: Leftovers,
    #[serde(default)]
    pub resume: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Span>,
}

impl Limits {
    /// Applies the limits in `patch` that can change while a run is in flight.
    pub fn adjust(&mut self, patch: &LimitsPatch) {
        self.stall = patch.stall.unwrap_or(self.stall);
        self.auto_kill = patch.auto_kill.unwrap_or(self.auto_kill);
        self.timeout = patch.timeout.unwrap_or(self.timeout);
        self.term_grace = patch.term_grace.unwrap_or(self.term_grace);
        self.max_hold = patch.max_hold.unwrap_or(self.max_hold);
        self.max_hold_is_set |= patch.max_hold.is_some();
        self.max_wait = patch.max_wait.unwrap_or(self.max_wait);
        self.retries = patch.retries.unwrap_or(self.retries);
        self.resume = patch.resume.unwrap_or(self.resume);
        self.takeover = patch.takeover.or(self.takeover).filter(|after| *after != Span::NEVER);
        self.stall_is_default &= patch.stall.is_none();
        self.max_stuck = patch.max_stuck.or(self.max_stuck).filter(|limit| *limit != Span::NEVER);
        self.max_tokens = patch.max_tokens.or(self.max_tokens).filter(|limit| *limit != TokenCount::NEVER);
        self.max_cost = patch.max_cost.or(self.max_cost).filter(|limit| *limit != Dollars::NEVER);
        self.max_memory = patch.max_memory.or(self.max_memory).filter(|limit| *limit != ByteSize::NEVER);
    }

    /// `ending`, and for a run that holds something in the fleet, what happens if its box goes silent.
    pub fn ending_in_fleet(&self, has_fleet_guard: bool) -> String {
        if has_fleet_guard || self.locks.iter().any(|lock| is_fleet_lock(lock.as_str())) {
            format!("{}; {}", self.ending(), describe_takeover(self.takeover))
        } else if self.takeover.is_some() {
            format!("{}; takeover has no effect, since it holds nothing in a fleet", self.ending())
        } else {
            self.ending()
        }
    }

    /// One line that says when a run would be flagged and ended automatically.
    pub fn ending(&self) -> String {
        let mut causes = Vec::new();
        if self.stall.finite().is_some() && self.auto_kill.finite().is_some() {
            causes.push(format!("after {} of silence", self.stall + self.auto_kill));
        }
        if self.timeout.finite().is_some() {
            causes.push(format!("at an age of {}", self.timeout));
        }
        if self.max_hold_is_set && self.max_hold.finite().is_some() && self.auto_kill.finite().is_some() {
            causes.push(format!("when it holds a lock past {} that another waits for", self.max_hold));
        }
        causes.extend(self.max_stuck.map(|limit| format!("once stuck for {limit}")));
        causes.extend(self.max_tokens.map(|limit| format!("above {limit} tokens")));
        causes.extend(self.max_cost.map(|limit| format!("above a cost of {limit}")));
        causes.extend(self.max_memory.map(|limit| format!("above {limit} of memory")));
        let ended = if causes.is_empty() && self.max_wait.finite().is_some() {
            format!("ended only after a wait of {}", self.max_wait)
        } else if causes.is_empty() {
            "never ended automatically".to_owned()
        } else {
            format!("ended {}", causes.join(", or "))
        };
        match self.stall.finite() {
            Some(_) => format!("flagged after {} of silence; {ended}", self.stall),
            None => ended,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn patch(json: Value) -> LimitsPatch {
        from_value(json).unwrap()
    }

    #[test]
    fn a_cap_that_would_end_every_run_is_refused() {
        for (limits, cause) in [
            (json!({ "max_stuck": "0s" }), "max-stuck must be more than 0"),
            (json!({ "max_tokens": 0 }), "max-tokens must be more than 0"),
            (json!({ "max_cost": "$0" }), "max-cost must be more than 0"),
            (json!({ "max_memory": 512 }), "max-memory 512B would end every run"),
        ] {
            assert!(patch(limits).check().unwrap_err().message.starts_with(cause), "{cause}");
        }
    }

    #[test]
    fn caps_are_set_kept_and_lifted_in_flight() {
        let mut limits = patch(json!({ "max_cost": 5, "max_memory": "1GiB" })).resolve(false);
        limits.adjust(&patch(json!({ "stall": "1m", "max_stuck": "1h", "max_tokens": "2M", "max_cost": "never" })));
        assert!(!limits.stall_is_default);
        let ended = "ended after 11m of silence, or once stuck for 1h, or above 2M tokens, or above 1GiB of memory";
        assert_eq!(limits.ending(), format!("flagged after 1m of silence; {ended}"));
    }
}
