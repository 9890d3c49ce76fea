//! What each release stored must open whole. `tests/fixtures/record` adds a release; none is ever changed.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::screen::Screen;
use crate::support::{Outcome, World};

fn releases() -> Vec<PathBuf> {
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
