//! DeepSeek Harness, through the binary: a home that the test writes, and a mock host.

#[path = "../../src/sources/dsh/tests/fixture.rs"]
mod fixture;
mod real;

use serde_json::Value;

use self::fixture::{ARMED, COLD, HUNG, Install};
use crate::support::screen::Screen;
use crate::support::{World, server};

/// The home, the flags that name it, and its host.
fn attach(world: &World) -> (Install, String, server::Server) {
    let install = Install::new(&world.dir().join("dsh"));
    let host = install.serve(None);
    let source = format!("--source dsh={} --source dsh={}", install.home.display(), host.url());
    (install, source, host)
}

fn session(world: &World, source: &str, name: &str) -> Value {
    let snapshot = world.json(&format!("{source} export"));
    snapshot["sessions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap().clone()
}

#[test]
fn looking_shows_both_reminder_faults_and_wakes_nothing() {
    let world = World::new();
    let (install, source, _host) = attach(&world);
    let listed = world.ok(&format!("{source} ls"));
    for (name, condition) in [(HUNG, "silent 30m"), (COLD, "cold and overdue"), (ARMED, "archived but still armed")] {
        assert!(listed.lines().any(|line| line.contains(name) && line.contains(condition)), "{listed}");
    }
    assert!(world.ok(&format!("{source} show {HUNG}")).contains("calls bash"));
    let calls = install.calls.lock().unwrap();
    assert!(
        calls.iter().all(|call| ["host.describe", "session.list", "events.mux"].contains(&call.as_str())),
        "{calls:?}"
    );
}

#[test]
fn x_y_ends_the_hung_turn() {
    let world = World::new();
    let (_, source, _host) = attach(&world);
    let mut screen = Screen::open(&world.command(&source), 160, 30);
    screen.shows("1 stuck").press("x").shows("Terminate the turn").press("y").shows("ended: terminated");
    assert_eq!(session(&world, &source, HUNG)["last_run"]["outcome"], "terminated");
}

#[test]
fn commands_wake_and_archive() {
    let world = World::new();
    let (_, source, _host) = attach(&world);
    assert!(world.ok(&format!("{source} retry {COLD}")).contains("1 overdue reminder fired"));
    world.ok(&format!("{source} archive {HUNG}"));
    assert_eq!(session(&world, &source, HUNG)["state"], "archived");
    world.fails(&format!("{source} unarchive {HUNG}"), 1, "can't unarchive");
}
