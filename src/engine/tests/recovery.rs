//! Crashes, reboots, and commits that fail.

use super::bench::*;
use crate::engine::{Effect, Engine};
use crate::model::{BootId, Exit, Outcome, Overlap, Registration, ReminderSpec, RunId, SessionState};

/// The run is stored as starting, and the engine dies before it tells a keeper.
fn crash_while_starting(bench: &mut Bench) -> RunId {
    let (run, _) = bench.engine.step(bench.now, "ops", |engine| engine.start_run(session("job"))).unwrap();
    bench.disk.commit(&bench.engine.take_output(false).writes);
    run
}

#[test]
fn the_next_engine_reads_the_evidence_before_it_judges_and_records_a_missed_exit() {
    let mut bench = Bench::new();
    let works = bench.run_healthy("a", "");
    let exits = bench.run("b", "locks=db");
    let hangs = bench.run("c", "");
    bench.skip("1m");
    bench.end_unseen(exits, Exit::Code(7));
    bench.skip("5h");
    bench.restart();
    assert!(bench.is_in_flight(hangs), "it may have been writing to a file");
    bench.pass("8m");
    assert!(bench.is_in_flight(works));
    bench.assert_retired(hangs, Outcome::TimedOut);
    bench.assert_retired(exits, Outcome::Failed);
    let past = &bench.disk.history[&exits];
    assert_eq!((past.exit_code, past.duration_ms), (Some(7), Some(time("1m"))));
}

#[test]
fn a_run_that_was_stored_and_not_started_is_started_by_the_next_engine() {
    let mut bench = Bench::new();
    let run = crash_while_starting(&mut bench);
    bench.restart();
    assert!(bench.keepers.contains_key(&run) && bench.is_in_flight(run));
}

#[test]
fn after_a_reboot_runs_are_lost_nothing_is_signalled_and_reminders_go_on() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { limits: limits("locks=db"), ..reminder("job", "1m") });
    bench.pass("1m");
    let guest = bench.step(|engine| engine.register(&Registration::new("guest"), None)).unwrap().run.unwrap();
    bench.cut_power();
    bench.restart();
    bench.assert_retired(RunId(1), Outcome::Lost);
    bench.assert_retired(guest, Outcome::Lost);
    assert!(!bench.effects.iter().any(|effect| matches!(effect, Effect::Stop { .. } | Effect::StopProcess { .. })));
    bench.pass("1m");
    assert_eq!(bench.tally("job"), (2, 0, 0));
}

#[test]
fn a_run_that_was_starting_at_a_power_cut_is_not_started_even_by_the_second_engine() {
    let mut bench = Bench::new();
    let run = crash_while_starting(&mut bench);
    bench.cut_power();
    let boot = BootId("boot+".to_owned());
    bench.disk.commit(&Engine::recover(bench.disk.load(), limits(""), boot, bench.now).take_output(false).writes);
    bench.restart();
    bench.assert_retired(run, Outcome::Lost);
}

#[test]
fn a_kill_goes_ahead_without_the_store_and_keeps_its_reason() {
    let mut bench = Bench::new();
    let run = bench.run("job", "retries=1");
    bench.store_fails = true;
    bench.act(kill("job")).unwrap();
    assert!(bench.keeper(run).was_stopped);
    bench.store_fails = false;
    let probes = bench.engine.take_probes();
    bench.carry_out(probes);
    bench.assert_retired(run, Outcome::Terminated);
    assert_eq!((bench.disk.history[&run].why.as_deref(), bench.run_of("job")), (Some("killed by ops"), None));
}

#[test]
fn without_the_store_nothing_starts_and_no_run_is_ended_to_make_way() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { overlap: Some(Overlap::Replace), ..reminder("job", "1m") });
    bench.pass("1m");
    bench.skip("1m");
    bench.store_fails = true;
    let unstarted = bench.run("other", "");
    bench.act(archive("job")).unwrap();
    bench.step(Engine::tick);
    assert!(!bench.keeper(RunId(1)).was_stopped && bench.keepers.len() == 1);
    assert_eq!(bench.session("job").state, SessionState::Live);
    bench.store_fails = false;
    assert!(bench.run("other", "") > unstarted, "an id is never handed out twice");
}

#[test]
fn a_run_that_was_ended_while_the_store_rested_is_not_started_afterwards() {
    let mut bench = Bench::new();
    let run = crash_while_starting(&mut bench);
    bench.engine.fall_back(Default::default(), Some(bench.disk.load()), bench.now);
    bench.act(kill("job")).unwrap();
    bench.assert_retired(run, Outcome::Terminated);
    assert_eq!(bench.engine.take_probes(), []);
}

#[test]
fn a_waiter_that_is_served_while_the_engine_falls_back_is_still_watched() {
    let mut bench = Bench::new();
    bench.run("job", "locks=db");
    bench.lock_as(1, "db").unwrap();
    bench.disk.leases.clear();
    bench.engine.fall_back(Default::default(), Some(bench.disk.load()), bench.now);
    let mut effects = bench.engine.take_probes();
    effects.extend(bench.engine.take_output(false).effects);
    let last = effects.into_iter().rfind(|effect| matches!(effect, Effect::Watch(_) | Effect::Unwatch(_)));
    assert_eq!(last, Some(Effect::Watch(process(1))));
}
