//! Runs that continue the conversation of the run before them.

use crate::support::{Screen, Spawned, World, pid_of, signal, wait_until};

const CLAUDE: &str = "claude -p deploy --session-id s-1 --output-format stream-json";

fn calls(world: &World, count: usize) -> Vec<String> {
    wait_until("another call", || world.read("claude-calls").lines().count() == count);
    world.read("claude-calls").lines().map(str::to_owned).collect()
}

fn kill_mid_turn(world: &World) {
    let row = world.await_row("sessions", "job", |row| row["run"]["agent"]["conversation"] == "s-1");
    signal(pid_of(&row["run"]), "KILL");
}

#[test]
fn a_retry_continues_the_conversation_with_the_same_flags() {
    let world = World::with_claude();
    world.ok(&format!("run job --resume --retries 1 -- {CLAUDE}"));
    kill_mid_turn(&world);
    assert_eq!(calls(&world, 2)[1], "Continue from where you stopped. --resume s-1 -p --output-format stream-json");
    wait_until("the second start", || world.events("run_started").len() == 2);
    assert_eq!(world.events("run_started")[1]["conversation"], "s-1");
    assert!(world.ok("show job").contains("s-1"));
}

#[test]
fn the_preview_says_whether_a_retry_starts_anew() {
    for (flag, says, second_call) in [("--resume", "continues", "Continue"), ("", "new conversation", "-p deploy")] {
        let world = World::with_claude();
        let run = world.json(&format!("run job {flag} -- {CLAUDE}"))["run"].as_str().unwrap().to_owned();
        kill_mid_turn(&world);
        world.await_end("job", &run);
        Screen::open(&world.command(""), 160, 30).shows("job").press("r").shows(says).confirms("y", "run r2");
        assert!(calls(&world, 2)[1].starts_with(second_call));
    }
}

#[test]
fn a_script_is_run_as_it_is_and_gets_the_id() {
    let world = World::with_claude();
    let script = format!("echo \"[$UNSTUCK_RESUME]\" >>ids; exec {CLAUDE}");
    world.start("job --resume --retries 1", &script);
    kill_mid_turn(&world);
    assert!(calls(&world, 2)[1].starts_with("-p deploy"));
    assert_eq!(world.read("ids"), "[]\n[s-1]\n");
}

#[test]
fn gemini_gets_no_chance_to_forget_a_turn_that_may_be_resumed() {
    for (flag, forgets) in [("--resume", false), ("", true)] {
        let world = World::new();
        world.stand_in("gemini", "trap 'touch forgot; exit' TERM; touch ready; sleep 600 & wait");
        let run = world.json(&format!("run job {flag} -- gemini -p deploy"))["run"].as_str().unwrap().to_owned();
        wait_until("its trap", || world.dir().join("ready").exists());
        world.ok("kill job");
        world.assert_retired("job", &run, "terminated");
        assert_eq!(world.dir().join("forgot").exists(), forgets);
    }
}

#[test]
fn a_conversation_that_is_open_elsewhere_is_not_opened_twice() {
    let world = World::with_claude();
    let _open = Spawned::start(world.program("claude").args(["-p", "--session-id", "s-1", "deploy"]));
    world.await_row("sessions", "s-1", |row| row["state"] == "live");
    let outcome = world.run("run job --resume --wait -- claude -p more --resume s-1");
    assert!(outcome.code != Some(0) && outcome.stderr.contains("not opened twice"), "{outcome:?}");
    calls(&world, 1);
}
