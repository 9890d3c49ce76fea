//! Describes a session's condition, and rates how sure it is that a stuck run does no work.

use super::{
    ByteSize, LastRun, Millis, Outcome, Phase, Presence, RunRow, SessionRow, SessionState, Span, StuckCause,
    StuckReason, Timestamp, Zone, text,
};

/// A tool call or an error in a verdict is cut to this width, so that the text after it stays visible.
const MAX_DETAIL_COLUMNS: usize = 120;

/// How likely it is that ending a stuck run loses work. The safest to end sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Certainty {
    /// It shows no activity, or it has finished.
    Hung,
    /// It is silent, and what its processes do is not known.
    Silent,
    Looping,
    InTool,
    MayBeWorking,
}

impl SessionRow {
    /// Its condition in one phrase, with the value and the limit behind a verdict. A time is given in full, in UTC.
    pub(crate) fn why(&self) -> Option<String> {
        self.why_with(|time| time.to_string())
    }

    /// Like `why`, but for display: a time is given as local time in `zone`.
    pub(crate) fn why_in(&self, zone: Zone, now: Timestamp) -> Option<String> {
        self.why_with(|time| {
            let local = zone.local(time);
            let is_today = local.date() == zone.local(now).date();
            local.format(if is_today { "%H:%M" } else { "%b %d %H:%M" }).to_string()
        })
    }

    fn why_with(&self, format_time: impl Fn(Timestamp) -> String) -> Option<String> {
        let Some(run) = &self.run else {
            return self.why_at_rest(format_time);
        };
        let until = run.waiting_until.map(|time| format!(" until {}", format_time(time)));
        match (self.reason, &run.waiting_for) {
            (Some(reason), _) => Some(run.verdict(reason)),
            _ if run.phase == Phase::Stopping => Some("terminating".to_owned()),
            (None, Some(what)) => Some(match &run.note {
                Some(note) if run.needs_person => format!("waiting for {what}: {note}"),
                _ => format!("waiting{} for {what}", until.unwrap_or_default()),
            }),
            (None, None) => {
                let activity = run.agent.as_ref().and_then(|agent| agent.activity.as_ref());
                let wait = until.map(|until| format!("waiting{until}"));
                self.warning.as_ref().or(wait.as_ref()).or(activity).or(run.note.as_ref()).cloned()
            }
        }
    }

    /// For a session with no run: how and when its last one ended.
    fn why_at_rest(&self, format_time: impl Fn(Timestamp) -> String) -> Option<String> {
        let Some(presence) = self.presence else {
            return self.warning.clone().or_else(|| Some(self.last_run.as_ref()?.describe(format_time)));
        };
        let presence = match presence {
            Presence::Open => Some("idle at its prompt"),
            Presence::Background => Some("idle at its prompt, with a background command"),
            Presence::Closed => Some("closed"),
            Presence::Unknown => None,
        };
        let last = self.last_run.as_ref().map(|last| {
            let how = match last.outcome {
                Outcome::Succeeded => "finished",
                Outcome::Terminated => "was interrupted",
                Outcome::Lost => "was cut off",
                other => other.as_str(),
            };
            format!("its turn {how}{}", last.ended(format_time))
        });
        let parts = presence.map(str::to_owned).into_iter().chain(self.warning.clone()).chain(last);
        parts.reduce(|one, other| format!("{one}; {other}"))
    }

    /// `None` unless it is stuck.
    pub(crate) fn certainty(&self) -> Option<Certainty> {
        Some(match (self.reason?, self.run.as_ref().and_then(|run| run.cause)) {
            (StuckReason::Unkillable | StuckReason::Finished, _) => Certainty::Hung,
            (StuckReason::Silent, Some(StuckCause::Idle | StuckCause::Stopped)) => Certainty::Hung,
            (StuckReason::Silent, None | Some(StuckCause::GaveUp)) => Certainty::Silent,
            (StuckReason::Silent, Some(StuckCause::InTool)) => Certainty::InTool,
            (StuckReason::Looping, _) => Certainty::Looping,
            (StuckReason::Silent | StuckReason::LockOverdue | StuckReason::Unknown, _) => Certainty::MayBeWorking,
        })
    }

    /// Whether the evidence is clear enough to end another system's run unattended. A process that a signal has stopped
    /// does not count, since a person may have suspended it.
    pub(crate) fn is_clearly_hung(&self) -> bool {
        let Some(run) = self.run.as_ref().filter(|_| self.state == SessionState::Stuck) else { return false };
        let is_hung = matches!(
            (self.reason, run.cause),
            (Some(StuckReason::Finished), _) | (Some(StuckReason::Silent), Some(StuckCause::Idle))
        );
        is_hung && !run.id.is_empty() && run.phase == Phase::Active && !run.needs_person && run.waiting_until.is_none()
    }

    /// The warning of its last run, until another run starts.
    pub(crate) fn last_warning(&self) -> Option<&str> {
        self.last_run.as_ref().filter(|_| self.run.is_none())?.warning.as_deref()
    }
}

impl RunRow {
    /// Describes why the run is stuck. The cause comes early, since a narrow column shows only the start.
    fn verdict(&self, reason: StuckReason) -> String {
        let mut phrase = match reason {
            StuckReason::Unkillable => return "kill failed: still there after KILL".to_owned(),
            StuckReason::LockOverdue => "lock held".to_owned(),
            other => other.to_string(),
        };
        if let Some(value) = self.value_ms {
            phrase += &format!(" {value}");
        }
        let mut detail = self.detail.as_deref().map(|detail| text::fit(detail, MAX_DETAIL_COLUMNS));
        if let Some(cause) = self.cause.and_then(describe_cause) {
            phrase += &format!(", {cause}");
            phrase.extend(detail.take().map(|detail| format!(" ({detail})")));
        }
        if let Some(limit) = self.limit_ms {
            phrase += &format!(", limit {}", Span::millis(limit.0));
        }
        if self.phase == Phase::Stopping {
            phrase += ", terminating";
        } else if let Some(left) = self.countdown() {
            phrase += &format!(", ends in {left}");
        }
        let prefix = if self.cause == Some(StuckCause::Unknown) { "" } else { "waiting for " };
        phrase.extend(detail.map(|detail| format!("; {prefix}{detail}")));
        phrase.extend(self.left_running.as_ref().map(|what_ends_it| format!("; {what_ends_it}")));
        phrase
    }

    /// The time until the run is ended.
    /// `None` for one that is left running, even if its timeout will eventually end it.
    pub(crate) fn countdown(&self) -> Option<Millis> {
        self.ends_in_ms.filter(|_| self.left_running.is_none())
    }

    /// What its processes use: `212MiB, 3% CPU`.
    pub(crate) fn usage(&self) -> Option<String> {
        let memory = self.memory_bytes.map(|bytes| ByteSize(bytes).rounded());
        let cpu = self.cpu_percent.map(|percent| format!("{} CPU", text::percent(percent)));
        memory.into_iter().chain(cpu).reduce(|memory, cpu| format!("{memory}, {cpu}"))
    }
}

/// `None` for a cause that adds nothing to the stuck reason.
fn describe_cause(cause: StuckCause) -> Option<&'static str> {
    Some(match cause {
        StuckCause::Idle | StuckCause::Unknown => return None,
        StuckCause::Stopped => "stopped by a signal",
        StuckCause::GaveUp => "gave up",
        StuckCause::SameCalls => "same calls",
        StuckCause::SameErrors => "same errors",
        StuckCause::ApiRetries => "API retries",
        StuckCause::InTool => "in a tool",
        StuckCause::Busy => "busy",
    })
}

impl LastRun {
    fn ended(&self, format_time: impl Fn(Timestamp) -> String) -> String {
        self.ended_at.map(|at| format!(" at {}", format_time(at))).unwrap_or_default()
    }

    /// As in `last run failed (exit 7) at 14:05`. A warning comes first, since a narrow column shows only the start.
    fn describe(&self, format_time: impl Fn(Timestamp) -> String) -> String {
        let end = format!("last run {}{}", self.summary(), self.ended(format_time));
        match &self.warning {
            Some(warning) if self.outcome == Outcome::Succeeded => format!("warning: {warning}; {end}"),
            Some(warning) => format!("{end}; warning: {warning}"),
            None => end,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn row(reason: Option<&str>, run: Value) -> SessionRow {
        from_value(json!({ "source": "local", "name": "job", "state": "live", "reason": reason, "run": run })).unwrap()
    }

    #[test]
    fn a_verdict_names_its_cause_and_only_a_hang_counts_down() {
        for (reason, mut run, expected) in [
            ("silent", json!({}), "silent 12m, limit 10m, ends in 8m"),
            (
                "silent",
                json!({ "cause": "idle", "detail": "a pipe from pid 977" }),
                "silent 12m, limit 10m, ends in 8m; waiting for a pipe from pid 977",
            ),
            ("silent", json!({ "cause": "stopped" }), "silent 12m, stopped by a signal, limit 10m, ends in 8m"),
            (
                "silent",
                json!({ "cause": "busy", "detail": "98% CPU", "left_running": "left running until --timeout 1h" }),
                "silent 12m, busy (98% CPU), limit 10m; left running until --timeout 1h",
            ),
            (
                "looping",
                json!({ "cause": "same_calls", "detail": "Bash: make", "left_running": "left running" }),
                "looping 12m, same calls (Bash: make), limit 10m; left running",
            ),
        ] {
            for (field, millis) in [("value_ms", 720_000), ("limit_ms", 600_000), ("ends_in_ms", 480_000)] {
                run[field] = millis.into();
            }
            assert_eq!(row(Some(reason), run).why().unwrap(), expected);
        }
    }

    #[test]
    fn a_timed_wait_says_until_when_by_the_readers_clock() {
        let row = row(None, json!({ "waiting_for": "a wake-up", "waiting_until": "2026-03-02T15:00:00Z" }));
        let at = |now: &str| row.why_in("Europe/Berlin".parse().unwrap(), now.parse().unwrap()).unwrap();
        assert_eq!(at("2026-03-01T23:30:00Z"), "waiting until 16:00 for a wake-up");
        assert_eq!(at("2026-03-01T22:30:00Z"), "waiting until Mar 02 16:00 for a wake-up");
        assert_eq!(row.why().unwrap(), "waiting until 2026-03-02T15:00:00.000Z for a wake-up");
    }

    #[test]
    fn a_doubtful_success_shows_its_warning() {
        let mut row = row(None, Value::Null);
        row.last_run = from_value(json!({ "id": "r1", "outcome": "succeeded", "warning": "denied" })).unwrap();
        assert_eq!(row.why().unwrap(), "warning: denied; last run succeeded");
    }
}
