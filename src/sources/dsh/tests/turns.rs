//! What a turn waits for, which verdict that gives, and what forks and reminders make of turns.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use super::*;
use crate::model::{OutageKind, StuckCause};

impl Rig {
    /// Ends the hung turn's tool call, so that it waits for the model.
    fn ask_model(&self) {
        self.install.event(HUNG, 29, "step/end", json!({}));
        self.install.event(HUNG, 29, "step/start", json!({}));
    }

    fn cause(&mut self) -> Option<StuckCause> {
        self.row(HUNG).run.unwrap().cause
    }
}

#[test]
fn a_turn_is_idle_only_while_its_log_proves_that_the_model_sends_nothing() {
    let mut rig = Rig::new();
    assert_eq!(rig.cause(), Some(StuckCause::InTool));
    rig.install.event(HUNG, 29, "step/end", json!({}));
    assert_eq!((rig.row(HUNG).state, rig.cause()), (SessionState::Stuck, None));
    rig.ask_model();
    assert_eq!(rig.cause(), Some(StuckCause::Idle));

    rig.install.event(HUNG, 2, "assistant/chunk", json!({"chunk": {"type": "finish"}}));
    rig.install.event(HUNG, 2, "llm/retry", json!({"delayMs": 512.5, "failure": {"message": "overloaded"}}));
    assert_eq!(rig.cause(), Some(StuckCause::ApiRetries));
    assert_contains(rig.row(HUNG).why(), "overloaded");
    rig.install.event(HUNG, 1, "assistant/chunk", json!({"chunk": {"type": "text-delta"}}));
    assert_eq!(rig.row(HUNG).state, SessionState::Live);
}

#[test]
fn a_reply_that_is_not_logged_in_pieces_is_never_idle() {
    let mut compacting = Rig::new();
    compacting.install.event(HUNG, 29, "compaction/start", json!({}));
    let later_format = Rig::new();
    later_format.install.write(HUNG, &json!({"type": "session", "version": 3, "id": HUNG}));
    let second_generation = Rig::with(|install| install.serve(Some("secret")), "/?token=secret");
    compacting.ask_model();
    assert_ne!(compacting.cause(), Some(StuckCause::Idle));
    for mut rig in [later_format, second_generation] {
        rig.ask_model();
        assert_ne!(rig.cause(), Some(StuckCause::Idle));
    }
}

/// This process is the host, so its children are the host's.
#[cfg(target_os = "linux")]
#[test]
fn a_tool_call_whose_process_works_is_live_and_its_row_names_the_command() {
    let mut rig = Rig::new();
    let tool = "session-of-the-tool";
    rig.install.write(tool, &json!({"type": "session", "parentSession": HUNG, "delegationDepth": 1}));
    let mut command = Command::new("bash");
    command.args(["-c", "while read -t 0.02 -r _; [ $? -gt 128 ]; do echo built; done"]).env("DSH_SESSION_ID", tool);
    let mut build = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let row = rig.row(HUNG);
    build.wait().unwrap();
    assert_eq!((row.state, row.why().as_deref()), (SessionState::Live, Some("bash: make migrate")));
}

#[test]
fn a_plan_review_and_a_question_from_a_program_wait_for_a_person() {
    for (kind, data) in [
        ("tool/call", json!({"callId": "p", "name": "exit_plan_mode"})),
        ("tool/code-dispatch-start", json!({"subCallId": "q", "name": "ask_user_question"})),
    ] {
        let mut rig = Rig::new();
        rig.install.event(HUNG, 29, kind, data);
        assert!(rig.row(HUNG).needs_person(), "{kind}");
    }
}

#[test]
fn a_fork_owns_only_what_follows_its_last_marker_and_goes_on_counting_turns() {
    let mut rig = Rig::new();
    fs::remove_file(rig.install.log(HUNG)).unwrap();
    rig.install.write(HUNG, &json!({"type": "session", "version": 3, "id": HUNG, "isSeeded": true}));
    let create = |id: &str| {
        let schedule = json!({"id": id, "kind": "at", "scheduledAt": "2999-01-01T00:00:00Z"});
        rig.install.event(
            HUNG,
            40,
            "schedule/change",
            json!({"version": 1, "operation": "create", "schedule": schedule}),
        );
    };
    for (ancestor, turn) in [("grandparent", 3), ("parent", 7)] {
        create(ancestor);
        rig.install.event(HUNG, 40, "turn/start", json!({"turn": turn}));
        rig.install.event(HUNG, 40, "session/end-seed", json!({"inherited": true}));
        rig.install.event(HUNG, 40, "turn/end", json!({"turn": turn, "reason": {"kind": "forked"}}));
    }
    create("own");
    rig.install.event(HUNG, 39, "session/end-seed", json!({}));
    let snapshot = rig.read();
    let of_fork = snapshot.reminders.iter().filter_map(|row| row.name.strip_prefix("session-hung/"));
    assert_eq!(of_fork.collect::<Vec<_>>(), ["own"]);
    let row = find(&snapshot, HUNG);
    assert_eq!((row.run.as_ref().unwrap().id.as_str(), &row.last_run), ("hung/turn-8", &None));
}

#[test]
fn a_reminder_fails_in_its_turns_own_words_and_a_cancel_is_no_failure() {
    let mut rig = Rig::new();
    let schedule = json!({"id": "s", "kind": "every", "everySeconds": 300, "scheduledAt": "2999-01-01T00:00:00Z"});
    rig.install.event(COLD, 9, "schedule/change", json!({"version": 1, "operation": "create", "schedule": schedule}));
    let mut fire = |reason| {
        rig.install.event(COLD, 9, "schedule/change", json!({"version": 1, "operation": "dispatch", "id": "s"}));
        rig.install.event(COLD, 9, "turn/end", json!({"turn": 1, "reason": reason}));
        let row = rig.read().reminders.into_iter().find(|row| row.name.ends_with("/s")).unwrap();
        (row.failure_streak, row.last_error)
    };
    assert_eq!(fire(json!({"kind": "aborted"})), (Some(0), None));
    assert_eq!(fire(json!({"kind": "error", "error": {"message": "bad key"}})), (Some(1), Some("bad key".to_owned())));
    assert_eq!(fire(json!({"kind": "completed"})), (Some(0), None));
}

#[test]
fn a_host_that_does_not_answer_is_wedged_and_its_sessions_are_not_blamed() {
    let folder = tempfile::tempdir().unwrap();
    Install::new(folder.path());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let snapshot = open(spec("dsh", folder.path(), Some(&url))).read(os::wall() + Millis::secs(600));
    let source = &snapshot.sources[0];
    assert_eq!((source.outage.as_ref().unwrap().kind, source.each_problem().count()), (OutageKind::Wedged, 1));
    assert_contains(&source.cannot["kill"], "restart it");
    assert_eq!(find(&snapshot, HUNG).state, SessionState::Live);
    assert!(snapshot.reminders.iter().all(|row| !row.overdue));
}

#[test]
fn a_turns_silence_counts_anew_once_its_host_has_recovered() {
    let (recover, recovered) = std::sync::mpsc::channel::<()>();
    let list = json!({"attachedSessions": 0, "items": [{"sessionId": HUNG, "running": true}]});
    let answer = move |_: &_| {
        let _ = recovered.recv();
        Response::Json(200, json!({"result": {"ok": true, "value": list}}))
    };
    let mut rig = Rig::with(|_| Server::start(answer), "");
    rig.ask_model();
    rig.read();
    drop(recover);
    assert_eq!(rig.row(HUNG).state, SessionState::Live);
    let later = rig.source.read(os::wall() + Millis::secs(660));
    assert_eq!(find(&later, HUNG).run.as_ref().unwrap().cause, Some(StuckCause::Idle));
}

#[test]
fn a_host_that_is_gone_has_overdue_reminders_until_it_is_out_of_use() {
    let mut rig = Rig::new();
    rig.host = None;
    for (days_later, is_overdue) in [(0, true), (3, false)] {
        let snapshot = rig.source.read(os::wall() + Millis::secs(days_later * 86_400));
        assert_eq!(snapshot.reminders.iter().any(|row| row.overdue), is_overdue);
        assert_eq!((&snapshot.sources[0].outage, snapshot.sources[0].problems().as_str()), (&None, ""));
    }
}
