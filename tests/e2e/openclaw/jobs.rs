//! Cron jobs: their failures, those that never fire, and pausing them.

use serde_json::json;

use super::folder::{Generation, MINUTE, Process, ago, write};
use super::gateway::{Flaw, Gateway};
use super::{BOTH, Case, row, says};

const SESSION: &str = "agent:main:cron:sync";

#[test]
fn failed_runs_share_their_jobs_row_and_a_cancelled_run_is_no_failure() {
    let case = Case::new(Generation::Sqlite);
    case.folder.set_gateway(Process::alive());
    case.folder.job("sync", json!({"name": "Feed sync"}));
    case.folder.fail_job("sync", "failed", "the feed is empty", 3 * MINUTE);
    case.folder.fail_job("sync", "failed", "the login has expired", 2 * MINUTE);
    case.folder.fail_job("sync", "cancelled", "enough", MINUTE);

    let snapshot = case.export();
    assert_eq!(snapshot["counts"]["cold"], 1);
    let session = row(&snapshot, "sessions", SESSION);
    assert!(session["title"] == "Feed sync" && session["last_run"]["outcome"] == "terminated", "{session}");
    let job = row(&snapshot, "reminders", "sync");
    assert!(job["failure_streak"] == 2 && job["last_error"] == "the login has expired", "{job}");
    says(&case.done(&["show", SESSION]), "the feed is empty");
}

#[test]
fn a_jobs_run_has_one_id_from_its_mark_to_its_end() {
    let case = Case::new(Generation::Json);
    let folder = &case.folder;
    folder.set_gateway(Process::alive());
    folder.job("sync", json!({}));
    folder.patch(SESSION, json!({"updatedAt": ago(MINUTE)}));
    let marked_at = ago(20);
    folder.patch_job_state("sync", json!({"runningAtMs": marked_at}));
    assert!(row(&case.export(), "sessions", SESSION)["run"].is_null());

    folder.start_job("sync", SESSION, 0);
    folder.patch_job_state("sync", json!({"runningAtMs": marked_at}));
    let id = row(&case.export(), "sessions", SESSION)["run"]["id"].clone();
    let end = "UPDATE task_runs SET status = 'succeeded' RETURNING started_at";
    let started_at: i64 = folder.shared().query_row(end, [], |row| row.get(0)).unwrap();
    folder.patch_job_state("sync", json!({"runningAtMs": null, "lastRunAtMs": started_at, "lastRunStatus": "ok"}));
    assert!(id.is_string() && row(&case.export(), "sessions", SESSION)["last_run"]["id"] == id);
}

#[test]
fn a_job_that_is_left_out_or_never_fires_is_a_warning_and_a_paused_one_is_not() {
    let case = Case::new(Generation::Sqlite);
    let folder = &case.folder;
    folder.job("keyed", json!({"id": null, "jobId": "keyed"}));
    folder.job("paused", json!({"enabled": false}));
    let snapshot = case.export();
    row(&snapshot, "reminders", "keyed");
    assert_eq!(row(&snapshot, "sources", "openclaw")["warnings"], json!([]));

    folder.job("odd", json!({"enabled": "yes"}));
    folder.job("miswritten", json!({"state": {"scheduleErrorCount": 1, "lastError": "no such zone"}}));
    folder.job("given-up", json!({"enabled": false, "state": {"autoDisabled": {"reason": "consecutive-failures"}}}));
    folder.job("unscheduled", json!({"schedule": {"kind": "cron"}}));
    write(&folder.root.join("cron/jobs.json"), json!({"jobs": [{"jobId": "keyed"}, {"jobId": "forgotten"}]}));
    let warnings = row(&case.export(), "sources", "openclaw")["warnings"].clone();
    assert_eq!(warnings.as_array().unwrap().len(), 5, "{warnings}");
    for part in ["(odd)", "no such zone", "given-up never fires", "unscheduled never fires", "1 job (forgotten)"] {
        says(&warnings, part);
    }
}

#[test]
fn a_job_that_waited_for_another_is_not_overdue_once_that_has_ended() {
    let case = Case::new(Generation::Json);
    case.folder.set_gateway(Process::alive());
    case.folder.job("later", json!({"state": {"nextRunAtMs": ago(5 * MINUTE)}}));
    case.folder.job("sync", json!({}));
    for (age, is_overdue) in [(3 * MINUTE, true), (0, false)] {
        case.folder.fail_job("sync", "cancelled", "enough", age);
        assert_eq!(row(&case.export(), "reminders", "later")["overdue"], is_overdue);
    }
}

#[test]
fn a_job_is_paused_and_resumed() {
    for generation in BOTH {
        let case = Case::new(generation);
        let _gateway = Gateway::start(&case.folder, Flaw::None);
        case.folder.job("sync", json!({"name": "Feed sync"}));
        for (verb, paused) in [("pause", true), ("resume", false)] {
            says(&case.done(&["remind", verb, "sync"]), &format!("{verb}d job Feed sync"));
            assert_eq!(row(&case.export(), "reminders", "sync")["paused"], paused);
        }
    }
}

#[test]
fn pausing_never_ends_a_healthy_run() {
    let case = Case::new(Generation::Sqlite);
    let gateway = Gateway::start(&case.folder, Flaw::None);
    case.folder.job("sync", json!({}));
    case.folder.start_job("sync", SESSION, 0);
    says(&case.refused(&["remind", "pause", "sync"]), "would end its run");
    assert!(gateway.requests().is_empty());
}

#[test]
fn without_task_calls_a_jobs_run_is_ended_through_its_own_session() {
    let case = Case::new(Generation::Sqlite);
    let gateway = Gateway::start(&case.folder, Flaw::HasNoTasks);
    case.folder.job("sync", json!({}));
    case.folder.start_job("sync", SESSION, 30 * MINUTE);
    says(&case.done(&["kill", SESSION]), "terminated run cron:sync:");
    assert_eq!(gateway.methods(), ["connect", "tasks.cancel", "sessions.abort"]);
}
