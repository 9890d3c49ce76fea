//! Tests the DeepSeek Harness adapter against generated homes and recorded samples.

mod fixture;
mod turns;

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use self::fixture::{ARMED, COLD, HUNG, Install};
use self::server::{Response, Server};
use super::*;
use crate::model::{Millis, Outcome, SessionRow, SessionState, SlotResult};
use crate::sources::testing::{assert_contains, assert_survives_damage, read_and_assert_unchanged, server, spec};

struct Rig {
    install: Install,
    source: Box<dyn Source>,
    host: Option<Server>,
    folder: TempDir,
}

impl Rig {
    fn with(serve: impl FnOnce(&Install) -> Server, query: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let install = Install::new(folder.path());
        let host = serve(&install);
        let source = open(spec("dsh", folder.path(), Some(&(host.url() + query))));
        Self { install, source, host: Some(host), folder }
    }

    fn new() -> Self {
        Self::with(|install| install.serve(None), "")
    }

    fn read(&mut self) -> Snapshot {
        read_and_assert_unchanged(&mut *self.source, self.folder.path(), os::wall())
    }

    fn row(&mut self, name: &str) -> SessionRow {
        find(&self.read(), name).clone()
    }

    /// Previews the action, then confirms it.
    fn confirm(&mut self, action: Action) -> (Vec<String>, Done) {
        let choice = self.source.preview(action).unwrap().choices.remove(0);
        (choice.effects, self.source.act(choice.action).unwrap())
    }
}

fn find<'a>(snapshot: &'a Snapshot, name: &str) -> &'a SessionRow {
    snapshot.sessions.iter().find(|row| row.name.starts_with(name)).unwrap()
}

fn kill(session: &str, run: Option<&str>) -> Action {
    Action::Kill { session: session.into(), run: run.map(Into::into) }
}

#[test]
fn reading_shows_each_state_wakes_nothing_and_queries_only_what_may_have_changed() {
    let mut rig = Rig::new();
    let snapshot = rig.read();
    let [hung, cold, armed] = [HUNG, COLD, ARMED].map(|name| find(&snapshot, name));
    assert_eq!(
        [hung.state, cold.state, armed.state],
        [SessionState::Stuck, SessionState::Cold, SessionState::Archived]
    );
    assert_eq!(
        (hung.why().unwrap().as_str(), hung.title.as_deref()),
        ("silent 30m, in a tool (bash: make migrate), limit 10m", Some("Migrate\u{fffd}[2J"))
    );
    assert_contains(&cold.warning, "cold and overdue");
    assert_contains(&armed.warning, "archived but still armed: its reminder fires unless");
    let reminders: Vec<_> = snapshot.reminders.iter().map(|row| (row.name.as_str(), row.overdue)).collect();
    assert_eq!(reminders, [("session-armed/schedule-1", false), ("session-cold/schedule-1", true)]);
    assert_eq!((snapshot.sources[0].problems().as_str(), snapshot.sources[0].verified), ("", Some(true)));
    assert_contains(rig.source.detail(HUNG).unwrap().output, "calls bash");
    assert_eq!(*rig.install.calls.lock().unwrap(), ["host.describe", "session.list", "events.mux"]);

    rig.confirm(kill(HUNG, None));
    rig.install.calls.lock().unwrap().clear();
    rig.read();
    assert_eq!(*rig.install.calls.lock().unwrap(), ["host.describe"]);
}

#[test]
fn a_turn_that_streams_waits_for_a_person_or_delegates_is_live() {
    let mut rig = Rig::new();
    for (ask, data, answer, reply) in [
        ("approval/asked", json!({"id": "a"}), "approval/decided", json!({"id": "a"})),
        (
            "tool/call",
            json!({"callId": "q", "name": "ask_user_question"}),
            "tool/result",
            json!({"message": {"source": {"callId": "q"}}}),
        ),
    ] {
        rig.install.event(HUNG, 29, ask, data);
        assert_contains(rig.row(HUNG).why(), "waiting for a person");
        rig.install.event(HUNG, 29, answer, reply);
        assert_eq!(rig.row(HUNG).state, SessionState::Stuck);
    }
    rig.install.write("child", &json!({"type": "session", "parentSession": HUNG, "delegationDepth": 1}));
    let time0 = os::wall().unix_ms() - 1_200_000;
    rig.install
        .write("child", &json!({"type": "text-chunks", "seq0": 1, "time0": time0, "data": {"dt": [0, 1_190_000]}}));
    assert_eq!(rig.row(HUNG).state, SessionState::Live);
}

#[test]
fn a_repeating_reminder_collapses_missed_slots_and_a_fork_inherits_none() {
    let mut rig = Rig::new();
    let schedule = json!({"id": "s2", "kind": "every", "everySeconds": 300, "scheduledAt": "2026-01-01T00:00:00Z"});
    let create = json!({"version": 1, "operation": "create", "schedule": schedule});
    rig.install.write("fork", &json!({"type": "session", "parentSession": COLD, "seedLength": 10}));
    rig.install.event("fork", 9, "schedule/change", create.clone());
    let dispatch = json!({"version": 1, "operation": "dispatch", "id": "s2", "acceptedAt": "2026-01-01T00:15:00Z"});
    for change in [create, dispatch, json!({"version": 1, "operation": "delete", "id": "schedule-1"})] {
        rig.install.event(COLD, 9, "schedule/change", change);
    }
    let snapshot = rig.read();
    let [_, row] = &snapshot.reminders[..] else { panic!("{:?}", snapshot.reminders) };
    assert_eq!((row.next_at, row.fired, row.missed), ("2026-01-01T00:20:00Z".parse().ok(), Some(1), Some(3)));
    let recent: Vec<_> = row.recent.iter().map(|slot| (slot.result, slot.count)).collect();
    assert_eq!(recent, [(SlotResult::Missed, 3), (SlotResult::Succeeded, 1)]);
}

#[test]
fn terminate_ends_only_the_turn_that_was_shown() {
    let mut rig = Rig::new();
    assert_contains(rig.source.act(kill(HUNG, Some("hung/turn-0"))), "it is on hung/turn-1");
    assert_contains(rig.source.act(kill(COLD, None)), "no turn in flight");
    assert_eq!(rig.source.preview(kill(HUNG, None)).unwrap().choices[0].action, kill(HUNG, Some("hung/turn-1")));
    assert_eq!(rig.row(HUNG).state, SessionState::Stuck);
    assert_eq!(rig.confirm(kill(HUNG, None)).1.message, "run hung/turn-1 of session-hung ended: terminated");
    let row = rig.row(HUNG);
    assert_eq!((row.state, row.last_run.unwrap().outcome), (SessionState::Cold, Outcome::Terminated));
}

#[test]
fn archive_ends_the_turn_and_warns_of_what_stays_armed() {
    let mut rig = Rig::new();
    let schedule = json!({"id": "s", "kind": "at", "scheduledAt": "2999-01-01T00:00:00Z"});
    rig.install.event(HUNG, 30, "schedule/change", json!({"version": 1, "operation": "create", "schedule": schedule}));
    let (effects, done) = rig.confirm(Action::Archive { session: HUNG.into(), run: None });
    assert_contains(&effects, "no way to undo");
    assert_contains(done.message, "is archived; run hung/turn-1 of session-hung ended: terminated");
    assert_contains(done.warnings, "1 reminder will still fire");
    assert_eq!(rig.row(HUNG).state, SessionState::Archived);
}

#[test]
fn an_archive_that_showed_no_turn_does_not_end_one_that_began_since() {
    let mut rig = Rig::new();
    let preview = rig.source.preview(Action::Archive { session: COLD.into(), run: None }).unwrap();
    let confirmed = preview.choices[0].action.clone();
    let Action::Archive { run, .. } = confirmed.clone() else { panic!("{confirmed:?}") };
    assert_contains(rig.source.act(Action::Archive { session: HUNG.into(), run }), "has started run hung/turn-1 since");
    assert!(rig.row(HUNG).run.is_some());
    assert_contains(rig.source.act(confirmed), "is archived");
}

#[test]
fn retry_wakes_a_cold_session_and_no_other() {
    let mut rig = Rig::new();
    let retry = |session: &str| Action::Retry { session: session.into(), run: None };
    assert_contains(rig.source.act(retry(ARMED)), "is archived");
    assert_contains(rig.source.act(retry(HUNG)), "turn in flight");
    let (effects, done) = rig.confirm(retry(COLD));
    assert_contains(effects, "spend model tokens");
    assert_eq!(done.message, "session-cold is awake; 1 overdue reminder fired");
    assert_eq!(rig.row(COLD).warning, None);
    assert_contains(rig.source.act(retry(COLD)), "awake and idle");
}

#[test]
fn an_open_turn_is_not_live_if_the_host_is_absent_or_serves_another_folder() {
    let items = json!({"items": [{"sessionId": "session-other", "running": true}]});
    let other = move |_: &_| Response::Json(200, json!({"result": {"ok": true, "value": items}}));
    let mut absent = Rig::new();
    let foreign = Rig::with(|_| Server::start(other), "");
    absent.host = None;
    for (mut rig, cause) in [(absent, "start the host"), (foreign, "other sessions than this folder")] {
        let snapshot = rig.read();
        assert_eq!((find(&snapshot, HUNG).state, snapshot.sources[0].running), (SessionState::Cold, Some(false)));
        assert_contains(&find(&snapshot, HUNG).warning, "turn 1 was interrupted");
        assert_contains(rig.source.act(Action::Archive { session: HUNG.into(), run: None }), cause);
    }
}

#[test]
fn bad_files_are_reported_and_the_other_rows_are_shown() {
    let mut rig = Rig::new();
    rig.read();
    let torn = fs::File::options().write(true).open(rig.install.log(HUNG)).unwrap();
    torn.set_len(torn.metadata().unwrap().len() - 5).unwrap();
    rig.install.write("newer", &json!({"type": "session", "version": 99}));
    rig.install.write("empty", &json!({}));
    fs::write(rig.install.log("empty"), "").unwrap();
    fs::write(rig.folder.path().join("storages/workspace.json"), r#"{"unit": {"version": 3}}"#).unwrap();
    let snapshot = read_and_assert_unchanged(&mut *rig.source, rig.folder.path(), os::wall() + Millis::secs(60));
    for part in ["its format is version 99", "it is empty", "json is unreadable: it is version 3"] {
        assert_contains(&snapshot.sources[0].warnings, part);
    }
    assert_contains(&find(&snapshot, HUNG).warning, "torn");
    assert_contains(&find(&snapshot, "newer").warning, "unreadable");
    assert_eq!([HUNG, ARMED].map(|name| find(&snapshot, name).state), [SessionState::Stuck, SessionState::Archived]);
}

#[test]
fn the_second_generation_needs_its_token_and_is_unverified() {
    let mut refused = Rig::with(|install| install.serve(Some("other")), "/?token=secret");
    let snapshot = refused.read();
    assert_contains(&snapshot.sources[0].warnings, "needs its current token");
    assert_contains(&find(&snapshot, HUNG).warning, "can't be asked");
    assert!(!format!("{snapshot:?}").contains("secret"));

    let mut rig = Rig::with(|install| install.serve(Some("secret")), "/?token=secret");
    let record = json!({"kind": "daily", "scheduledAt": "2999-01-01T00:00:00Z"});
    let tasks = json!({
        "a": {"target": {"sessionId": COLD}, "record": record, "status": "active"},
        "b": {"sessionId": COLD, "record": record, "status": "inactive"},
        "c": {"sessionId": COLD, "record": "of a later shape", "status": "active"},
    });
    let unit = json!({"unit": {"version": 2}, "tables": {"tasks": tasks}});
    fs::write(rig.folder.path().join("storages/schedule.json"), unit.to_string()).unwrap();
    let migrated = rig.install.log(ARMED).with_file_name("session.v3.jsonl");
    fs::write(migrated, format!("{}\n", json!({"type": "session", "version": 3, "id": ARMED}))).unwrap();
    let snapshot = rig.read();
    assert_eq!((snapshot.sources[0].verified, snapshot.sources[0].running), (Some(false), Some(true)));
    let reminders: Vec<_> = snapshot.reminders.iter().map(|row| (row.name.as_str(), row.state())).collect();
    for warning in ["c is left out", "(session-cold/schedule-1) can never fire", "is unverified"] {
        assert_contains(&snapshot.sources[0].warnings, warning);
    }
    assert_eq!(reminders, [("a", "armed"), ("session-cold/schedule-1", "paused")]);
    assert_contains(rig.confirm(Action::Archive { session: HUNG.into(), run: None }).1.message, "ended: terminated");
    assert!(!format!("{snapshot:?}").contains("secret"));
}

#[cfg(feature = "zstd")]
#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn recorded_sample_shows_its_five_sessions_from_packed_and_plain_logs() {
    use crate::sources::testing::sample;
    let copy = sample("dsh");
    let home = copy.path().join("home");
    let rpc = copy.path().join("rpc");
    let host = Server::start(move |request| {
        let text =
            |ending| fs::read_to_string(rpc.join(format!("{}.{ending}", &request.path["/api/".len()..]))).unwrap();
        match request.path.ends_with(".mux") {
            true => Response::Socket(text("jsonl").lines().map(|line| line.parse().unwrap()).collect()),
            false => Response::Json(200, text("json").parse().unwrap()),
        }
    });
    let read = |at: &str| {
        read_and_assert_unchanged(&mut *open(spec("dsh", &home, Some(&host.url()))), &home, at.parse().unwrap())
    };
    let snapshot = read("2026-12-25T05:50:02Z");
    assert_eq!(snapshot.sources[0].problems(), "");
    for (name, state, why) in [
        ("session-1845bce4", SessionState::Cold, "cold and overdue"),
        ("session-c61e4f07", SessionState::Cold, "turn 1 was interrupted"),
        ("session-578ec917", SessionState::Archived, "archived but still armed"),
        ("session-cc5fef8f", SessionState::Live, "None"),
        ("session-e778f597", SessionState::Cold, "last run terminated"),
    ] {
        assert_eq!(find(&snapshot, name).state, state, "{name}");
        assert_contains(find(&snapshot, name).why(), why);
    }
    let reminders: Vec<_> = snapshot.reminders.iter().map(|row| (row.title.as_deref().unwrap(), row.overdue)).collect();
    assert_eq!(reminders, [("check the backup", true), ("poll the queue", false), ("weekly report", false)]);
    assert_eq!(find(&read("2026-12-25T06:00:00Z"), "session-cc5fef8f").state, SessionState::Stuck);

    for row in &snapshot.sessions {
        let folder = home.join("sessions/--home-ops-work--").join(&row.name);
        fs::remove_file(folder.join("session.jsonl.zstd")).unwrap();
        fs::copy(copy.path().join(format!("decoded/{}.jsonl", row.name)), folder.join("session.jsonl")).unwrap();
    }
    assert_eq!(read("2026-12-25T05:50:02Z"), snapshot);
}

#[test]
fn it_survives_any_damage() {
    let folder = tempfile::tempdir().unwrap();
    let _install = Install::new(folder.path());
    assert_survives_damage("dsh", folder.path());
}
