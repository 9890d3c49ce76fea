//! Finds what clearly calls for a repair in one reading of a source. Whatever is unclear is left out.

use serde::{Deserialize, Serialize};

use crate::agent;
use crate::config::Repairs;
use crate::model::{
    Action, LockRow, LockState, Outage, Presence, SessionRow, SessionState, Snapshot, SourceRow, StuckCause, Timestamp,
    UnlockMode, Verb, titled,
};

/// The config key that allows a repair.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Rule {
    AutoKill,
    Restart,
    AutoContinue,
}

/// Names one hang, lease, outage or failed turn. Each gets one repair at most.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct TroubleId(String);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Trouble {
    pub id: TroubleId,
    pub rule: Rule,
    /// `None` for the restart command.
    pub action: Option<Action>,
    /// The repair and its reason, as in `end run 7 of Daily report: silent 12m`.
    pub remedy: String,
}

impl Trouble {
    pub fn target(&self) -> Option<&str> {
        self.action.as_ref()?.target()
    }
}

/// The troubles in a reading, and whether it shows that all others are over.
#[derive(Default)]
pub(super) struct Troubles {
    pub found: Vec<Trouble>,
    pub is_complete: bool,
}

pub(super) fn find(snapshot: &Snapshot, repairs: &Repairs, now: Timestamp) -> Troubles {
    let Some(source) = snapshot.sources.first().filter(|source| !source.stale) else { return Troubles::default() };
    if let Some(outage) = &source.outage {
        let found = repairs.restart.as_ref().map(|_| restart(outage)).into_iter().collect();
        return Troubles { found, is_complete: false };
    }
    if !source.ok {
        return Troubles::default();
    }
    let may_kill = repairs.auto_kill.finite().is_some();
    let can = |verb: Verb| !source.cannot.contains_key(verb.as_str());
    let mut found = Vec::new();
    if may_kill && can(Verb::Kill) {
        found.extend(snapshot.sessions.iter().filter_map(|row| kill(row, source)));
    }
    if may_kill && can(Verb::Unlock) {
        found.extend(snapshot.locks.iter().filter_map(unlock));
    }
    if repairs.auto_continue {
        found.extend(snapshot.sessions.iter().filter_map(|row| continuation(row, source, now)));
    }
    Troubles { found, is_complete: true }
}

fn restart(outage: &Outage) -> Trouble {
    Trouble {
        // A wedged gateway that the command only killed is still in the same outage.
        id: TroubleId("gateway".to_owned()),
        rule: Rule::Restart,
        action: None,
        remedy: format!("restart the gateway, which {}", outage.describe()),
    }
}

fn kill(row: &SessionRow, source: &SourceRow) -> Option<Trouble> {
    let run =
        &row.run.as_ref().filter(|run| row.is_clearly_hung() && !run.cannot.contains_key(Verb::Kill.as_str()))?.id;
    Some(Trouble {
        id: TroubleId(format!("run {run} of {}", row.name)),
        rule: Rule::AutoKill,
        action: Some(Action::KillIfStuck { session: row.name.clone(), run: Some(run.clone()) }),
        remedy: format!("end run {run} of {}", describe(row, source)),
    })
}

fn unlock(row: &LockRow) -> Option<Trouble> {
    let lease = row.lease.as_ref().filter(|_| row.state == LockState::Orphaned)?;
    Some(Trouble {
        id: TroubleId(format!("lease {lease} of {}", row.name)),
        rule: Rule::AutoKill,
        action: Some(Action::Unlock { lock: row.name.clone(), lease: Some(lease.clone()), mode: UnlockMode::IfDead }),
        remedy: format!("free lock {}, whose owner is gone", row.name),
    })
}

fn continuation(row: &SessionRow, source: &SourceRow, now: Timestamp) -> Option<Trouble> {
    let run = row.run.as_ref().filter(|run| run.cause == Some(StuckCause::GaveUp) && !run.needs_person)?;
    let is_open = row.state == SessionState::Stuck && row.presence == Some(Presence::Open);
    let is_reset = run.waiting_until.is_none_or(|reset| reset <= now);
    (is_open && is_reset && agent::is_passing_error(run.detail.as_deref()?)).then(|| Trouble {
        id: TroubleId(format!("turn {} of {}", run.id, row.name)),
        rule: Rule::AutoContinue,
        action: Some(Action::Retry { session: row.name.clone(), run: Some(run.id.clone()) }),
        remedy: format!("continue {}", describe(row, source)),
    })
}

fn describe(row: &SessionRow, source: &SourceRow) -> String {
    let mut row = row.clone();
    if source.private {
        row.redact();
    }
    format!("{}: {}", titled(&row.name, row.title.as_deref()), row.why().unwrap_or_default())
}
