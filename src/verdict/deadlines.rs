//! The limits of one active run as deadlines: a pure function of its facts.

use super::causes::LifeSigns;
use super::limit::{Limit, Rule};
use crate::model::{Awake, Limits, Millis, SampleContext, Span, StuckCause, TreeEvidence};

/// Samples taken within one limit. A verdict needs the tree to have been observed for all but the first interval.
const SAMPLES_PER_LIMIT: u64 = 4;
const MIN_SAMPLE_INTERVAL: Millis = Millis(100);
/// A stuck run that gets going again shows as live within this time, or within 1% of its silence if that is longer.
const INTERVAL_WHILE_STUCK: Millis = Millis::secs(30);
/// The sampling interval for a run with a cap on spend or memory, since only polling shows that it passed one.
const INTERVAL_UNDER_CAPS: Millis = Millis::secs(2);

/// What is known of one active run.
pub(crate) struct Facts<'a> {
    pub signs: LifeSigns<'a>,
    pub limits: &'a Limits,
    /// The moment as of which it is judged.
    pub at: Awake,
    /// Its start time plus the time that it has since spent waiting for locks.
    pub started_at: Awake,
    pub waits_for_lock_since: Option<Awake>,
    pub locks: Vec<HeldLock>,
    /// Added to every deadline that would end it.
    pub extension: Millis,
    /// No limit ends it before this time.
    pub spared_until: Awake,
    /// For a registered run that this engine adopted: when it did so, and began to receive the run's messages.
    pub adopted_at: Option<Awake>,
}

pub(crate) struct HeldLock {
    pub granted: Awake,
    pub max_hold: Span,
    /// Whether the user set its maxHold and someone waits for the lock.
    pub may_end_holder: bool,
}

impl Facts<'_> {
    /// Every limit, sorted by the priority of its stuck reason.
    pub fn limits(&self) -> Vec<Limit> {
        let mut limits = Vec::from_iter(self.finished());
        if let Some(since) = self.waits_since() {
            limits.push(Limit::ending(Rule::MaxWait, since, self.limits.max_wait));
        } else {
            limits.push(stall_limit(&self.signs, self.limits.stall, self.limits.auto_kill, self.at));
            limits.extend(self.call_loop().or_else(|| self.errors_in_timed_wait()));
            limits.push(self.timeout());
            limits.extend(self.timed_wait());
        }
        limits.extend(self.locks.iter().map(|lock| self.max_hold(lock)));
        limits.extend(self.max_stuck(&limits));
        for limit in &mut limits {
            limit.ends_at = (limit.ends_at + self.extension).max(self.spared_until);
            // Messages that it sent while no engine ran were lost, so it gets time to send another.
            if let (Rule::Stall | Rule::MaxWait | Rule::MaxStuck, Some(since)) = (limit.rule, self.adopted_at) {
                limit.ends_at = limit.ends_at.max(since + self.limits.stall.min(limit.allowed));
            }
        }
        limits.sort_by_key(|limit| (limit.rule, limit.flags_at));
        limits
    }

    /// When to sample its process tree next. `None` while no verdict depends on it.
    pub fn next_sample(&self, is_stuck: bool) -> Option<Awake> {
        let sampled_at = self.signs.tree?.as_of;
        let for_caps = self.has_caps().then(|| sampled_at.max(self.started_at) + INTERVAL_UNDER_CAPS);
        let for_result = self.result_at().map(|at| sampled_at.max(at) + interval(self.limits.term_grace));
        let mut gap = interval(self.limits.stall);
        if is_stuck && self.limits.stall.finite().is_some() {
            let silence = sampled_at.since(self.signs.quiet_since());
            gap = gap.min(INTERVAL_WHILE_STUCK.max(Millis(silence.0 / 100)));
        }
        let for_silence = self.waits_since().is_none().then(|| sampled_at.max(self.signs.quiet_since()) + gap);
        // The run's row shows the end of a timed wait, so the row must be refreshed at that time too.
        let wait_ends = self.signs.evidence.timed_wait.as_ref().map(|wait| wait.until).filter(|at| *at > self.at);
        [for_caps, for_result, for_silence, wait_ends].into_iter().flatten().min().filter(|at| *at != Awake::NEVER)
    }

    pub fn sample_context(&self) -> SampleContext {
        let evidence = self.signs.evidence;
        let nearest_limit = if self.result_at().is_some() { self.limits.term_grace } else { self.limits.stall };
        SampleContext {
            progress_at: evidence.progress_at,
            window: interval(nearest_limit).min(INTERVAL_WHILE_STUCK),
            is_in_tool: evidence.inside.is_some(),
            is_repeating: evidence.alive_at > evidence.progress_at,
            max_memory: self.limits.max_memory,
        }
    }

    /// Whether work has continued after an agent's result, so that the result does not mark the end of the run.
    pub fn has_work_pending(&self) -> bool {
        let evidence = self.signs.evidence;
        let was_just_active = |tree: &TreeEvidence| {
            let moved_at = tree.active_at().max(tree.progress_at);
            evidence.reported.is_some_and(|result| moved_at > result.at && moved_at >= tree.as_of)
        };
        !evidence.said_done && (self.signs.inside().is_some() || self.signs.tree.is_some_and(was_just_active))
    }

    fn has_caps(&self) -> bool {
        self.limits.max_tokens.is_some() || self.limits.max_cost.is_some() || self.limits.max_memory.is_some()
    }

    fn waits_since(&self) -> Option<Awake> {
        let for_person = self.signs.evidence.waiting.as_ref().map(|waiting| waiting.since);
        for_person.into_iter().chain(self.waits_for_lock_since).min()
    }

    /// The time of an agent's result, if that result will end the run unless more activity follows.
    fn result_at(&self) -> Option<Awake> {
        let evidence = self.signs.evidence;
        let result = evidence.reported.filter(|_| !evidence.said_done && self.signs.inside().is_none())?;
        let may_be_readable = |tree: &TreeEvidence| tree.observed_since.is_some() || tree.as_of <= result.at;
        self.signs.tree.is_some_and(may_be_readable).then_some(result.at)
    }

    fn finished(&self) -> Option<Limit> {
        let result = self.signs.evidence.reported?;
        let grace = self.limits.term_grace;
        let Some(tree) = self.signs.tree.filter(|_| !self.signs.evidence.said_done) else {
            return Some(Limit::flagging(Rule::Finished, result.at, grace, Span::ZERO));
        };
        if self.signs.inside().is_some() {
            return None;
        }
        let inactive_since = result.at.max(tree.progress_at).max(tree.active_at());
        let mut limit = Limit::flagging(Rule::Finished, inactive_since, grace, Span::ZERO);
        limit.known_until = tree.as_of;
        limit.ends_at = limit.ends_at.max(observed_enough_at(&self.signs, grace));
        if limit.ends_at != Awake::NEVER {
            limit.flags_at = limit.ends_at;
        }
        Some(limit)
    }

    fn call_loop(&self) -> Option<Limit> {
        let found = self.signs.evidence.call_loop.as_ref()?;
        Some(Limit {
            cause: Some(StuckCause::SameCalls),
            detail: Some(format!("{}, {} times", found.call, found.times)),
            ..Limit::flagging(Rule::Loop, found.since, Span::ZERO, Span::NEVER)
        })
    }

    /// Flags repeated errors during a timed wait:
    /// a script that keeps restarting its agent until a usage limit resets is looping, not waiting.
    fn errors_in_timed_wait(&self) -> Option<Limit> {
        self.signs.evidence.timed_wait.as_ref()?;
        let error = self.signs.repeated_error(self.at, self.limits.stall)?;
        Some(Limit {
            known_until: self.signs.tree.map_or(Awake::NEVER, |tree| tree.as_of),
            cause: Some(StuckCause::SameErrors),
            detail: Some(error.what.clone()),
            ..Limit::flagging(Rule::Loop, self.signs.progress_at(), self.limits.stall, Span::NEVER)
        })
    }

    fn timeout(&self) -> Limit {
        let evidence = self.signs.evidence;
        let timed_wait = evidence.timed_wait.as_ref().map_or(Millis(0), |wait| wait.until.since(wait.since));
        Limit::ending(Rule::Timeout, self.started_at + evidence.waited + timed_wait, self.limits.timeout)
    }

    /// The `max_wait` limit on a timed wait, counted from the latest progress. `None` if the wait will be over first.
    fn timed_wait(&self) -> Option<Limit> {
        let wait = self.signs.evidence.timed_wait.as_ref().filter(|wait| wait.until > self.at)?;
        let mut limit = Limit::ending(Rule::MaxWait, wait.since.max(self.signs.progress_at()), self.limits.max_wait);
        limit.known_until = self.signs.tree.map_or(Awake::NEVER, |tree| tree.as_of);
        (limit.ends_at + self.extension < wait.until).then_some(limit)
    }

    fn max_hold(&self, lock: &HeldLock) -> Limit {
        let ends = lock.may_end_holder && self.limits.auto_kill != Span::NEVER;
        Limit::flagging(Rule::LockOverdue, lock.granted, lock.max_hold, if ends { Span::ZERO } else { Span::NEVER })
    }

    fn max_stuck(&self, others: &[Limit]) -> Option<Limit> {
        let allowed = self.limits.max_stuck?;
        let first = others.iter().min_by_key(|limit| limit.flags_at)?;
        let mut limit = Limit::ending(Rule::MaxStuck, first.flags_at, allowed);
        limit.known_until = first.known_until;
        limit.cause = first.cause;
        limit.detail = first.detail.clone();
        // A new engine must first observe the tree long enough to see file writes, unless the tree can't be read.
        let observed_at = observed_enough_at(&self.signs, first.allowed);
        if first.known_until != Awake::NEVER && observed_at != Awake::NEVER {
            limit.ends_at = limit.ends_at.max(observed_at);
        }
        Some(limit)
    }
}

/// The limit on time without progress, with its cause as of `at`. It ends a run only if there is no activity and
/// nothing that explains the wait.
pub(crate) fn stall_limit(signs: &LifeSigns, stall: Span, auto_kill: Span, at: Awake) -> Limit {
    let known_until = signs.tree.map_or(Awake::NEVER, |tree| tree.as_of);
    let (cause, detail) = signs.cause(at.min(known_until), stall);
    if let Some(gave_up) = &signs.evidence.gave_up {
        return Limit { cause, detail, ..Limit::flagging(Rule::Stall, gave_up.at, Span::ZERO, Span::NEVER) };
    }
    let mut limit =
        Limit { known_until, cause, detail, ..Limit::flagging(Rule::Stall, signs.quiet_since(), stall, auto_kill) };
    limit.ends_at = (signs.inactive_since() + stall + auto_kill).max(observed_enough_at(signs, stall));
    if signs.inside().is_some() && !signs.is_stopped() {
        limit.ends_at = Awake::NEVER;
    }
    if !limit.run_may_be_working() {
        limit.from = signs.inactive_since();
    }
    limit
}

fn interval(limit: Span) -> Millis {
    limit.finite().map_or(Millis(u64::MAX), |limit| Millis(limit.0 / SAMPLES_PER_LIMIT).max(MIN_SAMPLE_INTERVAL))
}

/// When the tree will have been observed for long enough to conclude that it had no activity during `limit`.
fn observed_enough_at(signs: &LifeSigns, limit: Span) -> Awake {
    let Some(tree) = signs.tree else { return Awake(0) };
    match tree.observed_since {
        Some(since) => since + Millis(interval(limit).0.saturating_mul(SAMPLES_PER_LIMIT - 1)),
        // It has not been sampled since its latest progress.
        None if tree.as_of < signs.progress_at() => Awake(0),
        None => Awake::NEVER,
    }
}
