//! Tests against state folders captured from real gateways. They need `UNSTUCK_SAMPLES`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{own_process, source_at, write};
use crate::model::{LockState, Millis, Outcome, SessionRow, SessionState, Snapshot, Timestamp};
use crate::os;
use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::Job;
use crate::sources::support::files;
use crate::sources::{Source, testing};

const JSON: &str = "2026.6.11";
const SQLITE: &str = "2026.9.6";

/// Runs a check on a copy of each version's sample.
fn for_each_sample(check: impl Fn(&Path)) {
    let copy = testing::sample("openclaw");
    let samples = files::list(copy.path()).unwrap();
    assert!(samples.len() >= 2);
    samples.iter().for_each(|sample| check(sample));
}

fn captured_at(sample: &Path) -> Timestamp {
    Timestamp::from_unix_ms(files::json(&sample.join("captured-at-ms.txt"), 99).unwrap())
}

/// Rewrites every lock and pid file to name this process as the gateway, and backdates the other files.
fn impersonate_gateway(folder: &Path, root: &Path) {
    for path in files::list(folder).unwrap() {
        if path.is_dir() {
            impersonate_gateway(&path, root);
        } else if path.extension().is_some_and(|ending| ending == "lock") {
            let mut record = files::json::<Value>(&path, 9999).unwrap();
            let (pid, start) = own_process();
            let config = root.join("openclaw.json");
            let own =
                json!({"pid": pid, "starttime": start, "startTime": start, "stateDir": root, "configPath": config});
            record.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
            write(&path, record);
        } else {
            fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
    }
}

/// The sample as it was when captured, and as it would be 10 silent minutes later.
fn read_alive(version: &str) -> [Snapshot; 2] {
    let copy = testing::sample(&format!("openclaw/{version}"));
    let sample = copy.path();
    let root = copy.path().join("dot-openclaw");
    impersonate_gateway(sample, &root);
    if version == JSON {
        let temp = sample.join(format!("openclaw-{}", os::owner(&root).unwrap()));
        fs::rename(sample.join("tmpdir/openclaw-1000"), temp).unwrap();
    }
    [0, 600].map(|later| source_at(&root).read(captured_at(sample) + Millis::secs(later)))
}

fn named(snapshot: &Snapshot, state: SessionState) -> Vec<&str> {
    let rows = snapshot.sessions.iter().filter(|row| row.state == state);
    rows.map(|row| row.name.trim_start_matches("agent:main:")).collect()
}

fn row<'a>(snapshot: &'a Snapshot, part: &str) -> &'a SessionRow {
    snapshot.sessions.iter().find(|row| row.name.contains(part)).unwrap()
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn with_its_gateway_gone_no_sample_has_a_run() {
    for_each_sample(|sample| {
        let snapshot = testing::read_and_assert_unchanged(
            &mut source_at(&sample.join("dot-openclaw")),
            sample,
            captured_at(sample) + Millis::secs(3600),
        );
        let source = &snapshot.sources[0];
        assert!(source.ok && source.warnings.is_empty(), "{source:?}");
        assert_eq!((source.verified, source.running), (Some(true), Some(false)));
        assert!(snapshot.sessions.len() >= 15 && snapshot.sessions.iter().all(|row| row.run.is_none()));
        assert!(snapshot.locks.iter().all(|lock| lock.state == LockState::Orphaned));
        assert!(snapshot.reminders.len() >= 8 && snapshot.reminders.iter().all(|job| job.blocked_by.is_none()));
        assert!(!serde_json::to_string(&snapshot).unwrap().contains("REPLACE_ME"));
    });
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn the_json_sample_has_four_runs_with_a_lock_each() {
    let [then, later] = read_alive(JSON);
    let running = ["cron:daily report", "cron:daily-monitor", "hung", "tool"];
    assert_eq!(named(&then, SessionState::Live), running);
    assert_eq!(named(&later, SessionState::Stuck), running);
    let locks: Vec<_> =
        then.locks.iter().map(|lock| (&lock.name[5..9], &lock.session.as_ref().unwrap()[11..])).collect();
    assert_eq!(locks, [("c315", "hung"), ("a5a9", "tool"), ("ff96", running[0]), ("b208", running[1])]);
    assert!(then.locks.iter().all(|lock| lock.state == LockState::Held && lock.max_hold_ms == Some(Millis(300_000))));
    assert!(later.locks.iter().all(|lock| lock.state == LockState::Overdue));
    assert_eq!(row(&then, "cron:broken").last_run.as_ref().unwrap().outcome, Outcome::Failed);
    let monitor = then.reminders.iter().find(|job| job.name == "monitor").unwrap();
    assert_eq!(monitor.blocked_by.as_ref(), Some(&row(&then, "daily-monitor").run.as_ref().unwrap().id));
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn the_sqlite_sample_has_two_runs_and_one_stale_running_status() {
    let [then, later] = read_alive(SQLITE);
    assert_eq!(named(&then, SessionState::Live), ["cron:daily report", "in-flight"]);
    assert_eq!(named(&later, SessionState::Stuck), ["cron:daily report", "in-flight"]);
    assert_eq!(named(&then, SessionState::Archived), ["failed", "to-archive"]);
    assert!(then.sessions.iter().all(|row| !row.name.contains(":run:")));
    assert_eq!(row(&then, "support-1").state, SessionState::Cold);
    assert!(then.locks.is_empty());
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn keys_are_spelled_as_openclaws_own_functions_spell_them() {
    for_each_sample(|sample| {
        let vectors: Value = files::json(&sample.join("key-vectors.json"), 1 << 20).unwrap();
        let state = source_at(&sample.join("dot-openclaw")).observe().state;
        let job = |job: Value| serde_json::from_value::<Job>(job).unwrap();
        for vector in vectors["ids"].as_array().unwrap() {
            assert_eq!(job(json!({"id": vector["id"]})).session(&state.settings), vector["isolatedBase"]);
            if let Some(key) = vector["mainRun"].as_str() {
                let main = json!({"id": vector["id"], "sessionTarget": "main"});
                let at = Timestamp::from_unix_ms(17e11 as i64);
                assert_eq!(job(main).session_of_run(&state.settings, state.generation(), at), key);
            }
        }
        for vector in vectors["targets"].as_array().unwrap() {
            let targeted = job(json!({"id": "x", "sessionTarget": vector["sessionTarget"]}));
            assert_eq!(targeted.session(&state.settings), vector["base"]);
        }
        for vector in vectors["keys"].as_array().unwrap() {
            let key = vector["key"].as_str().unwrap().to_lowercase();
            let swept = keys::cleanup_job_segment(&key);
            assert_eq!(vector["reaperMatches"], swept.is_some(), "{key}");
            let segment = swept.filter(|(_, below)| !below || sample.ends_with(SQLITE)).map(|(job, _)| job);
            assert_eq!(vector["maintenanceSegment"].as_str(), segment, "{key}");
        }
        assert_eq!(job(json!({"id": "x", "agentId": "Ops Team"})).session(&state.settings), vectors["agent"][0]);
    });
}
