//! Locks, held by runs and by plain commands.

use serde_json::json;

use crate::support::{World, is_alive, signal, wait_until};

#[test]
fn sixteen_contenders_never_overlap_and_tokens_rise() {
    let world = World::new();
    let section =
        "lock db -- sh -c 'mkdir inside || exit 9; echo $UNSTUCK_LOCK_TOKEN >> tokens; sleep 0.02; rmdir inside'";
    for mut contender in (0..16).map(|_| world.spawn(section)).collect::<Vec<_>>() {
        assert_eq!(contender.wait(), Some(0), "{}", contender.stderr());
    }
    let tokens: Vec<u64> = world.read("tokens").lines().map(|token| token.parse().unwrap()).collect();
    assert!(tokens.len() == 16 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    assert_eq!(world.events("engine_started").len(), 1);
}

#[test]
fn the_holder_is_the_command_and_the_lock_ends_with_it() {
    let world = World::new();
    world.ok("restart");
    let holder = world.spawn("lock db -- sh -c 'echo $$; exec sleep 600'");
    let row = world.await_row("locks", "db", |row| row["state"] == "held");
    wait_until("its pid", || holder.stdout() == format!("{}\n", row["pid"]));
    world.fails("lock db --wait-for 0s -- true", 1, "is held by pid");
    world.fails("lock db --wait-for 200ms -- true", 1, "gave up waiting");
    signal(holder.pid(), "KILL");
    assert_eq!(world.run("lock db -- sh -c 'exit 7'").code, Some(7));
}

#[test]
fn a_stopped_holder_past_its_max_hold_is_ended_before_the_waiter_is_granted() {
    let world = World::new();
    world.ok("restart");
    let holder = world.spawn("lock db --max-hold 2s -- sh -c 'kill -STOP $$'");
    world.await_row("locks", "db", |row| row["state"] == "overdue");
    assert!(is_alive(holder.pid()), "with nobody waiting, an overdue holder is only flagged");
    let state = world.ok(&format!("lock db -- cut -d ' ' -f 3 /proc/{}/stat", holder.pid()));
    assert_eq!(state, "Z\n");
}

#[test]
fn a_holder_that_writes_on_past_its_max_hold_never_writes_after_the_next() {
    let world = World::new();
    world.write("state/config.toml", "[defaults]\nterm_grace = \"500ms\"\n");
    world.ok("restart");
    let appends = "echo $UNSTUCK_LOCK_TOKEN >> tokens; sleep 0.05";
    let _first = world.spawn(&format!("lock db --max-hold 1s -- sh -c 'trap \"\" TERM; while :; do {appends}; done'"));
    wait_until("its first write", || !world.read("tokens").is_empty());
    let _second = world.spawn(&format!("lock db -- sh -c 'while :; do {appends}; done'"));
    wait_until("the next holder's writes", || world.read("tokens").matches('2').count() >= 5);
    assert!(world.read("tokens").lines().is_sorted());
    assert_eq!(world.http("POST /v1/locks/release", "", r#"{"lock": "db", "token": 1}"#).0, 409);
    assert_eq!(world.row("locks", "db")["token"], 2);
}

#[test]
fn a_run_past_its_max_hold_is_stuck_and_gives_way_to_a_waiter() {
    let world = World::new();
    let hog = world.start("hog --lock db --max-hold 500ms", "while :; do echo busy $((i+=1)); sleep 0.1; done");
    world.await_row("sessions", "hog", |row| row["reason"] == "lock_overdue");
    world.ok("run waiter --lock db --wait -- true");
    world.assert_retired("hog", &hog, "timed_out");
}

#[test]
fn a_run_waits_with_none_of_its_locks_and_in_order() {
    let world = World::new();
    world.start("first --lock a", "sleep 600");
    assert!(world.ok("run second --lock a --lock b -- sh -c 'echo second >> order'").contains("waits for lock a, b"));
    let third = world.start("third --lock b", "echo third >> order");
    assert_eq!(world.row("locks", "b"), json!(null));
    assert_eq!(world.row("locks", "a")["waiters"], 1);
    world.ok("kill first");
    world.await_end("third", &third);
    assert_eq!(world.read("order"), "second\nthird\n");
}

#[test]
fn asking_again_returns_the_same_token() {
    let world = World::new();
    let twice = "sh -c 'echo $UNSTUCK_LOCK_TOKEN; unstuck lock db -- printenv UNSTUCK_LOCK_TOKEN; true'";
    assert_eq!(world.ok(&format!("run job --lock db --wait -- {twice}")), "1\n1\n");
    assert_eq!(world.ok(&format!("lock db -- {twice}")), "2\n2\n");
}

#[test]
fn a_wait_that_would_deadlock_is_refused() {
    let world = World::new();
    world.start("one --lock a", "while [ ! -e go ]; do sleep 0.05; done; unstuck lock b -- touch got-b");
    let two = world.start("two --lock b", "touch go; while [ ! -e ask ]; do sleep 0.05; done; unstuck lock a -- true");
    world.await_row("sessions", "one", |row| row["run"]["waiting_for"] == "lock b");
    world.write("ask", "");
    assert_eq!(world.await_end("two", &two)["exit_code"], 1);
    assert!(world.ok("logs two").contains("would deadlock"));
    wait_until("the other to go on", || world.dir().join("got-b").exists());
}

#[test]
fn unlock_refuses_a_live_holder_unless_told_how() {
    let world = World::new();
    let run = world.start("job --lock a --lock b", "sleep 600");
    world.fails("unlock a", 1, "is alive");
    world.fails("unlock a --force --token 99", 1, "new holder");

    world.ok("unlock a --revoke");
    assert!(!world.processes_of(&run).is_empty());
    assert_eq!(world.http("GET /v1/locks/check?lock=a&token=1", "", "").0, 409);
    let _next = world.spawn("lock a -- sleep 600");
    world.await_row("locks", "a", |row| row["token"] == 3);
    assert_eq!(world.http("POST /v1/locks/release", "", r#"{"lock": "a", "token": 1}"#).0, 409);

    world.ok("unlock b --force");
    world.assert_retired("job", &run, "terminated");
    assert_eq!(world.row("locks", "a")["token"], 3);
}

#[test]
fn an_engine_that_lock_starts_is_no_child_of_the_command() {
    let world = World::new();
    assert_eq!(world.ok("lock db -- sh -c 'exec cat /proc/$$/task/$$/children'"), "");
}

#[test]
fn stopping_a_holder_ends_what_it_left_in_the_background() {
    let world = World::new();
    world.ok("restart");
    let _holder = world.spawn("lock db -- sh -c '(setsid sleep 600 & echo $! > new; mv new stray); exec sleep 600'");
    let stray = crate::support::wait_for("its pid", || world.read("stray").trim().parse().ok());
    world.ok("unlock db --force");
    assert!(!is_alive(stray));
}

#[test]
fn a_holder_may_not_wait_for_a_run_that_needs_its_lock() {
    let world = World::new();
    let inner = "unstuck run inner --lock db --wait -- true";
    world.fails(&format!("lock db -- {inner}"), 1, "would deadlock");
    assert!(world.run(&format!("run outer --lock db --wait -- {inner}")).stdout.contains("would deadlock"));
}

#[test]
fn a_run_that_asked_for_a_lock_with_no_engine_is_not_ended_as_silent() {
    let world = World::new();
    world.start("holder --lock db", "sleep 600");
    world.start(
        "job --stall 3s --auto-kill 0s",
        "until [ -e go ]; do unstuck beat; sleep 0.1; done; unstuck lock db -- true",
    );
    world.ok("stop");
    world.write("go", "");
    let asked_at = world.row("sessions", "job")["run"]["age_ms"].as_u64().unwrap();
    world.await_row("sessions", "job", |row| row["run"]["age_ms"].as_u64() > Some(asked_at + 4000));
    world.ok("restart");
    assert_eq!(
        world.await_row("sessions", "job", |row| row["run"]["waiting_for"] == "lock db" || row["run"].is_null())["state"],
        "live"
    );
}

#[test]
fn stopping_a_wrapper_ends_its_worker_before_its_lock_is_free() {
    let world = World::new();
    let run = world.start("job --lock db", "sleep 600 & wait");
    wait_until("the worker", || world.processes_of(&run).len() >= 2);
    world.ok("unlock db --force");
    assert_eq!(world.processes_of(&run), [0; 0]);
    world.assert_retired("job", &run, "terminated");
}
