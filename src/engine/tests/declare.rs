//! Sessions and reminders that the config declares.

use super::harness::*;
use crate::model::{Action, Declared, Overlap, ReminderSpec, RunId, SessionSpec, StuckReason};

fn declare(harness: &mut Harness, reminders: Vec<ReminderSpec>) -> Vec<String> {
    harness.step(|engine| engine.declare(Declared { reminders, ..Declared::default() }))
}

#[test]
fn a_reload_keeps_the_slot_the_counters_the_run_and_an_operators_pause() {
    let mut harness = Harness::new();
    declare(&mut harness, vec![reminder("job", "1m")]);
    harness.advance("2m30s");
    let before = harness.reminder("job");
    declare(&mut harness, vec![reminder("job", "1m")]);
    assert_eq!(harness.reminder("job"), before);
    harness.act(Action::Pause { reminder: "job".to_owned() }).unwrap();
    declare(&mut harness, vec![reminder("job", "5m")]);
    assert!(harness.reminder("job").paused);
    declare(&mut harness, Vec::new());
    assert!(harness.disk.reminders.is_empty() && harness.is_in_flight(RunId(1)));
}

#[test]
fn one_bad_reminder_sets_aside_only_itself() {
    let mut harness = Harness::new();
    harness.remind(reminder("by hand", "1h"));
    let problems =
        declare(&mut harness, vec![reminder("bad", "never"), reminder("by hand", "1m"), reminder("good", "1m")]);
    assert!(problems.len() == 2 && problems[0].contains("bad") && problems[1].contains("by hand"), "{problems:?}");
    harness.step(|engine| engine.declare(Declared { set_aside: vec!["good".to_owned()], ..Declared::default() }));
    harness.advance("1m");
    assert_eq!((harness.slot_counts("good").0, harness.slot_counts("by hand").0), (1, 0));
}

#[test]
fn commands_may_not_remove_what_the_config_would_bring_back() {
    let mut harness = Harness::new();
    declare(&mut harness, vec![reminder("job", "1m")]);
    assert_refused(harness.step(|engine| engine.remove_reminder("job")), "config.toml");
    assert_refused(harness.act(Action::Delete { session: "job".to_owned() }), "config.toml");
    assert_refused(harness.step(|engine| engine.rename("job", "other".parse().unwrap())), "config.toml");
}

#[test]
fn a_declared_sessions_limits_win_over_the_defaults() {
    let mut harness = Harness::new();
    let sessions = vec![SessionSpec { limits: limits("stall=1m"), ..session("strict") }];
    harness.step(|engine| engine.declare(Declared { defaults: limits("stall=2m"), sessions, ..Declared::default() }));
    harness.act(retry("strict")).unwrap();
    harness.run("other", "");
    for expected in [None, Some(StuckReason::Silent)] {
        harness.advance("1m");
        assert_eq!(
            (harness.session("strict").reason, harness.session("other").reason),
            (Some(StuckReason::Silent), expected)
        );
    }
}

#[test]
fn a_reminder_that_moved_waits_for_its_run_in_the_old_session() {
    let mut harness = Harness::new();
    let job = ReminderSpec { overlap: Some(Overlap::Queue), ..reminder("job", "1m") };
    declare(&mut harness, vec![job.clone()]);
    harness.advance("1m");
    declare(&mut harness, vec![ReminderSpec { session: Some("elsewhere".to_owned()), ..job }]);
    harness.advance("1m");
    assert_eq!(harness.run_of("elsewhere"), None);
    harness.exit(RunId(1), 0);
    assert_eq!(harness.run_of("elsewhere"), Some(RunId(2)));
}
