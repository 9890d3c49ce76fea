//! What it costs to look at the processes of runs, and that nothing looks when nobody asks.

use std::thread::sleep;
use std::time::Duration;

use crate::engine::SETTLING;
use crate::rig::report::{Percent, table, target};
use crate::rig::usage::{self, Meter};
use crate::rig::{Engine, SLEEPER, open_console};

const RUNS: usize = 200;
const WINDOW: Duration = Duration::from_secs(20);
/// The engine samples less often when a round is slow, and the window must hold several rounds.
const CONSOLE_WINDOW: Duration = Duration::from_secs(60);

pub fn measure() {
    let engine = Engine::start();
    for number in 0..RUNS {
        engine.call(&format!("run job-{number} -- sh -c '{SLEEPER} | cat'"));
    }
    let keepers = engine.await_keepers(RUNS);
    table("200 runs of three processes; the engine and its keepers");
    target("wake-ups in 20 s, with nobody watching", wake_ups_at_rest(&engine, &keepers), 0);
    target("share of a core, with a console open", share_with_console(&engine, &keepers), Percent(2.0));
    target("wake-ups in 20 s, once the console has closed", wake_ups_at_rest(&engine, &keepers), 0);
}

fn wake_ups_at_rest(engine: &Engine, keepers: &[u32]) -> u64 {
    sleep(SETTLING);
    Meter::over(&[keepers, &[engine.pid()]].concat(), WINDOW).switches
}

fn share_with_console(engine: &Engine, keepers: &[u32]) -> Percent {
    let _console = open_console(&engine.world, "", "200 live");
    let reads_before = usage::reads(engine.pid());
    // The thread that samples may end between two rounds.
    let cpu_before = usage::cpu(engine.pid());
    let of_keepers = Meter::over(keepers, CONSOLE_WINDOW).cpu;
    let of_engine = usage::cpu(engine.pid()) - cpu_before;
    assert!(usage::reads(engine.pid()) - reads_before > 3 * RUNS as u64, "the engine did not sample the runs");
    Percent(100.0 * (of_engine + of_keepers).div_duration_f64(CONSOLE_WINDOW))
}
