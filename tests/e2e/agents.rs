//! The known hangs of Claude Code and Codex. Neither is run: a stand-in of that name prints the documented stream.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{World, wait_until};

const INIT: &str = r#"{"type":"system","subtype":"init","session_id":"s-1","model":"opus"}"#;
const CALL: &str = r#"{"type":"assistant","session_id":"s-1","message":{"id":"m1","content":[{"type":"tool_use","name":"Bash","input":{"command":"cargo test"}}]}}"#;
const TOOL_BEAT: &str = r#"{"type":"tool_progress","session_id":"s-1","tool_name":"Bash","elapsed_time_seconds":30}"#;
const RETRY: &str = r#"{"type":"system","subtype":"api_retry","session_id":"s-1","attempt":1,"max_retries":10,"error_status":429,"error":"rate_limit"}"#;
const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":false,"session_id":"s-1","result":"All green","total_cost_usd":0.25,"usage":{"input_tokens":300,"output_tokens":40}}"#;
const THREAD: &str = r#"{"type":"thread.started","thread_id":"t-1"}"#;
const TURN: &str = r#"{"type":"turn.started"}"#;
const TURN_COMPLETED: &str = r#"{"type":"turn.completed","usage":{"input_tokens":300,"output_tokens":40}}"#;
const TURN_FAILED: &str = r#"{"type":"turn.failed","error":{"message":"quota exceeded"}}"#;

const CLAUDE: &str = "./claude -p work --output-format stream-json --verbose";
const CODEX: &str = "./codex exec --json work";

fn prints(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("printf '%s\\n' '{line}'\n")).collect()
}

/// Both programs, doing the same.
fn stand_in(script: &str) -> World {
    let world = World::new();
    world.write("script", script);
    for name in ["claude", "codex"] {
        world.write(name, "#!/bin/sh\n. ./script\n");
        std::fs::set_permissions(world.dir().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    world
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
    for (command, stream) in [(CLAUDE, [INIT, CALL, RESULT]), (CODEX, [THREAD, TURN, TURN_COMPLETED])] {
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
    for (command, stream) in [(CLAUDE, [INIT, CALL]), (CODEX, [THREAD, TURN])] {
        let world = stand_in(&(prints(&stream) + "sleep 600"));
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
fn an_agent_whose_output_stops_lives_while_its_transcript_grows() {
    for (command, first, file) in [
        (CLAUDE, INIT, ".claude/projects/-srv-app/s-1.jsonl"),
        (CODEX, THREAD, ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-t-1.jsonl"),
    ] {
        let work = format!("until [ -e hang ]; do echo '{{}}' >> {file}; sleep 0.1; done; sleep 600");
        let world = stand_in(&(prints(&[first]) + &work));
        world.write(file, "");
        let run = start(&world, "--stall 1s --auto-kill 2s", command);
        outlives(&world, 4000);
        world.write("hang", "");
        world.assert_retired("agent", &run, "timed_out");
    }
}

#[test]
fn a_leftover_that_holds_the_output_open_does_not_hold_the_run() {
    let world = stand_in(&("(setsid sleep 600 &)\n".to_owned() + &prints(&[INIT, RESULT])));
    let run = start(&world, "", CLAUDE);
    assert_eq!(world.await_end("agent", &run)["exit_code"], 0);
    world.assert_retired("agent", &run, "succeeded");
}

#[test]
fn flags_that_keep_an_agent_silent_are_warned_of_wherever_a_command_is_given() {
    let world = stand_in(&prints(&[RESULT]));
    let warns = |line: &str| {
        let outcome = world.run(line);
        assert_eq!(outcome.code, Some(0), "{outcome:#?}");
        outcome.stderr.contains("--output-format stream-json")
    };
    assert!(warns("run a -- ./claude -p work --output-format json"));
    assert!(warns("remind add b --every 1h -- sh -c './claude -p work > out'"));
    assert!(warns("remind edit b -- ./claude -p other"));
    assert!(!warns(&format!("run c -- {CLAUDE}")));
}

#[test]
fn retries_and_a_long_tool_call_are_flagged_in_words_but_never_ended_as_silent() {
    for (line, words) in [(RETRY, "retrying: 429 rate_limit"), (TOOL_BEAT, "in Bash for 30s")] {
        let repeat = format!("until [ -e go ]; do {} sleep 0.1; done\n", prints(&[line]));
        let world = stand_in(&(prints(&[INIT, CALL]) + &repeat + &prints(&[RESULT])));
        let run = start(&world, "--stall 1s --auto-kill 2s", CLAUDE);
        outlives(&world, 4000);
        world.await_row("sessions", "agent", |row| row["reason"] == "looping");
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
