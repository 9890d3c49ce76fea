//! Actions, over a mock gateway.

use serde_json::json;

use super::folder::{Generation, MINUTE, Process, write};
use super::gateway::{Flaw, Gateway};
use super::{BOTH, Case, row, says};

const HUNG: &str = "agent:main:hung";
const LOCK: &str = "main/hung.jsonl.lock";
const JOB: &str = "agent:main:cron:daily report";

/// A hung chat run, with its lock where there are locks, beside a healthy one.
fn hung(generation: Generation, flaw: Flaw) -> (Case, Gateway) {
    let case = Case::new(generation);
    let gateway = Gateway::start(&case.folder, flaw);
    case.folder.session(HUNG, "running", 20 * MINUTE);
    case.folder.session("agent:main:busy", "running", 0);
    if generation == Generation::Json {
        case.folder.lock("hung", Process::alive(), 20 * MINUTE, 17 * MINUTE);
    }
    (case, gateway)
}

fn has_lock(case: &Case) -> bool {
    case.folder.lock_path("hung").exists()
}

#[test]
fn kill_ends_that_run_and_no_other() {
    for generation in BOTH {
        let (case, gateway) = hung(generation, Flaw::None);
        says(&case.refused(&["kill", HUNG, "--run", "hung:1"]), "was replaced");
        says(&case.done(&["kill", HUNG]), "terminated run hung:");
        says(&case.refused(&["kill", HUNG]), "has no run");
        assert_eq!(gateway.methods(), ["connect", "sessions.abort"]);
        let snapshot = case.export();
        assert_eq!(row(&snapshot, "sessions", HUNG)["last_run"]["outcome"], "terminated");
        assert!(snapshot["counts"]["live"] == 1 && !has_lock(&case));
    }
}

#[test]
fn two_keys_in_the_console_end_the_stuck_run() {
    let (case, _gateway) = hung(Generation::Json, Flaw::None);
    let mut screen = crate::support::screen::Screen::open(&case.command(), 160, 30);
    screen.shows("1 stuck").shows("20m/17m").press("x").shows(LOCK).press("y").shows("terminated run");
    assert_eq!(case.folder.entry(HUNG)["status"], "killed");
    assert_eq!(case.folder.entry("agent:main:busy")["status"], "running");
}

#[test]
fn kill_reports_what_it_then_saw() {
    let (case, _gateway) = hung(Generation::Json, Flaw::CannotAbort);
    says(&case.refused(&["kill", HUNG]), "was not stopped");
    let (case, _gateway) = hung(Generation::Json, Flaw::LeaksLocks);
    says(&case.done(&["kill", HUNG]), "is still there; unlock it");
    let (case, _gateway) = hung(Generation::Json, Flaw::RejectsToken);
    says(&case.refused(&["kill", HUNG]), "unauthorized");
}

#[test]
fn the_port_of_a_dead_gateway_is_not_contacted() {
    let (case, gateway) = hung(Generation::Sqlite, Flaw::None);
    case.folder.set_gateway(Process::replaced());
    says(&case.refused(&["archive", HUNG]), "gateway is not running");
    assert!(gateway.requests().is_empty());
}

#[test]
fn retry_cancels_a_stuck_cron_run_and_runs_the_job_again() {
    for generation in BOTH {
        let (case, gateway) = hung(generation, Flaw::None);
        case.folder.job("Daily Report", json!({}));
        case.folder.start_job("Daily Report", JOB, 30 * MINUTE);
        says(&case.done(&["retry", JOB]), "job Daily Report is running");
        says(&case.refused(&["retry", JOB]), "is live");
        says(&case.refused(&["retry", HUNG]), "send the message again");
        says(&case.done(&["kill", JOB]), "terminated run cron:Daily Report:");
        assert_eq!(gateway.methods(), ["connect", "tasks.cancel", "cron.run", "connect", "tasks.cancel"]);
        assert!(row(&case.export(), "reminders", "Daily Report")["blocked_by"].is_null());
        let requests = gateway.requests();
        assert_eq!(
            requests[0]["params"]["device"]["id"], requests[3]["params"]["device"]["id"],
            "one device is paired"
        );
    }
}

#[test]
fn a_secret_in_the_gateways_reason_is_hidden() {
    let (case, _gateway) = hung(Generation::Json, Flaw::DeclinesJobs);
    case.folder.job("Daily Report", json!({}));
    says(&case.refused(&["remind", "fire", "Daily Report"]), "[hidden] has expired");
}

#[test]
fn archive_works_where_openclaw_has_one() {
    let (case, _gateway) = hung(Generation::Sqlite, Flaw::None);
    says(&case.done(&["archive", HUNG]), "has ended");
    assert_eq!(row(&case.export(), "sessions", HUNG)["state"], "archived");
    case.done(&["unarchive", HUNG]);
    assert_eq!(row(&case.export(), "sessions", HUNG)["state"], "cold");

    let (case, gateway) = hung(Generation::Json, Flaw::None);
    says(&case.refused(&["archive", HUNG]), "has no archive");
    assert!(gateway.requests().is_empty());
}

#[test]
fn a_live_holder_is_stopped_first_and_only_by_force() {
    for (flaw, outcome) in [(Flaw::None, "the gateway released lock"), (Flaw::LeaksLocks, "removed lock")] {
        let (case, gateway) = hung(Generation::Json, flaw);
        says(&case.refused(&["unlock", LOCK]), "which is alive");
        says(&case.refused(&["unlock", LOCK, "--revoke"]), "no token to revoke");
        assert!(has_lock(&case) && gateway.requests().is_empty());
        says(&case.done(&["unlock", LOCK, "--force"]), outcome);
        assert!(!has_lock(&case) && case.folder.entry(HUNG)["status"] == "killed");
    }
}

#[test]
fn a_lock_stays_if_it_changed_or_its_run_goes_on() {
    for (flaw, cause) in [(Flaw::RetakesLocks, "changed, so it was left alone"), (Flaw::CannotAbort, "was not stopped")]
    {
        let (case, _gateway) = hung(Generation::Json, flaw);
        says(&case.refused(&["unlock", LOCK, "--force"]), cause);
        assert!(has_lock(&case));
    }
}

#[test]
fn a_lock_that_outlived_its_run_is_freed_once_the_gateway_agrees() {
    let (case, gateway) = hung(Generation::Json, Flaw::LeaksLocks);
    case.folder.session(HUNG, "killed", 10 * MINUTE);
    says(&case.done(&["unlock", LOCK]), "removed lock");
    assert_eq!(gateway.methods(), ["connect", "sessions.list", "sessions.abort"]);
    assert!(!has_lock(&case));

    let (case, gateway) = hung(Generation::Json, Flaw::HasUnwrittenRun);
    case.folder.session(HUNG, "killed", 10 * MINUTE);
    says(&case.refused(&["unlock", LOCK]), "the gateway has a run");
    assert_eq!(gateway.methods(), ["connect", "sessions.list"]);
    assert!(has_lock(&case));
}

#[test]
fn a_dead_owners_lock_is_removed_without_touching_the_run_that_waits_for_it() {
    let (case, gateway) = hung(Generation::Json, Flaw::None);
    write(&case.folder.lock_path("hung"), "");
    says(&case.refused(&["unlock", LOCK, "--force"]), "being written");
    case.folder.lock("hung", Process::replaced(), MINUTE, 17 * MINUTE);
    says(&case.done(&["unlock", LOCK, "--force"]), "removed lock");
    assert!(!has_lock(&case) && gateway.requests().is_empty());
}
