//! One engine for a home: starting, stopping, crashing, and reading with none.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{World, is_alive, signal, wait_until};

const WAITS_THEN_EXITS: &str = "echo once >> starts; while [ ! -e go ]; do sleep 0.05; done; echo late; exit 7";

#[test]
fn the_next_engine_shows_the_same_run_and_counts() {
    let world = World::new();
    world.remind("sync --every 200ms --stall 300ms --auto-kill never --lock feed.db", "sleep 600");
    let before = world.await_row("reminders", "sync", |row| row["skipped_duplicates"].as_u64() >= Some(2));
    let run = world.await_row("sessions", "sync", |row| row["state"] == "stuck")["run"].clone();
    world.crash_engine();

    for next_engine in [false, true] {
        if next_engine {
            world.ok("restart");
        }
        let session = world.row("sessions", "sync");
        let reminder = world.row("reminders", "sync");
        assert_eq!(
            (&session["state"], &session["run"]["id"], &session["run"]["pid"]),
            (&json!("stuck"), &run["id"], &run["pid"])
        );
        assert!(
            reminder["fired"] == 1 && reminder["skipped_duplicates"].as_u64() >= before["skipped_duplicates"].as_u64()
        );
        assert_eq!(world.row("locks", "feed.db")["token"], 1);
    }
    world.ok("kill sync");
    world.assert_retired("sync", "r1", "terminated");
}

#[test]
fn output_and_exit_code_survive_a_crash_before_or_after_the_exit() {
    for exits_first in [false, true] {
        let world = World::new();
        let run = world.start("job", WAITS_THEN_EXITS);
        world.crash_engine();
        if exits_first {
            world.write("go", "");
            world.await_row("sessions", "job", |row| row["state"] == "cold");
        }
        world.ok("restart");
        world.write("go", "");
        assert_eq!(world.await_end("job", &run)["exit_code"], 7);
        assert_eq!((world.ok("logs job"), world.read("starts")), ("late\n".to_owned(), "once\n".to_owned()));
        world.assert_retired("job", &run, "failed");
    }
}

#[test]
fn beats_that_came_with_no_engine_are_read_before_any_verdict() {
    let world = World::new();
    world.start("job --stall 3s --auto-kill 0s", "while :; do unstuck beat || exit; sleep 0.1; done");
    world.ok("stop");
    world.await_row("sessions", "job", |row| row["run"]["age_ms"].as_u64() > Some(4000));
    world.ok("restart");
    world.await_row("sessions", "job", |row| row["run"]["age_ms"].as_u64().is_none_or(|age| age > 6000));
    assert_eq!(world.row("sessions", "job")["state"], "live");
    assert_eq!(world.events("run_stuck"), [json!(null); 0]);
}

#[test]
fn commands_that_wait_outlast_the_engine() {
    let world = World::new();
    world.ok("restart");
    let mut waiting = world.spawn(&format!("run job --lock db --wait -- sh -c '{WAITS_THEN_EXITS}'"));
    world.await_row("locks", "db", |row| row["state"] == "held");
    let mut locker = world.spawn("lock db -- echo granted");
    let events = world.spawn("events -f");
    world.await_row("locks", "db", |row| row["waiters"] == 1);
    wait_until("the run to be acknowledged", || waiting.stderr().contains("started run"));
    world.crash_engine();

    world.write("go", "");
    assert_eq!((waiting.wait(), waiting.stdout().as_str()), (Some(7), "late\n"));
    world.ok("restart");
    assert_eq!((locker.wait(), locker.stdout().as_str()), (Some(0), "granted\n"));
    wait_until("the end among the events", || events.stdout().contains("run_ended"));
}

#[test]
fn a_command_that_only_reads_starts_no_engine_and_says_so() {
    let world = World::new();
    for line in ["ls", "locks", "remind list", "events", "export", "prune"] {
        let outcome = world.run(line);
        assert!(outcome.code == Some(0) && outcome.stderr.contains("no engine is running"), "{line}: {outcome:?}");
    }
    assert!(!world.home.exists());
    assert!(world.run("run job -- true").stderr.contains("started a background engine"));
}

#[test]
fn a_second_engine_is_refused_and_term_leaves_runs_alone() {
    let world = World::new();
    let mut first = world.spawn("serve");
    wait_until("it to serve", || first.stderr().contains("serving"));
    world.fails("serve", 1, "already running");
    let run = world.start("job", "sleep 600");
    signal(first.pid(), "TERM");
    assert_eq!(first.wait(), Some(0));
    assert!(!world.processes_of(&run).is_empty() && !world.home.join("unstuck.sock").exists());
}

#[test]
fn restart_and_take_over_replace_the_engine_and_keep_the_run() {
    let world = World::new();
    let run = world.start("job", "sleep 600");
    let old = world.engine_pid();
    world.ok("restart");
    assert_ne!(world.engine_pid(), old);
    wait_until("the old one to exit", || !is_alive(old));

    let successor = world.spawn("serve --take-over");
    wait_until("it to serve", || successor.stderr().contains("serving"));
    assert_eq!((world.engine_pid(), &world.row("sessions", "job")["run"]["id"]), (successor.pid(), &json!(run)));
}

#[test]
fn no_engine_is_started_from_inside_a_run() {
    let world = World::new();
    let run = world.start("job", "while [ ! -e go ]; do sleep 0.05; done; unstuck send job hello");
    world.ok("stop");
    world.write("go", "");
    world.await_row("sessions", "job", |row| row["last_run"]["id"] == run);
    assert!(world.ok("logs job").contains("no engine is started inside a run"));
}

#[test]
fn a_home_too_long_for_a_socket_address_works() {
    let mut world = World::new();
    world.home = world.dir().join("long path ".repeat(12)).join("日报".repeat(20));
    assert_eq!(world.ok("run job --wait -- sh -c 'unstuck beat && unstuck lock db -- echo fine'"), "fine\n");
    world.ok("stop");
}

#[test]
fn only_the_owner_starts_a_homes_engine() {
    let world = World::new();
    std::fs::create_dir(&world.home).unwrap();
    if std::os::unix::fs::chown(&world.home, Some(65534), None).is_ok() {
        world.fails("run job -- true", 1, "sudo -u");
    } else {
        std::fs::set_permissions(&world.home, std::fs::Permissions::from_mode(0o500)).unwrap();
        world.fails("run job -- true", 1, "can't write the home");
    }
    assert_eq!(std::fs::read_dir(&world.home).unwrap().count(), 0);
}

#[test]
fn after_a_reboot_a_run_is_lost_and_nothing_is_signalled() {
    let world = World::new();
    let run = world.start("job --lock db", "exec sleep 600");
    let leader = crate::support::pid_of(&world.row("sessions", "job")["run"]);
    world.crash_engine();
    // The sleep now plays an unrelated process of the next boot that has the same pid.
    let keeper = crate::support::parent_of(leader);
    signal(keeper, "KILL");
    wait_until("the keeper to die", || !is_alive(keeper));
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let record = format!("state/runs/{run}/keeper.jsonl");
    world.write(&record, world.read(&record).replace(boot.trim(), "an-earlier-boot"));
    for table in ["counters", "runs"] {
        world
            .store()
            .execute(&format!("UPDATE {table} SET data = replace(data, ?, 'an-earlier-boot')"), [boot.trim()])
            .unwrap();
    }

    world.ok("restart");
    assert_eq!(world.await_end("job", &run)["outcome"], "lost");
    assert!(is_alive(leader) && world.row("locks", "db").is_null());
}

#[test]
fn a_client_says_when_the_engine_is_of_another_version() {
    use std::io::{BufRead, BufReader, Write};
    let world = World::new();
    std::fs::create_dir(&world.home).unwrap();
    let older = std::os::unix::net::UnixListener::bind(world.home.join("unstuck.sock")).unwrap();
    std::thread::spawn(move || {
        // Both the question of who answers and the change that follows read this.
        let body = r#"{"version": "0.0.1", "pid": 1, "embedded": false, "started_at": "2026-01-01T00:00:00Z", "message": "done"}"#;
        for mut client in older.incoming().take(2).flatten() {
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    assert!(world.run("rename a b").stderr.contains("the engine is version 0.0.1"));
}

#[test]
fn a_frozen_engine_is_named_and_its_rows_still_show() {
    let world = World::new();
    world.start("job", "sleep 600");
    signal(world.engine_pid(), "STOP");
    let outcome = world.run("ls");
    assert!(outcome.stdout.contains("job") && outcome.stderr.contains("did not answer"), "{outcome:?}");
}

#[test]
fn a_socket_that_was_removed_comes_back() {
    let world = World::new();
    world.start("job", "sleep 600");
    let engine = world.engine_pid();
    std::fs::remove_file(world.home.join("unstuck.sock")).unwrap();
    world.ok("kill job");
    assert_eq!(world.engine_pid(), engine);
}

#[test]
fn a_command_for_this_box_refuses_to_be_sent_to_another() {
    let world = World::new();
    world.ok("restart");
    for command in ["stop", "restart", "serve", "token ls", "service print"] {
        world.fails(&format!("{command} --on ops-2"), 1, "not on ops-2");
    }
    assert!(world.ok("stop").contains("stopped the engine"));
}

#[test]
fn removing_the_lock_file_lets_no_second_engine_start() {
    let world = World::new();
    world.remind("tick --every 1h", "true");
    let first = world.engine_pid();
    std::fs::remove_file(world.home.join("engine.lock")).unwrap();
    world.fails("serve", 1, "an engine is already running");
    assert_eq!(world.engine_pid(), first);
    assert!(world.ok("stop").contains(&format!("pid {first}")));
}
