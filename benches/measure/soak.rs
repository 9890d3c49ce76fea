//! Twenty minutes of short runs under an open console. Memory must stop growing.

use std::time::{Duration, Instant};

use crate::rig::report::{Figure, Kib, fact, row, table, target};
use crate::rig::{Engine, SLEEPER, Samples, open_console, usage};

const MINUTES: u64 = 20;
const ROUNDS_A_MINUTE: u64 = 60;
/// What an allocator's own unevenness comes to.
const FLAT_WITHIN_PERCENT: u64 = 5;

#[derive(Clone, Copy)]
struct Reading {
    engine: Kib,
    console: Kib,
    descriptors: u64,
}

pub fn measure() {
    let engine = Engine::start();
    for number in 0..5 {
        engine.call(&format!("remind add tick-{number} --every 1s --lock shared-{} -- echo tick", number % 2));
    }
    let (mut screen, _) = open_console(&engine.world, "", "tick-4");
    row("\nMinute", ["engine", "console", "descriptors"]);
    let began = Instant::now();
    let mut readings = Vec::new();
    for number in 1..=MINUTES * ROUNDS_A_MINUTE {
        round(&engine, number);
        while began.elapsed() < Duration::from_secs(number * 60 / ROUNDS_A_MINUTE) {
            screen.shows("q quit");
        }
        let reading = Reading {
            engine: usage::anonymous(&[engine.pid()]),
            console: usage::anonymous(&[screen.pid()]),
            descriptors: usage::descriptors(engine.pid()),
        };
        if number % ROUNDS_A_MINUTE == 0 {
            let cells = [reading.engine.text(), reading.console.text(), reading.descriptors.text()];
            row(&format!("  {}", number / ROUNDS_A_MINUTE), cells);
        }
        readings.push(reading);
    }
    judge(&readings);
    let last = engine.world.start("last", "true");
    fact("runs", last.trim_start_matches('r').parse::<u64>().unwrap() - 1);
}

/// Runs that succeed, fail, time out and are killed, a message, and a session that comes and goes.
fn round(engine: &Engine, number: u64) {
    engine.call(&format!("run passing-{number} --wait -- seq 100"));
    engine.call(&format!("send passing-{number} hello"));
    engine.call(&format!("inbox passing-{number}"));
    engine.call(&format!("delete passing-{number}"));
    engine.call(&format!("run failing-{} -- false", number % 10));
    engine.call(&format!("run overdue-{} --timeout 200ms -- {SLEEPER}", number % 10));
    engine.call(&format!("run unwanted -- {SLEEPER}"));
    engine.call("kill unwanted");
}

/// The first quarter is left out, since caches fill in it.
fn judge(readings: &[Reading]) {
    let quarters: Vec<_> = readings.chunks(readings.len() / 4).collect();
    let early_and_late = |read: fn(&Reading) -> u64| {
        let [early, late] =
            [quarters[1], quarters[3]].map(|part| part.iter().map(read).collect::<Samples<_>>().median());
        (late, early + early * FLAT_WITHIN_PERCENT / 100)
    };
    table("The last five minutes, against minutes 6 to 10 plus 5%");
    let (late, most) = early_and_late(|reading| reading.engine.0);
    target("the engine's heap and stacks", Kib(late), Kib(most));
    let (late, most) = early_and_late(|reading| reading.console.0);
    target("the console's heap and stacks", Kib(late), Kib(most));
    let (late, most) = early_and_late(|reading| reading.descriptors);
    target("the engine's descriptors", late, most);
}
