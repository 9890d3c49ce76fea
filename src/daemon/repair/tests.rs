//! The policy on a made-up clock: examples, and a simulation of random nights with crashes.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::ledger::Ledger;
use super::policy::{Decision, Policy};
use super::trouble::{Rule, Trouble};
use crate::config::Repairs;
use crate::model::{
    Action, Awake, Launch, LockRow, LockState, Millis, Now, Outage, OutageKind, Presence, RunRow, SessionRow,
    SessionState, Snapshot, SourceRow, Span, StuckCause, StuckReason, Timestamp,
};

const STEP: u64 = 10;

struct Night {
    rows: Snapshot,
    repairs: Repairs,
    policy: Policy,
    stored: Vec<u8>,
    now: Now,
}

impl Night {
    fn new() -> Self {
        let source = SourceRow { name: "claw".into(), ok: true, running: Some(true), ..SourceRow::default() };
        let repairs = Repairs {
            auto_kill: Span::secs(60),
            restart: Some(Launch::default()),
            auto_continue: true,
            ..Repairs::default()
        };
        Self {
            rows: Snapshot { sources: vec![source], ..Snapshot::default() },
            repairs,
            policy: Policy::default(),
            stored: serde_json::to_vec(&Ledger::default()).unwrap(),
            now: Now { awake: Awake(1_000_000), wall: Timestamp::from_unix_ms(1_800_000_000_000) },
        }
    }

    fn step(&mut self) -> Decision {
        self.now = Now { awake: self.now.awake + Millis::secs(STEP), wall: self.now.wall + Millis::secs(STEP) };
        let mut ledger = serde_json::from_slice(&self.stored).unwrap();
        let decision = self.policy.decide(&mut ledger, &self.rows, &self.repairs, self.now);
        self.stored = serde_json::to_vec(&ledger).unwrap();
        decision
    }

    /// Each decision other than to wait, with the seconds from the first reading to it.
    fn pass(&mut self, seconds: u64) -> Vec<(u64, Decision)> {
        let decisions = (0..=seconds / STEP).map(|step| (step * STEP, self.step()));
        decisions.filter(|(_, decision)| *decision != Decision::Wait).collect()
    }

    fn times(&mut self, seconds: u64) -> Vec<u64> {
        self.pass(seconds).into_iter().map(|(at, _)| at).collect()
    }
}

fn session(name: &str, run: &str, verdict: Option<(StuckReason, Option<StuckCause>)>) -> SessionRow {
    SessionRow {
        name: name.into(),
        state: if verdict.is_some() { SessionState::Stuck } else { SessionState::Live },
        reason: verdict.map(|(reason, _)| reason),
        run: Some(Box::new(RunRow {
            id: run.into(),
            cause: verdict.and_then(|(_, cause)| cause),
            ..RunRow::default()
        })),
        ..SessionRow::default()
    }
}

fn hung(name: &str, run: &str) -> SessionRow {
    session(name, run, Some((StuckReason::Silent, Some(StuckCause::Idle))))
}

fn gave_up(turn: &str, error: &str, reset: Option<Timestamp>) -> SessionRow {
    let mut row = session("chat", turn, Some((StuckReason::Silent, Some(StuckCause::GaveUp))));
    let run = row.run.as_mut().unwrap();
    (run.detail, run.waiting_until, row.presence) = (Some(error.into()), reset, Some(Presence::Open));
    row
}

fn outage(pid: u32) -> Option<Outage> {
    Some(Outage { kind: OutageKind::Wedged, pid: Some(pid), detail: "no answer".into() })
}

#[test]
fn a_hang_is_ended_once_by_an_action_that_names_its_run() {
    let mut night = Night::new();
    night.rows.sessions = vec![hung("job", "7")];
    let [(60, Decision::Repair(repair))] = &night.pass(600)[..] else {
        panic!("not exactly one repair after a minute")
    };
    assert_eq!(repair.action, Some(Action::KillIfStuck { session: "job".into(), run: Some("7".into()) }));
    night.policy = Policy::default();
    assert_eq!(night.pass(86_400), [], "a new engine repeated it");
}

#[test]
fn only_an_orphaned_lock_with_a_lease_is_freed() {
    for (state, lease, times) in [
        (LockState::Orphaned, Some("a"), &[60][..]),
        (LockState::Orphaned, None, &[]),
        (LockState::Overdue, Some("a"), &[]),
    ] {
        let mut night = Night::new();
        night.rows.locks = vec![LockRow { state, lease: lease.map(Into::into), ..LockRow::default() }];
        assert_eq!(night.times(600), times);
    }
}

#[test]
fn past_the_budget_it_stops_says_so_once_and_goes_on_an_hour_later() {
    let mut night = Night::new();
    night.rows.sessions = ["1", "2", "3", "4", "5"].map(|run| hung(run, run)).into();
    let decisions: Vec<_> =
        night.pass(4000).into_iter().map(|(at, it)| (at, matches!(it, Decision::Stop(_)))).collect();
    let repaired = |at| (at, false);
    assert_eq!(decisions, [repaired(60), repaired(70), repaired(80), (90, true), repaired(3660), repaired(3670)]);
}

#[test]
fn a_repair_that_was_refused_is_not_tried_again_and_costs_nothing() {
    let mut night = Night::new();
    night.repairs.per_hour = 1;
    night.rows.sessions = vec![hung("a", "1"), hung("b", "2")];
    let [(_, Decision::Repair(refused))] = &night.pass(60)[..] else { panic!("no repair") };
    let mut ledger: Ledger = serde_json::from_slice(&night.stored).unwrap();
    ledger.mark_cancelled(&refused.id);
    night.stored = serde_json::to_vec(&ledger).unwrap();
    assert!(matches!(&night.pass(600)[..], [(0, Decision::Repair(next))] if next.target() == Some("b")));
}

#[test]
fn a_dry_run_does_not_use_up_the_real_repair() {
    let mut night = Night::new();
    night.rows.sessions = vec![hung("job", "7")];
    night.repairs.dry_run = true;
    assert_eq!(night.times(600), [60]);
    (night.repairs.dry_run, night.policy) = (false, Policy::default());
    assert_eq!(night.times(600), [60]);
}

#[test]
fn a_session_is_continued_after_its_reset_or_with_back_off_and_never_for_a_login() {
    let mut night = Night::new();
    night.repairs.per_hour = 10;
    night.rows.sessions = vec![gave_up("t1", "API Error: 401, please run /login", None)];
    assert_eq!(night.times(86_400), [0; 0]);
    night.rows.sessions = vec![gave_up("t2", "You've hit your limit", Some(night.now.wall + Millis::secs(7210)))];
    assert_eq!(night.times(7300), [7230]);
    for (turn, wait) in [("t3", 120), ("t4", 480), ("t5", 1920), ("t6", 3600)] {
        night.rows.sessions = vec![gave_up(turn, "API Error: 529 Overloaded", None)];
        assert_eq!(night.times(wait), [wait]);
    }
    night.rows.sessions = vec![gave_up("t7", "API Error: 529 Overloaded", None)];
    night.rows.sessions[0].run.as_mut().unwrap().needs_person = true;
    assert_eq!(night.times(86_400), [0; 0]);
}

#[derive(Debug, Clone)]
enum Happening {
    /// One of three sessions gets this verdict, perhaps in a new run.
    Verdict(usize, bool, Option<(StuckReason, Option<StuckCause>)>),
    Gateway(Option<u32>),
    Readable(bool),
    Crash,
    /// The engine was suspended for this long.
    Gap(u64),
    Steps(u64),
}

fn happening() -> impl Strategy<Value = Happening> {
    let any_verdict = (prop::sample::select(StuckReason::ALL), prop::option::of(prop::sample::select(StuckCause::ALL)));
    let verdict =
        prop_oneof![Just(None), Just(Some((StuckReason::Silent, Some(StuckCause::Idle)))), any_verdict.prop_map(Some)];
    prop_oneof![
        6 => (0..3_usize, any::<bool>(), verdict).prop_map(|(at, is_new, verdict)| Happening::Verdict(at, is_new, verdict)),
        2 => prop::option::weighted(0.3, 1..4_u32).prop_map(Happening::Gateway),
        1 => prop::bool::weighted(0.7).prop_map(Happening::Readable),
        1 => Just(Happening::Crash),
        1 => (60..7200_u64).prop_map(Happening::Gap),
        8 => (1..40_u64).prop_map(Happening::Steps),
    ]
}

/// Keeps its own account of the night, against which each decision is checked.
#[derive(Default)]
struct Judge {
    /// For how many readings in a row this engine has seen each run hung, or each gateway failed.
    seen: BTreeMap<String, u64>,
    /// What has been repaired, and not seen well since.
    repaired: Vec<String>,
    times: Vec<Timestamp>,
}

impl Judge {
    fn check(&mut self, night: &mut Night) {
        let source = night.rows.sources[0].clone();
        let is_hung = |row: &&SessionRow| {
            let is_idle = row.run.as_ref().unwrap().cause == Some(StuckCause::Idle);
            row.reason == Some(StuckReason::Finished) || (row.reason == Some(StuckReason::Silent) && is_idle)
        };
        let wrong: Vec<String> = match &source.outage {
            _ if source.stale => Vec::new(),
            Some(_) => vec!["gateway".to_owned()],
            None => {
                night.rows.sessions.iter().filter(is_hung).map(|row| row.run.as_ref().unwrap().id.clone()).collect()
            }
        };
        self.seen = wrong.iter().map(|it| (it.clone(), self.seen.get(it).map_or(0, |count| count + 1))).collect();
        self.repaired.retain(|it| source.stale || source.outage.is_some() || wrong.contains(it));
        let decision = night.step();
        let used = self.times.iter().filter(|at| night.now.wall.since(**at) < Millis::secs(3600)).count();
        let is_due = |(it, count): (&String, &u64)| {
            let wait = if it.starts_with("gateway") { 120 } else { 60 };
            (count * STEP >= wait && !self.repaired.contains(it)).then(|| it.clone())
        };
        let due: Vec<_> = self.seen.iter().filter_map(is_due).collect();
        match decision {
            Decision::Wait => assert!(due.is_empty() || used >= 3, "{due:?} was left unrepaired"),
            Decision::Stop(_) => assert!(!due.is_empty() && used >= 3),
            Decision::Repair(Trouble { rule, action, .. }) => {
                let target = match (rule, action) {
                    (Rule::AutoKill, Some(Action::KillIfStuck { run: Some(run), .. })) => run,
                    (Rule::Restart, None) => "gateway".to_owned(),
                    other => panic!("{other:?}"),
                };
                assert!(due.contains(&target), "{target} is healthy, unclear, too recent or repaired already");
                assert!(used < 3, "over the budget");
                self.repaired.push(target);
                self.times.push(night.now.wall);
            }
        }
    }
}

proptest! {
    #[test]
    fn simulation_repairs_what_is_clear_once_and_within_the_budget(story in prop::collection::vec(happening(), 0..80)) {
        let (mut night, mut judge) = (Night::new(), Judge::default());
        night.rows.sessions = ["a", "b", "c"].map(|name| session(name, name, None)).into();
        for (index, happening) in story.into_iter().enumerate() {
            match happening {
                Happening::Verdict(at, is_new, verdict) => {
                    let row = &mut night.rows.sessions[at];
                    let run = if is_new { index.to_string() } else { row.run.as_ref().unwrap().id.clone() };
                    *row = session(&row.name, &run, verdict);
                }
                Happening::Gateway(pid) => night.rows.sources[0].outage = pid.and_then(outage),
                Happening::Readable(is_readable) => night.rows.sources[0].stale = !is_readable,
                Happening::Crash => {
                    night.policy = Policy::default();
                    judge.seen.clear();
                }
                Happening::Gap(seconds) => {
                    night.now = Now { awake: night.now.awake + Millis::secs(seconds), wall: night.now.wall + Millis::secs(seconds) };
                    judge.seen.clear();
                }
                Happening::Steps(count) => (0..count).for_each(|_| judge.check(&mut night)),
            }
        }
    }
}
