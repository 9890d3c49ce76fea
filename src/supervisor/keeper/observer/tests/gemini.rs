//! Gemini CLI's stream and chats.

use super::*;

const CHAT: &str = ".gemini/tmp/srv/chats/session-2026-01-02T03-04-0123abcd.jsonl";

fn line(kind: &str, mut fields: Value) -> Value {
    fields["type"] = json!(kind);
    fields["timestamp"] = json!(written_now());
    fields
}

fn init() -> Value {
    line("init", json!({"session_id": "0123abcd-1", "model": "pro"}))
}

fn piece(text: &str) -> Value {
    line("message", json!({"role": "assistant", "content": text, "delta": true}))
}

fn success() -> Value {
    line(
        "result",
        json!({"status": "success", "stats": {"total_tokens": 130, "input_tokens": 100, "output_tokens": 20}}),
    )
}

#[test]
fn a_session_from_start_to_result() {
    let mut run = TestRun::with_agent("gemini");
    let call = json!({"tool_name": "run_shell_command", "tool_id": "c1", "parameters": {"command": "ls"}});
    assert_eq!(run.streams(1, &[init(), line("tool_use", call)]).inside.as_deref(), Some("run_shell_command: ls"));
    let returned = line("tool_result", json!({"tool_id": "c1", "status": "success", "output": "a"}));
    assert_eq!(run.streams(2, &[returned]).inside, None);
    let evidence = run.streams(3, &[piece("All "), piece("done."), success()]);
    assert_eq!((tokens(&evidence), agent(&evidence).result.as_deref()), ((100, 30), Some("All done.")));
    assert!(evidence.reported.is_some());
}

#[test]
fn a_loop_that_it_stopped_itself_is_warned_of() {
    let stopped = line("error", json!({"severity": "warning", "message": "Loop detected, stopping execution"}));
    assert_eq!(TestRun::new().streams(1, &[init(), stopped, success()]).warnings, ["the agent stopped its own loop"]);
}

#[test]
fn retries_with_their_stack_traces_are_no_progress() {
    let mut run = TestRun::new();
    run.streams(1, &[init()]);
    for attempt in 1..5 {
        let retry = format!("Attempt {attempt} failed with status 429. Retrying with backoff... ApiError\n");
        run.prints(attempt * 10, &(retry + "    at send (chat.js:12:3) {\n  status: 429\n}\n"));
    }
    let evidence = run.scans(50);
    assert_eq!(repetition(&evidence), (RepetitionKind::ApiRetries, "attempt 4 failed with status 429"));
    assert_eq!((evidence.progress_at, agent(&evidence).retries), (Awake(10), 4));
}

#[test]
fn an_answer_that_starts_again_after_its_timeout_is_a_retry() {
    let mut run = TestRun::new();
    run.streams(1, &[init(), piece("Let me")]);
    assert_eq!(run.streams(60_000, &[piece(" see")]).progress_at, Awake(60_000));
    let evidence = run.streams(362_000, &[piece("I will")]);
    assert_eq!((evidence.progress_at, repetition(&evidence).0), (Awake(60_000), RepetitionKind::ApiRetries));
}

#[test]
fn a_message_that_the_chat_has_twice_is_counted_once() {
    let mut run = TestRun::new();
    run.streams(1, &[init()]);
    let message = |id| line("gemini", json!({"id": id, "tokens": {"input": 100, "output": 5, "thoughts": 2}}));
    assert_eq!(tokens(&run.records(CHAT, &[message("m1"), message("m1"), message("m2")])), (200, 14));
}

#[test]
fn chats_that_may_be_another_runs_are_progress_but_no_spend() {
    let mut run = TestRun::with_agent("gemini");
    run.appends(".gemini/tmp/srv/.project_root", run.home.path().canonicalize().unwrap().to_str().unwrap());
    for id in ["0123abcd", "4567abcd"] {
        let message = line("gemini", json!({"id": "m1", "tokens": {"input": 100, "output": 5}}));
        run.appends(&CHAT.replace("0123abcd", id), &text_of(&[json!({"sessionId": id}), message]));
    }
    let evidence = run.scans(1);
    assert!(evidence.progress_at > Awake(1));
    assert_eq!(agent(&evidence).input_tokens, None);
}
