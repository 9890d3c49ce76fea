//! Locks: the order of grants, their release, and holders that exceed maxHold.

use super::harness::*;
use crate::engine::{ClaimStatus, Effect, Holder};
use crate::model::{
    Action, LockRequest, LockState, Outcome, Phase, ProcessId, Report, SessionSpec, StuckReason, Token, UnlockMode,
};

fn unlock(mode: UnlockMode) -> Action {
    Action::Unlock { lock: "db".to_owned(), lease: None, mode }
}

#[test]
fn waiters_are_served_in_order_with_rising_tokens_even_across_a_restart() {
    let mut harness = Harness::new();
    let request = [1, 2, 3, 4].map(|pid| harness.lock_as(pid, "db").unwrap());
    assert_eq!(request[0], ClaimStatus::Granted(Token(1)));
    harness.restart();
    assert_eq!([1, 2].map(|pid| harness.lock_as(pid, "db").unwrap()), request[..2], "asking again changes nothing");
    for pid in 1..=4 {
        let row = harness.lock("db").unwrap();
        assert_eq!((row.pid, row.token, row.waiters), (Some(pid), Some(pid.into()), Some(4 - pid)));
        harness.report(Report::ProcessDied(process(pid)));
    }
    assert_eq!(harness.lock("db"), None);
}

#[test]
fn a_run_gets_all_its_locks_at_once_or_waits_with_none() {
    let mut harness = Harness::new();
    harness.lock_as(1, "b").unwrap();
    let run = harness.run("job", "locks=a,b");
    assert_eq!((harness.session("job").run.unwrap().phase, harness.lock("a")), (Phase::Queued, None));
    assert!(matches!(harness.lock_as(2, "a"), Ok(ClaimStatus::Queued(_))), "a later waiter does not pass it");
    harness.report(Report::ProcessDied(process(1)));
    assert_eq!(["a", "b"].map(|lock| harness.lock(lock).unwrap().run), [Some(run.to_string()), Some(run.to_string())]);
    assert_eq!(harness.lock_in(run, "a"), Ok(ClaimStatus::Granted(Token(2))));
}

#[test]
fn a_holder_overtakes_a_waiter_that_is_waiting_for_it() {
    let mut harness = Harness::new();
    harness.lock_as(1, "b").unwrap();
    harness.run("job", "locks=a,b");
    assert_eq!(harness.lock_as(1, "a"), Ok(ClaimStatus::Granted(Token(2))));
}

#[test]
fn a_wait_that_would_deadlock_is_refused() {
    let mut harness = Harness::new();
    for (pid, lock) in [(1, "a"), (2, "b"), (3, "c"), (1, "b"), (2, "c")] {
        harness.lock_as(pid, lock).unwrap();
    }
    assert_refused(harness.lock_as(3, "a"), "deadlock");
    assert_eq!(harness.lock("a").unwrap().waiters, Some(0));
}

#[test]
fn a_wait_that_a_grant_turns_into_a_deadlock_is_refused() {
    let mut harness = Harness::new();
    for (pid, lock) in [(1, "a"), (2, "b"), (3, "a"), (2, "a")] {
        harness.lock_as(pid, lock).unwrap();
    }
    let Ok(ClaimStatus::Queued(second)) = harness.lock_as(3, "b") else {
        panic!("it holds nothing yet, so it may wait")
    };
    harness.report(Report::ProcessDied(process(1)));
    assert_eq!(harness.lock("a").unwrap().pid, Some(3));
    let holder = Holder { run: None, process: Some(process(3)) };
    assert_refused(harness.engine.claim_result(second, &"b".parse().unwrap(), &holder).unwrap(), "deadlock");
    harness.report(Report::ProcessDied(process(3)));
    assert_eq!(harness.lock("a").unwrap().pid, Some(2));
}

#[test]
fn a_process_that_waits_for_the_same_lock_as_its_run_gets_the_runs_token() {
    let mut harness = Harness::new();
    harness.lock_as(1, "db").unwrap();
    let run = harness.run("job", "");
    harness.lock_in(run, "db").unwrap();
    let request = LockRequest { run: Some(run), ..lock_request("db") };
    let Ok(ClaimStatus::Queued(claim)) = harness.step(|engine| engine.acquire(&request, Some(process(2)))) else {
        panic!()
    };
    harness.report(Report::ProcessDied(process(1)));
    let holder = Holder { run: Some(run), process: Some(process(2)) };
    assert_eq!(harness.engine.claim_result(claim, &request.lock, &holder), Some(Ok(Token(2))));
}

#[test]
fn a_full_queue_refuses_another_waiter() {
    let mut harness = Harness::new();
    harness.lock_as(1, "db").unwrap();
    let one_more = harness.engine.step(harness.now, "ops", |engine| {
        for number in 0..10_000 {
            engine.start_run(SessionSpec { limits: limits("locks=db"), ..session(&number.to_string()) }).unwrap();
        }
        engine.acquire(&lock_request("db"), Some(process(2)))
    });
    assert_refused(one_more, "10000 already wait");
}

#[test]
fn a_wait_times_out() {
    let mut harness = Harness::new();
    harness.lock_as(1, "db").unwrap();
    let at_once = LockRequest { wait_for: Some(span("0s")), ..lock_request("db") };
    assert_refused(harness.step(|engine| engine.acquire(&at_once, Some(process(2)))), "held by pid 1");
    let run = harness.run("job", "locks=db");
    harness.advance("24h");
    harness.assert_ended(run, Outcome::TimedOut);
    assert_eq!(harness.disk.history[&run].started_at, None);
}

#[test]
fn a_revoked_token_is_refused_and_its_late_release_frees_nothing() {
    let mut harness = Harness::new();
    let run = harness.run("job", "locks=db");
    let db = "db".parse().unwrap();
    harness.lock_as(2, "db").unwrap();
    assert_refused(harness.act(unlock(UnlockMode::IfDead)), "which is alive");
    let choices = harness.engine.preview(&unlock(UnlockMode::IfDead)).unwrap().choices;
    assert_eq!([&choices[0].label, &choices[1].label], ["stop the holder, then release", "revoke only"]);
    harness.act(choices[1].action.clone()).unwrap();
    assert!(harness.is_in_flight(run));
    assert_refused(harness.step(|engine| engine.release(&db, Token(1))), "released or revoked");
    assert_refused(harness.act(choices[0].action.clone()), "new holder");
    harness.exit(run, 0);
    assert_eq!(harness.engine.check_token(&db, Token(2)), Ok(()));
}

#[test]
fn force_frees_the_lock_only_once_the_holder_is_gone() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    let inside = LockRequest { run: Some(run), ..lock_request("db") };
    harness.step(|engine| engine.acquire(&inside, Some(process(1)))).unwrap();
    harness.keeper(run).survives_stops = true;
    harness.act(unlock(UnlockMode::Force)).unwrap();
    harness.report(Report::ProcessDied(process(1)));
    assert!(harness.lock("db").is_some(), "its children may still be at work");
    harness.exit(run, 143);
    harness.assert_ended(run, Outcome::Terminated);
}

#[test]
fn an_overdue_holder_is_ended_only_for_a_waiter_and_a_limit_that_the_user_set() {
    for (limit_text, is_ended) in
        [("max_hold=15m", true), ("timeout=2h", false), ("max_hold=15m auto_kill=never", false)]
    {
        let mut harness = Harness::new();
        let run = harness.run_healthy("job", &format!("locks=db {limit_text}"));
        harness.advance("17m");
        assert_eq!(harness.session("job").reason, Some(StuckReason::LockOverdue));
        assert_eq!(harness.lock("db").unwrap().state, LockState::Overdue);
        harness.lock_as(2, "db").unwrap();
        harness.advance("0s");
        assert_eq!(harness.is_in_flight(run), !is_ended, "{limit_text}");
        assert_eq!(harness.lock("db").unwrap().pid == Some(2), is_ended, "{limit_text}");
    }
}

#[test]
fn an_overdue_process_is_stopped_before_the_waiter_gets_the_lock() {
    let mut harness = Harness::new();
    let brief = LockRequest { max_hold: Some(span("2s")), ..lock_request("db") };
    harness.step(|engine| engine.acquire(&brief, Some(process(1)))).unwrap();
    harness.lock_as(2, "db").unwrap();
    let stop = Effect::StopProcess { process: process(1), grace: span("5s") };
    harness.advance("1999ms");
    assert!(!harness.effects.contains(&stop));
    harness.advance("1ms");
    assert!(harness.effects.contains(&stop));
    assert_eq!(harness.lock("db").unwrap().pid, Some(1));
    harness.report(Report::ProcessDied(process(1)));
    assert_eq!(harness.lock("db").unwrap().pid, Some(2));
}

#[test]
fn the_death_of_another_process_with_the_same_pid_frees_nothing() {
    let mut harness = Harness::new();
    harness.lock_as(1, "db").unwrap();
    harness.report(Report::ProcessDied(ProcessId { start: 0, ..process(1) }));
    assert!(harness.lock("db").is_some());
}
