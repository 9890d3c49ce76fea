//! Alerts from a real engine, to a command that appends each notice to a file.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Outcome, Screen, World, wait_for, wait_until};

pub fn alerting(settings: &str) -> World {
    let world = World::new();
    world.write(".config/unstuck/config.toml", format!("[alerts]\ncommand = \"cat >>notices\"\n{settings}"));
    world
}

/// A notice that was on its way at a restart may come twice, under one id.
pub fn notices(world: &World, kind: &str) -> Vec<Value> {
    let mut all: Vec<Value> =
        world.read("notices").lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    all.dedup_by_key(|notice| notice["id"].clone());
    all.retain(|notice| notice["kind"] == kind);
    all
}

pub fn await_notice(world: &World, kind: &str, event: &str) -> Value {
    wait_for(&format!("{kind} to be {event}"), || {
        notices(world, kind).into_iter().find(|notice| notice["event"] == event)
    })
}

pub fn told(world: &World, kind: &str) -> Vec<Value> {
    notices(world, kind).iter().map(|notice| notice["event"].clone()).collect()
}

#[track_caller]
pub fn follow_suggestion(world: &World, notice: &Value, purpose: &str) {
    let line = notice["commands"][purpose].as_str().unwrap_or_else(|| panic!("no {purpose} in {notice:#}"));
    let outcome = Outcome::of(world.program("sh").args(["-c", line]).env_remove("UNSTUCK_HOME"));
    assert_eq!(outcome.code, Some(0), "{line}: {outcome:?}");
}

#[test]
fn the_commands_in_a_notice_spare_and_end_the_run() {
    let world = alerting("");
    let run = world.start("\"it's \\$late\" --stall 500ms --auto-kill 1h", "sleep 600");
    let notice = await_notice(&world, "stuck", "opened");
    assert!(notice["run"] == *run && notice["reason"] == "silent" && notice["ends_at"].is_string(), "{notice}");
    ["extend", "mute", "kill"].into_iter().for_each(|purpose| follow_suggestion(&world, &notice, purpose));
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
fn each_hang_is_one_page_which_lists_the_skips_behind_it() {
    let world = alerting("");
    world.remind("job --every 1s --stall 5s --auto-kill 1s", "test -e mended || { echo calling the API; sleep 600; }");
    wait_until("a second hang", || notices(&world, "stuck").len() == 2);
    world.write("mended", "");
    await_notice(&world, "stuck", "recovered");
    assert_eq!(told(&world, "stuck"), ["opened", "opened", "recovered"]);
    assert_eq!(world.read("notices").lines().count(), 3, "{}", world.read("notices"));
    let first = &notices(&world, "stuck")[0];
    assert!(first["includes"][0].as_str().unwrap().starts_with("reminder job skipped"), "{first:#}");
    assert!(first["message"].as_str().unwrap().ends_with("its last line: calling the API"), "{first:#}");
    wait_until("an event for each notice", || world.events("alert").len() == 3);
}

#[test]
fn a_failure_is_told_in_the_runs_own_words_and_an_operators_kill_is_none() {
    let world = alerting("");
    world.remind("job --every 1h", "test -e slow && sleep 600; echo 'Your login has expired' >&2; exit 1");
    world.write("slow", "");
    world.ok("remind fire job");
    world.ok("kill job");
    let row = world.row("reminders", "job");
    assert!(row["failure_streak"] == 0 && row["recent"][0]["result"] == "terminated", "{row:#}");
    std::fs::remove_file(world.dir().join("slow")).unwrap();
    world.ok("remind fire job");
    let notice = await_notice(&world, "reminder_failing", "opened");
    let expected = "reminder job had 1 unsuccessful run in a row: failed (exit 1): Your login has expired";
    assert_eq!(notice["message"], expected);
    follow_suggestion(&world, &notice, "retry");
}

#[test]
fn an_overdue_lock_and_an_unwatched_backlog_repeat_until_they_are_dealt_with() {
    let world = alerting("repeat = \"500ms\"\nbacklog_after = \"200ms\"");
    world.start("job --lock db --max-hold 300ms", "sleep 600");
    world.ok("send job hello");
    for (kind, purpose) in [("stuck", "unlock"), ("unwatched_backlog", "inbox")] {
        follow_suggestion(&world, &await_notice(&world, kind, "repeated"), purpose);
        await_notice(&world, kind, "recovered");
    }
    assert_eq!(notices(&world, "lock_overdue"), [Value::Null; 0], "the lock is a part of its holder's incident");
}

#[test]
fn a_mute_from_a_command_or_a_key_outlasts_the_engine_and_can_be_ended() {
    let world = alerting("");
    for name in ["by-command", "by-key", "loud"] {
        world.remind(&format!("{name} --every 1h"), "exit 1");
    }
    world.fails("mute nobody 1h", 1, "no session, reminder, held lock or source is named");
    world.fails("mute loud never", 2, "a mute must end");
    world.ok("mute by-command 1h");
    let mut console = Screen::open(&world.command(""), 120, 30);
    console
        .shows("by-key")
        .press("/by-key\r")
        .press("m")
        .shows("mute by-key for")
        .press("1h\r")
        .shows("muted by-key for 1h");
    drop(console);
    world.crash_engine();
    for name in ["by-command", "by-key", "loud"] {
        world.run(&format!("remind fire {name}"));
        world.await_row("reminders", name, |row| row["failure_streak"] == 1);
    }
    let names = || notices(&world, "reminder_failing").iter().map(|notice| notice["name"].clone()).collect::<Vec<_>>();
    wait_until("the one that is not muted", || names() == ["loud"]);
    world.ok("mute by-key 0");
    wait_until("the one that is no longer muted", || names() == ["loud", "by-key"]);
}

#[test]
fn quitting_the_console_leaves_an_engine_to_send_alerts() {
    let world = alerting("");
    Screen::open(&world.command(""), 120, 30).shows("engine embedded").press("q").shows("has taken over");
    assert_eq!(world.snapshot()["sources"][0]["running"], true);
}

#[test]
fn kill_if_stuck_leaves_a_healthy_run_alone() {
    let world = World::new();
    world.start("healthy", "sleep 600");
    world.fails("kill healthy --if-stuck", 1, "is not stuck, and was left alone");
    let run = world.start("hung --stall 300ms --auto-kill 1h", "sleep 600");
    world.await_row("sessions", "hung", |row| row["state"] == "stuck");
    world.ok("kill hung --if-stuck");
    world.assert_retired("hung", &run, "terminated");
    assert_eq!(world.row("sessions", "healthy")["state"], "live");
}
