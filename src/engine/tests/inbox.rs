//! Messages, and the one watcher that moves a session's cursor.

use super::bench::*;
use crate::model::{ReminderSpec, Report, WatcherId, WatcherState};

fn watched() -> (Bench, WatcherId) {
    let mut bench = Bench::new();
    let watcher = bench.step(|engine| engine.watch("lead", process(1), Some(process(9)))).unwrap();
    bench.step(|engine| engine.send("lead", "hello".to_owned())).unwrap();
    (bench, watcher)
}

#[test]
fn a_superseded_watcher_is_told_why_and_moves_no_cursor() {
    let (mut bench, old) = watched();
    let new = bench.step(|engine| engine.watch("lead", process(2), None)).unwrap();
    assert_refused(bench.step(|engine| engine.acknowledge(old, 1)), "pid 2, took over");
    assert_refused(bench.step(|engine| engine.acknowledge_pull("lead", 1)), "has a watcher");
    assert_refused(bench.step(|engine| engine.acknowledge(new, 2)), "no message 2");
    bench.report(Report::ProcessDied(process(1)));
    assert_eq!(bench.engine.subscription(new).unwrap().backlog, 1);
    bench.step(|engine| engine.acknowledge(new, 1)).unwrap();
    bench.step(|engine| engine.acknowledge(new, 0)).unwrap();
    assert_eq!(bench.engine.subscription(new).unwrap().backlog, 0);
}

#[test]
fn a_subscription_follows_a_rename_and_a_restart() {
    let (mut bench, watcher) = watched();
    bench.step(|engine| engine.rename("lead", "chief".parse().unwrap())).unwrap();
    bench.restart();
    bench.step(|engine| engine.send("chief", "again".to_owned())).unwrap();
    assert_eq!(bench.engine.subscription(watcher).unwrap().backlog, 2);
    assert_refused(bench.step(|engine| engine.send("lead", "lost?".to_owned())), "no session");
}

#[test]
fn a_watcher_goes_with_its_owner_and_the_backlog_is_shown_until_it_is_pulled() {
    let (mut bench, watcher) = watched();
    bench.report(Report::ProcessDied(process(9)));
    assert_refused(bench.engine.subscription(watcher), "its owner");
    let row = &bench.engine.rows(bench.now).watchers[0];
    assert_eq!((row.state, row.backlog), (WatcherState::Missing, Some(1)));
    bench.step(|engine| engine.acknowledge_pull("lead", 1)).unwrap();
    assert_eq!(bench.engine.rows(bench.now).watchers, []);
}

#[test]
fn a_full_inbox_refuses_a_message_and_a_reminder_misses_its_slot() {
    let (mut bench, _) = watched();
    let message = Some("look".to_owned());
    bench.remind(ReminderSpec { launch: None, message, ..reminder("lead", "1m") });
    bench.disk.sessions.values_mut().for_each(|session| session.sent = 100_000);
    bench.restart();
    assert_refused(bench.step(|engine| engine.send("lead", "one more".to_owned())), "already wait");
    bench.pass("1m");
    assert_eq!(bench.tally("lead"), (0, 0, 1));
    assert_refused(bench.act(crate::model::Action::Fire { reminder: "lead".to_owned(), run: None }), "already wait");
}
