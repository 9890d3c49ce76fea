//! The console, through a pseudo-terminal: from a key's byte to the frame that answers it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::report::{Percent, fact, table, target};
use crate::rig::usage::{self, Meter};
use crate::rig::{Beats, Engine, Samples, open_console, scatter, session_name};
use crate::support::World;
use crate::support::screen::Screen;

const FRAME: Duration = Duration::from_millis(16);
const ROWS: u64 = 100_000;
const PRESSES: usize = 600;
/// Faster than a held key repeats.
const BETWEEN_KEYS: Duration = Duration::from_millis(7);
const IDLE: Duration = Duration::from_secs(10);

pub fn measure() {
    table("200 supervised runs");
    let engine = Engine::with_sleepers(200);
    let open = || open_console(&engine.world, "", "200 live");
    target("first frame, median", Samples::take(21, |_| open().1).median(), Duration::from_millis(100));
    let mut screen = open().0;
    target("a key, p99", moves(&mut screen, 200).percentile(99), FRAME);
    idle(&screen);
    drop((screen, engine));

    table("100,000 sessions, 1,000 of them beating");
    let engine = Engine::with_history(ROWS);
    let beats = Beats::start(&engine, 1000);
    let mut screen = open_console(&engine.world, "", "1000 live").0;
    browse(&mut screen);
    beats.stop();
    idle(&screen);
    fact("the console's memory (PSS)", usage::pss(&[screen.pid()]));
    drop((screen, engine));

    table("A snapshot of 100,000 runs, each of another age");
    let world = World::new();
    world.write("rows.json", snapshot());
    browse(&mut open_console(&world, "open rows.json", &format!("/{ROWS}")).0);
}

fn browse(screen: &mut Screen) {
    target("a key, p99", moves(screen, ROWS).percentile(99), FRAME);
    target("a sort, p99", sorts(screen).percentile(99), FRAME);
    target("a filter letter, p99", letters(screen).percentile(99), FRAME);
}

fn idle(screen: &Screen) {
    target("idle, share of a core", Meter::over(&[screen.pid()], IDLE).share, Percent(0.5));
}

fn answer(screen: &mut Screen, key: &str, shows: impl Fn(&str) -> bool) -> Duration {
    sleep(BETWEEN_KEYS);
    assert!(!shows(&screen.text()), "the answer to {key:?} is on screen before it is pressed");
    let began = Instant::now();
    screen.press(key).until(&format!("the answer to {key:?}"), shows);
    began.elapsed()
}

/// Down 150 rows and back, scrolling most of the way.
fn moves(screen: &mut Screen, rows: u64) -> Samples<Duration> {
    let there_and_back = (2..=151).map(|place| ("j", place)).chain((1..=150).rev().map(|place| ("k", place)));
    let press = |(key, place)| answer(screen, key, |text| text.contains(&format!(" {place}/{rows}")));
    there_and_back.cycle().take(PRESSES).map(press).collect()
}

/// Through every column, again and again.
fn sorts(screen: &mut Screen) -> Samples<Duration> {
    let sorted_by = |text: &str| Some(text.split_once('↓')?.0.rsplit(' ').next()?.to_owned());
    Samples::take(PRESSES, |_| {
        let before = sorted_by(&screen.text());
        answer(screen, "s", |text| sorted_by(text) != before)
    })
}

/// Types a name and rubs it out. Every row matches until the last letters.
fn letters(screen: &mut Screen) -> Samples<Duration> {
    const TYPED: &str = "main:job-9e3";
    screen.press("/m").shows("/m ");
    let forth = (2..=TYPED.len()).map(|length| (&TYPED[length - 1..length], length));
    let back = (1..TYPED.len()).rev().map(|length| ("\x7f", length));
    let press = |(key, length)| {
        let count = format!(" of {ROWS}");
        let filter = format!("/{} ", &TYPED[..length]);
        answer(screen, key, |text| text.lines().any(|line| line.contains(&filter) && line.contains(&count)))
    };
    forth.chain(back).cycle().take(PRESSES).map(press).collect()
}

/// The worst case for a sort: no two rows are alike in age, quiet time or note.
fn snapshot() -> String {
    let row = |number: u64| {
        let age = scatter(scatter(number)) / 100;
        let quiet = scatter(number * 7 + 1) / 10_000;
        let run = json!({"id": format!("r{number}"), "phase": "active", "age_ms": age, "quiet_ms": quiet, "note": format!("{age:x} of many steps")});
        json!({"source": "local", "name": session_name(number), "state": "live", "run": run})
    };
    let (sessions, sources): (Vec<_>, _) =
        ((0..ROWS).map(row).collect(), [json!({"name": "local", "kind": "local", "ok": true})]);
    json!({"schema": 1, "taken_at": "2026-01-01T00:00:00Z", "host": "bench", "sessions": sessions, "sources": sources})
        .to_string()
}
