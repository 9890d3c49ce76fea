//! How a run ends, and whether another follows it.

use super::bench::*;
use crate::engine::{ENGINE, Engine};
use crate::model::{Action, EventKind, Exit, Outcome, Phase, ReminderSpec, Report, Reported, RunId, TreeEvidence};

#[test]
fn the_exit_decides_the_outcome_unless_a_failure_was_reported() {
    let cases = [
        (Exit::Code(0), None, Outcome::Succeeded),
        (Exit::Code(0), Some(false), Outcome::Failed),
        (Exit::Code(7), None, Outcome::Failed),
        (Exit::Signal(9), None, Outcome::Failed),
        (Exit::Lost("its keeper died".to_owned()), None, Outcome::Lost),
    ];
    for (exit, reported, outcome) in cases {
        let mut bench = Bench::new();
        let run = bench.run("job", "locks=db");
        bench.observe(run, |evidence, at| evidence.reported = reported.map(|ok| Reported { at, ok }));
        let gone = bench.end_unseen(run, exit);
        bench.report(gone.clone());
        bench.report(gone);
        bench.assert_retired(run, outcome);
        assert_eq!(bench.events(EventKind::RunEnded).len(), 1);
    }
}

#[test]
fn an_exit_that_races_the_verdict_wins() {
    let mut bench = Bench::new();
    let run = bench.run("job", "stall=1s auto_kill=0s retries=1");
    bench.pass("999ms");
    bench.skip("1ms");
    bench.engine.step(bench.now, ENGINE, Engine::tick);
    bench.end_unseen(run, Exit::Code(0));
    let tree = TreeEvidence { as_of: bench.now.awake, ..bench.keeper(run).tree.clone() };
    bench.engine.step(bench.now, ENGINE, |engine| engine.report(Report::Tree { run, tree }));
    let mut evidence = bench.keeper(run).evidence.clone();
    evidence.as_of = bench.now.awake;
    bench.report(Report::Evidence { run, evidence });
    assert_eq!(bench.events(EventKind::RunStopping).len(), 1);
    bench.assert_retired(run, Outcome::Succeeded);
    assert_eq!(bench.run_of("job"), None);
}

#[test]
fn a_result_given_only_in_answer_to_the_stop_is_not_the_outcome() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.keeper(run).survives_stops = true;
    bench.act(kill("job")).unwrap();
    bench.skip("1s");
    bench.observe(run, |evidence, at| evidence.reported = Some(Reported { at, ok: true }));
    bench.exit(run, 0);
    bench.assert_retired(run, Outcome::Terminated);
}

#[test]
fn an_action_aimed_at_a_replaced_run_is_refused() {
    let mut bench = Bench::new();
    let first = bench.run("job", "");
    let preview = bench.engine.preview(&kill("job")).unwrap();
    bench.exit(first, 0);
    let archive_of_cold = bench.engine.preview(&archive("job")).unwrap();
    let second = bench.run("job", "");
    assert_refused(bench.act(preview.choices[0].action.clone()), "left alone");
    assert_refused(bench.act(archive_of_cold.choices[0].action.clone()), "left alone");
    assert!(bench.is_in_flight(second));
}

#[test]
fn a_fire_ends_only_the_stuck_run_that_its_preview_showed() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { limits: limits("stall=1m auto_kill=never"), ..reminder("job", "1d") });
    let fire = Action::Fire { reminder: "job".to_owned(), run: None };
    let confirmed = |bench: &Bench| bench.engine.preview(&fire).unwrap().choices.remove(0).action;
    let of_nothing = confirmed(&bench);
    bench.act(of_nothing.clone()).unwrap();
    bench.pass("2m");
    let first = bench.run_of("job").unwrap();
    let of_first = confirmed(&bench);
    assert_refused(bench.act(of_nothing), "left alone");
    bench.act(of_first.clone()).unwrap();
    bench.pass("2m");
    let second = bench.run_of("job").filter(|run| *run != first).unwrap();
    assert_refused(bench.act(of_first), "left alone");
    assert!(bench.is_in_flight(second));
}

#[test]
fn an_action_that_names_its_run_follows_a_rename() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    let other = bench.run("other", "");
    let preview = bench.engine.preview(&kill("job")).unwrap();
    bench.step(|engine| engine.rename("job", "renamed".parse().unwrap())).unwrap();
    let namesake = bench.run("job", "");
    bench.restart();
    let mistaken = Action::Kill { session: "other".to_owned(), run: Some(run.to_string()) };
    assert_refused(bench.act(mistaken), "left alone");
    bench.act(preview.choices[0].action.clone()).unwrap();
    bench.assert_retired(run, Outcome::Terminated);
    assert!(bench.is_in_flight(other) && bench.is_in_flight(namesake));
}

#[test]
fn retries_back_off_under_one_guard_and_then_stop() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { limits: limits("retries=2"), ..reminder("job", "1h") });
    bench.pass("1h");
    for (attempt, back_off) in [(1, "999ms"), (2, "1999ms")] {
        bench.exit(RunId(attempt), 1);
        assert_eq!(bench.reminder("job").blocked_by, Some(format!("r{}", attempt + 1)));
        bench.pass(back_off);
        assert_eq!(bench.session("job").run.unwrap().phase, Phase::Queued);
        bench.pass("1ms");
    }
    bench.exit(RunId(3), 1);
    bench.assert_retired(RunId(3), Outcome::Failed);
    assert_eq!((bench.run_of("job"), bench.reminder("job").failure_streak), (None, Some(1)));
}

#[test]
fn a_run_that_an_operator_ended_is_never_retried() {
    let mut bench = Bench::new();
    let run = bench.run("job", "retries=3 timeout=1m");
    bench.keeper(run).survives_stops = true;
    bench.pass("1m");
    bench.act(kill("job")).unwrap();
    bench.exit(run, 1);
    bench.assert_retired(run, Outcome::TimedOut);
    assert_eq!(bench.run_of("job"), None);
}

#[test]
fn a_run_that_always_stalls_at_the_same_step_gets_three_attempts() {
    let mut bench = Bench::new();
    bench.run("job", "retries=50");
    bench.pass("1d");
    assert_eq!((bench.disk.history.len(), bench.events(EventKind::RetriesStopped).len()), (3, 1));
}

#[test]
fn retry_refuses_a_live_run_and_replaces_a_stuck_one_once_it_is_gone() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    assert_refused(bench.act(retry("job")), "is live");
    assert_refused(bench.step(|engine| engine.start_run(session("job"))), "has a run");
    bench.keeper(run).survives_stops = true;
    bench.pass("10m");
    bench.act(retry("job")).unwrap();
    assert_eq!(bench.run_of("job"), Some(run));
    bench.exit(run, 143);
    bench.assert_retired(run, Outcome::Terminated);
    assert_eq!(bench.disk.history[&run].next, bench.run_of("job"));
    assert_refused(bench.act(Action::Delete { session: "job".to_owned() }), "has a run");
}
