//! The real OpenClaw of each generation. A test takes over 3 minutes, since it waits out the default `stall`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::real::{HANG, JSON_RELEASE, Real, SQLITE_RELEASE, succeed};
use super::{row, says};
use crate::support::World;
use crate::support::screen::Screen;

const KEY: &str = "agent:main:hung";

fn unstuck(real: &Real) -> std::process::Command {
    real.in_home(env!("CARGO_BIN_EXE_unstuck"))
}

fn export_once(real: &Real, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        let snapshot = serde_json::from_slice(&succeed(unstuck(real).arg("export"))).unwrap();
        if holds(&snapshot) {
            return snapshot;
        }
        assert!(Instant::now() < deadline, "never saw {what}: {snapshot:#}");
        std::thread::sleep(Duration::from_secs(2));
    }
}

fn a_hung_run_is_seen_and_ended(release: &str, locks: usize) {
    let world = World::new();
    let real = Real::install(release, world.dir());
    let _gateway = real.start();
    // OpenClaw's own client keeps the scopes of its first call, so the one that needs the most goes first.
    let job = add_job(&real);
    real.send(KEY, HANG);
    export_once(&real, "it live", |snapshot| snapshot["counts"]["live"] == 1);
    let snapshot = export_once(&real, "it stuck", |snapshot| snapshot["counts"]["stuck"] == 1);
    assert_eq!(row(&snapshot, "sources", "openclaw")["running"], true);
    assert_eq!(snapshot["locks"].as_array().unwrap().len(), locks);

    let mut screen = Screen::open(&unstuck(&real), 160, 30);
    let shows_it = |line: &str| line.contains("stuck") && line.contains(KEY) && line.contains("/5m") == (locks > 0);
    screen.until("the stuck run and its lock", |text| text.lines().any(shows_it));
    println!("{}", screen.text());
    screen.press("x").shows("Terminate run").press("y").shows("terminated run").press("q");
    assert_eq!(screen.exit_code(), 0);

    let listed = real.call("sessions.list", &json!({"search": KEY}));
    assert!(listed["sessions"][0]["status"] == "killed" && listed["sessions"][0]["hasActiveRun"] == false, "{listed}");
    export_once(&real, "no lock", |snapshot| snapshot["locks"] == json!([]));
    a_job_is_run_and_cancelled(&real, job);
}

fn add_job(real: &Real) -> Value {
    let job = json!({
        "name": "Report", "schedule": {"kind": "every", "everyMs": 86_400_000}, "sessionTarget": "isolated",
        "wakeMode": "now", "payload": {"kind": "agentTurn", "message": HANG}, "delivery": {"mode": "none"},
    });
    real.call("cron.add", &job)["id"].take()
}

fn a_job_is_run_and_cancelled(real: &Real, id: Value) {
    real.call("cron.run", &json!({"id": id, "mode": "force"}));
    let key = format!("agent:main:cron:{}", id.as_str().unwrap());
    // The title comes with the job's own row, which a run that is ended at once never gets.
    let is_live = |session: &Value| session["run"]["reminder"] == id && session["title"].is_string();
    export_once(real, "the job live", |snapshot| is_live(&snapshot["sessions"][0]));
    let said = |verb: &str| String::from_utf8(succeed(unstuck(real).args([verb, &key]))).unwrap();
    says(&said("kill"), "terminated run");
    assert!(real.call("cron.get", &json!({"id": id}))["state"]["runningAtMs"].is_null());
    says(&said("retry"), "is running");
    assert!(real.call("cron.get", &json!({"id": id}))["state"]["runningAtMs"].is_number());
}

#[test]
#[ignore = "installs OpenClaw from npm, and needs Node 24"]
fn the_json_generation() {
    a_hung_run_is_seen_and_ended(JSON_RELEASE, 1);
}

#[test]
#[ignore = "installs OpenClaw from npm, and needs Node 24"]
fn the_sqlite_generation() {
    a_hung_run_is_seen_and_ended(SQLITE_RELEASE, 0);
}
