//! A kill that does not work: the run's process belongs to a user whom the engine may not signal.

use serde_json::json;

use crate::support::{BINARY, Spawned, World, pid_of, signal, wait_until};

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups sleep 600";

/// An engine that is root but for the right to signal other users.
fn powerless_engine(world: &World) -> Spawned {
    let tried = world.program("sh").args(["-c", &AS_NOBODY.replace("sleep 600", "true")]).output().unwrap();
    assert!(tried.status.success(), "running a process as another user needs root and setpriv");
    let engine = Spawned::start(world.program("setpriv").args(["--bounding-set", "-kill", BINARY, "serve"]));
    wait_until("it to serve", || engine.stderr().contains("serving"));
    engine
}

fn await_other_user(pid: u32) {
    wait_until("it to change user", || {
        std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("Uid:\t65534")
    });
}

#[test]
#[ignore = "needs root"]
fn a_failed_kill_is_reported_and_keeps_locks_and_guard_until_the_process_is_gone() {
    let world = World::new();
    world.write(".config/unstuck/config.toml", "[alerts]\ncommand = \"cat >>notices\"\n");
    let _engine = powerless_engine(&world);
    world.remind("job --every 300ms --lock db --term-grace 100ms", &format!("exec {AS_NOBODY}"));
    let pid = pid_of(&world.await_row("sessions", "job", |row| row["run"]["pid"].is_u64())["run"]);
    await_other_user(pid);

    world.fails("kill job", 1, &format!("still there (pid {pid})"));
    assert_eq!(world.row("sessions", "job")["reason"], "unkillable");
    assert_eq!(
        (&world.row("locks", "db")["run"], &world.row("reminders", "job")["blocked_by"]),
        (&json!("r1"), &json!("r1"))
    );
    assert_eq!(world.events("kill_failed").len(), 1);
    wait_until("an alert", || world.read("notices").contains("unkillable"));

    let archive = world.run("archive job");
    assert!(archive.code == Some(0) && archive.stderr.contains("stays archived"), "{archive:?}");
    assert_eq!(world.row("sessions", "job")["state"], "archived");
    world.fails("delete job", 1, "has a run");
    signal(pid, "KILL");
    world.assert_retired("job", "r1", "terminated");
}

#[test]
#[ignore = "needs root"]
fn a_holder_that_may_not_be_signalled_is_not_taken_for_dead() {
    let world = World::new();
    let _engine = powerless_engine(&world);
    let holder = Spawned::start(world.program("sh").args(["-c", &format!("exec {AS_NOBODY}")]));
    await_other_user(holder.pid());
    world.post("/v1/locks/acquire", &json!({ "lock": "db", "pid": holder.pid(), "max_hold": "1ms" }));
    world.fails("lock db --wait-for 1s -- true", 1, "is held by pid");
    drop(holder);
    world.ok("lock db -- true");
}
