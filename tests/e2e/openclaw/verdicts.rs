//! Telling a hang from slow work, with a script as the gateway that has real connections and children.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::folder::{Generation, MINUTE, Process};
use super::{BOTH, Case, row};
use crate::support::{Spawned, wait_for, wait_until};

const KEY: &str = "agent:main:chat";

/// A gateway that has sent one request, and the model's end of that connection.
fn asking(case: &Case) -> (Spawned, TcpStream) {
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = model.local_addr().unwrap().port();
    let gateway = case.script_as_gateway(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo ask >&3; exec cat <&3"));
    (gateway, model.accept().unwrap().0)
}

fn chat(case: &Case) -> Value {
    row(&case.export(), "sessions", KEY).clone()
}

/// The chat's row under a `stall` of 3 seconds.
fn chat_judged_soon(case: &Case) -> Value {
    let source = format!("[[source]]\nkind = 'openclaw'\npath = '{}'\nstall = '3s'", case.folder.root.display());
    case.world.write(".config/unstuck/config.toml", source);
    case.world.row("sessions", KEY)
}

#[test]
fn a_reply_is_live_while_it_streams_and_idle_once_it_stops() {
    let case = Case::new(Generation::Sqlite);
    case.folder.session(KEY, "running", 5000);
    let (_gateway, mut model) = asking(&case);
    wait_until("the reply to outlast its limit", || {
        model.write_all(b"word\n").unwrap();
        let row = chat_judged_soon(&case);
        row["state"] == "live" && row["run"]["age_ms"].as_i64() > Some(6000)
    });
    let hung = wait_for("the hang", || Some(chat_judged_soon(&case)).filter(|row| row["state"] == "stuck"));
    assert_eq!((&hung["reason"], &hung["run"]["cause"]), (&json!("silent"), &json!("idle")));
}

#[test]
fn the_gateways_reports_date_a_runs_progress() {
    for generation in BOTH {
        let case = Case::new(generation);
        let _gateway = case.script_as_gateway("exec sleep 600");
        case.folder.session(KEY, "running", 20 * MINUTE);
        let unexplained = chat(&case);
        assert!(unexplained["state"] == "stuck" && unexplained["run"]["cause"].is_null(), "{unexplained}");
        case.folder.report("long-running", KEY, MINUTE, 2000);
        case.folder.report("stalled", "agent:main:other", 0, 10 * MINUTE);
        assert_eq!(chat(&case)["state"], "live");
        case.folder.report("stalled", KEY, 0, 10 * MINUTE);
        assert_eq!(chat(&case)["run"]["cause"], "idle");
    }
}

#[test]
fn traffic_that_may_be_the_runs_own_is_no_clear_hang() {
    let case = Case::new(Generation::Sqlite);
    case.folder.session(KEY, "running", 20 * MINUTE);
    let _connection = asking(&case);
    assert_eq!(chat(&case)["run"]["cause"], "busy");
}

#[test]
fn a_working_tool_call_is_live_names_its_command_and_may_keep_its_lock() {
    const COMMAND: &str = "while :; do echo step; sleep 1; done";
    for generation in BOTH {
        let case = Case::new(generation);
        let gateway = case.script_as_gateway(&format!("bash -c '{COMMAND}'; true"));
        wait_until("the tool's output", || !gateway.stdout().is_empty());
        case.folder.session(KEY, "running", 11 * MINUTE);
        case.folder.call_tool(KEY, COMMAND, 10 * MINUTE);
        if generation == Generation::Json {
            case.folder.lock("chat", Process::with_pid(gateway.pid()), 10 * MINUTE, 5 * MINUTE);
        }
        let row = chat(&case);
        assert!(row["state"] == "live" && row["run"]["note"] == format!("exec: {COMMAND}"), "{row}");
        std::fs::create_dir_all(&case.world.home).unwrap();
        case.exits(0, &["check"]);
    }
}

#[test]
fn a_call_with_no_process_is_flagged_but_never_idle() {
    let case = Case::new(Generation::Sqlite);
    let _gateway = case.script_as_gateway("exec sleep 600");
    case.folder.session(KEY, "running", 11 * MINUTE);
    case.folder.call_tool(KEY, "make deploy", 10 * MINUTE);
    case.folder.report("stalled", KEY, 0, 10 * MINUTE);
    let run = chat(&case)["run"].take();
    assert!(run["cause"] == "in_tool" && run["detail"] == "exec: make deploy", "{run}");
}
