//! Cron jobs: their skips, failures and claims, and how one blocks the others.

use super::fixture::seconds;
use super::*;
use crate::model::{LockState, SlotResult};

#[test]
fn a_hung_job_is_blamed_for_its_skips_and_for_the_jobs_behind_it() {
    let mut rig = Rig::new();
    for (job, fields) in [("sync", json!({})), ("repo", json!({"workdir": "/srv"})), ("ping", json!({}))] {
        rig.install.job(job, fields);
        rig.install.fire(job, &format!("e-{job}"));
    }
    rig.install.begin("sync", "e-sync");
    ["sync", "sync", "ping"].into_iter().for_each(|job| rig.install.skip(job));
    let snapshot = rig.read_after(6);
    assert_eq!(stuck(&snapshot), ["cron:sync"]);
    assert_eq!(session(&snapshot, "cron:ping").why().as_deref(), Some("waiting for Job sync's run to end"));
    assert!(snapshot.reminders.iter().all(|row| row.blocked_by.as_deref() == Some("e-sync")), "{snapshot:#?}");
    assert_eq!(snapshot.reminders.iter().map(|row| row.skip_streak.unwrap()).collect::<Vec<_>>(), [2, 0, 1]);
    let slots: Vec<_> = reminder(&snapshot, "sync").recent.iter().map(|slot| (slot.result, slot.count)).collect();
    assert_eq!(slots, [(SlotResult::Running, 1), (SlotResult::Skipped, 2)]);
    assert_eq!((snapshot.locks[0].run.as_deref(), snapshot.locks[0].waiters), (Some("e-sync"), Some(2)));

    rig.install.finish("e-sync", Some("TimeoutError: idle for 600s"));
    rig.install.sql("UPDATE executions SET finished_at = ? WHERE id = 'e-sync'", [later(6).to_string()]);
    let snapshot = rig.read_after(6);
    assert!(stuck(&snapshot).is_empty(), "the next in the queue was given no time to start");
    assert_eq!(last_outcome(&snapshot, "cron:sync"), Some(Outcome::TimedOut));
    let sync = reminder(&snapshot, "sync");
    assert_eq!((sync.skip_streak, sync.skipped_duplicates, &sync.blocked_by), (Some(0), Some(2), &None));
}

#[test]
fn a_run_with_no_session_and_no_queue_is_stuck_by_itself() {
    let mut rig = Rig::new();
    for job in ["a", "b"] {
        rig.install.job(job, json!({}));
        rig.install.fire(job, job);
    }
    rig.install.begin("a", "a");
    let snapshot = rig.read_after(6);
    assert_eq!(stuck(&snapshot), ["cron:a", "cron:b"]);
    assert_eq!(reminder(&snapshot, "b").blocked_by.as_deref(), Some("b"));
}

#[test]
fn failed_runs_share_one_row_and_a_stopped_one_is_no_failure() {
    let mut rig = Rig::new();
    rig.install.job("export", json!({}));
    let script_error = "Script exited with code 1\nstderr:\nTraceback\nlogin expired\nstdout:\nstarting";
    let errors = [Some("old"), None, Some("HTTP 400"), Some(script_error), Some("Script exited with code -15")];
    for (number, error) in errors.into_iter().enumerate() {
        let id = format!("e{number}");
        rig.install.fire("export", &id);
        rig.install.begin("export", &id);
        rig.install.finish(&id, error);
    }
    let snapshot = rig.read();
    assert_eq!((snapshot.sessions.len(), snapshot.sessions[0].title.as_deref()), (1, Some("Job export")));
    assert_eq!(last_outcome(&snapshot, "cron:export"), Some(Outcome::Terminated));
    let export = reminder(&snapshot, "export");
    assert_eq!(export.failure_streak, Some(2));
    assert_eq!(export.last_error.as_deref(), Some("login expired (Script exited with code 1)"));
    assert_eq!(rig.source.detail("cron:export").unwrap().runs.len(), 5);
}

#[test]
fn the_skips_of_jobs_with_one_name_are_worked_out_from_their_schedules() {
    let mut rig = Rig::new();
    rig.install.job("a", json!({}));
    rig.install.job("b", json!({"name": "Job a"}));
    rig.install.fire("b", "e1");
    rig.install.skip("a");
    let snapshot = rig.read_after(4);
    let counts = ["a", "b"].map(|job| reminder(&snapshot, job)).map(|row| (row.skipped_duplicates, row.skips_derived));
    assert_eq!(counts, [(Some(0), false), (Some(3), true)]);
}

#[test]
fn a_job_is_overdue_only_after_two_ticks() {
    let mut rig = Rig::new();
    rig.install.job("due", json!({"next_run_at": later(0)}));
    rig.install.job("paused", json!({"next_run_at": later(0), "enabled": false}));
    assert!(!reminder(&rig.read_after(2), "due").overdue);
    let snapshot = rig.read_after(3);
    assert!(reminder(&snapshot, "due").overdue && !reminder(&snapshot, "paused").overdue);
}

#[test]
fn claims_are_locks_until_they_lapse() {
    let mut rig = Rig::new();
    let claim = |pid: u32| json!({"at": later(0), "by": format!("{}:{pid}", os::hostname())});
    rig.install.job("held", json!({"run_claim": claim(rig.install.pid())}));
    rig.install.job("left", json!({"fire_claim": claim(u32::MAX)}));
    rig.install.job("far", json!({"fire_claim": {"at": later(0), "by": format!("elsewhere:{}", u32::MAX)}}));
    rig.install.fire("held", "e1");
    rig.install.chat("ann", "hello");
    rig.install.sql("INSERT INTO compression_locks VALUES ('ann', 'x', ?1, ?1 + 300)", [seconds()]);
    let snapshot = rig.read();
    let locks: Vec<_> = snapshot.locks.iter().map(|lock| (&*lock.name, lock.state, lock.run.as_deref())).collect();
    let expected = [
        ("run-claim:held", LockState::Held, Some("e1")),
        ("fire-claim:left", LockState::Orphaned, None),
        ("fire-claim:far", LockState::Held, None),
        ("compression:ann", LockState::Held, Some(&*run(&snapshot, "chat:ann").id)),
    ];
    assert_eq!(locks, expected);
    assert_eq!(rig.read_after(6).locks.len(), 1);
}
