//! Limits on processes, descriptors and memory, and whose limits a run gets.

use std::os::unix::net::UnixStream;

use crate::support::{Outcome, Spawned, World, as_limited_user, wait_until};

#[test]
#[ignore = "needs root and python3"]
fn a_run_that_uses_up_the_process_limit_is_still_shown_and_ended() {
    let world = World::new();
    let as_user = as_limited_user(&world, 40);
    let start =
        "unstuck remind add tick --every 500ms -- true && unstuck run hog --timeout 5s -- /usr/bin/python3 hog.py";
    assert_eq!(Outcome::of(&mut as_user(start)).code, Some(0));
    let engine = world.engine_pid();
    wait_until("the limit", || world.dir().join("full").exists());
    world.await_row("reminders", "tick", |row| row["failure_streak"].as_u64() > Some(0));
    world.await_row("sessions", "hog", |row| row["last_run"]["outcome"] == "timed_out");
    world.await_row("reminders", "tick", |row| row["failure_streak"] == 0);
    assert_eq!((world.engine_pid(), world.read("state/logs/stderr.txt").as_str()), (engine, ""));
}

#[test]
fn with_no_descriptor_left_a_timeout_still_ends_its_run() {
    let world = World::new();
    let engine = Spawned::start(world.program("sh").args(["-c", "ulimit -n 64 && exec unstuck serve"]));
    wait_until("it to serve", || engine.stderr().contains("serving"));
    let run = world.start("job --timeout 3s", "sleep 600");
    let idle: Vec<_> = (0..100).map(|_| UnixStream::connect(world.home.join("unstuck.sock")).unwrap()).collect();
    wait_until("the run to end", || world.processes_of(&run).is_empty());
    drop(idle);
    world.assert_retired("job", &run, "timed_out");
    assert_eq!(world.engine_pid(), engine.pid());
}

#[test]
fn a_run_gets_its_callers_umask_niceness_and_limits() {
    let world = World::new();
    let shell = |script: &str| Outcome::of(world.program("sh").args(["-c", script]));
    let show = "sh -c 'echo $(umask) $(nice) $(ulimit -S -t) $(ulimit -S -n)'";
    shell("umask 000; ulimit -S -t 600; ulimit -S -n 300; unstuck restart");
    for caller in ["", "umask 077; ulimit -t 50; ulimit -S -n 200; nice -n 3"] {
        let wanted = shell(&format!("{caller} {show}")).stdout;
        assert_eq!(shell(&format!("{caller} unstuck run job --wait -- {show}")).stdout, wanted);
        assert_eq!(world.ok("run job --wait"), wanted);
    }
}

#[test]
#[ignore = "needs root"]
fn a_caller_is_told_what_the_engine_can_not_give_its_run() {
    let world = World::new();
    let as_user = as_limited_user(&world, 1000);
    Outcome::of(&mut as_user("ulimit -t 600; nice -n 1 unstuck restart"));
    let outcome = Outcome::of(&mut as_user("unstuck run job --wait -- sh -c 'ulimit -t'"));
    assert!(outcome.stdout == "600\n" && outcome.stderr.contains("cpu limit, which only root"), "{outcome:?}");
}

#[test]
fn the_limits_of_whoever_started_the_engine_bind_no_keeper_and_no_declared_job() {
    let world = World::new();
    world.write("state/config.toml", "[[session]]\nname = 'declared'\ncommand = 'umask; ulimit -f'");
    Outcome::of(world.program("sh").args(["-c", "umask 000; ulimit -S -f 2048; unstuck restart"]));
    assert_eq!(world.ok("run declared --wait"), "0022\nunlimited\n");
    assert_eq!(world.ok("run chatty --wait -- seq 400000").lines().count(), 400_000);
}
