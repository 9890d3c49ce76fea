//! Crashes, reboots, and commits that fail.

use super::harness::*;
use crate::engine::{Effect, Engine};
use crate::model::{BootId, Exit, Outcome, Overlap, Registration, ReminderSpec, RunId, SessionState};

/// The run is stored as starting, and the engine dies before it tells a keeper.
fn crash_while_starting(harness: &mut Harness) -> RunId {
    let (run, _) = harness.engine.step(harness.now, "ops", |engine| engine.start_run(session("job"))).unwrap();
    harness.disk.commit(&harness.engine.take_output(false).writes);
    run
}

#[test]
fn the_next_engine_reads_the_evidence_before_it_judges_and_records_a_missed_exit() {
    let mut harness = Harness::new();
    let works = harness.run_healthy("a", "");
    let exits = harness.run("b", "locks=db");
    let hangs = harness.run("c", "");
    harness.advance_without_ticks("1m");
    harness.end_unreported(exits, Exit::Code(7));
    harness.advance_without_ticks("5h");
    harness.restart();
    assert!(harness.is_in_flight(hangs), "it may have been writing to a file");
    harness.advance("8m");
    assert!(harness.is_in_flight(works));
    harness.assert_ended(hangs, Outcome::TimedOut);
    harness.assert_ended(exits, Outcome::Failed);
    let past = &harness.disk.history[&exits];
    assert_eq!((past.exit_code, past.duration_ms), (Some(7), Some(time("1m"))));
}

#[test]
fn a_run_that_was_stored_and_not_started_is_started_by_the_next_engine() {
    let mut harness = Harness::new();
    let run = crash_while_starting(&mut harness);
    harness.restart();
    assert!(harness.keepers.contains_key(&run) && harness.is_in_flight(run));
}

#[test]
fn after_a_reboot_runs_are_lost_nothing_is_signalled_and_reminders_go_on() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { limits: limits("locks=db"), ..reminder("job", "1m") });
    harness.advance("1m");
    let registered = harness.step(|engine| engine.register(&Registration::new("guest"), None)).unwrap().run.unwrap();
    harness.cut_power();
    harness.restart();
    harness.assert_ended(RunId(1), Outcome::Lost);
    harness.assert_ended(registered, Outcome::Lost);
    assert!(!harness.effects.iter().any(|effect| matches!(effect, Effect::Stop { .. } | Effect::StopProcess { .. })));
    harness.advance("1m");
    assert_eq!(harness.slot_counts("job"), (2, 0, 0));
}

#[test]
fn a_run_that_was_starting_at_a_power_cut_is_not_started_even_by_the_second_engine() {
    let mut harness = Harness::new();
    let run = crash_while_starting(&mut harness);
    harness.cut_power();
    let boot = BootId("boot+".to_owned());
    harness.disk.commit(&Engine::recover(harness.disk.load(), limits(""), boot, harness.now).take_output(false).writes);
    harness.restart();
    harness.assert_ended(run, Outcome::Lost);
}

#[test]
fn a_kill_goes_ahead_without_the_store_and_keeps_its_reason() {
    let mut harness = Harness::new();
    let run = harness.run("job", "retries=1");
    harness.store_fails = true;
    harness.act(kill("job")).unwrap();
    assert!(harness.keeper(run).was_stopped);
    harness.store_fails = false;
    let probes = harness.engine.take_recovery_effects();
    harness.dispatch(probes);
    harness.assert_ended(run, Outcome::Terminated);
    assert_eq!((harness.disk.history[&run].why.as_deref(), harness.run_of("job")), (Some("killed by ops"), None));
}

#[test]
fn without_the_store_nothing_starts_and_no_run_is_ended_to_make_way() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { overlap: Some(Overlap::Replace), ..reminder("job", "1m") });
    harness.advance("1m");
    harness.advance_without_ticks("1m");
    harness.store_fails = true;
    let unstarted = harness.run("other", "");
    harness.act(archive("job")).unwrap();
    harness.step(Engine::tick);
    assert!(!harness.keeper(RunId(1)).was_stopped && harness.keepers.len() == 1);
    assert_eq!(harness.session("job").state, SessionState::Live);
    harness.store_fails = false;
    assert!(harness.run("other", "") > unstarted, "an id is never handed out twice");
}

#[test]
fn a_run_that_was_ended_after_a_failed_commit_is_not_started_by_the_probes() {
    let mut harness = Harness::new();
    let run = crash_while_starting(&mut harness);
    harness.engine.fall_back(Default::default(), Some(harness.disk.load()), harness.now);
    harness.act(kill("job")).unwrap();
    harness.assert_ended(run, Outcome::Terminated);
    assert_eq!(harness.engine.take_recovery_effects(), []);
}

#[test]
fn a_waiter_that_is_served_while_the_engine_falls_back_is_still_watched() {
    let mut harness = Harness::new();
    harness.run("job", "locks=db");
    harness.lock_as(1, "db").unwrap();
    harness.disk.leases.clear();
    harness.engine.fall_back(Default::default(), Some(harness.disk.load()), harness.now);
    let mut effects = harness.engine.take_recovery_effects();
    effects.extend(harness.engine.take_output(false).effects);
    let last = effects.into_iter().rfind(|effect| matches!(effect, Effect::Watch(_) | Effect::Unwatch(_)));
    assert_eq!(last, Some(Effect::Watch(process(1))));
}
