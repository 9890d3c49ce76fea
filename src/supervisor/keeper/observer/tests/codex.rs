//! Codex's stream and rollouts.

use super::*;

fn rollout(thread: &str) -> String {
    format!(".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{thread}.jsonl")
}

fn start() -> [Value; 2] {
    [json!({"type": "thread.started", "thread_id": "t1"}), json!({"type": "turn.started"})]
}

fn completed(item: Value) -> Value {
    json!({"type": "item.completed", "item": item})
}

fn turn_completed(input: u64, output: u64) -> Value {
    json!({"type": "turn.completed", "usage": {"input_tokens": input, "output_tokens": output}})
}

fn line(kind: &str, payload: Value) -> Value {
    json!({"type": kind, "payload": payload})
}

fn usage(response: &str) -> Value {
    line("token_usage_record", json!({"response_id": response, "usage": {"input_tokens": 100, "output_tokens": 5}}))
}

#[test]
fn a_thread_from_start_to_result() {
    let mut run = TestRun::with_agent("codex");
    run.streams(1, &start());
    let server = json!({"type": "item.started", "item": {"id": "i1", "type": "command_execution", "command": "serve"}});
    assert_eq!(run.streams(2, &[server]).inside.as_deref(), Some("shell: serve"));
    let evidence = run.streams(3, &[json!({"type": "error", "message": "Reconnecting... waiting for network"})]);
    assert_eq!((evidence.progress_at, evidence.repetition.unwrap().next_at), (Awake(2), Awake::NEVER));
    let said = completed(json!({"id": "i2", "type": "agent_message", "text": "Done."}));
    let evidence = run.streams(4, &[said, turn_completed(70, 8)]);
    assert_eq!((tokens(&evidence), agent(&evidence).result.as_deref()), ((70, 8), Some("Done.")));
    assert_eq!((evidence.reported.is_some(), evidence.inside, evidence.repetition), (true, None, None));
}

#[test]
fn a_usage_limit_is_read_from_a_failure_message_and_later_logging_does_not_undo_the_failure() {
    let mut run = TestRun::with_agent("codex");
    run.streams(1, &start());
    let error = json!({"message": "You’ve hit your usage limit. Try again in 2 hours."});
    run.streams(2, &[json!({"type": "turn.failed", "error": error})]);
    run.prints(3, "shutting down\n");
    let evidence = run.exits(4);
    assert_eq!(evidence.timed_wait.map(|wait| (wait.until, wait.is_usage_limit)), Some((Awake(7_200_002), true)));
    assert_eq!(evidence.reported.map(|reported| reported.ok), Some(false));
}

#[test]
fn a_sleep_shows_only_in_the_rollout() {
    let mut run = TestRun::new();
    run.streams(1, &start());
    let sleep =
        json!({"type": "function_call", "name": "sleep", "call_id": "c1", "arguments": r#"{"duration_ms":70000}"#});
    let wait = run.records(&rollout("t1"), &[line("response_item", sleep)]).timed_wait.unwrap();
    assert_eq!(wait.until.since(wait.since), Millis::secs(70));
    let woken =
        line("response_item", json!({"type": "function_call_output", "call_id": "c1", "output": "Interrupted"}));
    let evidence = run.records(&rollout("t1"), &[woken]);
    assert_eq!((evidence.timed_wait, evidence.inside), (None, None));
}

#[test]
fn spend_has_the_subagents_and_not_the_turns_before_a_resume() {
    let mut run = TestRun::new();
    run.streams(1, &start());
    let mut earlier = usage("r0");
    earlier["timestamp"] = json!("2020-01-02T03:04:05Z");
    let spawned = json!({"type": "item_completed", "item": {"type": "SubAgentActivity", "agent_thread_id": "t2"}});
    run.records(&rollout("t2"), &[usage("r2"), usage("r3")]);
    assert_eq!(tokens(&run.records(&rollout("t1"), &[earlier, usage("r1"), line("event_msg", spawned)])), (300, 15));
    assert_eq!(tokens(&run.streams(2, &[turn_completed(9000, 900)])), (300, 15));
}

#[test]
fn a_rejected_command_is_warned_of() {
    let mut run = TestRun::new();
    run.streams(1, &start());
    let text = r#"exec_command failed: CreateProcess { message: "Rejected(\"approval request failed\")" }"#;
    let output = json!({"type": "custom_tool_call_output", "call_id": "c1", "output": [{"text": text}]});
    assert_eq!(
        run.records(&rollout("t1"), &[line("response_item", output)]).warnings,
        ["1 tool call was denied (shell)"]
    );
}

#[test]
fn the_same_command_is_a_loop_but_edits_of_the_same_file_are_not() {
    let mut run = TestRun::new();
    run.streams(1, &start());
    for round in 0..40 {
        let edit = json!({"id": format!("item_{round}"), "type": "file_change", "changes": [{"path": "a.rs"}]});
        assert_eq!(run.streams(2, &[completed(edit)]).call_loop, None);
    }
    let command =
        json!({"id": "i", "type": "command_execution", "command": "cat x", "status": "failed", "exit_code": 1});
    assert_eq!(run.streams(3, &vec![completed(command); 30]).call_loop.unwrap().call, "shell: cat x");
}
