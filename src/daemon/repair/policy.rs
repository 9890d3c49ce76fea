//! Decides when a trouble gets its repair. It has no I/O, and the caller supplies the time.

use std::collections::BTreeMap;

use super::ledger::{Attempt, Ledger};
use super::trouble::{self, Rule, Trouble, TroubleId, Troubles};
use crate::config::Repairs;
use crate::model::{Awake, Millis, Now, Snapshot, Timestamp};

const BUDGET_WINDOW: Millis = Millis::secs(3600);
/// After a longer gap between two readings, it is not known that a trouble lasted throughout.
const MAX_GAP: Millis = Millis::secs(30);
const FIRST_BACK_OFF: Millis = Millis::secs(30);
const BACK_OFF_FACTOR: u64 = 4;
const MAX_BACK_OFF: Millis = Millis::secs(3600);
/// An attempt whose trouble is over is remembered this long, for the back-off.
const MEMORY: Millis = Millis::secs(6 * 3600);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Wait,
    /// The ledger now lists it, and must be stored before anything is done.
    Repair(Trouble),
    /// The budget is spent while this trouble is due. It is said once.
    Stop(Trouble),
}

/// How long each trouble has been seen without a break. It is not stored, so a new engine counts from zero.
#[derive(Default)]
pub(super) struct Policy {
    first_seen: BTreeMap<TroubleId, Awake>,
    last_reading: Awake,
}

impl Policy {
    pub fn decide(&mut self, ledger: &mut Ledger, reading: &Snapshot, repairs: &Repairs, now: Now) -> Decision {
        let troubles = trouble::find(reading, repairs, now.wall);
        self.observe(&troubles.found, now.awake);
        update(ledger, &troubles, now.wall);
        // What a dry run recorded must not hold back real repairs, nor the other way round.
        let attempts: Vec<_> = ledger.attempts.iter().filter(|attempt| attempt.dry_run == repairs.dry_run).collect();
        let is_due = |trouble: &Trouble| {
            let lasted = self.first_seen.get(&trouble.id).map(|since| now.awake.since(*since));
            let is_tried = attempts.iter().any(|attempt| attempt.trouble == trouble.id && !attempt.is_over);
            !is_tried && delay(trouble, repairs, &attempts).is_some_and(|delay| lasted >= Some(delay))
        };
        let Some(trouble) = troubles.found.into_iter().find(is_due) else { return Decision::Wait };
        let used = attempts.iter().filter(|it| !it.is_cancelled && now.wall.since(it.at) < BUDGET_WINDOW).count();
        let is_spent = used >= repairs.per_hour;
        match (is_spent, std::mem::replace(&mut ledger.is_stopped, is_spent)) {
            (true, true) => Decision::Wait,
            (true, false) => Decision::Stop(trouble),
            (false, _) => {
                ledger.attempts.push(Attempt {
                    at: now.wall,
                    trouble: trouble.id.clone(),
                    rule: trouble.rule,
                    target: trouble.target().map(str::to_owned),
                    dry_run: repairs.dry_run,
                    is_cancelled: false,
                    is_over: false,
                });
                Decision::Repair(trouble)
            }
        }
    }

    fn observe(&mut self, troubles: &[Trouble], now: Awake) {
        if now.since(self.last_reading) > MAX_GAP {
            self.first_seen.clear();
        }
        self.last_reading = now;
        let since = |trouble: &Trouble| (trouble.id.clone(), self.first_seen.get(&trouble.id).copied().unwrap_or(now));
        self.first_seen = troubles.iter().map(since).collect();
    }
}

fn update(ledger: &mut Ledger, troubles: &Troubles, now: Timestamp) {
    for attempt in &mut ledger.attempts {
        // If the clock was set back, the attempt would use up the budget for too long.
        attempt.at = attempt.at.min(now);
        attempt.is_over |= troubles.is_complete && !troubles.found.iter().any(|trouble| trouble.id == attempt.trouble);
    }
    ledger.attempts.retain(|attempt| !attempt.is_over || now.since(attempt.at) < MEMORY);
}

/// How long the trouble must have lasted.
fn delay(trouble: &Trouble, repairs: &Repairs, attempts: &[&Attempt]) -> Option<Millis> {
    match trouble.rule {
        Rule::AutoKill => repairs.auto_kill.finite(),
        Rule::Restart => repairs.restart_after.finite(),
        Rule::AutoContinue => {
            let is_same =
                |attempt: &&&Attempt| attempt.rule == trouble.rule && attempt.target.as_deref() == trouble.target();
            let factor =
                attempts.iter().filter(is_same).fold(1, |factor: u64, _| factor.saturating_mul(BACK_OFF_FACTOR));
            Some(Millis(FIRST_BACK_OFF.0.saturating_mul(factor)).min(MAX_BACK_OFF))
        }
    }
}
