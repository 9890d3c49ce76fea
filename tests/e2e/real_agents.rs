//! The real Claude Code and Codex, against a mock model. `docs/testing.md` says how to run these.

mod model;
mod setup;

use model::{Answer, INPUT_TOKENS, LAST_WORDS, OUTPUT_TOKENS};
use serde_json::Value;
use setup::{AgentRun, Cli, SESSION};

const SHORT_LIMITS: &str = "--stall 5s --auto-kill 2s --term-grace 1s";
/// Well past all of `SHORT_LIMITS` together.
const LONG_SILENCE_MS: u64 = 12_000;
/// It neither prints nor computes until the test writes to the pipe.
const BUILD: &str = "mkfifo pipe && cat pipe > built";

/// Each scenario is a test for each CLI.
macro_rules! for_each_cli {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[test]
            #[ignore = "needs the real Claude Code in UNSTUCK_AGENT_CLIS"]
            fn claude() {
                super::$scenario(super::Cli::Claude);
            }

            #[test]
            #[ignore = "needs the real Codex in UNSTUCK_AGENT_CLIS"]
            fn codex() {
                super::$scenario(super::Cli::Codex);
            }
        }
    )*};
}

for_each_cli!(
    a_success_has_the_right_tokens,
    a_killed_run_keeps_its_tokens,
    a_silent_build_is_left_running,
    a_loop_is_flagged_with_its_call,
    a_stalled_stream_is_ended,
);

fn a_success_has_the_right_tokens(cli: Cli) {
    let run = AgentRun::start(cli, "", &[Answer::Run("echo made > made"), Answer::Finish]);
    let past = run.await_outcome("succeeded");
    assert_eq!(run.world.read("made"), "made\n");
    assert_eq!(past["agent"]["result"], LAST_WORDS);
    assert_eq!(past["warning"], Value::Null);
    assert_tokens_of(2, &past);
    assert_eq!(run.world.events("run_stuck"), [Value::Null; 0]);
}

fn a_killed_run_keeps_its_tokens(cli: Cli) {
    let run = AgentRun::start(cli, "", &[Answer::Run("echo one"), Answer::Run("echo two"), Answer::Stall]);
    run.await_row(|row| run.model.requests() == 3 && row["run"]["quiet_ms"].as_u64() > Some(1000));
    run.world.ok(&format!("kill {SESSION}"));
    assert_tokens_of(2, &run.await_outcome("terminated"));
}

fn a_silent_build_is_left_running(cli: Cli) {
    assert_build_finishes(&AgentRun::start(cli, SHORT_LIMITS, &[Answer::Run(BUILD), Answer::Finish]));
}

/// Codex has no such case: it ends its background commands when it exits.
#[test]
#[ignore = "needs the real Claude Code in UNSTUCK_AGENT_CLIS"]
fn a_background_build_outlasts_claudes_first_result() {
    let run = AgentRun::start(Cli::Claude, SHORT_LIMITS, &[Answer::RunInBackground(BUILD), Answer::Finish]);
    let past = assert_build_finishes(&run);
    assert_eq!(run.model.requests(), 3, "Claude takes another turn once the build is over");
    assert_tokens_of(3, &past);
}

fn a_loop_is_flagged_with_its_call(cli: Cli) {
    let run = AgentRun::start(cli, "", &[Answer::Run("cat missing.txt")]);
    let row = run.await_row(|row| row["state"] == "stuck");
    assert_eq!(row["reason"], "looping", "{row:#}");
    assert_eq!(row["run"]["cause"], "same_calls", "{row:#}");
    assert!(row["run"]["detail"].as_str().unwrap().contains("cat missing.txt"), "{row:#}");
    assert_eq!(row["run"]["ends_in_ms"], Value::Null, "a loop is left running");
    run.world.ok(&format!("kill {SESSION}"));
    run.await_outcome("terminated");
}

fn a_stalled_stream_is_ended(cli: Cli) {
    let run = AgentRun::start(cli, SHORT_LIMITS, &[Answer::Stall]);
    let past = run.await_outcome("timed_out");
    assert_eq!(run.model.requests(), 1);
    let peer = run.model.address.to_string();
    let waits_for_model = |process: &Value| process["waits_for"].as_str().is_some_and(|words| words.contains(&peer));
    assert!(past["processes"].as_array().is_some_and(|tree| tree.iter().any(waits_for_model)), "{past:#}");
}

#[track_caller]
fn assert_build_finishes(run: &AgentRun) -> Value {
    let has_started = || run.world.dir().join("built").exists();
    let row = run.await_row(|row| has_started() && row["run"]["quiet_ms"].as_u64() > Some(LONG_SILENCE_MS));
    assert_eq!(row["run"]["cause"], "in_tool", "{row:#}");
    assert_eq!(row["run"]["ends_in_ms"], Value::Null, "{row:#}");
    run.world.write("pipe", "all of it");
    let past = run.await_outcome("succeeded");
    assert_eq!(run.world.read("built"), "all of it");
    past
}

#[track_caller]
fn assert_tokens_of(answers: u64, past: &Value) {
    assert_eq!(past["agent"]["input_tokens"], answers * INPUT_TOKENS, "{past:#}");
    assert_eq!(past["agent"]["output_tokens"], answers * OUTPUT_TOKENS, "{past:#}");
}
