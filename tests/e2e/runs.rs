//! Starting runs, and every way in which one ends.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{BINARY, Outcome, World, parent_of, pid_of, signal, wait_until};

#[test]
fn a_kill_ends_a_descendant_that_left_the_group() {
    let world = World::new();
    let run = world.start("job --lock db", "(setsid sleep 600 &); touch ready; sleep 600");
    wait_until("both sleeps", || world.dir().join("ready").exists() && world.processes_of(&run).len() >= 2);
    world.ok("kill job");
    assert_eq!(world.processes_of(&run), [0; 0], "kill returned before the tree was gone");
    world.assert_retired("job", &run, "terminated");
}

#[test]
fn a_run_gets_its_callers_directory_and_environment_and_no_input() {
    let world = World::new();
    world.ok("restart");
    world.write("work/.keep", "");
    let mut command =
        world.command("run job --wait -- sh -c 'cat; pwd; echo $COLOUR $UNSTUCK_SESSION $UNSTUCK_RUN; exit 7'");
    let outcome = Outcome::of(command.current_dir(world.dir().join("work")).env("COLOUR", "teal"));
    assert_eq!(outcome.stdout, format!("{}/work\nteal job r1\n", world.dir().display()));
    assert_eq!(outcome.code, Some(7));
    assert_eq!(world.row("sessions", "job")["last_run"]["exit_code"], 7);
    world.assert_retired("job", "r1", "failed");
}

#[test]
fn environment_values_appear_nowhere_but_in_the_private_store() {
    let world = World::new();
    world.ok("restart");
    Outcome::of(world.command("run job -- sleep 600").env("API_KEY", "hunter2-secret"));
    let mut shown = ["show job", "show job --json", "ls --json", "events --json", "export --format md", "doctor"]
        .map(|line| world.ok(line))
        .concat();
    shown += &world.http("GET /v1/session?session=job", "", "").1.to_string();
    world.ok("stop");
    assert!(!shown.contains("hunter2"));

    let holders = Outcome::of(world.program("grep").args(["-rl", "-D", "skip", "hunter2"]).arg(&world.home)).stdout;
    assert!(!holders.is_empty() && holders.lines().all(|file| file.contains("unstuck.db")), "{holders}");
    for path in [world.home.clone(), world.home.join("unstuck.db")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn the_env_file_is_read_again_at_each_start() {
    let world = World::new();
    world.write("keys.env", "KEY=old\n");
    assert_eq!(world.ok("run job --wait --env-file keys.env -- sh -c 'echo $KEY'"), "old\n");
    world.write("keys.env", "KEY=new\n");
    assert_eq!(world.ok("run job --wait"), "new\n");
}

#[test]
fn what_a_leader_leaves_behind_is_swept() {
    let world = World::new();
    let exits = world.start("exits", "sleep 600 & exit 0");
    world.assert_retired("exits", &exits, "succeeded");

    let shot = world.start("shot", "sleep 600 & wait");
    wait_until("the worker", || world.processes_of(&shot).len() >= 2);
    signal(pid_of(&world.row("sessions", "shot")["run"]), "KILL");
    world.assert_retired("shot", &shot, "failed");
}

#[test]
fn a_retry_never_overlaps_the_attempt_that_ignored_term() {
    let world = World::new();
    let stubborn = "trap '' TERM; while :; do echo $UNSTUCK_RUN >> ids; sleep 0.05; done";
    world.start("job --timeout 1s --term-grace 300ms --retries 1", stubborn);
    assert_eq!(world.await_end("job", "r2")["signal"], 9);
    let written = world.read("ids");
    let mut ids: Vec<_> = written.lines().collect();
    ids.dedup();
    assert_eq!(ids, ["r1", "r2"]);
    world.assert_retired("job", "r2", "timed_out");
}

#[test]
fn a_run_that_an_operator_ended_is_not_retried() {
    let world = World::new();
    let run = world.start("job --retries 3", "sleep 600");
    world.ok("kill job");
    assert_eq!(world.row("sessions", "job")["state"], "cold");
    world.assert_retired("job", &run, "terminated");
}

#[test]
fn an_action_aimed_at_a_replaced_run_is_refused() {
    let world = World::new();
    let first = world.start("job", "sleep 600");
    world.ok("kill job");
    let second = world.start("job", "sleep 600");
    world.fails(&format!("kill job --run {first}"), 1, "was left alone");
    world.fails("run job -- true", 1, "has a run");
    world.fails("retry job", 1, "is live");
    world.fails("delete job", 1, "has a run");
    assert_eq!(world.row("sessions", "job")["run"]["id"], second);
}

#[test]
fn output_beats_and_file_growth_each_keep_long_work_alive() {
    let world = World::new();
    let signs = [("talks", "echo step $i"), ("beats", "unstuck beat"), ("writes", "echo x >> grows")];
    let runs = signs.map(|(name, sign)| {
        world.start(
            &format!(
                "{name} --stall 3s --auto-kill 0s --watch-file {}",
                if name == "writes" { "grows" } else { "none" }
            ),
            &format!("for i in $(seq 35); do {sign}; sleep 0.2; done"),
        )
    });
    for ((name, _), run) in signs.iter().zip(runs) {
        world.assert_retired(name, &run, "succeeded");
    }
}

#[test]
fn a_loop_of_errors_is_flagged_and_only_the_timeout_ends_it() {
    let world = World::new();
    let run = world.start(
        "job --stall 2s --auto-kill 1s --timeout 6s",
        "i=0; while :; do i=$((i+1)); echo \"429, attempt $i\"; sleep 0.1; done",
    );
    assert!(world.await_end("job", &run)["why"].as_str().unwrap().contains("timeout 6s"));
    assert_eq!(world.events("run_stuck")[0]["cause"], "looping");
    world.assert_retired("job", &run, "timed_out");
}

#[test]
fn a_silent_run_that_speaks_is_live_again_and_extend_spares_one() {
    let world = World::new();
    world.start("job --stall 2s --auto-kill 1h", "mkfifo go; read line <go; while :; do echo back; sleep 0.1; done");
    let stuck = world.await_row("sessions", "job", |row| row["reason"] == "silent");
    assert!(stuck["run"]["ends_in_ms"].as_u64().unwrap() <= 3_600_000);
    world.ok("extend job 2h");
    assert!(world.row("sessions", "job")["run"]["ends_in_ms"].as_u64().unwrap() > 7_200_000);
    world.write("go", "");
    world.await_row("sessions", "job", |row| row["state"] == "live");
}

#[test]
fn waiting_for_a_person_counts_toward_neither_silence_nor_the_timeout() {
    let world = World::new();
    let run = world.start(
        "asks --stall 2s --auto-kill 0s --timeout 3s",
        "unstuck waiting 'approve it'; while [ ! -e yes ]; do sleep 0.05; done",
    );
    let row = world.await_row("sessions", "asks", |row| row["run"]["age_ms"].as_u64().is_none_or(|age| age > 5000));
    assert_eq!((&row["state"], &row["run"]["waiting_for"]), (&json!("live"), &json!("a person")));
    world.write("yes", "");
    world.assert_retired("asks", &run, "succeeded");

    let forgotten = world.start("forgotten --max-wait 500ms", "unstuck waiting; sleep 600");
    world.assert_retired("forgotten", &forgotten, "timed_out");
}

#[test]
fn a_reported_result_stands() {
    let world = World::new();
    let hangs = world.start("hangs --term-grace 300ms --retries 2", "unstuck done; sleep 600");
    world.assert_retired("hangs", &hangs, "succeeded");
    let green = world.start("green", "unstuck done --failed; exit 0");
    world.assert_retired("green", &green, "failed");
}

#[test]
fn retry_ends_a_stuck_run_and_starts_the_next() {
    let world = World::new();
    let stuck = world.start("job --stall 200ms --auto-kill never", "sleep 600");
    world.await_row("sessions", "job", |row| row["state"] == "stuck");
    let next = world.json("retry job")["run"].as_str().unwrap().to_owned();
    assert_eq!(world.await_end("job", &stuck)["outcome"], "terminated");
    assert!(world.processes_of(&stuck).is_empty() && !world.processes_of(&next).is_empty());
    world.ok("archive job");
    world.fails("retry job", 1, "archived");
    world.assert_retired("job", &next, "terminated");
}

#[test]
fn a_run_whose_keeper_dies_is_swept_and_lost() {
    let world = World::new();
    let run = world.start("job --lock db", "(setsid sleep 600 &); touch ready; sleep 600");
    wait_until("both sleeps", || world.dir().join("ready").exists());
    signal(parent_of(pid_of(&world.row("sessions", "job")["run"])), "KILL");
    world.assert_retired("job", &run, "lost");
}

#[test]
fn a_flood_of_output_keeps_its_head_and_tail() {
    let world = World::new();
    let run = world.start("flood", "echo first; head -c 100000000 /dev/zero | tr '\\0' x; echo; echo last");
    world.await_end("flood", &run);
    let log = world.ok("logs flood");
    assert!(
        log.starts_with("first\n")
            && log.ends_with("last\n")
            && log.contains("bytes dropped")
            && log.len() < 30_000_000
    );
}

#[test]
fn a_single_copied_binary_keeps_its_own_runs() {
    let world = World::new();
    // A copy made in this process could be open for writing in another test's child when it is run.
    assert_eq!(Outcome::of(world.program("cp").args([BINARY, "unstuck"])).code, Some(0));
    let mut alone = world.program(world.dir().join("unstuck"));
    let outcome = Outcome::of(alone.env("PATH", "/usr/bin:/bin").args(["run", "job", "--wait", "--", "echo", "kept"]));
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(0), "kept\n"), "{outcome:?}");
}

#[test]
fn wait_gives_the_runs_code_though_nobody_reads_its_output() {
    let world = World::new();
    let script = "(unstuck run job --wait -- sh -c 'echo a; until [ -e read ]; do sleep 0.05; done; echo b; exit 7'; echo $? > code) \
                  | (head -1; exec <&-; touch read)";
    Outcome::of(world.program("sh").args(["-c", script]));
    assert_eq!(world.read("code"), "7\n");

    world.ok("run other --wait -- true");
    world.fails("logs other --run r1", 1, "not a run of other");
}

#[test]
fn a_run_outlives_the_thread_that_started_it() {
    let world = World::new();
    let leader = (world.start("job", "exec sleep 600"), pid_of(&world.row("sessions", "job")["run"])).1;
    let engine = world.engine_pid();
    let keeper = parent_of(leader).to_string();
    // A child passes to the first thread once the one that started it has gone idle and ended.
    let children = || std::fs::read_to_string(format!("/proc/{engine}/task/{engine}/children")).unwrap();
    wait_until("the thread to end", || children().split(' ').any(|pid| pid == keeper));
    world.ok("kill job");
    world.assert_retired("job", "r1", "terminated");
}

#[test]
fn a_run_that_waits_for_a_queued_run_is_not_silent() {
    let world = World::new();
    world.start("holder --lock db", "sleep 600");
    let outer =
        world.start("outer --stall 3s --auto-kill 0s", "unstuck run inner --lock db --wait -- true 2>/dev/null");
    let row = world.await_row("sessions", "outer", |row| row["run"]["age_ms"].as_u64().is_none_or(|age| age > 5000));
    assert_eq!(row["state"], "live", "{row:#}");
    world.ok("kill holder");
    assert_eq!(world.await_end("outer", &outer)["outcome"], "succeeded");
}

#[test]
fn a_burst_of_runs_starts_each_once_and_leaves_no_spare_keeper() {
    let world = World::new();
    world.ok("restart");
    let launch = |number| {
        let command = ["/bin/sh", "-c", &format!("echo {number} >> started; exec sleep 600")].map(str::to_owned);
        let env = serde_json::json!({ "PATH": "/usr/bin:/bin" });
        serde_json::json!({ "name": format!("job-{number}"), "launch": { "command": command, "cwd": world.dir(), "env": env } })
    };
    (0..20).for_each(|number| drop(world.post("/v1/runs", &launch(number))));
    wait_until("a keeper for each run, and no other", || {
        world.running("unstuck-keeper").len() == 20 && world.read("started").lines().count() == 20
    });
    let mut started: Vec<u32> = world.read("started").lines().map(|number| number.parse().unwrap()).collect();
    started.sort_unstable();
    assert_eq!(started, Vec::from_iter(0..20));
}

#[test]
fn a_script_whose_interpreter_is_missing_fails_the_call_and_says_so() {
    let world = World::new();
    world.write("script", "#!/bin/sh\r\necho hi\r\n");
    assert_eq!(Outcome::of(world.program("install").args(["script", "windows.sh"])).code, Some(0));
    world.fails("run job -- ./windows.sh", 1, "Windows line ending");
}

#[test]
fn a_pipe_gets_the_bytes_as_they_are_and_a_gap_is_told_on_standard_error() {
    let world = World::new();
    let output = world.command("run binary --wait -- printf").arg(r"a\377\000b\342\202").output().unwrap();
    assert_eq!(output.stdout, b"a\xff\0b\xe2\x82");
    let run = world.start("long", "seq 4000000");
    world.await_end("long", &run);
    let outcome = world.run("logs long");
    assert!(outcome.stderr.contains("bytes of output were dropped") && outcome.stdout.ends_with("\n4000000\n"));
}
