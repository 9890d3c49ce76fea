//! Tests the Netclaw adapter against generated homes and recorded samples.

mod fixture;
mod health;
mod runs;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::fixture::Install;
use self::server::{Response, Server};
use super::*;
use crate::model::{Millis, Outcome, SessionState, SlotResult};
use crate::sources::testing::{
    assert_contains, assert_survives_damage, read_and_assert_unchanged, sample, server, spec,
};

const fn minutes(count: u64) -> Option<Millis> {
    Some(Millis::secs(count * 60))
}

/// A daemon of a build that has no status routes.
fn early_daemon() -> Server {
    Server::start(|request| Response::Json(if request.path == "/api/reminders" { 200 } else { 404 }, json!([])))
}

struct Rig {
    install: Install,
    source: Box<dyn Source>,
    _resources: (TempDir, Server),
}

impl Rig {
    fn new(serve: impl FnOnce(&Install) -> Server, query: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let install = Install::stuck(folder.path());
        let server = serve(&install);
        let source = open(spec("netclaw", folder.path(), Some(&(server.url() + query))));
        Self { install, source, _resources: (folder, server) }
    }

    fn early() -> Self {
        Self::new(|_| early_daemon(), "")
    }

    fn read(&mut self) -> Snapshot {
        read_and_assert_unchanged(&mut *self.source, &self.install.home, self.install.now.into())
    }
}

fn pause() -> Action {
    Action::Pause { reminder: "sync".into() }
}

#[test]
fn a_run_that_never_ended_is_stuck_and_blocks_its_reminder() {
    let mut rig = Rig::early();
    let snapshot = rig.read();
    let session = &snapshot.sessions[0];
    let reminder = &snapshot.reminders[0];
    let run = session.run.as_ref().unwrap();
    assert_eq!((session.state, run.age_ms, run.quiet_ms), (SessionState::Stuck, minutes(50), minutes(49)));
    assert_eq!((reminder.skipped_duplicates, reminder.skip_streak, reminder.fired), (Some(3), Some(3), Some(1)));
    assert_eq!((reminder.blocked_by.as_ref(), reminder.guard_age_ms), (Some(&run.id), minutes(50)));
    assert_eq!(reminder.next_at, Some(rig.install.ago(-10).into()));
    assert_contains(&reminder.last_error, "Access denied");
    let recent: Vec<_> = reminder.recent.iter().map(|slot| (slot.result, slot.count)).collect();
    assert_eq!(recent, [(SlotResult::Running, 1), (SlotResult::Skipped, 3)]);
    assert_eq!((snapshot.sources[0].problems().as_str(), snapshot.sources[0].verified), ("", Some(false)));
    assert_contains(&snapshot.sources[0].cannot["kill"], "restart its daemon");
    assert_contains(rig.source.act(Action::Kill { session: session.name.clone(), run: None }), "restart its daemon");
}

#[test]
fn a_run_whose_own_log_grows_is_live() {
    let mut rig = Rig::early();
    let session = rig.install.session();
    let log = "00:00:01.000 [WRN] Tool: slow disk\n00:00:02.000 [INF] Tool: done";
    rig.install.append(&format!("logs/sessions/{}/session.log", session.replace('/', "_")), log);
    let snapshot = rig.read();
    assert_eq!(
        (snapshot.sessions[0].state, snapshot.reminders[0].last_error.as_deref()),
        (SessionState::Live, Some("slow disk"))
    );
    assert_eq!(rig.source.detail(&session).unwrap().output.join("\n"), log);
}

#[test]
fn each_kind_of_end_line_frees_the_guard_unless_it_is_for_another_run() {
    for (line, frees) in [
        ("ReminderExecution Completed: execution_id=e1 reminder_id=sync title=x success=True", true),
        ("ReminderExecution Stalled: execution_id=e1 reminder_id=sync title=x no session output", true),
        ("ReminderExecution reached its absolute limit: execution_id=e1", true),
        ("Reminder 'sync' execution completed successfully", true),
        ("ReminderManagerActor started (scheduling enabled=True)", true),
        ("ReminderExecution Failed: execution_id=e0 reminder_id=sync title=x error_message=old", false),
        ("Reminder fired: id='b', title='x: ReminderManagerActor started', schedule_type=Cron", false),
    ] {
        let mut rig = Rig::early();
        rig.read();
        rig.install.log(1, "INF", line);
        let snapshot = rig.read();
        let reminder = &snapshot.reminders[0];
        assert_eq!((reminder.blocked_by.is_none(), snapshot.sessions[0].run.is_none()), (frees, frees), "{line}");
        assert_eq!((reminder.skipped_duplicates, reminder.needs_attention()), (Some(3), !frees), "{line}");
    }
}

#[test]
fn the_history_ends_a_run_whose_end_line_was_dropped() {
    let mut rig = Rig::early();
    let session = rig.install.session();
    let fired_at = rig.install.ago(50);
    let row = json!({"firedAt": fired_at, "success": false, "durationMs": 2_900_000, "sessionId": session, "errorMessage": "no"});
    rig.install.append("schedules/reminders/sync.history.jsonl", &format!("{row}\n{{\"firedAt\":\"20"));
    let snapshot = rig.read();
    assert_eq!(snapshot.sessions[0].last_run.as_ref().unwrap().outcome, Outcome::Failed);
    let reminder = &snapshot.reminders[0];
    assert_eq!(
        (&reminder.blocked_by, reminder.failure_streak, reminder.last_error.as_deref()),
        (&None, Some(1), Some("no"))
    );
    assert_contains(&snapshot.sources[0].warnings, "sync.history.jsonl is unreadable: 1 line torn");
    assert_eq!(rig.source.detail(&session).unwrap().runs[0].why.as_deref(), Some("no"));
}

#[test]
fn a_guard_dies_with_its_daemon_even_if_the_pid_is_used_again() {
    let folder = tempfile::tempdir().unwrap();
    let install = Install::stuck(folder.path());
    let server = early_daemon();
    let port = server.url().rsplit_once(':').unwrap().1.to_owned();
    install.append("config/netclaw.json", &format!("{{\"Daemon\": {{\"Host\": \"0.0.0.0\", \"Port\": {port}}}, }}"));
    let mut source = open(spec("netclaw", folder.path(), None));
    assert!(source.preview(pause()).is_ok(), "the API is found through the config");

    fs::write(folder.path().join("netclaw.pid"), format!("{}\n2020-01-01T00:00:00.0+00:00", std::process::id()))
        .unwrap();
    let snapshot = source.read(install.ago(-30).into());
    assert_eq!((snapshot.sources[0].running, snapshot.sessions[0].state), (Some(false), SessionState::Cold));
    assert_eq!(snapshot.sessions[0].last_run.as_ref().unwrap().outcome, Outcome::Lost);
    assert_eq!((&snapshot.reminders[0].blocked_by, snapshot.reminders[0].late_ms), (&None, None));
    assert_contains(source.act(pause()), "its daemon is not running");
}

#[test]
fn bad_files_are_reported_and_the_other_rows_are_shown() {
    let mut rig = Rig::early();
    rig.install.append("schedules/reminders/torn.json", "{\"id\": \"torn\", ");
    rig.install.append("schedules/reminders/newer.json", "{\"v2\": {}}");
    fs::write(rig.install.home.join("netclaw.db"), "").unwrap();
    let snapshot = rig.read();
    for part in
        ["torn.json is unreadable: it is cut short", "newer.json is unreadable", "db is unreadable: it is empty"]
    {
        assert_contains(&snapshot.sources[0].warnings, part);
    }
    assert_eq!((snapshot.reminders.len(), snapshot.sessions[0].state), (1, SessionState::Stuck));

    fs::remove_dir_all(&rig.install.home).unwrap();
    let gone = rig.read().sources.remove(0);
    assert!(!gone.ok && gone.error.is_some());
}

#[test]
fn archive_offers_the_pause_which_keeps_the_skips_and_says_that_the_run_goes_on() {
    let mut rig = Rig::new(|install| install.serve(Some("secret")), "/?token=secret");
    let archive = Action::Archive { session: rig.install.session(), run: None };
    let offer = rig.source.preview(archive.clone()).unwrap().choices.remove(0);
    assert_eq!(offer.action, pause());
    assert_contains(&offer.effects, "3 skips so far");
    assert_contains(rig.source.act(archive), "unstuck remind pause sync");
    assert!(!rig.read().reminders[0].paused);

    let done = rig.source.act(offer.action).unwrap();
    assert_eq!(done.message, "reminder sync is disabled; it had skipped 3 fires");
    assert_contains(done.warnings, "keeps the guard");
    let snapshot = rig.read();
    assert_eq!((snapshot.reminders[0].paused, snapshot.reminders[0].skipped_duplicates), (true, Some(3)));
    assert_eq!(snapshot.sources[0].version.as_deref(), Some("0.26.0"));
    assert!(!format!("{snapshot:?}").contains("secret"));
    assert_contains(rig.source.act(pause()), "already disabled");
    assert_contains(rig.source.act(Action::Resume { reminder: "sync".into() }), "is enabled; it fires next at");
}

#[test]
fn a_daemon_that_refuses_us_or_belongs_to_another_home_is_not_used() {
    let another = |_: &Install| Server::start(|_| Response::Json(200, json!({"process": {"pid": 0}})));
    let locked = Rig::new(|install| install.serve(Some("other")), "/?token=secret");
    for (mut rig, cause) in [(locked, "401"), (Rig::new(another, ""), "is process 0")] {
        let snapshot = rig.read();
        let refusal = rig.source.act(pause()).unwrap_err();
        assert_contains(&snapshot.sources[0].warnings, cause);
        assert_contains(&refusal, cause);
        assert_eq!(snapshot.sessions[0].state, SessionState::Stuck);
        assert!(!format!("{snapshot:?} {refusal}").contains("secret"));
    }
}

#[test]
fn it_is_found_by_its_variable_or_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let home = |key: &str| (key == "HOME").then(|| folder.path().display().to_string());
    assert_eq!(discover(&home), []);
    Install::stuck(&folder.path().join(".netclaw"));
    assert_eq!(discover(&home), [("netclaw".to_owned(), folder.path().join(".netclaw"))]);
    let moved = |key: &str| if key == "NETCLAW_HOME" { Some("~/b".to_owned()) } else { home(key) };
    assert_eq!(discover(&moved)[0].1, folder.path().join("b"));
}

/// Reads a sample with this process as its daemon, long after all its files were last written.
fn read_sample(name: &str, daemon: &Server) -> Snapshot {
    let home = sample(name);
    fs::write(home.path().join("netclaw.pid"), format!("{}\n{}", std::process::id(), os::wall())).unwrap();
    let mut source = open(spec("netclaw", home.path(), Some(&daemon.url())));
    let snapshot = read_and_assert_unchanged(&mut *source, home.path(), "2100-01-01T00:00:00Z".parse().unwrap());
    assert_eq!(snapshot.sources[0].problems(), "");
    for row in &snapshot.sessions {
        assert_contains(source.detail(&row.name).unwrap().output, "placeholder");
    }
    snapshot
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn recorded_early_sample_shows_49_skips_behind_one_run() {
    let snapshot = read_sample("netclaw/june-2026", &early_daemon());
    let [disk, sync] = &snapshot.reminders[..] else { panic!("{snapshot:?}") };
    assert_eq!((disk.fired, disk.skipped_duplicates, &disk.blocked_by), (Some(1), Some(0), &None));
    assert_eq!((sync.skipped_duplicates, sync.skip_streak), (Some(49), Some(49)));
    assert_eq!(sync.blocked_by.as_deref(), Some("reminder/webinar-sync/1782345900000"));
    assert_eq!(sync.guard_age_ms, Some(snapshot.taken_at.since("2026-06-25T00:05:00Z".parse().unwrap())));
    let states: Vec<_> = snapshot.sessions.iter().map(|row| row.state).collect();
    assert_eq!(states, [SessionState::Cold, SessionState::Stuck]);
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn recorded_current_sample_reads_the_same_with_and_without_its_api() {
    let api = sample("netclaw/api");
    let current = Server::start(move |request| {
        let (status, file) = match request.path.as_str() {
            "/api/reminders" => (200, "reminders.json"),
            "/api/reminders/webinar-sync/status" => (200, "reminder-status.json"),
            _ => (404, "reminder-404.json"),
        };
        Response::Json(status, serde_json::from_slice::<Value>(&fs::read(api.path().join(file)).unwrap()).unwrap())
    });
    let snapshot = read_sample("netclaw/current", &current);
    assert_eq!(snapshot.reminders, read_sample("netclaw/current", &early_daemon()).reminders);
    let sync = &snapshot.reminders[1];
    assert_eq!([sync.fired, sync.skipped_duplicates, sync.skip_streak, sync.failure_streak], [2, 2, 1, 1].map(Some));
    assert_eq!(sync.blocked_by.as_deref(), Some("reminder/webinar-sync/1792456500000"));
    assert_eq!(sync.next_at, "2026-10-20T01:05:00Z".parse().ok());
    assert_contains(&sync.last_error, "stalled");
    let outcomes: Vec<_> = snapshot.sessions.iter().map(|row| Some(row.last_run.as_ref()?.outcome)).collect();
    assert_eq!(outcomes, [Some(Outcome::Succeeded), Some(Outcome::TimedOut), None]);
}

#[test]
fn it_survives_any_damage() {
    let folder = tempfile::tempdir().unwrap();
    let _install = Install::stuck(folder.path());
    assert_survives_damage("netclaw", folder.path());
}
