//! Alerts from a real engine, to a command that appends each notice to a file.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Outcome, World, wait_for, wait_until};

fn alerting(settings: &str) -> World {
    let world = World::new();
    world.write(".config/unstuck/config.toml", format!("[alerts]\ncommand = \"cat >>notices\"\n{settings}"));
    world
}

/// A notice that was on its way at a restart may come twice, under one id.
fn notices(world: &World, kind: &str) -> Vec<Value> {
    let mut all: Vec<Value> =
        world.read("notices").lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    all.dedup_by_key(|notice| notice["id"].clone());
    all.retain(|notice| notice["kind"] == kind);
    all
}

fn await_notice(world: &World, kind: &str, event: &str) -> Value {
    wait_for(&format!("{kind} to be {event}"), || {
        notices(world, kind).into_iter().find(|notice| notice["event"] == event)
    })
}

fn told(world: &World, kind: &str) -> Vec<Value> {
    notices(world, kind).iter().map(|notice| notice["event"].clone()).collect()
}

#[test]
fn the_commands_in_a_notice_spare_and_end_the_run() {
    let world = alerting("");
    let run = world.start("\"it's \\$late\" --stall 500ms --auto-kill 1h", "sleep 600");
    let notice = await_notice(&world, "stuck", "opened");
    assert!(notice["run"] == *run && notice["reason"] == "silent" && notice["ends_at"].is_string(), "{notice}");
    for verb in ["extend", "kill"] {
        let line = notice["commands"][verb].as_str().unwrap();
        let outcome = Outcome::of(world.program("sh").args(["-c", line]).env_remove("UNSTUCK_HOME"));
        assert_eq!(outcome.code, Some(0), "{line}: {outcome:?}");
    }
    world.assert_retired("it's $late", &run, "terminated");
    await_notice(&world, "stuck", "recovered");
    assert_eq!(told(&world, "stuck"), ["opened", "recovered"]);
}

#[test]
fn a_job_that_fails_a_hundred_times_across_a_crash_is_one_incident() {
    let world = alerting("");
    world.remind("job --every 100ms", "test -e mended");
    let await_failures =
        |count| world.await_row("reminders", "job", |row| row["failure_streak"].as_u64() >= Some(count));
    await_notice(&world, "reminder_failing", "opened");
    await_failures(50);
    world.crash_engine();
    world.ok("restart");
    await_failures(100);
    world.write("mended", "");
    let recovery = await_notice(&world, "reminder_failing", "recovered");
    assert_eq!(told(&world, "reminder_failing"), ["opened", "recovered"]);
    assert!(recovery["count"].as_u64() >= Some(100), "{recovery}");
    for file in ["alerts.json", "config.last-good.json"] {
        assert_eq!(world.home.join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
}

#[test]
fn a_job_that_is_stuck_and_killed_again_and_again_is_one_incident() {
    let world = alerting("skip_streak = 2");
    world.remind("job --every 200ms --stall 1s --auto-kill 500ms", "test -e mended || sleep 600");
    wait_until("three runs to be ended", || world.events("run_ended").len() >= 3);
    world.write("mended", "");
    for kind in ["stuck", "skip_streak", "reminder_failing"] {
        await_notice(&world, kind, "recovered");
        assert_eq!(told(&world, kind)[..2], ["opened", "recovered"], "{kind}");
    }
    assert!(await_notice(&world, "stuck", "recovered")["count"].as_u64() >= Some(2));
}

#[test]
fn an_overdue_lock_and_an_unwatched_backlog_repeat_until_they_are_dealt_with() {
    let world = alerting("repeat = \"500ms\"\nbacklog_after = \"200ms\"");
    world.start("job --lock db --max-hold 300ms", "sleep 600");
    world.ok("send job hello");
    for (kind, remedy) in [("lock_overdue", "unlock db --force"), ("unwatched_backlog", "inbox job")] {
        await_notice(&world, kind, "repeated");
        world.ok(remedy);
        await_notice(&world, kind, "recovered");
    }
}
