//! What the measures share: an engine to load, instruments, and the table of results.

mod beats;
mod engine;
mod http;
pub mod report;
mod samples;
pub mod usage;

use std::process::Command;
use std::time::{Duration, Instant};

pub use beats::Beats;
pub use engine::Engine;
pub use http::Http;
pub use samples::Samples;

use crate::support::World;
use crate::support::screen::Screen;

/// Outlasts any measure, and ends by itself if the measure is interrupted.
pub const SLEEPER: &str = "sleep 1800";

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    let _result = work();
    began.elapsed()
}

/// Runs the command, which must succeed, and returns its output the moment that it exits.
#[track_caller]
pub fn output(mut command: Command) -> String {
    let done = command.output().unwrap_or_else(|cause| panic!("can't run {:?}: {cause}", command.get_program()));
    let [stdout, stderr] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap_or_default());
    assert!(done.status.success(), "{command:?} failed: {stdout}{stderr}");
    stdout
}

/// Opens a console of 160x45, and times it until `proof` shows that its rows are in.
pub fn open_console(world: &World, line: &str, proof: &str) -> (Screen, Duration) {
    let began = Instant::now();
    let mut screen = Screen::open(&world.command(line), 160, 45);
    screen.until(proof, |text| text.contains(proof) && text.contains("q quit"));
    (screen, began.elapsed())
}

/// Spreads consecutive numbers evenly and in no order, so that no sort gets its rows presorted.
pub fn scatter(number: u64) -> u64 {
    number.wrapping_mul(2_654_435_761) % (1 << 32)
}

pub fn session_name(number: u64) -> String {
    format!("agent:main:job-{:08x}", scatter(number))
}
