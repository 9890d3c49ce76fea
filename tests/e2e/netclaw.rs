//! Netclaw, through the binary: a home that the test writes, and a mock daemon.

#[path = "../../src/sources/netclaw/tests/fixture.rs"]
mod fixture;

use self::fixture::Install;
use crate::support::screen::Screen;
use crate::support::{World, server};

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
