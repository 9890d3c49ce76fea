//! Locks: their order, their ends, and holders that overstay.

use super::bench::*;
use crate::engine::{Claimed, Effect, Holder};
use crate::model::{
    Action, LockRequest, LockState, Outcome, Phase, ProcessId, Report, SessionSpec, StuckReason, Token, UnlockMode,
};

fn unlock(mode: UnlockMode) -> Action {
    Action::Unlock { lock: "db".to_owned(), lease: None, mode }
}

#[test]
fn waiters_are_served_in_order_with_rising_tokens_even_across_a_restart() {
    let mut bench = Bench::new();
    let asked = [1, 2, 3, 4].map(|pid| bench.lock_as(pid, "db").unwrap());
    assert_eq!(asked[0], Claimed::Granted(Token(1)));
    bench.restart();
    assert_eq!([1, 2].map(|pid| bench.lock_as(pid, "db").unwrap()), asked[..2], "asking again changes nothing");
    for pid in 1..=4 {
        let row = bench.lock("db").unwrap();
        assert_eq!((row.pid, row.token, row.waiters), (Some(pid), Some(pid.into()), Some(4 - pid)));
        bench.report(Report::ProcessDied(process(pid)));
    }
    assert_eq!(bench.lock("db"), None);
}

#[test]
fn a_run_gets_all_its_locks_at_once_or_waits_with_none() {
    let mut bench = Bench::new();
    bench.lock_as(1, "b").unwrap();
    let run = bench.run("job", "locks=a,b");
    assert_eq!((bench.session("job").run.unwrap().phase, bench.lock("a")), (Phase::Queued, None));
    assert!(matches!(bench.lock_as(2, "a"), Ok(Claimed::Queued(_))), "a later waiter does not pass it");
    bench.report(Report::ProcessDied(process(1)));
    assert_eq!(["a", "b"].map(|lock| bench.lock(lock).unwrap().run), [Some(run.to_string()), Some(run.to_string())]);
    assert_eq!(bench.lock_in(run, "a"), Ok(Claimed::Granted(Token(2))));
}

#[test]
fn a_holder_passes_a_waiter_that_is_waiting_for_it() {
    let mut bench = Bench::new();
    bench.lock_as(1, "b").unwrap();
    bench.run("job", "locks=a,b");
    assert_eq!(bench.lock_as(1, "a"), Ok(Claimed::Granted(Token(2))));
}

#[test]
fn a_wait_that_would_deadlock_is_refused() {
    let mut bench = Bench::new();
    for (pid, lock) in [(1, "a"), (2, "b"), (3, "c"), (1, "b"), (2, "c")] {
        bench.lock_as(pid, lock).unwrap();
    }
    assert_refused(bench.lock_as(3, "a"), "deadlock");
    assert_eq!(bench.lock("a").unwrap().waiters, Some(0));
}

#[test]
fn a_wait_that_a_grant_turns_into_a_deadlock_is_refused() {
    let mut bench = Bench::new();
    for (pid, lock) in [(1, "a"), (2, "b"), (3, "a"), (2, "a")] {
        bench.lock_as(pid, lock).unwrap();
    }
    let Ok(Claimed::Queued(second)) = bench.lock_as(3, "b") else { panic!("it holds nothing yet, so it may wait") };
    bench.report(Report::ProcessDied(process(1)));
    assert_eq!(bench.lock("a").unwrap().pid, Some(3));
    let holder = Holder { run: None, process: Some(process(3)) };
    assert_refused(bench.engine.claim_result(second, &"b".parse().unwrap(), &holder).unwrap(), "deadlock");
    bench.report(Report::ProcessDied(process(3)));
    assert_eq!(bench.lock("a").unwrap().pid, Some(2));
}

#[test]
fn a_process_that_waits_beside_its_run_gets_the_runs_token() {
    let mut bench = Bench::new();
    bench.lock_as(1, "db").unwrap();
    let run = bench.run("job", "");
    bench.lock_in(run, "db").unwrap();
    let asked = LockRequest { run: Some(run), ..lock_request("db") };
    let Ok(Claimed::Queued(claim)) = bench.step(|engine| engine.acquire(&asked, Some(process(2)))) else { panic!() };
    bench.report(Report::ProcessDied(process(1)));
    let holder = Holder { run: Some(run), process: Some(process(2)) };
    assert_eq!(bench.engine.claim_result(claim, &asked.lock, &holder), Some(Ok(Token(2))));
}

#[test]
fn a_full_queue_refuses_another_waiter() {
    let mut bench = Bench::new();
    bench.lock_as(1, "db").unwrap();
    let one_more = bench.engine.step(bench.now, "ops", |engine| {
        for number in 0..10_000 {
            engine.start_run(SessionSpec { limits: limits("locks=db"), ..session(&number.to_string()) }).unwrap();
        }
        engine.acquire(&lock_request("db"), Some(process(2)))
    });
    assert_refused(one_more, "10000 already wait");
}

#[test]
fn a_wait_runs_out() {
    let mut bench = Bench::new();
    bench.lock_as(1, "db").unwrap();
    let at_once = LockRequest { wait_for: Some(span("0s")), ..lock_request("db") };
    assert_refused(bench.step(|engine| engine.acquire(&at_once, Some(process(2)))), "held by pid 1");
    let run = bench.run("job", "locks=db");
    bench.pass("24h");
    bench.assert_retired(run, Outcome::TimedOut);
    assert_eq!(bench.disk.history[&run].started_at, None);
}

#[test]
fn a_revoked_token_is_refused_and_its_late_release_frees_nothing() {
    let mut bench = Bench::new();
    let run = bench.run("job", "locks=db");
    let db = "db".parse().unwrap();
    bench.lock_as(2, "db").unwrap();
    assert_refused(bench.act(unlock(UnlockMode::IfDead)), "which is alive");
    let choices = bench.engine.preview(&unlock(UnlockMode::IfDead)).unwrap().choices;
    assert_eq!([&choices[0].label, &choices[1].label], ["stop the holder, then release", "revoke only"]);
    bench.act(choices[1].action.clone()).unwrap();
    assert!(bench.is_in_flight(run));
    assert_refused(bench.step(|engine| engine.release(&db, Token(1))), "released or revoked");
    assert_refused(bench.act(choices[0].action.clone()), "new holder");
    bench.exit(run, 0);
    assert_eq!(bench.engine.check_token(&db, Token(2)), Ok(()));
}

#[test]
fn force_frees_the_lock_only_once_the_holder_is_gone() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    let inside = LockRequest { run: Some(run), ..lock_request("db") };
    bench.step(|engine| engine.acquire(&inside, Some(process(1)))).unwrap();
    bench.keeper(run).survives_stops = true;
    bench.act(unlock(UnlockMode::Force)).unwrap();
    bench.report(Report::ProcessDied(process(1)));
    assert!(bench.lock("db").is_some(), "its children may still be at work");
    bench.exit(run, 143);
    bench.assert_retired(run, Outcome::Terminated);
}

#[test]
fn an_overdue_holder_is_ended_only_for_a_waiter_and_a_limit_that_the_user_set() {
    for (with, is_ended) in [("max_hold=15m", true), ("timeout=2h", false), ("max_hold=15m auto_kill=never", false)] {
        let mut bench = Bench::new();
        let run = bench.run_healthy("job", &format!("locks=db {with}"));
        bench.pass("17m");
        assert_eq!(bench.session("job").reason, Some(StuckReason::LockOverdue));
        assert_eq!(bench.lock("db").unwrap().state, LockState::Overdue);
        bench.lock_as(2, "db").unwrap();
        bench.pass("0s");
        assert_eq!(bench.is_in_flight(run), !is_ended, "{with}");
        assert_eq!(bench.lock("db").unwrap().pid == Some(2), is_ended, "{with}");
    }
}

#[test]
fn an_overdue_process_is_stopped_before_the_waiter_gets_the_lock() {
    let mut bench = Bench::new();
    let brief = LockRequest { max_hold: Some(span("2s")), ..lock_request("db") };
    bench.step(|engine| engine.acquire(&brief, Some(process(1)))).unwrap();
    bench.lock_as(2, "db").unwrap();
    let stop = Effect::StopProcess { process: process(1), grace: span("5s") };
    bench.pass("1999ms");
    assert!(!bench.effects.contains(&stop));
    bench.pass("1ms");
    assert!(bench.effects.contains(&stop));
    assert_eq!(bench.lock("db").unwrap().pid, Some(1));
    bench.report(Report::ProcessDied(process(1)));
    assert_eq!(bench.lock("db").unwrap().pid, Some(2));
}

#[test]
fn the_death_of_another_process_with_the_same_pid_frees_nothing() {
    let mut bench = Bench::new();
    bench.lock_as(1, "db").unwrap();
    bench.report(Report::ProcessDied(ProcessId { start: 0, ..process(1) }));
    assert!(bench.lock("db").is_some());
}
