//! Puts what is known of a run to the judge of our own runs.

use crate::model::{Awake, Evidence, Repetition, RepetitionKind, Span, Timestamp, TreeEvidence};
use crate::verdict::{LifeSigns, Limit, stall_limit};

#[derive(Default)]
pub struct Signs {
    /// Its latest message, piece of a streamed answer, or work by a command.
    pub progress_at: Timestamp,
    /// Its silence is explained up to this time.
    pub excused_until: Timestamp,
    /// Its latest failed attempt to reach the model.
    pub retry: Option<(Timestamp, String)>,
    /// The tool call that it is in.
    pub inside: Option<String>,
    /// Whether any work since `progress_at` would have been seen. Without this a silent run is never called idle.
    pub is_watched: bool,
    pub is_stopped: bool,
    pub waits_for: Option<String>,
}

impl Signs {
    pub fn since(progress_at: Timestamp) -> Self {
        Self { progress_at, ..Self::default() }
    }

    pub fn add_progress(&mut self, at: Timestamp) {
        self.progress_at = self.progress_at.max(at);
    }

    /// The limit that has flagged the run as of `at`.
    pub fn verdict(&self, stall: Span, at: Timestamp) -> Option<Limit> {
        let at = moment(at);
        let progress_at = moment(self.progress_at);
        let repetition = self.retry.clone().map(|(at, what)| {
            // It goes on until an answer comes, however long the attempt takes.
            Repetition { kind: RepetitionKind::ApiRetries, at: moment(at), next_at: Awake::NEVER, what }
        });
        let evidence = Evidence { repetition, inside: self.inside.clone(), ..Evidence::starting_at(progress_at) };
        let tree = TreeEvidence {
            observed_since: self.is_watched.then_some(progress_at),
            is_stopped: self.is_stopped,
            waits_for: self.waits_for.clone(),
            ..TreeEvidence::unreadable(at)
        };
        let signs = LifeSigns { evidence: &evidence, tree: Some(&tree), resumed_at: moment(self.excused_until) };
        Some(stall_limit(&signs, stall, Span::NEVER, at)).filter(|limit| limit.has_flagged(at))
    }
}

/// Hermes dates everything by the wall clock, so the judge gets that clock in place of the awake one.
fn moment(time: Timestamp) -> Awake {
    Awake(time.unix_ms().unsigned_abs())
}
