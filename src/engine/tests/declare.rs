//! Sessions and reminders that the config declares.

use super::bench::*;
use crate::model::{Action, Declared, Overlap, ReminderSpec, RunId, SessionSpec, StuckReason};

fn declare(bench: &mut Bench, reminders: Vec<ReminderSpec>) -> Vec<String> {
    bench.step(|engine| engine.declare(Declared { reminders, ..Declared::default() }))
}

#[test]
fn a_reload_keeps_the_slot_the_counters_the_run_and_an_operators_pause() {
    let mut bench = Bench::new();
    declare(&mut bench, vec![reminder("job", "1m")]);
    bench.pass("2m30s");
    let before = bench.reminder("job");
    declare(&mut bench, vec![reminder("job", "1m")]);
    assert_eq!(bench.reminder("job"), before);
    bench.act(Action::Pause { reminder: "job".to_owned() }).unwrap();
    declare(&mut bench, vec![reminder("job", "5m")]);
    assert!(bench.reminder("job").paused);
    declare(&mut bench, Vec::new());
    assert!(bench.disk.reminders.is_empty() && bench.is_in_flight(RunId(1)));
}

#[test]
fn one_bad_reminder_sets_aside_only_itself() {
    let mut bench = Bench::new();
    bench.remind(reminder("by hand", "1h"));
    let problems =
        declare(&mut bench, vec![reminder("bad", "never"), reminder("by hand", "1m"), reminder("good", "1m")]);
    assert!(problems.len() == 2 && problems[0].contains("bad") && problems[1].contains("by hand"), "{problems:?}");
    bench.step(|engine| engine.declare(Declared { set_aside: vec!["good".to_owned()], ..Declared::default() }));
    bench.pass("1m");
    assert_eq!((bench.tally("good").0, bench.tally("by hand").0), (1, 0));
}

#[test]
fn commands_may_not_remove_what_the_config_would_bring_back() {
    let mut bench = Bench::new();
    declare(&mut bench, vec![reminder("job", "1m")]);
    assert_refused(bench.step(|engine| engine.remove_reminder("job")), "config.toml");
    assert_refused(bench.act(Action::Delete { session: "job".to_owned() }), "config.toml");
    assert_refused(bench.step(|engine| engine.rename("job", "other".parse().unwrap())), "config.toml");
}

#[test]
fn a_declared_sessions_limits_win_over_the_defaults() {
    let mut bench = Bench::new();
    let sessions = vec![SessionSpec { limits: limits("stall=1m"), ..session("strict") }];
    bench.step(|engine| engine.declare(Declared { defaults: limits("stall=2m"), sessions, ..Declared::default() }));
    bench.act(retry("strict")).unwrap();
    bench.run("other", "");
    for expected in [None, Some(StuckReason::Silent)] {
        bench.pass("1m");
        assert_eq!(
            (bench.session("strict").reason, bench.session("other").reason),
            (Some(StuckReason::Silent), expected)
        );
    }
}

#[test]
fn a_reminder_that_moved_waits_for_its_run_in_the_old_session() {
    let mut bench = Bench::new();
    let job = ReminderSpec { overlap: Some(Overlap::Queue), ..reminder("job", "1m") };
    declare(&mut bench, vec![job.clone()]);
    bench.pass("1m");
    declare(&mut bench, vec![ReminderSpec { session: Some("elsewhere".to_owned()), ..job }]);
    bench.pass("1m");
    assert_eq!(bench.run_of("elsewhere"), None);
    bench.exit(RunId(1), 0);
    assert_eq!(bench.run_of("elsewhere"), Some(RunId(2)));
}
