//! Archive, delete and prune, and reminders in sessions that are cold.

use super::harness::*;
use crate::engine::Effect;
use crate::model::{Action, Outcome, ReminderSpec, RunId, SessionState, WhenCold};

/// A cold session `lead`, and an hourly message for it.
fn cold_session(when_cold: WhenCold, wake_budget: Option<u32>) -> Harness {
    let mut harness = Harness::new();
    let run = harness.run("lead", "");
    harness.exit(run, 0);
    let session = Some("lead".to_owned());
    let message = Some("check the build".to_owned());
    let when_cold = Some(when_cold);
    harness.remind(ReminderSpec { session, message, launch: None, when_cold, wake_budget, ..reminder("nudge", "1h") });
    harness
}

#[test]
fn archive_retires_the_run_and_the_watcher_and_no_slot_fires_or_is_replayed() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { limits: limits("locks=db retries=2"), ..reminder("job", "1m") });
    harness.advance("1m");
    let watcher = harness.step(|engine| engine.watch("job", process(7), None)).unwrap();
    harness.act(archive("job")).unwrap();
    harness.assert_ended(RunId(1), Outcome::Terminated);
    assert_refused(harness.engine.subscription(watcher), "archived");
    assert_refused(harness.act(retry("job")), "archived");
    harness.restart();
    harness.advance("10m30s");
    harness.act(Action::Unarchive { session: "job".to_owned() }).unwrap();
    harness.advance("29s");
    assert_eq!(harness.slot_counts("job"), (1, 0, 0));
    harness.advance("1s");
    assert_eq!(harness.slot_counts("job"), (2, 0, 0));
}

#[test]
fn a_session_stays_archived_if_its_run_survives_and_delete_waits_for_the_run() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    let delete = Action::Delete { session: "job".to_owned() };
    harness.keeper(run).survives_stops = true;
    harness.act(archive("job")).unwrap();
    harness.restart();
    assert_eq!(harness.session("job").state, SessionState::Archived);
    assert_refused(harness.act(delete.clone()), "has a run");
    harness.exit(run, 143);
    harness.act(delete).unwrap();
    assert!(harness.disk.sessions.is_empty());
}

#[test]
fn a_reminder_wakes_a_cold_session_and_says_why() {
    let mut harness = cold_session(WhenCold::Wake, None);
    harness.advance("1h");
    let Some(Effect::Start(start)) = harness.effects.last() else { panic!("{:?}", harness.effects) };
    assert!(start.env.contains(&("UNSTUCK_MESSAGE".to_owned(), "check the build".to_owned())));
    harness.exit(RunId(2), 0);
    assert!(harness.session("lead").unseen);
    harness.act(Action::MarkSeen { session: "lead".to_owned() }).unwrap();
    assert!(!harness.session("lead").unseen);
}

#[test]
fn a_message_for_a_live_session_starts_nothing() {
    let mut harness = cold_session(WhenCold::Hold, None);
    let run = harness.run_healthy("lead", "");
    harness.advance("2h");
    assert_eq!((harness.slot_counts("nudge"), harness.disk.messages.len()), ((2, 0, 0), 2));
    assert!(harness.run_of("lead") == Some(run) && !harness.session("lead").unseen);
}

#[test]
fn the_wake_budget_holds_a_reminder_until_the_next_day() {
    let mut harness = cold_session(WhenCold::Wake, Some(2));
    harness.advance("24h");
    assert_eq!(harness.slot_counts("nudge").0, 2);
    assert!(harness.reminder("nudge").overdue);
    harness.advance("1h");
    assert_eq!(harness.slot_counts("nudge").0, 3);
}

#[test]
fn hold_shows_how_late_it_is_until_a_retry() {
    let mut harness = cold_session(WhenCold::Hold, None);
    harness.advance("3h");
    let row = harness.reminder("nudge");
    assert_eq!((row.overdue, row.late_ms, row.fired), (true, Some(time("2h")), Some(0)));
    harness.act(retry("lead")).unwrap();
    assert!(!harness.reminder("nudge").overdue && !harness.session("lead").unseen);
    assert_eq!((harness.run_of("lead"), harness.disk.messages.len()), (Some(RunId(2)), 1));
}

#[test]
fn prune_spares_a_session_with_a_run_a_reminder_or_a_waiting_message() {
    let mut harness = Harness::new();
    for name in ["idle", "mail"] {
        let run = harness.run(name, "");
        harness.exit(run, 0);
    }
    harness.step(|engine| engine.send("mail", "hello".to_owned())).unwrap();
    harness.run_healthy("Daily Report", "");
    harness.remind(reminder("日报", "30d"));
    harness.advance("1h");
    let now = harness.now.wall;
    assert_eq!(harness.engine.idle_sessions(now).len(), 1);
    assert_eq!(harness.step(|engine| engine.prune_sessions(now)), ["idle"]);
}
