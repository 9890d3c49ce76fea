//! Hermes Agent, through the binary: a home that the test writes, and the real program.

#[allow(dead_code, reason = "the adapter's own tests use the rest")]
#[path = "../../src/sources/hermes/tests/fixture.rs"]
mod fixture;
mod model;
mod package;
mod real;

use serde_json::json;

use self::fixture::Install;
use crate::support::screen::Screen;
use crate::support::{World, is_alive, pid_of, server, wait_until};

#[test]
fn a_profile_is_found_and_its_hung_script_is_ended_from_the_console() {
    let world = World::new();
    let install = Install::new(&world.dir().join(".hermes/profiles/work"));
    world.write("state/config.toml", "[[source]]\nkind = 'hermes'\nname = 'hermes-work'\nstall = '1s'\n");
    install.script("disk", "e1", "disk.sh", "sleep 600\ntrue");
    let row = world.await_row("sessions", "cron:disk", |row| row["run"]["cause"] == "idle");
    assert_eq!((&row["source"], &row["title"]), (&json!("hermes-work"), &json!("Job disk")));
    assert_eq!(world.run("check").code, Some(2));

    let mut screen = Screen::open(&world.command(""), 160, 30);
    screen.shows("1 stuck").press("x").shows("Terminate the run of Job disk").press("y");
    wait_until("the script to end", || !is_alive(pid_of(&row["run"])));
    install.finish("e1", Some("Script exited with code -15"));
    screen.shows("was terminated");
    assert!(is_alive(install.pid()));
    assert_eq!(world.row("reminders", "disk")["failure_streak"], 0);
}

#[test]
fn with_no_api_a_job_is_paused_by_hermess_own_command() {
    let world = World::new();
    let install = Install::new(&world.dir().join(".hermes"));
    install.job("sync", json!({}));
    world.stand_in(
        "hermes",
        r#"echo "$@" > asked; sed -i 's/"enabled":true/"enabled":false/' "$HERMES_HOME/cron/jobs.json""#,
    );
    world.ok("remind pause sync");
    assert_eq!(world.read("asked"), "--profile default cron pause sync\n");
    assert_eq!(world.row("reminders", "sync")["paused"], true);
    world.stand_in("hermes", "exit 3");
    world.fails("remind resume sync", 1, "run it yourself");
    world.fails("remind fire sync", 1, "its API is off");
}

#[test]
fn the_key_of_the_api_is_never_shown() {
    let world = World::new();
    let install = Install::new(&world.dir().join(".hermes"));
    install.job("sync", json!({}));
    let api = install.serve();
    for command in ["remind pause sync", "export", "ls", "doctor"] {
        let outcome = format!("{:?}", world.run(&format!("--source hermes={} {command}", api.url())));
        assert!(!outcome.contains("a-key"), "{outcome}");
    }
    assert_eq!(world.row("reminders", "sync")["paused"], true);
}
