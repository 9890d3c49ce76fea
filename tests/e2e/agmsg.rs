//! agmsg, through the binary: an install that the test writes, with real stand-in processes.

#[path = "../../src/sources/agmsg/tests/fixture.rs"]
mod fixture;

use self::fixture::Install;
use crate::support::World;
use crate::support::screen::Screen;

#[test]
fn the_console_finds_an_install_and_stops_only_the_duplicate_watcher() {
    let world = World::new();
    let mut install = Install::new(&world.dir().join(".agents/skills/agmsg"));
    let alice = install.agent("alice");
    let [extra, armed] = [(); 2].map(|()| install.watcher(alice, "alice"));
    let mut screen = Screen::open(&world.command(""), 160, 30);
    screen.shows("Watchers").press("4").shows("duplicate").press("/duplicate\r");
    screen.until("one row", |text| !text.contains("ops/robert"));
    screen.press("x").shows(&format!("Stop duplicate watcher {extra}")).press("y").shows("has exited");
    assert_eq!([extra, armed, alice].map(|pid| install.is_alive(pid)), [false, true, true]);
    assert_eq!(world.row("watchers", "ops/alice")["state"], "armed");
}

#[test]
fn a_role_lock_is_freed_only_once_its_owner_is_dead() {
    let world = World::new();
    let mut install = Install::new(&world.dir().join("elsewhere"));
    let carol = install.agent("carol");
    let source = format!("--source agmsg={}", install.home.display());
    world.fails(&format!("{source} unlock ops/carol --force"), 1, "is alive");
    assert!(install.is_alive(carol));

    install.kill(carol);
    let snapshot = world.json(&format!("{source} export"));
    assert_eq!(snapshot["locks"][0]["state"], "orphaned");
    let waiting = &snapshot["watchers"][0];
    assert!(waiting["session"] == "ops/carol" && waiting["state"] == "missing" && waiting["backlog"] == 1, "{waiting}");
    world.ok(&format!("{source} unlock ops/carol"));
    assert!(!install.home.join("run/actas.ops__carol.session").exists());
}
