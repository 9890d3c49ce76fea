//! Netclaw, through the binary: a home that the test writes, and a mock daemon.

#[path = "../../src/sources/netclaw/tests/fixture.rs"]
mod fixture;

use std::net::TcpListener;

use serde_json::json;

use self::fixture::Install;
use crate::support::screen::Screen;
use crate::support::{Spawned, World, server, signal, wait_until};

/// The flags that name the source, and its daemon.
fn attach(install: &Install) -> (String, server::Server) {
    let daemon = install.serve(Some("a-secret"));
    (format!("--source netclaw={} --source netclaw={}/?token=a-secret", install.home.display(), daemon.url()), daemon)
}

#[test]
fn the_skips_and_the_run_behind_them_show_with_no_engine_and_no_token() {
    let world = World::new();
    let install = Install::stuck(&world.dir().join("netclaw"));
    let (source, _daemon) = attach(&install);
    let snapshot = world.json(&format!("{source} export"));
    let reminder = &snapshot["reminders"][0];
    let session = &snapshot["sessions"][0];
    assert!(reminder["skipped_duplicates"] == 3 && reminder["blocked_by"] == install.session(), "{reminder}");
    assert!(session["state"] == "stuck" && session["run"]["id"] == reminder["blocked_by"], "{session}");
    assert_eq!(world.run(&format!("{source} check")).code, Some(2));
    world.fails(&format!("{source} kill {}", install.session()), 1, "restart its daemon");
    for command in ["export", "export --format md", "ls", "doctor"] {
        let outcome = format!("{:?}", world.run(&format!("{source} {command}")));
        assert!(outcome.contains("netclaw") && !outcome.contains("a-secret"), "{outcome}");
    }
    assert!(!world.home.join("unstuck.sock").exists());
}

#[test]
fn the_archive_key_pauses_the_reminder_and_a_command_resumes_it() {
    let world = World::new();
    let (source, _daemon) = attach(&Install::stuck(&world.dir().join("netclaw")));
    let is_paused = || world.json(&format!("{source} export"))["reminders"][0]["paused"] == true;
    let mut screen = Screen::open(&world.command(&source), 160, 30);
    screen.shows("1 stuck").press("x").shows("no way to terminate");
    screen.press("a").shows("disable reminder sync instead").press("y").shows("reminder sync is disabled");
    assert!(is_paused());
    world.ok(&format!("{source} remind resume sync"));
    assert!(!is_paused());
    assert_eq!(world.events("source_action").len(), 2);
}

#[test]
fn an_action_leaves_one_event_whichever_way_it_came_and_a_refusal_leaves_none() {
    let world = World::new();
    let (source, _daemon) = attach(&Install::stuck(&world.dir().join("netclaw")));
    world.ok(&format!("{source} remind pause sync"));
    assert!(!world.home.join("unstuck.sock").exists(), "an engine was started");

    let engine = world.spawn(&format!("{source} serve"));
    wait_until("it to serve", || engine.stderr().contains("serving"));
    world.ok(&format!("{source} remind resume sync"));
    world.post("/v1/actions?source=netclaw", &json!({"action": "pause", "reminder": "sync"}));
    world.fails(&format!("{source} remind fire sync"), 1, "wait for its next slot");

    let events = world.events("source_action");
    let words = events.iter().map(|event| event["message"].as_str().unwrap());
    let disabled: Vec<_> =
        words.map(|message| message.starts_with("netclaw: ") && message.contains("disabled")).collect();
    assert_eq!(disabled, [true, false, true], "{events:?}");
    assert!(events[..2].iter().all(|event| event["actor"] == "ops"), "{events:?}");
    assert!(events.is_sorted_by(|earlier, later| earlier["seq"].as_u64() < later["seq"].as_u64()));
}

#[test]
fn a_home_whose_daemon_has_stopped_is_found_and_read() {
    let world = World::new();
    let install = Install::stuck(&world.dir().join(".netclaw"));
    std::fs::remove_file(install.home.join("netclaw.pid")).unwrap();
    assert_eq!(world.row("sources", "netclaw")["running"], false);
    assert_eq!(world.row("reminders", "sync")["skipped_duplicates"], 3);
    assert_eq!(world.row("sessions", &install.session())["last_run"]["outcome"], "lost");
    world.fails("remind pause sync", 1, "its daemon is not running");
}

#[test]
fn a_daemon_that_is_stopped_by_a_signal_is_wedged_and_one_that_is_killed_is_down() {
    let world = World::new();
    let install = Install::stuck(&world.dir().join(".netclaw"));
    let mut daemon = Spawned::start(world.program("sleep").arg("300"));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({"Daemon": {"Port": silent.local_addr().unwrap().port()}});
    install.append("config/netclaw.json", &config.to_string());
    world.write(".netclaw/netclaw.pid", format!("{}\n{}", daemon.pid(), install.now.to_rfc3339()));
    let assert_outage = |kind: &str, pid: u32| {
        let snapshot = world.json("export");
        let sources = snapshot["sources"].as_array().unwrap();
        let outage = &sources.iter().find(|row| row["name"] == "netclaw").unwrap()["outage"];
        assert!(outage["kind"] == kind && outage["pid"] == pid && snapshot["counts"]["stuck"] == 0, "{snapshot}");
    };
    signal(daemon.pid(), "STOP");
    assert_outage("wedged", daemon.pid());
    signal(daemon.pid(), "KILL");
    daemon.wait();
    assert_outage("down", daemon.pid());
}
