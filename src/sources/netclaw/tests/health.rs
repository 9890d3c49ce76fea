//! The daemon's outages, and the warnings about an installation.

use std::net::TcpListener;
use std::process::Command;

use super::*;
use crate::model::{OutageKind, SourceRow};

const DAY: i64 = 24 * 60;

/// The pid of a process that has exited.
fn gone_pid() -> u32 {
    let mut child = Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    child.id()
}

fn assert_nothing_is_blamed(snapshot: &Snapshot) {
    assert!(snapshot.sessions.iter().all(|row| row.state != SessionState::Stuck), "{:?}", snapshot.sessions);
    assert!(snapshot.reminders.iter().all(|row| !row.overdue), "{:?}", snapshot.reminders);
    assert!(snapshot.sources[0].ok && snapshot.sources[0].warnings.is_empty(), "{:?}", snapshot.sources);
}

#[test]
fn a_daemon_is_down_only_if_it_ended_lately_and_nobody_asked_it_to() {
    let crash = "Netclaw daemon crashing (PID 7, reason: unhandled, exceptionType: System.OutOfMemoryException)";
    for (leaves_pid_file, last_line, minutes_later, evidence) in [
        (true, "tick", 30, Some("left netclaw.pid")),
        (true, "Netclaw daemon stopping (PID 7, reason: config-reload)", 30, Some("left netclaw.pid")),
        (false, crash, 30, Some("OutOfMemoryException")),
        (false, "tick", 30, None),
        (true, "Netclaw daemon stopping (PID 7, reason: cli-stop)", 30, None),
        (true, "tick", 3 * DAY, None),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let install = Install::stuck(folder.path());
        fs::remove_file(folder.path().join("netclaw.pid")).unwrap();
        if leaves_pid_file {
            install.append("netclaw.pid", &format!("{}\n{}", gone_pid(), install.ago(60).to_rfc3339()));
        }
        install.log(1, "INF", last_line);
        let snapshot = open(spec("netclaw", folder.path(), None)).read(install.ago(-minutes_later).into());
        let SourceRow { outage, cannot, .. } = &snapshot.sources[0];
        assert_eq!(outage.as_ref().map(|it| it.kind), evidence.map(|_| OutageKind::Down), "{last_line}");
        assert_contains(outage, evidence.unwrap_or("None"));
        assert_contains(&cannot["pause"], "start its daemon");
        assert!(!snapshot.reminders[0].needs_attention());
        assert_nothing_is_blamed(&snapshot);
    }
}

#[test]
fn a_daemon_that_does_not_answer_is_wedged_on_a_first_read() {
    let folder = tempfile::tempdir().unwrap();
    let install = Install::stuck(folder.path());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let snapshot = open(spec("netclaw", folder.path(), Some(&url))).read(install.ago(-30).into());
    let outage = snapshot.sources[0].outage.clone().unwrap();
    assert_eq!((outage.kind, outage.pid), (OutageKind::Wedged, Some(std::process::id())));
    assert_nothing_is_blamed(&snapshot);
}

#[test]
fn a_reminder_that_can_never_fire_is_a_warning() {
    let mut rig = Rig::early();
    let cron = |line: &str| json!({"cronExpression": line});
    for (id, enabled, schedule, outcome) in [
        ("fine", true, cron("CRON_TZ=Europe/Brussels 0 9 * * *"), None),
        ("off", false, cron("0 0 31 2 *"), None),
        ("dateless", true, cron("0 0 31 2 *"), None),
        ("zoneless", true, cron("CRON_TZ=Mars/Olympus 0 9 * * *"), None),
        ("failed", false, cron("0 9 * * *"), Some("Failed")),
        ("legacy", true, cron("0 9 * * *"), None),
    ] {
        let definition = json!({"id": id, "enabled": enabled, "schedule": schedule, "terminalOutcome": outcome});
        rig.install.append(&format!("schedules/reminders/{id}.json"), &definition.to_string());
    }
    rig.install.log(1, "ERR", "Reminder document /srv/reminders/legacy.json predates the trust fields");
    let snapshot = rig.read();
    let named: Vec<_> = snapshot.sources[0].warnings.iter().map(|it| it.split(' ').nth(1).unwrap()).collect();
    assert_eq!(named, ["dateless", "failed", "legacy", "zoneless"]);
    assert_eq!(snapshot.reminders[2].schedule.as_deref(), Some("cron 0 9 * * * Europe/Brussels"));

    rig.install.log(0, "INF", "ReminderManagerActor started (scheduling enabled=False)");
    assert_contains(&rig.read().sources[0].warnings, "(sync) can never fire: scheduling is turned off");
}

#[test]
fn a_newer_version_and_a_log_that_shows_no_runs_are_warnings() {
    let newer = |_: &Install| {
        Server::start(|request| match request.path.as_str() {
            "/api/health/status" => Response::Json(200, json!({"build": {"version": "1.0.0"}})),
            _ => Response::Json(404, Value::Null),
        })
    };
    let mut rig = Rig::new(newer, "");
    fs::remove_dir_all(rig.install.home.join("logs")).unwrap();
    (0..10).for_each(|_| rig.install.append("logs/daemon-2020-01-01.log", "{\"level\": \"info\"}"));
    let warnings = rig.read().sources.remove(0).warnings;
    assert_contains(&warnings, "version 1.0.0 is newer");
    assert_contains(&warnings, "no line of the daemon's log has a known shape");

    rig.install.log(30, "WRN", "something else");
    let run = json!({"firedAt": rig.install.ago(5), "success": true});
    rig.install.append("schedules/reminders/sync.history.jsonl", &run.to_string());
    assert_contains(&rig.read().sources[0].warnings, "no known line for the runs of");
}
