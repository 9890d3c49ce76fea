//! Locks named `fleet:NAME`.

use serde_json::Value;

use super::rig::{Fleet, Route, until};
use crate::support::{SmallDisk, World, signal};

#[test]
fn without_a_fleet_nothing_of_it_is_made_local() {
    let world = World::new();
    world.fails("lock fleet:db -- true", 1, "has no [fleet]");
    world.fails("run job --lock fleet:db -- true", 1, "has no [fleet]");
    world.fails("remind add job --every 1m --lock fleet:db -- true", 1, "has no [fleet]");
    world.fails("remind add job --every 1m --fleet -- true", 1, "has no [fleet]");
    world.fails("run job --lock fleet:db --lock repo -- true", 2, "all fleet locks or all local");
    world.fails("run job --takeover 59s -- true", 2, "at least 1m");
    world.fails("remind add job --every 1m --fleet --overlap queue -- true", 2, "an overlap other than skip");
    world.fails("remind add job --every 1m --fleet --message hello", 2, "--message");
    world.fails("fleet ls", 2, "--url-file");
    let rows = world.snapshot();
    assert!(rows["sessions"][0].is_null() && rows["boxes"].is_null(), "{rows}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn waiters_on_any_box_are_served_in_order_with_rising_tokens_and_a_silent_one_is_passed_over() {
    let fleet = Fleet::new(Route::Direct);
    let boxes = ["ops-1", "ops-2", "ops-3"].map(|name| fleet.join(name, ""));
    let first = boxes[0].spawn("lock fleet:db -- sleep 600");
    fleet.await_row("locks", "fleet:db", |row| row["box"] == "ops-1");
    let log = fleet.laptop.dir().join("grants");
    let mut waiters = Vec::new();
    for (place, at) in [2, 1, 0, 1].into_iter().enumerate() {
        let script = format!("echo {place} $UNSTUCK_LOCK_TOKEN >>{}", log.display());
        waiters.push(boxes[at].spawn(&format!("lock fleet:db -- sh -c '{script}'")));
        fleet.await_row("locks", "fleet:db", |row| row["waiters"] == place + 1);
    }
    boxes[0].await_row("locks", "fleet:db", |row| row["waiters"] == 4);
    boxes[2].die();
    fleet.await_state("ops-3", "silent");
    signal(first.pid(), "KILL");
    waiters[1..].iter_mut().for_each(|waiter| assert_eq!(waiter.wait(), Some(0)));
    let grants = fleet.laptop.read("grants");
    let (places, tokens): (Vec<_>, Vec<_>) = grants.lines().filter_map(|line| line.split_once(' ')).unzip();
    assert!(places == ["1", "2", "3"] && tokens.is_sorted_by(|a, b| a < b), "{grants}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn whoever_holds_a_lock_may_try_a_fleet_lock_but_not_wait_for_it() {
    let fleet = Fleet::new(Route::Direct);
    let [one, other] = ["ops-1", "ops-2"].map(|name| fleet.join(name, ""));
    let said = one.ok("run job --lock fleet:a --lock fleet:b -- sleep 600");
    assert!(said.contains("no other takes over"), "{said}");
    fleet.await_row("locks", "fleet:b", Value::is_object);
    other.ok("lock repo -- unstuck lock fleet:c -- true");
    other.fails(
        "lock repo -- unstuck lock fleet:b -- true",
        1,
        "held by run r1 of job on box ops-1; whoever holds a lock",
    );
    one.ok("kill job");
    other.ok("lock fleet:b -- true");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_keeps_a_hold_and_a_stop_with_none_is_no_trouble() {
    let fleet = Fleet::new(Route::Direct);
    let one = fleet.join("ops-1", "");
    let run = one.start("job --lock fleet:db", "sleep 600");
    let token = fleet.await_row("locks", "fleet:db", Value::is_object)["token"].clone();
    until("the run to start", || one.is_running(&run));
    one.ok("restart");
    one.crash_engine();
    one.ok("start-engine");
    one.ok("lock fleet:other --wait-for 1m -- true");
    assert_eq!(fleet.await_row("locks", "fleet:db", Value::is_object)["token"], token);
    one.ok("kill job");
    one.ok("stop");
    fleet.await_state("ops-1", "left");
    assert_eq!(fleet.laptop.run("check").code, Some(0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_run_keeps_its_lock_although_its_box_has_lost_its_store() {
    let fleet = Fleet::new(Route::Direct);
    let one = fleet.join("ops-1", "");
    let run = one.start("job --lock fleet:db", "sleep 600");
    until("the run to start", || one.is_running(&run));
    let token = fleet.await_row("locks", "fleet:db", Value::is_object)["token"].clone();
    one.crash_engine();
    for file in std::fs::read_dir(&one.home)
        .unwrap()
        .flatten()
        .filter(|file| file.file_name().to_string_lossy().contains(".db"))
    {
        std::fs::write(file.path(), "damaged".repeat(1000)).unwrap();
    }
    one.ok("lock fleet:other --wait-for 1m -- true");
    assert_eq!(one.row("locks", "fleet:db"), Value::Null);
    assert_eq!(fleet.await_row("locks", "fleet:db", |_| true)["token"], token);
    one.ok("kill job");
    fleet.await_row("locks", "fleet:db", Value::is_null);
}

#[test]
#[ignore = "needs PostgreSQL and root"]
fn a_box_with_a_full_disk_keeps_only_what_is_still_in_use() {
    let fleet = Fleet::new(Route::Direct);
    let (full, other) = (fleet.prepare("ops-1", ""), fleet.join("ops-2", ""));
    let disk = SmallDisk::mount(&full, 16);
    other.start("first --lock fleet:wanted", "sleep 600");
    fleet.await_row("locks", "fleet:wanted", Value::is_object);
    let runs = ["ends", "stays"].map(|name| full.start(&format!("{name} --lock fleet:{name}"), "sleep 600"));
    until("the runs to start", || runs.iter().all(|run| full.is_running(run)));
    let waiter = full.start("waits --lock fleet:wanted", "sleep 600");
    fleet.await_row("locks", "fleet:wanted", |row| row["waiters"] == 1);

    disk.fill();
    until("the store to fail", || full.run("run filler -- true").code != Some(0));
    full.run("kill ends");
    other.ok("kill first");
    for name in ["ends", "wanted"] {
        other.ok(&format!("lock fleet:{name} --wait-for 1m -- true"));
    }
    other.fails("lock fleet:stays --wait-for 0s -- true", 1, "on box ops-1");

    disk.free();
    until("the waiter to start", || full.is_running(&waiter));
    assert_eq!(full.events("lock_revoked"), [] as [Value; 0]);
}
