//! Verdicts from a run's process tree: jobs that work in silence are spared, and real hangs are ended with their cause.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use serde_json::Value;

use crate::support::{Spawned, World, signal, wait_for, wait_until};

const SHORT: &str = "--stall 1s --auto-kill 500ms";

/// Starts a run with the same limits that does nothing, and waits for its end. Any run that was started before it
/// has then had the time to be ended too.
fn outlast_the_limits(world: &World) {
    let run = world.start(&format!("idler {SHORT}"), "sleep 0.5; echo started; sleep 600");
    assert_eq!(world.await_end("idler", &run)["outcome"], "timed_out");
}

fn await_cause(world: &World, session: &str, cause: &str) -> Value {
    world.await_row("sessions", session, |row| row["run"]["cause"] == cause)
}

fn waits_of(processes: &Value) -> Vec<&str> {
    processes.as_array().unwrap().iter().filter_map(|process| process["waits_for"].as_str()).collect()
}

#[test]
fn a_job_that_logs_to_a_file_is_live() {
    let world = World::new();
    let count = "n=0; until test -e stop; do n=$((n + 1)); echo page $n";
    let open = world.start(&format!("open {SHORT}"), &format!("{count}; sleep 0.1; done >>open.log 2>&1"));
    let reopened = world.start(&format!("reopened {SHORT}"), &format!("{count} >>reopened.log; sleep 0.1; done"));
    outlast_the_limits(&world);
    world.write("stop", "");
    assert_eq!(world.await_end("open", &open)["outcome"], "succeeded");
    assert_eq!(world.await_end("reopened", &reopened)["outcome"], "succeeded");
}

#[test]
fn a_job_that_computes_in_silence_is_flagged_and_left_running() {
    let world = World::new();
    let run = world.start(&format!("build {SHORT}"), "until test -e stop; do :; done");
    outlast_the_limits(&world);
    let row = await_cause(&world, "build", "busy");
    assert_eq!(row["reason"], "silent");
    assert_eq!(row["run"]["ends_in_ms"], Value::Null, "{row}");
    assert!(row["run"]["left_running"].as_str().unwrap().contains("max-stuck"), "{row}");
    world.write("stop", "");
    assert_eq!(world.await_end("build", &run)["outcome"], "succeeded");
}

#[test]
fn a_quiet_download_from_a_unix_socket_is_left_running() {
    let world = World::new();
    let server = UnixListener::bind(world.dir().join("api.sock")).unwrap();
    let run = world.start(&format!("pull {SHORT}"), "reply=$(curl -s --unix-socket api.sock http://localhost/)");
    let (mut client, _) = server.accept().unwrap();
    let mut request = [0; 4096];
    assert!(client.read(&mut request).unwrap() > 0);
    client.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
    std::thread::scope(|scope| {
        let limits = scope.spawn(|| outlast_the_limits(&world));
        wait_until("the limits to pass", || client.write_all(b"x").is_err() || limits.is_finished());
    });
    drop(client);
    assert_eq!(world.await_end("pull", &run)["outcome"], "succeeded");
}

#[test]
fn a_shell_that_only_sleeps_in_a_loop_is_ended() {
    let world = World::new();
    let run = world.start(&format!("wait {SHORT}"), "until test -e never; do sleep 0.5; done");
    assert_eq!(world.await_end("wait", &run)["outcome"], "timed_out");
}

#[test]
fn max_stuck_ends_a_busy_run() {
    let world = World::new();
    let run = world.start("spin --stall 500ms --max-stuck 500ms", "while :; do :; done");
    let past = world.await_end("spin", &run);
    assert_eq!(past["outcome"], "timed_out");
    assert!(past["why"].as_str().unwrap().contains("max-stuck"), "{past}");
}

#[test]
fn one_error_logged_to_a_file_over_and_over_is_a_loop() {
    let world = World::new();
    world.start(&format!("sync {SHORT}"), "while :; do echo 'Error: access denied'; sleep 0.05; done >>sync.log");
    let row = await_cause(&world, "sync", "same_errors");
    assert_eq!(row["reason"], "looping");
    assert!(row["run"]["detail"].as_str().unwrap().contains("access denied"), "{row}");
}

#[test]
fn a_hang_on_a_lock_is_ended_and_its_tree_is_saved() {
    let world = World::new();
    let _holder = Spawned::start(world.program("flock").args(["feed.db", "sh", "-c", "touch held; sleep 600"]));
    wait_until("the lock to be held", || world.dir().join("held").exists());
    let run = world.start(&format!("feed {SHORT}"), "flock feed.db true");
    let past = world.await_end("feed", &run);
    assert_eq!(past["outcome"], "timed_out");
    assert!(waits_of(&past["processes"]).iter().any(|wait| wait.contains("feed.db, held by pid")), "{past}");
    let why = past["why"].as_str().unwrap();
    assert!(why.contains("feed.db") && why.contains("--tty"), "{why}");
}

#[test]
fn a_connection_that_stays_silent_is_named() {
    let world = World::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let read = format!("echo asking; exec bash -c 'read line </dev/tcp/127.0.0.1/{}'", address.port());
    let run = world.start(&format!("fetch {SHORT}"), &read);
    let past = world.await_end("fetch", &run);
    assert!(past["why"].as_str().unwrap().contains(&address.to_string()), "{past}");
}

#[test]
fn a_run_that_a_signal_has_stopped_says_so_and_recovers() {
    let world = World::new();
    world.start("paused --stall 500ms --auto-kill never", "echo $$ >pid; while :; do echo tick; sleep 0.05; done");
    let pid = wait_for("its pid", || world.read("pid").trim().parse().ok());
    signal(pid, "STOP");
    await_cause(&world, "paused", "stopped");
    assert!(waits_of(&world.json("show paused")["processes"]).contains(&"stopped by a signal"));
    signal(pid, "CONT");
    world.await_row("sessions", "paused", |row| row["state"] == "live");
}

#[test]
fn a_run_over_its_memory_cap_is_ended() {
    let world = World::new();
    let hold = "held=$(head -c 40000000 /dev/zero | tr '\\0' x); while :; do echo holding; sleep 0.1; done";
    world.start("roomy --max-memory 1GiB", hold);
    let run = world.start("tight --max-memory 20MiB", hold);
    let past = world.await_end("tight", &run);
    assert_eq!(past["outcome"], "timed_out");
    assert!(past["why"].as_str().unwrap().contains("max-memory"), "{past}");
    world.await_row("sessions", "roomy", |row| row["run"]["memory_bytes"].as_u64() > Some(38_000_000));
}

#[test]
fn a_new_engine_does_not_end_a_job_that_worked_while_none_ran() {
    let world = World::new();
    let script = "n=0; until test -e stop; do n=$((n + 1)); echo page $n; sleep 0.05; done >>job.log";
    let run = world.start(&format!("job {SHORT}"), script);
    world.crash_engine();
    wait_until("its limits to pass", || world.read("job.log").lines().count() > 40);
    outlast_the_limits(&world);
    world.write("stop", "");
    assert_eq!(world.await_end("job", &run)["outcome"], "succeeded");
}

#[test]
fn a_cost_cap_on_an_agent_that_reports_no_cost_is_warned_of() {
    let world = World::new();
    world.stand_in("codex", "true");
    let outcome = world.run("run job --max-cost 5 -- codex exec --json work");
    assert!(outcome.stderr.contains("reports no cost"), "{outcome:?}");
}
