//! Finding homes, and reading ones that are damaged or of another release.

use std::fs;

use super::*;
use crate::sources::testing::{assert_survives_damage, sample};

fn furnished() -> Rig {
    let rig = Rig::new();
    rig.install.chat("ann", "hello");
    rig.install.call("ann", "terminal", json!({"command": "make"}));
    rig.install.job("sync", json!({}));
    rig.install.fire("sync", "e1");
    rig.install.begin("sync", "e1");
    rig.install.skip("sync");
    rig
}

#[test]
fn the_main_home_and_its_profiles_are_found() {
    let user = tempfile::tempdir().unwrap();
    let main = user.path().join(".hermes");
    let work = main.join("profiles/work");
    let found = |hermes_home: Option<&std::path::Path>| {
        let variables = [("HOME", Some(user.path())), ("HERMES_HOME", hermes_home)];
        discover(&|key| Some(variables.iter().find(|(name, _)| *name == key)?.1?.display().to_string()))
    };
    fs::create_dir_all(main.join("profiles/empty")).and_then(|()| fs::create_dir(&work)).unwrap();
    assert_eq!(found(None), []);
    fs::write(work.join("state.db"), "").unwrap();
    assert_eq!(found(None), [("hermes-work".to_owned(), work.clone())]);
    fs::write(main.join("gateway.pid"), "").unwrap();
    let both = [("hermes".to_owned(), main), ("hermes-work".to_owned(), work.clone())];
    assert_eq!([found(None), found(Some(&work))], [both.clone(), both]);
}

#[test]
fn a_bad_file_is_named_and_the_rest_still_shows() {
    let mut rig = furnished();
    assert_eq!(rig.read().sources[0].warnings, [""; 0]);
    for file in ["state.db", "cron/executions.db", "cron/jobs.json", "gateway.pid", "gateway_state.json"] {
        let path = rig.install.home.join(file);
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[..whole.len() / 3]).unwrap();
        let snapshot = rig.read();
        assert_contains(&snapshot.sources[0].warnings, file);
        assert!(!snapshot.sessions.is_empty() && snapshot.sources[0].outage.is_none(), "{file}");
        if file == "state.db" {
            assert!(stuck(&rig.read_after(60)).is_empty(), "a run was blamed for progress that can't be read");
        }
        fs::write(&path, whole).unwrap();
    }
    fs::File::options().write(true).open(rig.install.home.join("cron/jobs.json")).unwrap().set_len(1 << 30).unwrap();
    assert_contains(&rig.source.read(os::wall()).sources[0].warnings, "the limit is");
}

#[test]
fn only_the_end_of_a_huge_log_is_read() {
    let mut rig = furnished();
    fs::File::options().write(true).open(rig.install.home.join("logs/agent.log")).unwrap().set_len(1 << 34).unwrap();
    rig.install.log("the end of a line");
    rig.install.skip("sync");
    assert_eq!(reminder(&rig.source.read(os::wall()), "sync").skip_streak, Some(1));
}

#[test]
fn a_newer_format_and_jobs_that_will_not_run_are_warnings() {
    let mut rig = furnished();
    rig.install.sql("UPDATE schema_version SET version = 33", ());
    rig.install.job("odd", json!({"enabled": "yes"}));
    rig.install.job("sync", json!({}));
    rig.install.job("never", json!({"next_run_at": null, "schedule": {"kind": "cron", "expr": "0 0 30 2 *"}}));
    rig.install.job("done", json!({"next_run_at": null, "enabled": false, "state": "completed"}));
    rig.install.report(json!({"platforms": {"irc": {"state": "fatal", "error_message": "bad password"}}}));
    let snapshot = rig.read();
    let source = &snapshot.sources[0];
    assert_eq!((source.verified, source.warnings.len(), snapshot.reminders.len()), (Some(false), 5, 3));
    for part in ["schema 33", "is left out: its shape", "has its id", "can never fire", "bad password"] {
        assert_contains(&source.warnings, part);
    }
}

#[test]
fn any_damage_leaves_a_source_row() {
    assert_survives_damage("hermes", &furnished().install.home);
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn recorded_home_shows_its_jobs_and_its_dead_gateway() {
    let sample = sample("hermes/0.19.0");
    let now = fs::read_to_string(sample.path().join("captured-at-ms.txt")).unwrap().trim().parse().unwrap();
    let home = sample.path().join("dot-hermes");
    let mut source = open(spec("hermes", &home, None));
    assert!(source.read(Timestamp::from_unix_ms(now)).sources[0].outage.is_some());
    // With its lock held it passes for a gateway in a container.
    let lock = fs::File::open(home.join("gateway.lock")).unwrap();
    lock.lock().unwrap();
    let snapshot = read_and_assert_unchanged(source.as_mut(), &home, Timestamp::from_unix_ms(now));
    assert_eq!((snapshot.sources[0].verified, snapshot.sources[0].warnings.len()), (Some(true), 0));
    let job = |title: &str| snapshot.reminders.iter().find(|row| row.title.as_deref() == Some(title)).unwrap();
    assert_eq!(["Feed sync", "Disk script", "Repo check"].map(|title| job(title).skip_streak.unwrap()), [3, 3, 1]);
    assert_eq!(job("Health ping").blocked_by, job("Feed sync").blocked_by);
    assert_contains(&job("Broken export").last_error, "mock refusal");
}
