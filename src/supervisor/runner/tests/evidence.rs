//! Evidence, from the run through its keeper to a report.

use super::*;
use crate::model::ErrorKind;
use crate::supervisor::keeper::{RunMessage, send_message};

const INIT: &str = r#"{"type":"system","subtype":"init","session_id":"s-1"}"#;
const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":true,"session_id":"s-1"}"#;

/// Writes to the file, and returns when that began.
fn grow(rig: &Rig, name: &str) -> crate::model::Awake {
    let path = rig.path(name);
    let at = os::awake();
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap_or_default() + "more\n").unwrap();
    at
}

#[tokio::test]
async fn a_runs_messages_need_no_engine() {
    let mut rig = Rig::new();
    assert_eq!(send_message(&rig.home, RUN, RunMessage::Beat(None)).unwrap_err().kind, ErrorKind::NotFound);
    rig.start("wait_for go").await;
    rig.restart();
    for message in [RunMessage::Beat(Some("row 7".repeat(100_000))), RunMessage::Waiting(Some("approval".into()))] {
        send_message(&rig.home, RUN, message).unwrap();
    }
    let evidence = rig.probe().await;
    assert!(evidence.note.unwrap().starts_with("row 7"));
    assert_eq!(evidence.waiting.unwrap().note.as_deref(), Some("approval"));

    send_message(&rig.home, RUN, RunMessage::Done { ok: false }).unwrap();
    rig.touch("go");
    assert_eq!(rig.gone().await.evidence.unwrap().reported.map(|reported| reported.ok), Some(false));
    assert_eq!(send_message(&rig.home, RUN, RunMessage::Beat(None)).unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn a_quiet_keeper_never_wakes() {
    let mut rig = Rig::new();
    rig.start("echo ready; exec sleep 600").await;
    rig.printed("ready").await;
    rig.probe().await;
    let switches = || status(&rig.keeper(), "voluntary_ctxt_switches");
    let before = switches();
    tokio::time::sleep(Duration::from_millis(2500)).await;
    // It may not have been asleep yet at the first count.
    assert!(switches() <= before + 1);
}

#[tokio::test]
async fn growth_of_a_watched_file_is_progress_and_is_reported_without_a_probe() {
    let mut rig = Rig::new();
    grow(&rig, "work.log");
    rig.runner.start(Job { watch_files: vec!["work.log".into()], ..rig.job("sleep 600") });
    let start = rig.report(|report| if let Report::Started { at, .. } = report { Some(at) } else { None }).await;
    until(|| os::awake() > start).await;
    assert_eq!(rig.probe().await.progress_at, start);
    let grew = grow(&rig, "work.log");
    rig.evidence(|evidence| evidence.progress_at >= grew).await;
}

#[tokio::test]
async fn growth_of_a_transcript_is_progress() {
    let thread = r#"{"type":"thread.started","thread_id":"t-1"}"#;
    for (line, variable, file) in [
        (INIT, "UNUSED", ".claude/projects/-srv-app/s-1.jsonl"),
        (INIT, "CLAUDE_CONFIG_DIR", "moved/projects/-srv-app/s-1/subagents/agent-a.jsonl"),
        (thread, "CODEX_HOME", "moved/sessions/2026/01/02/rollout-2026-01-02T03-04-05-t-1.jsonl"),
    ] {
        let mut rig = Rig::new();
        let extra_env = vec![(variable.into(), "moved".into())];
        rig.runner.start(Job { extra_env, ..rig.job(&format!("echo '{line}'; sleep 600")) });
        let printed = rig.printed("started").await.progress_at;
        until(|| os::awake().since(printed).0 > 400).await;
        grow(&rig, &file.replace("-1", "-2"));
        assert_eq!(rig.probe().await.progress_at, printed, "another session's file");
        let grew = grow(&rig, file);
        assert!(rig.probe().await.progress_at >= grew, "{file}");
    }
}

#[tokio::test]
async fn an_agents_result_is_not_the_result_of_a_script_that_goes_on() {
    for ends_by_itself in [true, false] {
        let mut rig = Rig::new();
        let wait_for = "wait_for() { until [ -e $1 ]; do sleep 0.02; done; }";
        let claude =
            format!("{wait_for}; echo $$ > agent; echo '{INIT}'; wait_for answer; echo '{RESULT}'; wait_for go");
        std::fs::write(rig.path("claude"), claude).unwrap();
        rig.start("sh ./claude; wait_for end").await;
        // A process that is first seen after the result could be the script's next agent.
        rig.printed("started").await;
        let seen_at = rig.probe().await.as_of;
        until(|| os::awake() > seen_at).await;
        rig.touch("answer");
        rig.evidence(|evidence| evidence.reported.is_some()).await;
        let agent = rig.process("agent").await;
        rig.touch("go");
        until(|| is_dead(&agent)).await;
        assert_eq!(rig.probe().await.reported, None);
        if ends_by_itself {
            rig.touch("end")
        } else {
            rig.runner.stop(RUN, LONG)
        }
        assert_eq!(rig.gone().await.evidence.unwrap().reported.is_some(), ends_by_itself);
    }
}
