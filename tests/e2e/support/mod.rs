//! What every end-to-end test works with.

pub mod claude;
mod limited;
pub mod postgres;
mod processes;
mod retired;
pub mod screen;
#[path = "../../../src/sources/testing/server.rs"]
pub mod server;
mod world;

use std::time::{Duration, Instant};

pub use limited::{SmallDisk, as_limited_user};
pub use processes::{Spawned, is_alive, parent_of, pid_of, signal};
pub use screen::Screen;
pub use world::{Outcome, World};

pub const BINARY: &str = env!("CARGO_BIN_EXE_unstuck");
/// Far above anything that a test waits for, even on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Asks until there is an answer. `what` names it if none comes.
#[track_caller]
pub fn wait_for<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    let mut pause = Duration::from_millis(5);
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
