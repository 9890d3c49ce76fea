//! Fuzzes the files in a home other than the store. A crash, a full disk or a manual edit can damage them.

use std::path::Path;

use tempfile::TempDir;

use super::{damage, for_any, is_sanitized, mutations_of};
use crate::config;
use crate::daemon::alerts;
use crate::daemon::api::Tokens;
use crate::model::RunId;
use crate::os::Home;
use crate::supervisor::keeper::Folder;
use crate::supervisor::runner;

fn scratch() -> (TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::locate(Some(folder.path())).unwrap();
    (folder, home)
}

/// Calls `read` with each of many damaged copies of one file of a release's home.
fn with_damaged(name: &str, read: impl Fn(&Home)) {
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0/home");
    let (_folder, home) = scratch();
    let file = home.path().join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    mutations_of(&[&std::fs::read_to_string(release.join(name)).unwrap()], |bytes| {
        std::fs::write(&file, bytes).unwrap();
        read(&home);
    });
}

#[test]
fn a_keepers_damaged_records_are_no_error() {
    let folder = |home: &Home| Folder(home.runs().join("r3"));
    with_damaged("runs/r3/keeper.jsonl", |home| assert!(folder(home).record().is_ok()));
    with_damaged("runs/r3/exit.json", |home| assert!(folder(home).ending().is_ok()));
}

#[test]
fn a_damaged_token_is_listed_under_its_own_name_or_as_an_error() {
    with_damaged("tokens/monitor.json", |home| {
        let listed = Tokens::of(home).list().unwrap();
        assert!(listed.len() == 1 && listed.iter().flatten().all(|bearer| bearer.name == "monitor"));
    });
}

#[test]
fn a_damaged_alert_state_file_causes_no_panic() {
    with_damaged("alerts.json", |home| drop(alerts::delivery_problems(home)));
}

#[test]
fn a_broken_config_is_reported_whatever_its_last_good_copy_holds() {
    with_damaged("config.last-good.json", |home| {
        std::fs::write(home.path().join("config.toml"), "[broken").unwrap();
        assert!(!config::load(home, &[]).problems.is_empty());
    });
}

#[test]
fn any_segments_of_a_log_can_be_read_to_their_end() {
    let output = "\x1b[31mError\x1b[0m\r\n日报 5%\r50%\n{\"type\":\"thread.started\",\"thread_id\":\"t\"}\n";
    let run: RunId = "r1".parse().unwrap();
    // They may overlap, or leave gaps of any size.
    let segments = proptest::collection::vec((0..100_u64, proptest::sample::select(&[0, 20, 50][..]), damage()), 1..=3);
    for_any(1, (segments, 0..200_u64), |(segments, mut offset)| {
        let (_folder, home) = scratch();
        std::fs::create_dir_all(home.run(run)).unwrap();
        for (start, shift, damage) in segments {
            let start = start << shift;
            let name = if start < 30 { "output.log".to_owned() } else { format!("output.{start}.log") };
            std::fs::write(home.run(run).join(name), damage.apply(output.as_bytes())).unwrap();
        }
        assert!(runner::tail(&home, run, 5).iter().all(|line| is_sanitized(line)));
        let ends = (0..10).any(|_| {
            let next = runner::read_log(&home, run, offset, false).unwrap().next;
            std::mem::replace(&mut offset, next) == next
        });
        assert!(ends);
    });
}
