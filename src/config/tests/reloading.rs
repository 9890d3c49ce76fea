//! Tests that the config is reloaded however an editor or a deployment changes it.

use std::fs;
use std::time::Duration;

use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};

use super::{Scratch, names, reminder};
use crate::config::Config;
use crate::config::follow::follow_files;

fn follow(scratch: &Scratch) -> Receiver<Config> {
    follow_files(scratch.candidates(), scratch.home.clone(), super::KINDS)
}

/// Waits for the next published config, so that an unexpected intermediate one fails the test.
async fn next(config: &mut Receiver<Config>) -> Config {
    timeout(Duration::from_secs(60), config.changed()).await.unwrap().unwrap();
    config.borrow_and_update().clone()
}

#[tokio::test]
async fn writes_renames_and_breakage_are_followed() {
    let scratch = Scratch::new();
    let mut config = follow(&scratch);
    fs::write(scratch.file(), reminder("made")).unwrap();
    assert_eq!(names(&next(&mut config).await), ["made"]);
    for name in ["renamed", "renamed again"] {
        fs::write(scratch.file().with_extension("new"), reminder(name)).unwrap();
        fs::rename(scratch.file().with_extension("new"), scratch.file()).unwrap();
        assert_eq!(names(&next(&mut config).await), [name]);
    }
    fs::write(scratch.file(), "[broken").unwrap();
    let broken = next(&mut config).await;
    assert_eq!((names(&broken), broken.problems.len()), (vec!["renamed again"], 1));
    fs::remove_file(scratch.file()).unwrap();
    assert_eq!(next(&mut config).await, Config::default());
}

#[tokio::test]
async fn a_file_that_is_missing_or_empty_during_a_save_is_never_seen() {
    let scratch = Scratch::new();
    scratch.with(reminder("old"));
    let mut config = follow(&scratch);
    let seen = tokio::spawn(async move { next(&mut config).await });
    fs::remove_file(scratch.file()).unwrap();
    sleep(Duration::from_millis(300)).await;
    fs::write(scratch.file(), "").unwrap();
    sleep(Duration::from_millis(300)).await;
    fs::write(scratch.file(), reminder("new")).unwrap();
    assert_eq!(names(&seen.await.unwrap()), ["new"]);
}

#[tokio::test]
async fn a_folder_made_later_is_found() {
    let scratch = Scratch::new();
    let mut config = follow(&scratch);
    let file = &scratch.candidates()[1];
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    sleep(Duration::from_millis(300)).await;
    fs::write(file, reminder("late")).unwrap();
    assert_eq!(names(&next(&mut config).await), ["late"]);
}

#[cfg(unix)]
#[tokio::test]
async fn links_are_followed_to_their_target_and_through_a_swap() {
    use std::os::unix::fs::symlink;
    let scratch = Scratch::new();
    let root = scratch.folder.path();
    for release in ["one", "two"] {
        fs::create_dir(root.join(release)).unwrap();
        fs::write(root.join(release).join("box.toml"), reminder(release)).unwrap();
    }
    symlink("one", root.join("current")).unwrap();
    symlink("../current/box.toml", scratch.file()).unwrap();
    let mut config = follow(&scratch);

    fs::write(root.join("one/draft"), reminder("edited")).unwrap();
    fs::rename(root.join("one/draft"), root.join("one/box.toml")).unwrap();
    assert_eq!(names(&next(&mut config).await), ["edited"]);
    symlink("two", root.join("next")).unwrap();
    fs::rename(root.join("next"), root.join("current")).unwrap();
    assert_eq!(names(&next(&mut config).await), ["two"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn changes_to_other_files_in_the_home_are_ignored() {
    let scratch = Scratch::new();
    scratch.with(reminder("a"));
    let mut watch = crate::os::PathWatch::new(&scratch.candidates());
    fs::write(scratch.home.store(), "rows").unwrap();
    // Longer than the fallback's period, so this also shows that nothing polls.
    assert!(timeout(Duration::from_millis(2500), watch.changed()).await.is_err());
}
