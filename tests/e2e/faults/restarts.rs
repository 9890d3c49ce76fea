//! An engine that crashes comes back, and one that is stopped does not.

use serde_json::Value;

use crate::alerts::{alerting, await_notice, notices};
use crate::support::{World, is_alive, signal, wait_for, wait_until};

/// Asks no engine, and starts none.
fn await_other_engine(world: &World, last: u32) -> u32 {
    let pid = wait_for("another engine", || {
        let record: Value = serde_json::from_str(&world.read("state/engine.json")).ok()?;
        u32::try_from(record["process"]["pid"].as_u64()?).ok().filter(|pid| *pid != last)
    });
    wait_until("it to answer", || world.row("sources", "local")["running"] == true);
    pid
}

#[test]
fn a_background_engine_that_is_killed_comes_back_and_says_so() {
    let world = alerting("");
    let run = world.start("job", "sleep 600");
    let mut engine = world.engine_pid();
    for _ in 0..4 {
        let restarter = world.running("restarter");
        signal(engine, "KILL");
        engine = await_other_engine(&world, engine);
        wait_until("its restarter to go", || !restarter.iter().any(|pid| is_alive(*pid)));
    }
    assert_eq!(world.events("engine_crashed").len(), 4);
    assert!(await_notice(&world, "engine_crashed", "opened")["message"].as_str().unwrap().contains("was killed"));
    let is_fourth = |notice: &Value| notice["message"].as_str().unwrap().contains("4 times in a row");
    wait_until("the last notice", || notices(&world, "engine_crashed").iter().any(is_fourth));
    assert!(notices(&world, "engine_crashed").len() <= 3);
    world.ok("kill job");
    world.assert_retired("job", &run, "terminated");
}

#[test]
fn a_restarter_that_is_killed_is_replaced() {
    let world = World::new();
    world.ok("restart");
    let (engine, first) = (world.engine_pid(), world.running("restarter")[0]);
    signal(first, "KILL");
    wait_until("another restarter", || world.running("restarter").iter().any(|pid| *pid != first));
    signal(engine, "KILL");
    await_other_engine(&world, engine);
}

#[test]
fn stop_stays_stopped_after_an_election_a_crash_or_a_signal() {
    for round in 0..9 {
        let world = World::new();
        let starters: Vec<_> = (0..4).map(|number| world.spawn(&format!("run job-{number} -- true"))).collect();
        assert!(starters.into_iter().all(|mut starter| starter.wait() == Some(0)));
        match round % 3 {
            0 => {}
            1 => signal(world.engine_pid(), "KILL"),
            _ => signal(world.engine_pid(), "TERM"),
        }
        if round % 3 != 2 {
            world.ok("stop");
        }
        wait_until("every process to be gone", || world.running("unstuck").is_empty());
        assert!(!world.home.join("engine.json").exists());
    }
}

#[test]
fn a_command_whose_engine_crashes_starts_another() {
    let world = World::new();
    world.start("holder --lock db", "until [ -e go ]; do sleep 0.05; done");
    let mut waiter = world.spawn("lock db -- sh -c 'echo got it; wait'");
    world.await_row("locks", "db", |row| row["waiters"] == 1);
    world.crash_engine();
    world.write("go", "");
    assert_eq!((waiter.wait(), waiter.stdout().as_str()), (Some(0), "got it\n"));
    assert_eq!(world.events("engine_crashed").len(), 1);
}

#[test]
fn the_flags_of_serve_outlast_a_restart_and_a_crash_but_not_a_stop() {
    let world = World::new();
    world.write("bus/keep", "");
    let served = world.spawn("serve --listen 127.0.0.1:0 --source agmsg=bus");
    wait_until("it to listen", || served.stderr().contains("listening on"));
    let has_flags = || {
        let sources = world.http("GET /v1/snapshot", "", "").1["sources"].to_string();
        (world.http("GET /v1/engine", "", "").1["listening"].is_string(), sources.contains("/bus"))
    };
    world.ok("restart");
    assert_eq!(has_flags(), (true, true));
    let engine = world.engine_pid();
    signal(engine, "KILL");
    await_other_engine(&world, engine);
    assert_eq!(has_flags(), (true, true));
    world.ok("stop");
    world.ok("restart");
    assert_eq!(has_flags(), (false, false));
}
