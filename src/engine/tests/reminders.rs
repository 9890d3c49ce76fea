//! The duplicate guard, the overlap policies and catching up.

use super::harness::*;
use crate::model::{Action, EventKind, Outcome, Overlap, ReminderPatch, ReminderSpec, RunId, Schedule};

fn overlapping(overlap: Overlap) -> (Harness, RunId) {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { overlap: Some(overlap), ..reminder("job", "1m") });
    harness.advance("1m");
    (harness, RunId(1))
}

#[test]
fn skips_are_counted_and_name_the_run_until_its_limits_free_the_guard() {
    let (mut harness, run) = overlapping(Overlap::Skip);
    harness.advance("19m");
    let row = harness.reminder("job");
    assert_eq!((row.skip_streak, row.blocked_by.as_deref()), (Some(19), Some("r1")));
    let skip = harness.events(EventKind::ReminderSkipped)[0];
    assert_eq!((skip.cause.as_deref(), skip.run.as_deref()), (Some("guard_held"), Some("r1")));
    harness.advance("2m");
    harness.assert_ended(run, Outcome::TimedOut);
    let row = harness.reminder("job");
    assert_eq!((row.fired, row.skip_streak), (Some(2), Some(0)));
}

#[test]
fn a_fire_in_a_busy_session_is_skipped_as_such() {
    let mut harness = Harness::new();
    harness.remind(reminder("job", "1m"));
    let by_hand = harness.run("job", "");
    harness.advance("1m");
    assert_eq!(harness.events(EventKind::ReminderSkipped)[0].cause.as_deref(), Some("session_busy"));
    harness.exit(by_hand, 0);
    let again = harness.run("job", "");
    assert_eq!(harness.reminder("job").blocked_by, Some(again.to_string()));
}

#[test]
fn queue_keeps_one_fire_until_the_blocking_run_ends() {
    let (mut harness, run) = overlapping(Overlap::Queue);
    harness.advance("3m");
    harness.restart();
    harness.exit(run, 0);
    assert_eq!((harness.slot_counts("job"), harness.run_of("job")), ((2, 2, 0), Some(RunId(2))));
    harness.exit(RunId(2), 0);
    assert_eq!(harness.run_of("job"), None);
}

#[test]
fn replace_starts_the_new_run_only_once_the_old_is_gone() {
    let (mut harness, run) = overlapping(Overlap::Replace);
    harness.keeper(run).survives_stops = true;
    harness.advance("1m");
    assert!(harness.keeper(run).was_stopped && harness.keepers.len() == 1);
    harness.exit(run, 143);
    harness.assert_ended(run, Outcome::Terminated);
    assert_eq!(harness.run_of("job"), Some(RunId(2)));
}

#[test]
fn a_slot_fires_once_across_a_restart() {
    let (mut harness, run) = overlapping(Overlap::Skip);
    harness.exit(run, 0);
    harness.restart();
    harness.advance("59s");
    assert_eq!(harness.slot_counts("job"), (1, 0, 0));
}

#[test]
fn fifty_jobs_catch_up_once_each_and_four_at_a_time_after_twelve_hours() {
    let mut harness = Harness::new();
    let names: Vec<_> = (0..50).map(|number| format!("job {number}")).collect();
    names.iter().for_each(|name| harness.remind(reminder(name, "1m")));
    harness.advance_without_ticks("12h10s");
    harness.restart();
    harness.advance("0s");
    assert_eq!(harness.disk.runs.len(), 4);
    while let Some(&run) = harness.disk.runs.keys().next() {
        assert!(harness.disk.runs.len() <= 4);
        harness.exit(run, 0);
    }
    for name in &names {
        assert_eq!(harness.slot_counts(name), (1, 0, 719), "{name}");
        assert_eq!(harness.reminder(name).next_at, Some(harness.now.wall + time("50s")));
    }
}

#[test]
fn a_slot_past_the_catch_up_limit_is_missed_but_a_one_off_never_is() {
    let mut harness = Harness::new();
    harness.remind(reminder("daily", "1d"));
    harness.remind(ReminderSpec { schedule: Schedule::At(harness.now.wall + time("1m")), ..reminder("once", "1m") });
    harness.advance_without_ticks("1d2h");
    assert!(harness.reminder("daily").overdue);
    harness.restart();
    harness.advance("1s");
    assert_eq!((harness.slot_counts("daily"), harness.slot_counts("once")), ((0, 0, 1), (1, 0, 0)));
    assert_eq!(harness.reminder("once").next_at, None);
}

#[test]
fn resuming_replays_no_slot() {
    let mut harness = Harness::new();
    harness.remind(reminder("job", "1m"));
    harness.act(Action::Pause { reminder: "job".to_owned() }).unwrap();
    harness.advance("10m30s");
    harness.act(Action::Resume { reminder: "job".to_owned() }).unwrap();
    harness.advance("29s");
    assert_eq!(harness.slot_counts("job"), (0, 0, 0));
    harness.advance("1s");
    assert_eq!(harness.slot_counts("job"), (1, 0, 0));
}

#[test]
fn an_edit_keeps_the_counters_and_the_limits_of_the_run_in_flight() {
    let (mut harness, run) = overlapping(Overlap::Skip);
    harness.advance("1m");
    let patch = ReminderPatch { limits: limits("timeout=1s"), ..ReminderPatch::default() };
    harness.step(|engine| engine.edit_reminder("job", patch)).unwrap();
    harness.advance("1m");
    assert!(harness.is_in_flight(run));
    assert_eq!(harness.slot_counts("job"), (1, 2, 0));
    assert_refused(harness.step(|engine| engine.add_reminder(reminder("job", "1h"))), "already exists");
    harness.step(|engine| engine.remove_reminder("job")).unwrap();
    assert!(harness.is_in_flight(run));
}

#[test]
fn a_command_outlives_its_reminder_while_another_still_runs_it() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { session: Some("job".to_owned()), ..reminder("lender", "1d") });
    harness.remind(ReminderSpec { launch: None, ..reminder("job", "1m") });
    harness.step(|engine| engine.remove_reminder("lender")).unwrap();
    harness.advance("1m");
    assert!(harness.run_of("job").is_some());
}
