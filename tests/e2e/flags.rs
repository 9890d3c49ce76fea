//! The caps, `--tty` and `--leftovers` as a user gives them, and what `ls` and `show` say of a run.

use serde_json::{Value, json};

use crate::support::{Outcome, World, is_alive, wait_for, wait_until};

const ALL: &str = "--max-stuck 90m --max-tokens 1.5M --max-cost $2.5 --max-memory 2048MiB --tty --leftovers keep";

fn new_limits(world: &World, session: &str) -> Value {
    let limits = &world.json(&format!("show {session}"))["limits"];
    ["max_stuck", "max_tokens", "max_cost", "max_memory", "tty", "leftovers"].map(|key| limits[key].clone()).into()
}

#[test]
fn flags_and_json_set_the_same_limits_and_an_edit_lifts_them() {
    let world = World::new();
    let expected = json!(["1h30m", "1.5M", "$2.50", "2GiB", true, "keep"]);
    world.start(&format!("run {ALL}"), "true");
    world.remind(&format!("reminder --every 1h {ALL}"), "true");
    let limits = json!({
        "max_stuck": "90m", "max_tokens": 1_500_000, "max_cost": 2.5, "max_memory": "2GiB", "tty": true, "leftovers": "keep",
    });
    let launch = json!({ "command": ["true"], "cwd": world.dir() });
    world.post("/v1/runs", &json!({ "name": "api", "launch": launch, "limits": limits }));
    for session in ["run", "reminder", "api"] {
        assert_eq!(new_limits(&world, session), expected, "{session}");
    }
    let shown = world.ok("show run");
    assert!(shown.contains("above a cost of $2.50") && shown.contains("--tty, --leftovers keep"), "{shown}");

    world.ok("remind edit reminder --max-tokens never --max-cost never --no-tty --leftovers end");
    assert_eq!(new_limits(&world, "reminder"), json!(["1h30m", null, null, "2GiB", false, "end"]));
}

#[test]
fn a_bad_value_is_refused_with_its_cause_and_starts_no_engine() {
    let world = World::new();
    for (flag, cause) in [
        ("--max-stuck 5", "no unit"),
        ("--max-tokens lots", "write 80000, 500k, 2M or never"),
        ("--max-tokens 0", "write \"never\" for no limit"),
        ("--max-cost -1", "negative"),
        ("--max-cost 1,50", "thousands"),
        ("--max-memory 512", "with its unit"),
        ("--max-memory 2GBs", "unknown unit"),
        ("--leftovers spare", "end, keep"),
        ("--tty --no-tty", "cannot be used with"),
    ] {
        world.fails(&format!("run job {flag} -- true"), 2, cause);
    }
    assert!(!world.home.join("unstuck.db").exists());
}

#[test]
fn only_tty_gives_a_terminal() {
    let world = World::new();
    assert_eq!(world.ok("run job --wait --tty -- sh -c 'test -t 1 && echo terminal'"), "terminal\n");
    assert_eq!(world.run("run job --wait --no-tty").code, Some(1));
}

#[test]
fn ending_a_leftover_is_a_warning_wherever_the_run_shows() {
    let world = World::new();
    let ran = world.run("run job --wait --term-grace 100ms -- sh -c 'sleep 600 &'");
    assert_eq!(ran.code, Some(0));
    for said in [ran.stderr, world.ok("ls"), world.ok("show job"), world.ok("export --format md")] {
        assert!(said.contains("warning: ended 1 process that outlived the command"), "{said}");
    }
}

#[test]
fn a_kept_leftover_outlives_the_next_run_and_the_engine_and_can_still_print() {
    let world = World::new();
    let daemon = "(until test -e go; do sleep 0.05; done; seq 100000 && touch printed; sleep 600) & echo $! > pid";
    let run = world.start("job --leftovers keep", daemon);
    let past = world.await_end("job", &run);
    assert_eq!((&past["outcome"], &past["warning"]), (&json!("succeeded"), &Value::Null));
    world.crash_engine();
    world.ok("run job --wait -- true");
    world.write("go", "");
    wait_until("it to print", || world.dir().join("printed").exists());
    assert!(is_alive(world.read("pid").trim().parse().unwrap()));
}

#[test]
fn a_reminder_does_not_store_the_marks_of_the_agent_that_added_it() {
    let world = World::new();
    let mut add = world.command("remind add job --every 1h -- sh -c 'echo ${CLAUDECODE-clean} $CLAUDE_CONFIG_DIR'");
    let added = Outcome::of(add.envs([("CLAUDECODE", "a-stale-mark"), ("CLAUDE_CONFIG_DIR", "mine")]));
    assert_eq!(added.code, Some(0), "{added:?}");
    let run = world.json("remind fire job")["run"].as_str().unwrap().to_owned();
    world.await_end("job", &run);
    assert_eq!(world.ok("logs job"), "clean mine\n");
    world.ok("backup copy");
    let stored = std::fs::read(world.dir().join("copy/unstuck.db")).unwrap();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("CLAUDE_CONFIG_DIR") && !stored.contains("a-stale-mark"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_is_listed_above_a_busy_run_and_its_tree_is_shown_before_and_after_its_end() {
    let world = World::new();
    world.start("busy --stall 1s --timeout 1h", "while :; do :; done");
    let holder = world.program("flock").args(["held.lock", "sh", "-c", "touch held; exec sleep 600"]).spawn();
    let mut holder = holder.unwrap();
    wait_until("the lock to be held", || world.dir().join("held").exists());
    let run = world.start("hung --stall 1s --auto-kill never", "flock held.lock true; echo done");
    world.await_row("sessions", "hung", |row| row["run"]["cause"] == "idle");
    let listed = wait_for("both verdicts", || Some(world.ok("ls")).filter(|listed| listed.contains(", busy (")));
    let [_, hung, busy] = listed.lines().collect::<Vec<_>>()[..] else { panic!("{listed}") };
    assert!(hung.contains("waiting for lock on") && hung.contains("iB"), "{listed}");
    assert!(busy.contains("left running until --timeout 1h") && !busy.contains("ends in"), "{listed}");
    world.ok("kill busy");

    let held_by = format!("held.lock, held by pid {}", holder.id());
    let shown = world.ok("show hung");
    assert!(shown.contains("└ flock held.lock true") && shown.contains(&held_by), "{shown}");
    world.post("/v1/actions", &json!({ "action": "set_limits", "session": "hung", "limits": { "max_stuck": "1ms" } }));
    assert_eq!(world.await_end("hung", &run)["outcome"], "timed_out");
    let shown = world.ok("show hung");
    let saved = shown.split(&format!("processes of {run} when it was ended")).nth(1);
    assert!(saved.is_some_and(|tree| tree.contains(&held_by)), "{shown}");
    holder.kill().unwrap();
    holder.wait().unwrap();
}
