//! A run's id, its row, and what it is doing.

use super::*;
use crate::model::StuckCause;

impl Rig {
    fn dispatch(&self, minutes_ago: i64, session: &str) {
        let ids = format!("execution_id=e{minutes_ago} reminder_id=sync");
        self.install.log(minutes_ago, "INF", &format!("ReminderExecution Dispatched: {ids} title=Sync"));
        self.install.log(minutes_ago, "INF", &format!("ReminderExecution Initialized: {ids} session_id={session} a=b"));
        let start = self.install.ago(minutes_ago).timestamp_millis();
        let catalog = rusqlite::Connection::open(self.install.home.join("netclaw.db")).unwrap();
        catalog.execute("DELETE FROM sessions WHERE persistence_id = 'session-' || ?1", [session]).unwrap();
        catalog
            .execute("INSERT INTO sessions VALUES ('session-' || ?1, NULL, 'active', ?2, ?2)", (session, start))
            .unwrap();
    }

    /// Ends the run a minute after its start. The history's time for the start is a little before the log's.
    fn fail(&self, minutes_ago: i64, session: &str, is_denial: bool) {
        self.install.log(minutes_ago - 1, "WRN", "Reminder 'sync' execution failed (1/5): the login has expired");
        let run = json!({
            "firedAt": self.install.ago(minutes_ago) - chrono::TimeDelta::milliseconds(7), "durationMs": 60_000,
            "success": false, "sessionId": session, "errorMessage": "the login has expired", "toolDenied": is_denial,
        });
        self.install.append("schedules/reminders/sync.history.jsonl", &run.to_string());
    }
}

#[test]
fn each_run_keeps_an_id_of_its_own_even_in_a_shared_session() {
    for session in ["reminder/sync/17", "C01/1790000000.1"] {
        let mut rig = Rig::early();
        let mut ids = Vec::new();
        for minutes_ago in [4, 2] {
            rig.dispatch(minutes_ago, session);
            let snapshot = rig.read();
            let row = |snapshot: &Snapshot| snapshot.sessions.iter().find(|row| row.name == session).cloned().unwrap();
            let id = row(&snapshot).run.unwrap().id;
            assert_eq!(snapshot.reminders[0].blocked_by.as_ref(), Some(&id));
            rig.fail(minutes_ago, session, false);
            assert_eq!(row(&rig.read()).last_run.unwrap().id, id);
            ids.push(id);
        }
        assert_ne!(ids[0], ids[1]);
    }
}

#[test]
fn a_run_is_not_shown_before_the_line_that_names_it() {
    let mut rig = Rig::early();
    rig.install.log(0, "INF", "ReminderExecution Dispatched: execution_id=e2 reminder_id=sync title=Sync");
    assert_eq!(rig.read().reminders[0].blocked_by, None);
}

#[test]
fn failed_runs_share_one_row_and_a_denied_tool_is_no_failure() {
    let mut rig = Rig::early();
    for minutes_ago in [4, 3, 2] {
        let session = format!("reminder/sync/{minutes_ago}");
        rig.dispatch(minutes_ago, &session);
        rig.fail(minutes_ago, &session, minutes_ago == 4);
    }
    let snapshot = rig.read();
    let [row] = &snapshot.sessions[..] else { panic!("{:?}", snapshot.sessions) };
    assert_eq!((row.name.as_str(), &row.title), ("reminder/sync/2", &snapshot.reminders[0].title));
    let reminder = &snapshot.reminders[0];
    assert_eq!((reminder.failure_streak, reminder.last_error.as_deref()), (Some(2), Some("the login has expired")));
    assert_eq!(rig.source.detail("reminder/sync/4").unwrap().runs.len(), 3);
}

#[test]
fn a_row_names_the_open_call_and_the_runs_own_error() {
    let mut rig = Rig::early();
    let log = format!("logs/sessions/{}/session.log", rig.install.session().replace('/', "_"));
    for entry in [
        "Tool call: file_read (call=a) args={\"Path\":\"/srv/secret\"}",
        "Tool call: shell_execute (call=b) args={\"Command\":\"make test\"}",
        "Tool result: file_read (call=a) → Error: access denied",
    ] {
        rig.install.append(&log, &format!("[{}] {entry}", rig.install.ago(40).to_rfc3339()));
    }
    let snapshot = rig.read();
    assert_eq!(snapshot.sessions[0].why().as_deref(), Some("shell_execute: make test"));
    assert_eq!(snapshot.reminders[0].last_error.as_deref(), Some("Error: access denied"));
    let later = rig.source.read(rig.install.ago(-30).into());
    let run = later.sessions[0].run.as_ref().unwrap();
    assert_eq!((run.cause, run.detail.as_deref()), (Some(StuckCause::InTool), Some("shell_execute: make test")));
    assert!(!format!("{later:?}").contains("secret"));
}
