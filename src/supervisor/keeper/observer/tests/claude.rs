//! Claude Code's stream and transcript.

use super::*;

const TRANSCRIPT: &str = ".claude/projects/-srv/s1.jsonl";
const SUBAGENT: &str = ".claude/projects/-srv/s1/subagents/agent-a1.jsonl";

fn with(mut line: Value, fields: Value) -> Value {
    line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    line
}

fn system(subtype: &str, fields: Value) -> Value {
    with(json!({"type": "system", "subtype": subtype, "session_id": "s1"}), fields)
}

fn init() -> Value {
    system("init", json!({"model": "opus"}))
}

fn assistant(id: &str, block: Value, output_tokens: u64) -> Value {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output_tokens});
    json!({"type": "assistant", "session_id": "s1", "message": {"id": id, "content": [block], "usage": usage}})
}

fn call(tool: &str, input: Value) -> Value {
    assistant("m1", json!({"type": "tool_use", "id": "t1", "name": tool, "input": input}), 1)
}

fn returned(text: &str, is_error: bool) -> Value {
    let block = json!({"type": "tool_result", "tool_use_id": "t1", "content": text, "is_error": is_error});
    json!({"type": "user", "session_id": "s1", "message": {"content": [block]}})
}

fn said(id: &str, output_tokens: u64) -> Value {
    assistant(id, json!({"type": "text", "text": "Done."}), output_tokens)
}

fn result(fields: Value) -> Value {
    with(json!({"type": "result", "subtype": "success", "is_error": false, "session_id": "s1"}), fields)
}

fn api_failure(session: &str) -> [Value; 3] {
    let text = json!({"type": "text", "text": "API Error: 401"});
    let message = with(assistant("e", text, 0), json!({"error": "authentication_failed"}));
    let result = result(json!({"is_error": true, "result": "API Error: 401"}));
    [init(), message, result].map(|line| with(line, json!({"session_id": session})))
}

#[test]
fn a_session_from_start_to_result() {
    let mut run = TestRun::with_agent("claude");
    run.streams(1, &[init(), call("Bash", json!({"command": "cargo\ntest"}))]);
    let beat = json!({"type": "tool_progress", "session_id": "s1", "tool_name": "Bash", "elapsed_time_seconds": 90.2});
    let evidence = run.streams(2, &[beat]);
    assert_eq!((evidence.progress_at, repetition(&evidence).0), (Awake(1), RepetitionKind::Heartbeats));
    assert_eq!(evidence.inside.as_deref(), Some("Bash: cargo test"));
    assert_eq!(agent(&evidence).activity.as_deref(), Some("in Bash for 1m 30s"));

    run.streams(3, &[returned("ok", false)]);
    let retry =
        json!({"attempt": 2, "max_retries": 10, "retry_delay_ms": 50, "error_status": 429, "error": "rate_limit"});
    let evidence = run.streams(4, &[system("api_retry", retry)]);
    assert_eq!(repetition(&evidence), (RepetitionKind::ApiRetries, "429 rate_limit, attempt 2 of 10"));
    assert_eq!((evidence.inside, evidence.repetition.unwrap().next_at), (None, Awake(54)));

    let usage = json!({"input_tokens": 300, "output_tokens": 40});
    let evidence = run.streams(5, &[said("m2", 1), result(json!({"total_cost_usd": 0.25, "usage": usage}))]);
    assert_eq!((tokens(&evidence), agent(&evidence).cost_usd), ((300, 40), Some(0.25)));
    assert_eq!((evidence.reported, evidence.repetition), (Some(Reported { at: Awake(5), ok: true }), None));
}

#[test]
fn a_result_with_a_task_pending_never_becomes_the_end() {
    let tasks = |tasks| system("background_tasks_changed", json!({"tasks": tasks}));
    let mut run = TestRun::with_agent("claude");
    let evidence =
        run.streams(1, &[init(), tasks(json!([{"task_id": "b1", "description": "Build"}])), result(json!({}))]);
    assert_eq!((evidence.reported, evidence.inside.as_deref()), (None, Some("1 background task: Build")));
    let evidence = run.streams(2, &[system("task_notification", json!({"task_id": "b1"})), tasks(json!([]))]);
    assert_eq!((evidence.reported, evidence.inside), (None, None), "it is about to take another turn");
    assert!(run.streams(3, &[init(), result(json!({}))]).reported.is_some());
}

#[test]
fn a_result_is_not_the_end_while_another_session_works() {
    let other = |line| with(line, json!({"session_id": "s2"}));
    let mut run = TestRun::with_agent("claude");
    let cost = |cost: f64| result(json!({"total_cost_usd": cost}));
    assert_eq!(run.streams(1, &[init(), other(init()), cost(0.25), cost(0.5)]).reported, None);
    let evidence = run.streams(2, &[other(cost(0.25))]);
    assert!(evidence.reported.is_some());
    assert_eq!(agent(&evidence).cost_usd, Some(0.75), "a session's cost is a running total");
}

#[test]
fn a_wake_up_is_waited_for_until_it_is_due_or_cancelled() {
    let due = in_an_hour();
    let scheduled = with(returned("Scheduled", false), json!({"tool_use_result": {"scheduledFor": due.unix_ms()}}));
    let mut run = TestRun::with_agent("claude");
    let asked = [init(), call("ScheduleWakeup", json!({"delaySeconds": 3570})), scheduled, result(json!({}))];
    let evidence = run.streams(1000, &asked);
    assert_eq!((evidence.reported, evidence.timed_wait.map(|wait| wait.until_wall)), (None, Some(due)));
    let cancelled = [init(), call("ScheduleWakeup", json!({"stop": true})), returned("Ok", false), result(json!({}))];
    let evidence = run.streams(5000, &cancelled);
    assert_eq!((evidence.reported.is_some(), evidence.timed_wait, evidence.waited), (true, None, Millis(4000)));
}

#[test]
fn a_usage_limit_outlasts_its_agent_and_ends_with_the_next_answer() {
    let reset = in_an_hour();
    let info = json!({"status": "rejected", "resetsAt": reset.unix_ms() / 1000});
    let mut run = TestRun::with_agent("claude");
    run.streams(1, &[init(), json!({"type": "rate_limit_event", "session_id": "s1", "rate_limit_info": info})]);
    run.streams(2, &[result(json!({"is_error": true, "result": "Usage limit reached"}))]);
    run.end_agent();
    assert_eq!(run.scans(3).timed_wait.map(|wait| (wait.until_wall, wait.is_usage_limit)), Some((reset, true)));
    assert_eq!(run.streams(4, &[init(), said("m1", 1)]).timed_wait, None);
}

#[test]
fn what_a_killed_agent_had_open_is_no_reason_for_silence() {
    let mut run = TestRun::with_agent("claude");
    assert!(run.streams(1, &[init(), call("Bash", json!({"command": "make"}))]).inside.is_some());
    run.end_agent();
    assert_eq!(run.scans(2).inside, None);
}

#[test]
fn a_failing_agent_that_is_started_again_makes_no_progress_and_nor_does_its_script() {
    let mut run = TestRun::new();
    for round in 1..6 {
        run.prints(round * 10, &format!("starting round {round}\n"));
        run.streams(round * 10 + 1, &api_failure(&format!("s{round}")));
    }
    let evidence = run.scans(60);
    assert_eq!(
        (evidence.progress_at, repetition(&evidence)),
        (Awake(20), (RepetitionKind::SameErrors, "API Error: 401"))
    );
    assert_eq!(run.prints(70, "starting round 6\nstarting round 7\n").progress_at, Awake(70));
}

#[test]
fn an_agent_that_waits_for_a_message_after_an_api_error_has_given_up() {
    let mut run = TestRun::with_agent("claude --input-format stream-json");
    let evidence = run.streams(1, &api_failure("s1"));
    assert_eq!((evidence.reported, evidence.gave_up.map(|it| it.error)), (None, Some("API Error: 401".into())));
    assert_eq!(run.streams(2, &[init()]).gave_up, None);
}

#[test]
fn a_loop_is_found_in_one_conversation_and_ends_with_its_turn() {
    let round = [call("Bash", json!({"command": "cat missing"})), returned("No such file", true)];
    let mut run = TestRun::new();
    for subagent in 0..30 {
        let evidence =
            run.streams(1, &round.clone().map(|line| with(line, json!({"agent_id": format!("a{subagent}")}))));
        assert_eq!(evidence.call_loop, None);
    }
    let found = (0..30).filter_map(|_| run.streams(2, &round).call_loop).last();
    assert_eq!(found.map(|found| (found.call, found.times)), Some(("Bash: cat missing".into(), 30)));
    assert_eq!(run.streams(3, &[result(json!({}))]).call_loop, None);
}

#[test]
fn a_denied_call_is_warned_of_once() {
    let denial = json!({"tool_name": "Bash", "tool_use_id": "t1"});
    let lines = [init(), system("permission_denied", denial.clone()), result(json!({"permission_denials": [denial]}))];
    assert_eq!(TestRun::new().streams(1, &lines).warnings, ["1 tool call was denied (Bash)"]);
}

#[test]
fn spend_comes_from_the_transcripts_and_leaves_out_earlier_runs() {
    let cost = |cost: f64| text_of(&[json!({"type": "cost-state", "totalCostUSD": cost})]);
    let mut run = TestRun::new();
    run.appends(TRANSCRIPT, &text_of(&[with(said("m0", 9000), json!({"timestamp": "2020-01-02T03:04:05Z"}))]));
    run.appends(TRANSCRIPT, &cost(2.0));
    assert_eq!(tokens(&run.streams(1, &[init(), said("m1", 1)])), (100, 1));
    run.records(SUBAGENT, &[said("m2", 70)]);
    assert_eq!(tokens(&run.records(TRANSCRIPT, &[said("m1", 500), said("m1", 500)])), (200, 570));
    run.appends(TRANSCRIPT, &cost(2.5));
    assert_eq!(agent(&run.exits(2)).cost_usd, Some(0.5));
}

#[test]
fn an_agent_without_a_stream_is_followed_by_its_transcript() {
    let mut run = TestRun::with_agent("claude -p work");
    run.appends(&format!(".claude/sessions/{}.json", run.agent.as_ref().unwrap().id()), r#"{"sessionId":"s1"}"#);
    let evidence = run.records(TRANSCRIPT, &[call("Bash", json!({"command": "make"}))]);
    assert_eq!((agent(&evidence).kind.as_str(), evidence.inside.as_deref()), ("claude", Some("Bash: make")));
    let in_background = with(returned("Started", false), json!({"toolUseResult": {"backgroundTaskId": "b1"}}));
    assert_eq!(run.records(TRANSCRIPT, &[in_background]).inside.as_deref(), Some("1 background task: a shell"));
    let note = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>";
    assert_eq!(run.records(TRANSCRIPT, &[json!({"type": "queue-operation", "content": note})]).inside, None);
}

#[test]
fn bookkeeping_a_resent_request_and_an_endless_line_are_no_progress() {
    let mut run = TestRun::new();
    run.streams(1, &[init()]);
    let resent = json!({"type": "api-request", "base": "r1", "tail": []});
    run.records(TRANSCRIPT, &[json!({"type": "last-prompt"}), resent]);
    run.appends(TRANSCRIPT, &format!(r#"{{"type":"api-request-blob","message":"{}"#, "x".repeat(2 << 20)));
    let evidence = run.scans(2);
    assert_eq!((evidence.progress_at, repetition(&evidence).0), (Awake(1), RepetitionKind::ApiRetries));
}

#[test]
fn lines_are_summarized() {
    for (line, summary) in [
        (init(), "started with opus"),
        (call("Bash", json!({"command": "cargo\ntest"})), "Bash: cargo test"),
        (returned("ok", false), ""),
        (returned("\x1b[2Jno", true), "tool failed: \u{fffd}[2Jno"),
        (system("api_retry", json!({"attempt": 2, "error": "unknown"})), "retrying: unknown, attempt 2"),
        (result(json!({"result": "All green", "total_cost_usd": 0.25})), "finished ($0.25): All green"),
        (result(json!({"subtype": "error_max_turns"})), "failed: error max turns"),
    ] {
        assert_eq!(crate::agent::summarize_line(&line.to_string()).as_deref(), Some(summary));
    }
}
