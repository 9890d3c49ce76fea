//! opencode's stream and log.

use super::*;

const LOG: &str = ".local/share/opencode/log/opencode.log";

fn line(kind: &str, part: Value) -> Value {
    json!({"type": kind, "timestamp": 1, "sessionID": "ses_1", "part": part})
}

fn step_start() -> Value {
    line("step_start", json!({"type": "step-start"}))
}

fn step_finish(id: &str, reason: &str) -> Value {
    let tokens = json!({"input": 10, "output": 5, "reasoning": 1, "cache": {"read": 80, "write": 10}});
    line("step_finish", json!({"id": id, "reason": reason, "tokens": tokens, "cost": 0.25}))
}

fn logs(run: &mut TestRun, entries: &[&str]) -> Evidence {
    entries.iter().for_each(|entry| run.appends(LOG, &format!("timestamp={} level=INFO {entry}\n", written_now())));
    run.scans(os::awake().0)
}

#[test]
fn a_session_from_start_to_result() {
    let mut run = TestRun::with_agent("opencode");
    let state = json!({"status": "error", "input": {"command": "rm x"}, "error": "The user rejected permission."});
    let denied = line("tool_use", json!({"tool": "bash", "callID": "c1", "state": state}));
    let evidence = run.streams(1, &[step_start(), denied, step_finish("p1", "tool-calls")]);
    assert_eq!((evidence.reported, evidence.inside), (None, None));
    let evidence = run.streams(2, &[step_start(), line("text", json!({"text": "Done."})), step_finish("p2", "stop")]);
    assert_eq!((tokens(&evidence), agent(&evidence).cost_usd), ((200, 12), Some(0.5)));
    assert!(evidence.reported.is_some());
    assert_eq!(evidence.warnings, ["1 tool call was denied (bash)"]);
}

#[test]
fn an_error_event_is_a_failure() {
    let mut run = TestRun::new();
    run.streams(1, &[json!({"type": "error", "timestamp": 1, "sessionID": "ses_1", "error": {"name": "APIError"}})]);
    assert_eq!(run.exits(2).reported.map(|reported| reported.ok), Some(false));
}

#[test]
fn a_step_that_starts_again_is_a_retry() {
    let mut run = TestRun::new();
    run.streams(1, &[step_start()]);
    let evidence = run.streams(2, &[step_start()]);
    assert_eq!((evidence.progress_at, repetition(&evidence).0), (Awake(1), RepetitionKind::ApiRetries));
}

#[test]
fn a_retry_that_only_the_log_shows_has_no_known_end_until_the_request_is_sent_again() {
    let request = "run=r1 message=stream session.id=ses_1 small=false";
    let mut run = TestRun::with_agent("opencode");
    let directory = run.home.path().canonicalize().unwrap();
    let start = format!(r#"run=r1 message="creating instance" directory={}"#, directory.display());
    let error = r#"run=r1 message="stream error" session.id=ses_1 error.error="AI_APICallError: rate limit error""#;
    let evidence = logs(&mut run, &[&start, request, error]);
    assert_eq!(repetition(&evidence), (RepetitionKind::ApiRetries, "rate limit error"));
    assert_eq!(evidence.repetition.unwrap().next_at, Awake::NEVER);
    assert_ne!(logs(&mut run, &[request]).repetition.unwrap().next_at, Awake::NEVER);
}

#[test]
fn a_subagents_steps_are_progress_and_another_sessions_are_not() {
    let mut run = TestRun::new();
    run.streams(1, &[step_start()]);
    assert_eq!(logs(&mut run, &["message=loop session.id=ses_9 step=1"]).progress_at, Awake(1));
    let subagent = ["message=created id=ses_2 parentID=ses_1", "message=loop session.id=ses_2 step=1"];
    assert!(logs(&mut run, &subagent).progress_at > Awake(1));
}

#[test]
fn the_session_of_another_run_that_started_at_the_same_time_is_not_taken_for_progress() {
    let mut run = TestRun::with_agent("opencode");
    let directory = run.home.path().canonicalize().unwrap();
    let start = |id: &str| format!(r#"run={id} message="creating instance" directory={}"#, directory.display());
    let step = "run=r2 message=loop session.id=ses_2 step=1";
    logs(&mut run, &[&start("r1"), &start("r2"), "run=r1 message=stream session.id=ses_1 small=false", step]);
    let markers = os::Home::locate(Some(&directory)).unwrap().conversations();
    markers.set("ses_2").unwrap();
    // The kernel's time for a file lags behind the clock, and could be from before the run.
    std::fs::File::open(markers.0.join("ses_2")).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    let error = r#"run=r1 message="stream error" session.id=ses_1 error.error="AI_APICallError: rate limit error""#;
    logs(&mut run, &[error]);
    assert_eq!(repetition(&logs(&mut run, &[step])).0, RepetitionKind::ApiRetries);
}
