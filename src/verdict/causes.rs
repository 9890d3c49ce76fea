//! What a run is doing instead of making progress. A new stuck cause goes in `LifeSigns::cause`.

use crate::model::{Awake, Evidence, Repetition, RepetitionKind, Span, StuckCause, TreeEvidence};

/// All the signs of life of one run.
#[derive(Clone, Copy)]
pub(crate) struct LifeSigns<'a> {
    pub evidence: &'a Evidence,
    /// `None` for a run that has no processes of its own, and is judged only by what it reports.
    pub tree: Option<&'a TreeEvidence>,
    /// When its last wait for a lock ended.
    pub resumed_at: Awake,
}

impl<'a> LifeSigns<'a> {
    /// When it last did something new.
    pub fn progress_at(&self) -> Awake {
        let in_files = self.tree.map_or(Awake(0), |tree| tree.progress_at);
        self.evidence.progress_at.max(in_files).max(self.resumed_at)
    }

    /// The start of its silence. During a timed wait, this is the end of the wait, and so in the future.
    pub fn quiet_since(&self) -> Awake {
        let wait_ends = self.evidence.timed_wait.as_ref().map_or(Awake(0), |wait| wait.until);
        self.progress_at().max(wait_ends)
    }

    /// The time of its latest activity of any kind, or of the next attempt that it announced, if that is later.
    pub(super) fn inactive_since(&self) -> Awake {
        let moved_at = self.tree.map_or(Awake(0), TreeEvidence::active_at);
        let next_attempt = self.repetitions().map(|repetition| repetition.next_at.max(repetition.at)).max();
        self.quiet_since().max(self.evidence.alive_at).max(moved_at).max(next_attempt.unwrap_or_default())
    }

    /// The tool call or background task in progress, from its agent's stream or else from its process tree.
    pub fn inside(&self) -> Option<&'a str> {
        self.evidence.inside.as_deref().or_else(|| self.tree?.tool.as_deref())
    }

    fn repetitions(&self) -> impl Iterator<Item = &'a Repetition> {
        let progress_at = self.progress_at();
        let in_files = self.tree.and_then(|tree| tree.repetition.as_ref());
        self.evidence.repetition.iter().chain(in_files).filter(move |repetition| repetition.at >= progress_at)
    }

    /// The error that it has printed again within `stall` of `at`.
    pub(super) fn repeated_error(&self, at: Awake, stall: Span) -> Option<&'a Repetition> {
        self.repetitions().find(|it| it.kind == RepetitionKind::SameErrors && it.next_at.max(it.at) + stall > at)
    }

    /// The cause, as of `at`, of a run that has made no progress for `stall`, and a detail that explains it.
    /// The cause is `None` if nothing else explains it and its processes have not been sampled twice.
    pub(super) fn cause(&self, at: Awake, stall: Span) -> (Option<StuckCause>, Option<String>) {
        let is_recent = |moment: Awake| moment + stall > at;
        let found = |cause, detail: &str| (Some(cause), Some(detail.to_owned()));
        if let Some(gave_up) = &self.evidence.gave_up {
            return found(StuckCause::GaveUp, &gave_up.error);
        }
        if self.is_stopped() && !is_recent(self.inactive_since()) {
            return (Some(StuckCause::Stopped), None);
        }
        for repetition in self.repetitions().filter(|it| is_recent(it.next_at.max(it.at))) {
            match repetition.kind {
                RepetitionKind::ApiRetries => return found(StuckCause::ApiRetries, &repetition.what),
                RepetitionKind::SameErrors => return found(StuckCause::SameErrors, &repetition.what),
                RepetitionKind::Heartbeats => {}
            }
        }
        let is_alive = self.evidence.alive_at > self.quiet_since() && is_recent(self.evidence.alive_at);
        if is_alive && let Some(cause) = self.cause_of_unexplained_output() {
            return (Some(cause), self.evidence.last_line.clone());
        }
        if let Some(tool) = self.inside().filter(|_| !self.is_stopped()) {
            return found(StuckCause::InTool, tool);
        }
        if is_recent(self.inactive_since()) {
            let activity = self.tree.and_then(|tree| tree.activity.as_ref()).filter(|it| is_recent(it.at));
            return found(StuckCause::Busy, activity.map_or("only heartbeats", |it| &it.what));
        }
        let is_observed = |tree: &TreeEvidence| tree.observed_since.is_some_and(|since| since < tree.as_of);
        let waits_for = self.tree.and_then(|tree| tree.waits_for.clone());
        (self.tree.is_none_or(is_observed).then_some(StuckCause::Idle), waits_for)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.tree.is_some_and(|tree| tree.is_stopped)
    }

    /// Guesses the cause for a keeper of release 0.1.0, which reports that output was not progress but not why.
    fn cause_of_unexplained_output(&self) -> Option<StuckCause> {
        match &self.evidence.agent {
            _ if self.evidence.repetition.is_some() || self.evidence.inside.is_some() => None,
            None => Some(StuckCause::SameErrors),
            Some(agent) if agent.retries > 0 => Some(StuckCause::ApiRetries),
            Some(agent) => agent.tool.as_ref().map(|_| StuckCause::InTool),
        }
    }
}
