//! What each release stored must open whole. `tests/fixtures/record` adds a release; none is ever changed.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::screen::Screen;
use crate::support::{Outcome, World, parent_of, pid_of};

pub fn releases() -> Vec<PathBuf> {
    let all = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap();
    let releases: Vec<_> = all.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Every field that `old` has, `new` has too.
fn assert_keeps_fields(old: &Value, new: &Value, at: &str) {
    for (key, value) in old.as_object().into_iter().flatten() {
        let kept = new.get(key).unwrap_or_else(|| panic!("{at}.{key} is gone"));
        if !kept.is_null() {
            assert_keeps_fields(value, kept, &format!("{at}.{key}"));
        }
    }
    if let Some((old, new)) = old.get(0).zip(new.get(0)) {
        assert_keeps_fields(old, new, &format!("{at}[]"));
    }
}

#[test]
fn every_releases_home_config_and_keeper_files_open_whole() {
    for release in releases() {
        let world = World::new();
        assert_eq!(Outcome::of(world.program("cp").arg("-R").arg(release.join("home")).arg(&world.home)).code, Some(0));
        let saved: Value = serde_json::from_slice(&std::fs::read(release.join("snapshot.json")).unwrap()).unwrap();
        assert_keeps_fields(&saved, &world.snapshot(), "snapshot");

        let restart = world.run("restart");
        assert_eq!((restart.code, restart.stderr.as_str()), (Some(0), ""));
        world.await_row("sessions", "feed-sync", |row| row["last_run"]["outcome"] == "lost");
        world.await_row("sessions", "exits-unseen", |row| row["last_run"]["exit_code"] == 7);
        assert_eq!(world.ok("logs exits-unseen"), "late\n");
        assert_eq!(world.ok("logs 'Daily Report'"), "reported\n");

        let report = world.json("show 'Daily Report'");
        assert_eq!((&report["runs"][0]["exit_code"], &report["limits"]["stall"]), (&json!(3), &json!("7m")));
        assert_eq!(report["command"], json!(["sh", "-c", "echo reported; exit 3"]));
        assert_eq!(world.row("sessions", "日报")["state"], "archived");
        assert!(world.row("reminders", "feed-sync")["skipped_duplicates"].as_u64() >= Some(3));
        assert_eq!(world.row("reminders", "stand-up")["schedule"], "cron 30 9 * * 1-5 Europe/Berlin");
        assert_eq!(world.ok("inbox lead"), "a message that waits\n");
        assert!(world.ok("token list").contains("monitor") && !world.events("run_stuck").is_empty());
        assert_eq!(world.ok("lock feed.db -- printenv UNSTUCK_LOCK_TOKEN"), "2\n");
        if !release.ends_with("0.1.0") {
            let agent = world.json("show agent");
            assert!(agent["limits"]["max_cost"] == "$5.00" && agent["runs"][0]["agent"]["cost_usd"] == 0.25, "{agent}");
            assert!(world.read("state/alerts.json").contains("agent"));
        }
    }
}

#[test]
fn every_releases_snapshot_opens() {
    for release in releases() {
        let world = World::new();
        let mut screen = Screen::open(world.command("open").arg(release.join("snapshot.json")), 120, 30);
        screen.shows("1 stuck").shows("holding feed.db").shows("Daily Report");
    }
}

/// `UNSTUCK_OLD_BIN` names a folder with the two programs of an earlier release.
#[test]
#[ignore = "needs UNSTUCK_OLD_BIN"]
fn this_engine_takes_over_from_an_earlier_release_with_its_keepers() {
    let world = World::new();
    let program = Path::new(&std::env::var_os("UNSTUCK_OLD_BIN").unwrap()).join("unstuck");
    let old = |line: &str| {
        let outcome = Outcome::of(world.program(&program).args(shlex::split(line).unwrap()));
        assert_eq!(outcome.code, Some(0), "{line}: {outcome:?}");
    };
    old("run exits --lock db -- sh -c 'until [ -e go ]; do sleep 0.05; done; unstuck beat; echo late; exit 7'");
    old("run killed -- sh -c '(setsid sleep 600 &); sleep 600'");
    old("run hangs --stall 2s --auto-kill 1s -- sh -c 'until [ -e go ]; do date +%N; sleep 0.1; done; sleep 600'");
    world.ok("lock other -- unstuck run on-the-old-engine --wait -- true");
    let keeper = parent_of(pid_of(&world.row("sessions", "exits")["run"]));

    world.ok("restart");
    assert!(std::fs::read_link(format!("/proc/{keeper}/exe")).unwrap().starts_with(program.parent().unwrap()));
    assert_eq!(world.row("locks", "db")["run"], "r1");
    world.write("go", "");
    world.ok("kill killed");
    assert_eq!(
        (&world.await_end("exits", "r1")["exit_code"], world.ok("logs exits")),
        (&json!(7), "late\n".to_owned())
    );
    world.assert_retired("killed", "r2", "terminated");
    world.assert_retired("hangs", "r3", "timed_out");
    old("run by-the-old-command --wait -- true");
}
