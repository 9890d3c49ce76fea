//! The duplicate guard, the overlap policies and catching up.

use super::bench::*;
use crate::model::{Action, EventKind, Outcome, Overlap, ReminderPatch, ReminderSpec, RunId, Schedule};

fn overlapping(overlap: Overlap) -> (Bench, RunId) {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { overlap: Some(overlap), ..reminder("job", "1m") });
    bench.pass("1m");
    (bench, RunId(1))
}

#[test]
fn skips_are_counted_and_name_the_run_until_its_limits_free_the_guard() {
    let (mut bench, run) = overlapping(Overlap::Skip);
    bench.pass("19m");
    let row = bench.reminder("job");
    assert_eq!((row.skip_streak, row.blocked_by.as_deref()), (Some(19), Some("r1")));
    let skip = bench.events(EventKind::ReminderSkipped)[0];
    assert_eq!((skip.cause.as_deref(), skip.run.as_deref()), (Some("guard_held"), Some("r1")));
    bench.pass("2m");
    bench.assert_retired(run, Outcome::TimedOut);
    let row = bench.reminder("job");
    assert_eq!((row.fired, row.skip_streak), (Some(2), Some(0)));
}

#[test]
fn a_fire_in_a_busy_session_is_skipped_as_such() {
    let mut bench = Bench::new();
    bench.remind(reminder("job", "1m"));
    let by_hand = bench.run("job", "");
    bench.pass("1m");
    assert_eq!(bench.events(EventKind::ReminderSkipped)[0].cause.as_deref(), Some("session_busy"));
    bench.exit(by_hand, 0);
    let again = bench.run("job", "");
    assert_eq!(bench.reminder("job").blocked_by, Some(again.to_string()));
}

#[test]
fn queue_keeps_one_fire_for_when_the_way_is_free() {
    let (mut bench, run) = overlapping(Overlap::Queue);
    bench.pass("3m");
    bench.restart();
    bench.exit(run, 0);
    assert_eq!((bench.tally("job"), bench.run_of("job")), ((2, 2, 0), Some(RunId(2))));
    bench.exit(RunId(2), 0);
    assert_eq!(bench.run_of("job"), None);
}

#[test]
fn replace_starts_the_new_run_only_once_the_old_is_gone() {
    let (mut bench, run) = overlapping(Overlap::Replace);
    bench.keeper(run).survives_stops = true;
    bench.pass("1m");
    assert!(bench.keeper(run).was_stopped && bench.keepers.len() == 1);
    bench.exit(run, 143);
    bench.assert_retired(run, Outcome::Terminated);
    assert_eq!(bench.run_of("job"), Some(RunId(2)));
}

#[test]
fn a_slot_fires_once_across_a_restart() {
    let (mut bench, run) = overlapping(Overlap::Skip);
    bench.exit(run, 0);
    bench.restart();
    bench.pass("59s");
    assert_eq!(bench.tally("job"), (1, 0, 0));
}

#[test]
fn fifty_jobs_catch_up_once_each_and_four_at_a_time_after_twelve_hours() {
    let mut bench = Bench::new();
    let names: Vec<_> = (0..50).map(|number| format!("job {number}")).collect();
    names.iter().for_each(|name| bench.remind(reminder(name, "1m")));
    bench.skip("12h10s");
    bench.restart();
    bench.pass("0s");
    assert_eq!(bench.disk.runs.len(), 4);
    while let Some(&run) = bench.disk.runs.keys().next() {
        assert!(bench.disk.runs.len() <= 4);
        bench.exit(run, 0);
    }
    for name in &names {
        assert_eq!(bench.tally(name), (1, 0, 719), "{name}");
        assert_eq!(bench.reminder(name).next_at, Some(bench.now.wall + time("50s")));
    }
}

#[test]
fn a_slot_past_the_catch_up_limit_is_missed_but_a_one_off_never_is() {
    let mut bench = Bench::new();
    bench.remind(reminder("daily", "1d"));
    bench.remind(ReminderSpec { schedule: Schedule::At(bench.now.wall + time("1m")), ..reminder("once", "1m") });
    bench.skip("1d2h");
    assert!(bench.reminder("daily").overdue);
    bench.restart();
    bench.pass("1s");
    assert_eq!((bench.tally("daily"), bench.tally("once")), ((0, 0, 1), (1, 0, 0)));
    assert_eq!(bench.reminder("once").next_at, None);
}

#[test]
fn resuming_replays_no_slot() {
    let mut bench = Bench::new();
    bench.remind(reminder("job", "1m"));
    bench.act(Action::Pause { reminder: "job".to_owned() }).unwrap();
    bench.pass("10m30s");
    bench.act(Action::Resume { reminder: "job".to_owned() }).unwrap();
    bench.pass("29s");
    assert_eq!(bench.tally("job"), (0, 0, 0));
    bench.pass("1s");
    assert_eq!(bench.tally("job"), (1, 0, 0));
}

#[test]
fn an_edit_keeps_the_counters_and_the_limits_of_the_run_in_flight() {
    let (mut bench, run) = overlapping(Overlap::Skip);
    bench.pass("1m");
    let patch = ReminderPatch { limits: limits("timeout=1s"), ..ReminderPatch::default() };
    bench.step(|engine| engine.edit_reminder("job", patch)).unwrap();
    bench.pass("1m");
    assert!(bench.is_in_flight(run));
    assert_eq!(bench.tally("job"), (1, 2, 0));
    assert_refused(bench.step(|engine| engine.add_reminder(reminder("job", "1h"))), "already exists");
    bench.step(|engine| engine.remove_reminder("job")).unwrap();
    assert!(bench.is_in_flight(run));
}

#[test]
fn a_command_outlives_its_reminder_while_another_still_runs_it() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { session: Some("job".to_owned()), ..reminder("lender", "1d") });
    bench.remind(ReminderSpec { launch: None, ..reminder("job", "1m") });
    bench.step(|engine| engine.remove_reminder("lender")).unwrap();
    bench.pass("1m");
    assert!(bench.run_of("job").is_some());
}
