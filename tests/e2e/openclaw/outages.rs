//! A gateway that is down or wedged, and those that only look so.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::folder::{Generation, MINUTE, Process, ago};
use super::{BOTH, Case, row, says};
use crate::support::{signal, wait_for};

const DAY: i64 = 1440 * MINUTE;

/// A hung chat, a hung job that skips, and a job that is late.
fn troubled(generation: Generation) -> Case {
    let case = Case::new(generation);
    case.folder.session("agent:main:hung", "running", 20 * MINUTE);
    case.folder.job("late", json!({"state": {"nextRunAtMs": ago(60 * MINUTE)}}));
    case.folder.job("sync", json!({}));
    case.folder.start_job("sync", "agent:main:cron:sync", 30 * MINUTE);
    case
}

fn outage(snapshot: &Value) -> &Value {
    &row(snapshot, "sources", "openclaw")["outage"]
}

#[track_caller]
fn assert_nothing_is_blamed(snapshot: &Value) {
    let rows = |table: &str| snapshot[table].as_array().unwrap().iter();
    assert_eq!(snapshot["counts"]["stuck"], 0);
    assert!(rows("reminders").all(|job| job["overdue"] == false && job["skip_streak"].is_null()), "{snapshot:#}");
    assert!(rows("locks").all(|lock| lock["state"] != "overdue"), "{snapshot:#}");
}

/// Makes the test process a gateway that listens and never answers.
fn listen_without_answering(case: &Case, age: i64) -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    case.folder.configure(json!({"gateway": {"port": listener.local_addr().unwrap().port()}}));
    case.folder.set_gateway_aged(Process::alive(), age);
    listener
}

#[test]
fn a_stopped_gateway_is_wedged_a_killed_one_is_down_and_a_clean_stop_is_neither() {
    for generation in BOTH {
        let case = troubled(generation);
        let gateway = case.script_as_gateway("exec sleep 600");
        let snapshot = case.export();
        assert!(outage(&snapshot).is_null() && snapshot["counts"]["stuck"] == 2, "{snapshot:#}");

        for (name, kind) in [("STOP", "wedged"), ("KILL", "down")] {
            signal(gateway.pid(), name);
            // The fixture's lock names the test process, which would pass for the gateway.
            if name == "KILL" && generation == Generation::Json {
                case.folder.lock("run", Process::replaced(), 30 * MINUTE, 5 * MINUTE);
            }
            let snapshot = wait_for(kind, || Some(case.export()).filter(|it| outage(it)["kind"] == kind));
            assert_eq!(outage(&snapshot)["pid"], gateway.pid());
            assert_nothing_is_blamed(&snapshot);
            says(&case.refused(&["kill", "agent:main:hung"]), "`openclaw gateway");
        }

        std::fs::remove_file(case.folder.pid_file()).unwrap();
        let snapshot = case.export();
        assert!(outage(&snapshot).is_null());
        assert_nothing_is_blamed(&snapshot);
    }
}

#[test]
fn a_gateway_that_died_days_ago_is_out_of_use() {
    let case = Case::new(Generation::Sqlite);
    case.folder.set_gateway(Process::replaced());
    case.folder.session("agent:main:chat", "done", 3 * DAY);
    assert!(outage(&case.export()).is_null());
    case.folder.session("agent:main:chat", "done", DAY);
    says(&outage(&case.export())["detail"], "is gone, and left its lock file");
}

#[test]
fn a_gateway_that_neither_answers_nor_writes_is_wedged() {
    let case = troubled(Generation::Json);
    let _listener = listen_without_answering(&case, DAY);
    let snapshot = case.export();
    says(&outage(&snapshot)["detail"], "has not answered");
    assert_nothing_is_blamed(&snapshot);
}

#[test]
fn a_gateway_that_is_starting_or_has_just_written_may_be_slow_to_answer() {
    let case = troubled(Generation::Sqlite);
    let _listener = listen_without_answering(&case, MINUTE);
    let snapshot = case.export();
    assert!(outage(&snapshot).is_null());
    assert_nothing_is_blamed(&snapshot);

    case.folder.set_gateway(Process::alive());
    case.folder.session("agent:main:busy", "running", 0);
    assert!(outage(&case.export()).is_null());
}

#[test]
fn a_port_that_another_process_listens_on_is_not_contacted() {
    let case = troubled(Generation::Sqlite);
    let listener = listen_without_answering(&case, DAY);
    let _gateway = case.script_as_gateway("exec sleep 600");
    assert!(outage(&case.export()).is_null());
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
