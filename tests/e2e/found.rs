//! Agent sessions that unstuck did not start. Those that need tmux are ignored unless asked for.

mod files;
mod repair;
mod terminals;

use serde_json::Value;

use crate::support::claude::{answer, call};
use crate::support::{Spawned, World, is_alive, pid_of, signal, wait_for, wait_until};

const CONFIG: &str = ".config/unstuck/config.toml";

#[track_caller]
fn await_state(world: &World, id: &str, state: &str, presence: &str) -> Value {
    world.await_row("sessions", id, |row| row["state"] == state && row["presence"] == presence)
}

/// `arguments` follow `claude --session-id ID PROMPT -p`.
fn headless(world: &World, id: &str, prompt: &str, arguments: &[&str]) -> Spawned {
    let mut claude = world.program("claude");
    claude.args(["--session-id", id, prompt, "-p"]).args(arguments).current_dir(world.dir().join("billing"));
    let claude = Spawned::start(&mut claude);
    await_state(world, id, "live", "open");
    claude
}

/// A session that a program keeps open between its turns.
fn from_sdk(world: &World, id: &str, prompt: &str) -> Spawned {
    headless(world, id, prompt, &["--input-format=stream-json"])
}

#[test]
fn a_session_is_found_with_no_set_up_and_named_by_its_id_or_its_title() {
    let world = World::with_claude();
    let claude = headless(&world, "7f3a-1", "fix the flaky test", &[]);
    world.model_sends("7f3a-1", claude.pid(), call("cargo test"), "busy");
    let row = world.row("sessions", "7f3a-1");
    assert!(row["source"] == "claude" && row["title"] == "billing: fix the flaky test", "{row:#}");
    assert!(row["run"]["agent"]["activity"].as_str().unwrap().contains("cargo test"), "{row:#}");
    assert_eq!(pid_of(&row["run"]), claude.pid());
    for name in ["7f3a", "'billing: fix the flaky test'"] {
        assert!(world.ok(&format!("logs {name}")).contains("cargo test"));
    }
    assert!(!world.home.exists(), "looking made a home");
}

#[test]
fn a_file_left_by_a_kill_is_a_closed_session_and_retry_resumes_it_once() {
    let world = World::with_claude();
    let mut claude = headless(&world, "s-1", "deploy", &[]);
    world.fails("retry s-1", 1, "it is working");
    signal(claude.pid(), "KILL");
    claude.wait();
    assert!(world.read(&format!(".claude/sessions/{}.json", claude.pid())).contains("busy"));
    assert_eq!(await_state(&world, "s-1", "cold", "closed")["last_run"]["outcome"], "lost");

    world.ok("retry s-1");
    world.await_row("sessions", "billing-claude-s-1", |row| row["run"]["agent"]["conversation"] == "s-1");
    assert!(world.read("claude-calls").lines().last().unwrap().contains("stopped. --resume s-1 -p"));
    assert_eq!(world.row("sessions", "s-1"), Value::Null, "an agent in our run is no second row");
    assert_ne!(world.run("retry claude/s-1").code, Some(0));
    assert_eq!(world.read("claude-calls").lines().count(), 2);
}

#[test]
fn a_stalled_session_is_flagged_and_only_an_operator_ends_it() {
    let world = World::with_claude();
    let folder = world.dir().join(".claude");
    world.write(
        CONFIG,
        format!("[[source]]\nkind = 'claude'\npath = {folder:?}\nstall = '1s'\n[defaults]\nauto_kill = '1s'"),
    );
    world.ok("restart");
    let mut claude = headless(&world, "s-1", "deploy", &[]);
    let row = world.await_row("sessions", "s-1", |row| row["run"]["age_ms"].as_u64() > Some(3000));
    assert!(row["state"] == "stuck" && is_alive(claude.pid()), "{row:#}");
    world.fails("kill s-1 --run t00000000", 1, "has moved on");
    assert!(world.ok("kill s-1").contains("whose process has exited"));
    claude.wait();
    await_state(&world, "s-1", "cold", "closed");
}

#[test]
fn a_session_that_gave_up_is_stuck_and_stays_archived_until_it_moves() {
    let world = World::with_claude();
    let claude = from_sdk(&world, "s-1", "deploy");
    let mut error = answer("API Error: 529 Overloaded");
    error["error"] = "server_error".into();
    world.model_sends("s-1", claude.pid(), error, "idle");
    let row = await_state(&world, "s-1", "stuck", "open");
    assert!(row["run"]["cause"] == "gave_up" && row["run"]["detail"].to_string().contains("529"), "{row:#}");

    world.ok("archive s-1");
    await_state(&world, "s-1", "archived", "open");
    assert!(is_alive(claude.pid()));
    world.model_sends("s-1", claude.pid(), call("ls"), "busy");
    await_state(&world, "s-1", "live", "open");
}

#[test]
fn a_wait_for_a_person_raises_an_alert_that_can_leave_out_what_was_written() {
    for hides in [false, true] {
        let world = World::with_claude();
        let alerts = "[alerts]\ncommand = 'cat >>notices'\nwaiting_after = '500ms'";
        world.write(CONFIG, alerts);
        world.ok("restart");
        world.write(CONFIG, format!("hide_agent_text = {hides}\n{alerts}"));
        wait_until("the setting", || world.http("GET /v1/snapshot", "", "").1.to_string().contains("private") == hides);
        let claude = from_sdk(&world, "s-1", "rotate the secret");
        world.model_sends("s-1", claude.pid(), call("cat secret.txt"), "waiting");
        let row = world.await_row("sessions", "s-1", |row| row["run"]["needs_person"] == true);
        assert_eq!(row["state"], "live");
        let notice = wait_for("a notice", || serde_json::from_str::<Value>(&world.read("notices")).ok());
        assert_eq!(notice["kind"], "waiting");
        for text in [notice.to_string(), world.ok("export"), world.ok("export --format md")] {
            assert_eq!(text.contains("secret"), !hides, "{text}");
        }
        assert!(world.ok("ls").contains("permission for Bash"), "the operator still sees it");
        world.model_sends("s-1", claude.pid(), answer("Done"), "idle");
        wait_until("the recovery", || world.read("notices").contains("recovered"));
    }
}

#[test]
fn another_homes_agent_is_not_listed() {
    let theirs = World::with_claude();
    let _claude = headless(&theirs, "s-1", "deploy", &[]);
    assert_eq!(World::with_claude().snapshot()["sessions"], serde_json::json!([]));
}
