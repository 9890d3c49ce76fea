//! The engine and its keepers: at rest, delivering messages, and under a stream of beats.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::rig::report::{Kib, Percent, fact, table, target};
use crate::rig::usage::{self, Meter};
use crate::rig::{Beats, Engine, Samples};

/// Threads that helped to start runs retire after ten seconds.
pub const SETTLING: Duration = Duration::from_secs(12);
const WINDOW: Duration = Duration::from_secs(20);

pub fn measure() {
    at_rest();
    messages();
    beats();
}

fn at_rest() {
    table("200 supervised runs, no deadline near");
    let engine = Engine::with_sleepers(200);
    sleep(SETTLING);
    let keepers = engine.keepers();
    assert_eq!(keepers.len(), 200);
    let of_keepers = Meter::start(&keepers);
    target("the engine's wake-ups in 20 s", Meter::over(&[engine.pid()], WINDOW).switches, 0);
    target("the keepers' wake-ups in 20 s", of_keepers.read().switches, 0);
    fact("a keeper's memory (PSS), mean", Kib(usage::pss(&keepers).0 / 200));
    fact("the engine's memory (PSS)", usage::pss(&[engine.pid()]));
}

fn messages() {
    table("From starting `send` to the watcher's line");
    let engine = Engine::start();
    engine.call("run lead --wait -- true");
    let mut watcher = engine.world.command("watch lead").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    engine.world.await_row("watchers", "lead", |row| row["state"] == "armed");
    let times = Samples::take(300, |number| {
        sleep(Duration::from_millis(10));
        let text = format!("message-{number}");
        let began = Instant::now();
        let mut sender = engine.world.command(&format!("send lead {text}")).stdout(Stdio::null()).spawn().unwrap();
        let line = lines.next().unwrap().unwrap();
        let took = began.elapsed();
        assert!(sender.wait().unwrap().success() && line.contains(&text), "{text} came out as {line:?}");
        took
    });
    target("median", times.median(), Duration::from_millis(10));
    fact("p99", times.percentile(99));
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
}

fn beats() {
    table("10,000 registered runs, each beating every 5 s");
    let engine = Engine::start();
    let beats = Beats::start(&engine, 10_000);
    target("the engine's share of a core", Meter::over(&[engine.pid()], WINDOW).share, Percent(25.0));
    fact("beats answered each second", beats.stop());
    fact("the engine's memory (PSS)", usage::pss(&[engine.pid()]));
}
