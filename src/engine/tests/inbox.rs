//! Messages, and the one watcher that moves a session's cursor.

use super::harness::*;
use crate::model::{ReminderSpec, Report, WatcherId, WatcherState};

fn watched() -> (Harness, WatcherId) {
    let mut harness = Harness::new();
    let watcher = harness.step(|engine| engine.watch("lead", process(1), Some(process(9)))).unwrap();
    harness.step(|engine| engine.send("lead", "hello".to_owned())).unwrap();
    (harness, watcher)
}

#[test]
fn a_superseded_watcher_is_told_why_and_moves_no_cursor() {
    let (mut harness, old) = watched();
    let new = harness.step(|engine| engine.watch("lead", process(2), None)).unwrap();
    assert_refused(harness.step(|engine| engine.acknowledge(old, 1)), "pid 2, took over");
    assert_refused(harness.step(|engine| engine.acknowledge_pull("lead", 1)), "has a watcher");
    assert_refused(harness.step(|engine| engine.acknowledge(new, 2)), "no message 2");
    harness.report(Report::ProcessDied(process(1)));
    assert_eq!(harness.engine.subscription(new).unwrap().backlog, 1);
    harness.step(|engine| engine.acknowledge(new, 1)).unwrap();
    harness.step(|engine| engine.acknowledge(new, 0)).unwrap();
    assert_eq!(harness.engine.subscription(new).unwrap().backlog, 0);
}

#[test]
fn a_subscription_follows_a_rename_and_a_restart() {
    let (mut harness, watcher) = watched();
    harness.step(|engine| engine.rename("lead", "chief".parse().unwrap())).unwrap();
    harness.restart();
    harness.step(|engine| engine.send("chief", "again".to_owned())).unwrap();
    assert_eq!(harness.engine.subscription(watcher).unwrap().backlog, 2);
    assert_refused(harness.step(|engine| engine.send("lead", "lost?".to_owned())), "no session");
}

#[test]
fn a_watcher_goes_with_its_owner_and_the_backlog_is_shown_until_it_is_pulled() {
    let (mut harness, watcher) = watched();
    harness.report(Report::ProcessDied(process(9)));
    assert_refused(harness.engine.subscription(watcher), "its owner");
    let row = &harness.engine.rows(harness.now).watchers[0];
    assert_eq!((row.state, row.backlog), (WatcherState::Missing, Some(1)));
    harness.step(|engine| engine.acknowledge_pull("lead", 1)).unwrap();
    assert_eq!(harness.engine.rows(harness.now).watchers, []);
}

#[test]
fn a_full_inbox_refuses_a_message_and_a_reminder_misses_its_slot() {
    let (mut harness, _) = watched();
    let message = Some("look".to_owned());
    harness.remind(ReminderSpec { launch: None, message, ..reminder("lead", "1m") });
    harness.disk.sessions.values_mut().for_each(|session| session.sent = 100_000);
    harness.restart();
    assert_refused(harness.step(|engine| engine.send("lead", "one more".to_owned())), "already wait");
    harness.advance("1m");
    assert_eq!(harness.slot_counts("lead"), (0, 0, 1));
    assert_refused(harness.act(crate::model::Action::Fire { reminder: "lead".to_owned(), run: None }), "already wait");
}
