//! Archive, delete and prune, and reminders in sessions that are cold.

use super::bench::*;
use crate::engine::Effect;
use crate::model::{Action, Outcome, ReminderSpec, RunId, SessionState, WhenCold};

/// A cold session `lead`, and an hourly message for it.
fn cold_session(when_cold: WhenCold, wake_budget: Option<u32>) -> Bench {
    let mut bench = Bench::new();
    let run = bench.run("lead", "");
    bench.exit(run, 0);
    let session = Some("lead".to_owned());
    let message = Some("check the build".to_owned());
    let when_cold = Some(when_cold);
    bench.remind(ReminderSpec { session, message, launch: None, when_cold, wake_budget, ..reminder("nudge", "1h") });
    bench
}

#[test]
fn archive_retires_the_run_and_the_watcher_and_no_slot_fires_or_is_replayed() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { limits: limits("locks=db retries=2"), ..reminder("job", "1m") });
    bench.pass("1m");
    let watcher = bench.step(|engine| engine.watch("job", process(7), None)).unwrap();
    bench.act(archive("job")).unwrap();
    bench.assert_retired(RunId(1), Outcome::Terminated);
    assert_refused(bench.engine.subscription(watcher), "archived");
    assert_refused(bench.act(retry("job")), "archived");
    bench.restart();
    bench.pass("10m30s");
    bench.act(Action::Unarchive { session: "job".to_owned() }).unwrap();
    bench.pass("29s");
    assert_eq!(bench.tally("job"), (1, 0, 0));
    bench.pass("1s");
    assert_eq!(bench.tally("job"), (2, 0, 0));
}

#[test]
fn a_failed_retirement_leaves_it_archived_and_delete_waits_for_the_run() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    let delete = Action::Delete { session: "job".to_owned() };
    bench.keeper(run).survives_stops = true;
    bench.act(archive("job")).unwrap();
    bench.restart();
    assert_eq!(bench.session("job").state, SessionState::Archived);
    assert_refused(bench.act(delete.clone()), "has a run");
    bench.exit(run, 143);
    bench.act(delete).unwrap();
    assert!(bench.disk.sessions.is_empty());
}

#[test]
fn a_reminder_wakes_a_cold_session_and_says_why() {
    let mut bench = cold_session(WhenCold::Wake, None);
    bench.pass("1h");
    let Some(Effect::Start(start)) = bench.effects.last() else { panic!("{:?}", bench.effects) };
    assert!(start.env.contains(&("UNSTUCK_MESSAGE".to_owned(), "check the build".to_owned())));
    bench.exit(RunId(2), 0);
    assert!(bench.session("lead").unseen);
    bench.act(Action::MarkSeen { session: "lead".to_owned() }).unwrap();
    assert!(!bench.session("lead").unseen);
}

#[test]
fn a_message_for_a_live_session_starts_nothing() {
    let mut bench = cold_session(WhenCold::Hold, None);
    let run = bench.run_healthy("lead", "");
    bench.pass("2h");
    assert_eq!((bench.tally("nudge"), bench.disk.messages.len()), ((2, 0, 0), 2));
    assert!(bench.run_of("lead") == Some(run) && !bench.session("lead").unseen);
}

#[test]
fn the_wake_budget_holds_a_reminder_until_the_next_day() {
    let mut bench = cold_session(WhenCold::Wake, Some(2));
    bench.pass("24h");
    assert_eq!(bench.tally("nudge").0, 2);
    assert!(bench.reminder("nudge").overdue);
    bench.pass("1h");
    assert_eq!(bench.tally("nudge").0, 3);
}

#[test]
fn hold_shows_how_late_it_is_until_a_retry() {
    let mut bench = cold_session(WhenCold::Hold, None);
    bench.pass("3h");
    let row = bench.reminder("nudge");
    assert_eq!((row.overdue, row.late_ms, row.fired), (true, Some(time("2h")), Some(0)));
    bench.act(retry("lead")).unwrap();
    assert!(!bench.reminder("nudge").overdue && !bench.session("lead").unseen);
    assert_eq!((bench.run_of("lead"), bench.disk.messages.len()), (Some(RunId(2)), 1));
}

#[test]
fn prune_spares_a_session_with_a_run_a_reminder_or_a_waiting_message() {
    let mut bench = Bench::new();
    for name in ["idle", "mail"] {
        let run = bench.run(name, "");
        bench.exit(run, 0);
    }
    bench.step(|engine| engine.send("mail", "hello".to_owned())).unwrap();
    bench.run_healthy("Daily Report", "");
    bench.remind(reminder("日报", "30d"));
    bench.pass("1h");
    let now = bench.now.wall;
    assert_eq!(bench.engine.idle_sessions(now).len(), 1);
    assert_eq!(bench.step(|engine| engine.prune_sessions(now)), ["idle"]);
}
