//! `kill -9` of the engine and of keepers, at random moments under load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::support::{World, signal, wait_until};

const ROUNDS: u32 = 200;
const SUBMITTERS: usize = 3;
/// Writes its id as it starts, leaves a descendant outside its group, and holds a lock in its turn.
const JOB: &str = "echo $UNSTUCK_RUN >> starts; (setsid sleep 600 &); sleep 0.05";

fn submit(world: &World, lane: usize, stop: &AtomicBool) -> Vec<String> {
    let mut acknowledged = Vec::new();
    for number in (0..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        // The descendant holds the lock for the whole grace, and the runs that want it take turns.
        let lock = if number % 8 == 0 { "--lock shared --term-grace 100ms" } else { "" };
        let outcome = world.run(&format!("--json run job-{lane}-{number} {lock} -- sh -c '{JOB}'"));
        if outcome.code == Some(0) {
            acknowledged
                .push(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["run"].as_str().unwrap().to_owned());
        }
    }
    acknowledged
}

/// This world's engines or keepers, by a word of their command line.
fn running(world: &World, word: &str) -> Vec<u32> {
    let home = world.home.to_str().unwrap();
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line.contains(home) && line.contains(word))
    })
    .collect()
}

#[test]
fn no_acknowledged_run_is_lost_none_runs_twice_and_no_process_leaks() {
    let world = World::new();
    world.remind("ticker --every 100ms", JOB);
    let stop = AtomicBool::new(false);
    let acknowledged: Vec<String> = std::thread::scope(|scope| {
        let lanes: Vec<_> = (0..SUBMITTERS)
            .map(|lane| (&world, &stop, lane))
            .map(|(world, stop, lane)| scope.spawn(move || submit(world, lane, stop)))
            .collect();
        for round in 0..ROUNDS {
            // The moment of a crash is the input here, so this pause waits for nothing.
            std::thread::sleep(Duration::from_millis(u64::from(getrandom::u32().unwrap() % 120)));
            let victims = if round % 4 == 3 { "unstuck-keeper" } else { "serve" };
            // Commands that are cut off wait for an engine and start none, so one is started for them.
            wait_until("something to kill", || {
                let victim = running(&world, victims).first().copied();
                victim.map(|pid| signal(pid, "KILL")).is_some()
            });
            world.run("remind resume ticker");
        }
        stop.store(true, Ordering::Relaxed);
        world.ok("restart");
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });

    world.ok("remind pause ticker");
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
        assert!(outcome == "lost" || (outcome == "succeeded" && starts.contains(run)), "{run}: {outcome}");
    }
    let lost = ends.values().filter(|outcome| *outcome == "lost").count();
    assert!(lost <= (ROUNDS / 4) as usize, "{lost} runs are lost, more than keepers were killed");
    let slots: Vec<_> = world.events("reminder_fired").iter().map(|fire| fire["slot"].to_string()).collect();
    assert_eq!(slots.iter().collect::<BTreeSet<_>>().len(), slots.len(), "a slot fired twice");
    assert_eq!(world.snapshot()["locks"], serde_json::json!([]));

    world.ok("stop");
    wait_until("every process to be gone", || world.processes().is_empty() && running(&world, "unstuck").is_empty());
    eprintln!("{} runs acknowledged, {lost} lost with their keepers", acknowledged.len());
}
