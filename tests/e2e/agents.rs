//! Agents under a real engine. No CLI is run: a stand-in of its name prints and records what the real one does.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{World, wait_until};

const INIT: &str = r#"{"type":"system","subtype":"init","session_id":"s-1","model":"opus"}"#;
const CALL: &str = r#"{"type":"assistant","session_id":"s-1","message":{"id":"m1","content":[{"type":"tool_use","id":"t1","name":"Bash","input":{"command":"cargo test"}}]}}"#;
const CALL_FAILED: &str = r#"{"type":"user","session_id":"s-1","message":{"content":[{"type":"tool_result","tool_use_id":"t1","content":"no such command","is_error":true}]}}"#;
const TOOL_BEAT: &str = r#"{"type":"tool_progress","session_id":"s-1","tool_name":"Bash","parent_tool_use_id":"t1","elapsed_time_seconds":30}"#;
const RETRY: &str = r#"{"type":"system","subtype":"api_retry","session_id":"s-1","attempt":1,"max_retries":10,"retry_delay_ms":100,"error_status":429,"error":"rate_limit"}"#;
const TASK_STARTED: &str = r#"{"type":"system","subtype":"task_started","session_id":"s-1","task_id":"b1","description":"Build","is_backgrounded":true,"task_type":"local_bash"}"#;
const TASK_ENDED: &str =
    r#"{"type":"system","subtype":"task_notification","session_id":"s-1","task_id":"b1","status":"completed"}"#;
const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":false,"session_id":"s-1","result":"All green","total_cost_usd":0.25,"usage":{"input_tokens":300,"output_tokens":40}}"#;
const THREAD: &str = r#"{"type":"thread.started","thread_id":"t-1"}"#;
const TURN: &str = r#"{"type":"turn.started"}"#;
const TURN_COMPLETED: &str = r#"{"type":"turn.completed","usage":{"input_tokens":300,"output_tokens":40}}"#;
const TURN_FAILED: &str = r#"{"type":"turn.failed","error":{"message":"quota exceeded"}}"#;
const GEMINI_INIT: &str = r#"{"type":"init","timestamp":"2026-01-02T03:04:05Z","session_id":"g-1","model":"pro"}"#;
const GEMINI_RESULT: &str = r#"{"type":"result","timestamp":"2026-01-02T03:04:06Z","status":"success","stats":{"total_tokens":340,"input_tokens":300,"output_tokens":40}}"#;
const STEP: &str = r#"{"type":"step_start","timestamp":1,"sessionID":"ses_1","part":{"type":"step-start"}}"#;
const LAST_STEP: &str = r#"{"type":"step_finish","timestamp":2,"sessionID":"ses_1","part":{"id":"p1","reason":"stop","tokens":{"input":300,"output":40},"cost":0.25}}"#;

const CLAUDE: &str = "./claude -p work --output-format stream-json --verbose";
const CODEX: &str = "./codex exec --json work";
const GEMINI: &str = "./gemini -p work -o stream-json";
const OPENCODE: &str = "./opencode run --format json work";

/// Waits, as an idle process, until the test calls `release`.
const HOLD: &str = "read -r word < gate\n";

fn prints(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("printf '%s\\n' '{line}'\n")).collect()
}

/// All four programs, doing the same.
fn stand_in(script: &str) -> World {
    let world = World::new();
    world.write("script", script);
    for name in ["claude", "codex", "gemini", "opencode"] {
        world.write(name, "#!/bin/sh\n. ./script\n");
        std::fs::set_permissions(world.dir().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    assert!(world.program("mkfifo").arg("gate").status().unwrap().success());
    world
}

fn release(world: &World) {
    world.write("gate", "go\n");
}

#[track_caller]
fn start(world: &World, limits: &str, command: &str) -> String {
    world.json(&format!("run agent {limits} -- {command}"))["run"].as_str().unwrap().to_owned()
}

/// Waits until the run has lived through that long, and fails if it is ended first.
#[track_caller]
fn outlives(world: &World, age_ms: u64) -> Value {
    let is_over = |row: &Value| row["run"]["age_ms"].as_u64().is_none_or(|age| age > age_ms);
    let row = world.await_row("sessions", "agent", is_over);
    assert_eq!(row["run"]["phase"], "active", "{row:#}");
    row
}

#[test]
fn an_agent_that_hangs_after_its_result_ends_as_it_reported_and_is_not_retried() {
    for (command, stream) in [
        (CLAUDE, [INIT, RESULT]),
        (CODEX, [THREAD, TURN_COMPLETED]),
        (GEMINI, [GEMINI_INIT, GEMINI_RESULT]),
        (OPENCODE, [STEP, LAST_STEP]),
    ] {
        let world = stand_in(&(prints(&stream) + "sleep 600"));
        let run = start(&world, "--term-grace 300ms --retries 2", command);
        let agent = &world.await_end("agent", &run)["agent"];
        assert_eq!((&agent["input_tokens"], &agent["output_tokens"]), (&300.into(), &40.into()), "{agent:#}");
        assert_eq!(world.events("run_stuck")[0]["cause"], "finished");
        world.assert_retired("agent", &run, "succeeded");
    }
}

#[test]
fn an_agent_that_waits_for_its_next_message_has_not_finished() {
    let world = stand_in(&(prints(&[INIT, RESULT]) + "until [ -e enough ]; do sleep 0.05; done"));
    let run = start(&world, "--term-grace 200ms", &format!("{CLAUDE} --input-format stream-json"));
    assert_eq!(outlives(&world, 1500)["state"], "live");
    world.write("enough", "");
    assert_eq!(world.await_end("agent", &run)["outcome"], "succeeded");
}

#[test]
fn an_error_result_fails_the_run_whether_it_hangs_or_exits_zero() {
    let error = RESULT.replace("false", "true");
    for (command, stream, then) in [(CLAUDE, [INIT, &error], "exit 0"), (CODEX, [THREAD, TURN_FAILED], "sleep 600")] {
        let world = stand_in(&(prints(&stream) + then));
        let run = start(&world, "--term-grace 300ms", command);
        world.assert_retired("agent", &run, "failed");
    }
}

#[test]
fn an_agent_that_goes_silent_in_a_turn_is_ended() {
    for (command, first) in [(CLAUDE, INIT), (CODEX, THREAD), (GEMINI, GEMINI_INIT), (OPENCODE, STEP)] {
        let world = stand_in(&(prints(&[first]) + "sleep 600"));
        let run = start(&world, "--stall 500ms --auto-kill 500ms", command);
        world.await_end("agent", &run);
        assert_eq!(world.events("run_stuck")[0]["cause"], "silent");
        world.assert_retired("agent", &run, "timed_out");
    }
}

#[test]
fn an_agent_that_reads_its_input_is_not_left_waiting() {
    let world = stand_in(&("cat\n".to_owned() + &prints(&[THREAD, TURN, TURN_COMPLETED])));
    // The caller's own input stays open throughout.
    let (input, _writer) = std::io::pipe().unwrap();
    let outcome = crate::support::Outcome::of(world.command(&format!("run agent --wait -- {CODEX}")).stdin(input));
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
}

#[test]
fn an_agent_lives_while_its_transcript_shows_work_with_or_without_a_stream() {
    let claude_file = ".claude/projects/-srv-app/s-1.jsonl";
    let claude_line = r#"{"type":"assistant","message":{"content":[{"type":"text","text":"Next"}]}}"#;
    let codex_file = ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-t-1.jsonl";
    let codex_line = r#"{"type":"response_item","payload":{"type":"reasoning"}}"#;
    let claims_session = r#"mkdir .claude/sessions; echo '{"sessionId":"s-1"}' > .claude/sessions/$$.json"#;
    for (command, first, file, line) in [
        (CLAUDE, prints(&[INIT]), claude_file, claude_line),
        ("sh -c './claude -p work; true'", claims_session.to_owned(), claude_file, claude_line),
        ("./codex exec work", format!("exec 3>> {codex_file}"), codex_file, codex_line),
    ] {
        let work = format!("until [ -e hang ]; do echo '{line}' >> {file}; sleep 0.1; done; sleep 600");
        let world = stand_in(&format!("{first}\n{work}"));
        world.write(file, "");
        let run = start(&world, "--stall 1s --auto-kill 2s", command);
        outlives(&world, 4000);
        assert_eq!(world.events("run_stuck"), [] as [Value; 0], "{command}");
        world.write("hang", "");
        world.assert_retired("agent", &run, "timed_out");
    }
}

#[test]
fn an_agent_with_a_background_task_is_left_to_take_its_next_turn() {
    let world = stand_in(&(prints(&[INIT, TASK_STARTED, RESULT]) + HOLD + &prints(&[TASK_ENDED, INIT, RESULT])));
    let run = start(&world, "--term-grace 200ms --stall 500ms --auto-kill 500ms", CLAUDE);
    world.await_row("sessions", "agent", |row| row["run"]["cause"] == "in_tool");
    outlives(&world, 2500);
    release(&world);
    assert_eq!(world.await_end("agent", &run)["exit_code"], 0);
}

#[test]
fn a_script_that_calls_its_agent_twice_is_left_to_finish() {
    let world = stand_in(&(format!("[ $2 = first ] || {HOLD}") + &prints(&[RESULT])));
    let run = world.start("agent --term-grace 200ms", "for task in first second; do ./claude -p $task; done");
    outlives(&world, 2000);
    release(&world);
    assert_eq!(world.await_end("agent", &run)["exit_code"], 0);
}

#[test]
fn a_call_that_fails_over_and_over_is_named() {
    let world = stand_in(&(prints(&[INIT]) + &prints(&[CALL, CALL_FAILED]).repeat(30) + HOLD));
    start(&world, "", CLAUDE);
    let row = world.await_row("sessions", "agent", |row| row["run"]["cause"] == "same_calls");
    assert!(row.to_string().contains("Bash: cargo test"), "{row:#}");
}

#[test]
fn a_leftover_that_holds_the_output_open_does_not_hold_the_run() {
    let world = stand_in(&("(setsid sleep 600 &)\n".to_owned() + &prints(&[INIT, RESULT])));
    let run = start(&world, "", CLAUDE);
    assert_eq!(world.await_end("agent", &run)["exit_code"], 0);
    world.assert_retired("agent", &run, "succeeded");
}

#[test]
fn retries_and_a_long_tool_call_are_flagged_in_words_but_never_ended_as_silent() {
    for (line, cause, words) in
        [(RETRY, "api_retries", "retrying: 429 rate_limit"), (TOOL_BEAT, "in_tool", "in Bash for 30s")]
    {
        let repeat = format!("until [ -e go ]; do {} sleep 0.1; done\n", prints(&[line]));
        let world = stand_in(&(prints(&[INIT, CALL]) + &repeat + &prints(&[RESULT])));
        let run = start(&world, "--stall 1s --auto-kill 2s", CLAUDE);
        outlives(&world, 4000);
        world.await_row("sessions", "agent", |row| row["run"]["cause"] == cause);
        let shown = world.ok("show agent");
        assert!(shown.contains(words) && !shown.contains("\"type\""), "{shown}");
        world.write("go", "");
        world.assert_retired("agent", &run, "succeeded");
    }
}

#[test]
fn a_script_that_goes_on_in_silence_after_its_agent_is_left_to_finish() {
    let world = stand_in(&(prints(&[INIT]) + "until [ -e seen ]; do sleep 0.05; done\n" + &prints(&[RESULT])));
    let script = format!("{CLAUDE}; touch after; until [ -e go ]; do sleep 0.05; done; exit 3");
    let run = world.start("agent --term-grace 2s", &script);
    world.await_row("sessions", "agent", |row| row["run"]["agent"]["kind"] == "claude");
    world.write("seen", "");
    wait_until("the agent to exit", || world.dir().join("after").exists());
    outlives(&world, world.row("sessions", "agent")["run"]["age_ms"].as_u64().unwrap() + 3000);
    world.write("go", "");
    assert_eq!(world.await_end("agent", &run)["exit_code"], 3);
}
