//! Messages, watchers and the turn-end hook. No message may be lost.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Outcome, Spawned, World, signal, wait_for, wait_until};

fn armed(world: &World, line: &str) -> Spawned {
    let watcher = world.spawn(line);
    world.await_row("watchers", "lead", |row| row["pid"] == watcher.pid());
    watcher
}

#[test]
fn a_watcher_prints_one_inert_line_for_each_message() {
    let world = World::new();
    let watcher = armed(&world, "watch lead");
    world.ok("send lead 'two\nlines'");
    world.ok("send lead '\x1b[2J日报'");
    wait_until("both", || watcher.stdout() == "two\\nlines\n\u{fffd}[2J日报\n");
    world.ok("watch lead --check");
}

#[test]
fn a_killed_watchers_messages_wait_for_the_next() {
    let world = World::new();
    let watcher = armed(&world, "watch lead");
    signal(watcher.pid(), "STOP");
    world.ok("send lead one");
    signal(watcher.pid(), "KILL");
    assert_eq!(world.await_row("watchers", "lead", |row| row["state"] == "missing")["backlog"], 1);
    assert_eq!(world.run("watch lead --check").code, Some(1));

    let next = armed(&world, "watch lead");
    wait_until("the message", || next.stdout() == "one\n");
}

#[test]
fn a_closed_pipe_ends_the_watcher_and_loses_nothing() {
    let world = World::new();
    world.ok("run lead --wait -- true");
    world.ok("send lead one");
    let mut watcher = world.command("watch lead").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut output = BufReader::new(watcher.stdout.take().unwrap()).lines();
    assert_eq!(output.next().unwrap().unwrap(), "one");
    world.await_row("watchers", "lead", |row| row["backlog"] == 0);
    drop(output);
    assert_eq!(wait_for("the watcher to exit", || watcher.try_wait().unwrap()).code(), Some(1));

    world.ok("send lead two");
    world.await_row("watchers", "lead", |row| row["state"] == "missing");
    assert_eq!(world.ok("inbox lead --peek"), "two\n");
    assert_eq!(world.ok("inbox lead"), "two\n");
    assert_eq!(world.ok("inbox lead"), "");
}

#[test]
fn a_watcher_carries_on_across_an_engine_crash() {
    let world = World::new();
    let watcher = armed(&world, "watch lead");
    for text in ["one", "two", "three"] {
        world.ok(&format!("send lead {text}"));
        world.crash_engine();
    }
    world.ok("restart");
    wait_until("each message once", || watcher.stdout() == "one\ntwo\nthree\n");
}

#[test]
fn a_watcher_exits_with_its_owner_and_with_an_archive() {
    let world = World::new();
    let owner = Spawned::start(world.program("sleep").arg("600"));
    let mut watcher = armed(&world, &format!("watch lead --owner {}", owner.pid()));
    drop(owner);
    watcher.wait();
    assert!(watcher.stderr().contains("its owner"), "{}", watcher.stderr());

    let mut watcher = armed(&world, "watch lead");
    world.ok("archive lead");
    watcher.wait();
    assert!(watcher.stderr().contains("archived"), "{}", watcher.stderr());
    world.fails("send lead hello", 1, "archived");
}

#[test]
fn a_pull_moves_no_cursor_under_an_armed_watcher() {
    let world = World::new();
    let watcher = armed(&world, "watch lead");
    signal(watcher.pid(), "STOP");
    world.ok("send lead one");
    assert_eq!(world.ok("inbox lead"), "one\n");
    signal(watcher.pid(), "CONT");
    wait_until("the watcher to get it too", || watcher.stdout() == "one\n");
}

#[test]
fn the_hook_hands_over_what_waits_only_when_no_watcher_is_armed() {
    let world = World::new();
    let settings: Value = serde_json::from_str(include_str!("../../assets/claude-settings.json")).unwrap();
    let installed = settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap();
    let end_turn = || {
        let script = format!(r#"echo '{{"hook_event_name": "Stop", "session_id": "s1"}}' | {installed}"#);
        let outcome = Outcome::of(world.program("sh").args(["-c", &script]).env("UNSTUCK_SESSION", "lead"));
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
        outcome.stdout
    };
    assert_eq!(end_turn(), "");
    assert!(!world.home.exists());

    let watcher = armed(&world, "watch lead");
    signal(watcher.pid(), "STOP");
    world.ok("send lead 'review the \"feed\" change'");
    assert_eq!(end_turn(), "");

    drop(watcher);
    world.await_row("watchers", "lead", |row| row["state"] == "missing");
    let answer: Value = serde_json::from_str(&end_turn()).unwrap();
    assert_eq!(answer["decision"], "block");
    assert!(answer["reason"].as_str().unwrap().ends_with("From ops: review the \"feed\" change"));
    assert_eq!(end_turn(), "");

    world.ok(&format!("send lead {}", "x".repeat(9000)));
    assert!(end_turn().contains("unstuck inbox lead"));
    assert_eq!(world.ok("inbox lead").len(), 9001);
}

#[test]
fn a_run_finds_its_inbox_under_its_old_name_after_a_rename() {
    let world = World::new();
    let run = world.start("bob", "while [ ! -e go ]; do sleep 0.05; done; unstuck inbox \"$UNSTUCK_SESSION\"");
    world.ok("rename bob robert");
    world.ok("send robert hello");
    world.write("go", "");
    world.await_end("robert", &run);
    assert_eq!(world.ok("logs robert"), "hello\n");
}

#[test]
fn a_message_past_the_limit_is_refused_and_one_at_it_arrives_whole() {
    let world = World::new();
    world.ok("run lead --wait -- true");
    let largest = "x".repeat(64 * 1024);
    world.fails(&format!("send lead {largest}x"), 1, "the limit is 65536");
    world.post("/v1/messages", &json!({ "session": "lead", "text": largest }));
    assert_eq!(world.ok("inbox lead"), largest + "\n");
}

#[test]
fn the_hook_hands_over_nothing_once_claude_would_ignore_it() {
    let world = World::new();
    world.start("lead", "true");
    let blocks = |is_repeat: bool| {
        world.ok("send lead more");
        let event = format!(r#"{{"hook_event_name": "Stop", "session_id": "s1", "stop_hook_active": {is_repeat}}}"#);
        let script = format!("echo '{event}' | unstuck hook claude --session lead");
        Outcome::of(world.program("sh").args(["-c", &script])).stdout.contains("block")
    };
    assert_eq!((0..10).filter(|call| blocks(*call > 0)).count(), 8);
    assert_eq!(world.ok("inbox lead --peek --json").lines().count(), 2);
    assert!(blocks(false) && blocks(true));
}
