//! `kill -9` of the engine and of keepers, at random moments under load. `UNSTUCK_CRASH_ROUNDS` sets how often.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Outcome, SmallDisk, Spawned, World, as_limited_user, signal, wait_until};

const SUBMITTERS: usize = 3;
/// Writes its id as it starts, leaves a descendant outside its group, and holds a lock in its turn.
const JOB: &str = "echo $UNSTUCK_RUN >> starts; (setsid sleep 600 &); sleep 0.05";

const MAX_PROCESSES: u32 = 300;

/// Makes the command that runs a shell script as the home's owner.
type Shell<'a> = &'a (dyn Fn(&str) -> Command + Sync);

fn submit(shell: Shell, lane: usize, stop: &AtomicBool) -> Vec<String> {
    let mut acknowledged = Vec::new();
    for number in (0..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        // The descendant holds the lock for the whole grace, and the runs that want it take turns.
        let lock = if number % 8 == 0 { "--lock shared --term-grace 100ms" } else { "" };
        let script = format!("exec unstuck --json run job-{lane}-{number} {lock} -- sh -c '{JOB}'");
        let outcome = Outcome::of(&mut shell(&script));
        assert!(!outcome.stderr.contains("panicked"), "{outcome:?}");
        if outcome.code == Some(0) {
            acknowledged
                .push(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["run"].as_str().unwrap().to_owned());
        }
    }
    acknowledged
}

/// The moment of a fault is the input here, so this waits for nothing.
fn pause(max_ms: u32) {
    std::thread::sleep(Duration::from_millis(u64::from(getrandom::u32().unwrap() % max_ms)));
}

fn rounds(default: u32) -> u32 {
    std::env::var("UNSTUCK_CRASH_ROUNDS").map_or(default, |rounds| rounds.parse().unwrap())
}

#[test]
fn no_acknowledged_run_is_lost_none_runs_twice_and_no_process_leaks() {
    let world = World::new();
    let shell = |script: &str| {
        let mut command = world.program("sh");
        command.args(["-c", script]);
        command
    };
    crash_under_load(&world, &shell, rounds(200), &["succeeded", "lost"], |_, kill| kill());
}

#[test]
#[ignore = "needs root and python3"]
fn the_same_holds_with_a_full_disk_and_no_process_to_spare() {
    let world = World::new();
    let disk = SmallDisk::mount(&world, 192);
    let shell = as_limited_user(&world, MAX_PROCESSES);
    // A command that can't fork fails, and one whose keeper can't record it is not started.
    crash_under_load(&world, &shell, rounds(60), &["succeeded", "lost", "failed"], |round, kill| match round % 10 {
        2 | 7 if round % 20 < 10 => {
            disk.fill();
            pause(300);
            kill();
            pause(300);
            disk.free();
        }
        2 | 7 => {
            let _ = std::fs::remove_file(world.dir().join("full"));
            let hog = Spawned::start(&mut shell("exec /usr/bin/python3 hog.py"));
            wait_until("the limit", || world.dir().join("full").exists());
            pause(300);
            kill();
            pause(300);
            drop(hog);
        }
        _ => kill(),
    });
}

/// `each_round` gets the round's number, and what kills its victim if there is one.
fn crash_under_load(world: &World, shell: Shell, rounds: u32, outcomes: &[&str], each_round: impl Fn(u32, &dyn Fn())) {
    let ok = |line: &str| wait_until(line, || Outcome::of(&mut shell(&format!("exec unstuck {line}"))).code == Some(0));
    world.write("state/config.toml", "[retention]\nruns_per_session = 1000000\nevents = 100000000\n");
    ok(&format!("remind add ticker --every 100ms -- sh -c '{JOB}'"));
    let stop = AtomicBool::new(false);
    let acknowledged: Vec<String> = std::thread::scope(|scope| {
        let stop = &stop;
        let lanes: Vec<_> = (0..SUBMITTERS).map(|lane| scope.spawn(move || submit(shell, lane, stop))).collect();
        let crashes = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for round in 0..rounds {
                pause(120);
                let victims = if round % 4 == 3 { "unstuck-keeper" } else { "serve" };
                wait_until("something to kill", || !world.running(victims).is_empty());
                each_round(round, &|| world.running(victims).into_iter().take(1).for_each(|pid| signal(pid, "KILL")));
                ok("remind resume ticker");
            }
        }));
        stop.store(true, Ordering::Relaxed);
        crashes.unwrap();
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });

    ok("remind pause ticker");
    wait_until("every run to end", || {
        world.snapshot()["sessions"].as_array().unwrap().iter().all(|row| row["run"].is_null())
    });
    let mut starts = BTreeSet::new();
    for run in world.read("starts").lines() {
        assert!(starts.insert(run.to_owned()), "{run} started twice");
    }
    let mut ends = BTreeMap::new();
    for event in world.events("run_ended") {
        let earlier = ends.insert(event["run"].as_str().unwrap().to_owned(), event["cause"].clone());
        assert_eq!(earlier, None, "{event}");
    }
    assert!(acknowledged.len() > 20, "the load was too light to show anything");
    for run in &acknowledged {
        let outcome = ends.get(run).unwrap_or_else(|| panic!("{run} was acknowledged and has no end"));
        assert!(outcomes.iter().any(|allowed| outcome == allowed), "{run}: {outcome}");
        assert!(outcome != "succeeded" || starts.contains(run), "{run} never started");
    }
    let lost = ends.values().filter(|outcome| *outcome == "lost").count();
    assert!(lost <= (rounds / 4) as usize, "{lost} runs are lost, more than keepers were killed");
    let slots: Vec<_> = world.events("reminder_fired").iter().map(|fire| fire["slot"].to_string()).collect();
    assert_eq!(slots.iter().collect::<BTreeSet<_>>().len(), slots.len(), "a slot fired twice");
    assert_eq!(world.snapshot()["locks"], serde_json::json!([]));

    assert!(world.events("store_restored").is_empty());
    assert!(!world.read("state/logs/crash.txt").contains("panicked"));
    world.ok("stop");
    wait_until("every process to be gone", || world.processes().is_empty() && world.running("unstuck").is_empty());
    eprintln!("{} runs acknowledged, {lost} lost with their keepers", acknowledged.len());
}
