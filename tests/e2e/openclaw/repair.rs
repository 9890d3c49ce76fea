//! Unattended repair, and the pages that go with it.

use serde_json::json;

use super::folder::{Generation, Process};
use super::{Case, says};
use crate::alerts::{await_notice, notices, told};
use crate::support::{Screen, Spawned, is_alive, signal, wait_until};

/// Starts an engine beside a gateway that is wedged.
fn wedged(restart: &str) -> (Case, Spawned) {
    let case = Case::new(Generation::Sqlite);
    case.folder.job("sync", json!({"name": "Feed sync"}));
    let gateway = case.script_as_gateway("exec sleep 600");
    let source = format!("kind = 'openclaw'\npath = '~/claw'\nrestart = '{restart}'\nrestart_after = '1s'");
    let env = format!("env = {{ GATEWAY = {} }}", gateway.pid());
    case.world.write(
        ".config/unstuck/config.toml",
        format!("[alerts]\ncommand = 'cat >>notices'\n[[source]]\n{source}\n{env}"),
    );
    signal(gateway.pid(), "STOP");
    case.world.ok("restart");
    (case, gateway)
}

#[test]
fn a_wedged_gateway_comes_first_and_is_restarted_and_told_once() {
    let (case, mut gateway) = wedged("until test -e go; do sleep 0.1; done; kill -KILL $GATEWAY; echo >>restarts");
    let world = &case.world;
    says(&await_notice(world, "outage", "opened")["message"], "the gateway of openclaw is wedged");
    let check = world.run("check");
    assert!(check.code == Some(2) && check.stdout.starts_with("UNSTUCK CRITICAL - the gateway of"), "{check:?}");
    Screen::open(&world.command(""), 80, 24).shows("▲ the gateway of openclaw is wedged");

    world.write("go", "");
    gateway.wait();
    case.folder.set_gateway(Process::alive());
    says(&await_notice(world, "outage", "recovered")["message"], "is back; repaired by restart");
    wait_until("its result", || world.events("source_action").len() == 1);
    assert_eq!((world.read("restarts").lines().count(), world.read("notices").lines().count()), (1, 2));
    says(&world.ok("mute 'feed sync' 1h"), "muted sync for 1h");
}

#[test]
fn a_restart_that_fails_is_told_in_its_own_words_and_not_repeated_after_a_crash() {
    let (case, gateway) = wedged("echo >>restarts; echo no such unit >&2; exit 5");
    let world = &case.world;
    says(&await_notice(world, "repair_failed", "opened")["message"], "no such unit");
    world.crash_engine();
    world.ok("restart");
    // Long enough for the new engine to have read the source several times.
    world.start("clock", "sleep 600");
    world.await_row("sessions", "clock", |row| row["run"]["age_ms"].as_u64() > Some(8000));
    assert!(is_alive(gateway.pid()) && world.read("restarts").lines().count() == 1);
    assert_eq!((told(world, "outage").len(), notices(world, "repair_failed").len()), (1, 1));
}
