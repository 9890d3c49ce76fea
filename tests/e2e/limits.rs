//! Input past each documented limit, given to commands and an engine whose memory and processor time are capped.

use std::process::Command;

use serde_json::json;

use crate::support::{Outcome, Spawned, World, wait_until};

/// For a process and all that it starts: 128 MiB of data, and 60 seconds of processor time.
const CAPS: &str = "ulimit -d 131072 && ulimit -t 60";

fn capped(world: &World, script: &str) -> Command {
    let mut command = world.program("sh");
    command.args(["-c", &format!("{CAPS} && {script}")]);
    command
}

fn capped_engine(world: &World) -> Spawned {
    let engine = Spawned::start(&mut capped(world, "exec unstuck serve"));
    wait_until("it to serve", || engine.stderr().contains("serving"));
    engine
}

/// A file of 64 GiB that takes no room on the disk.
fn write_huge(world: &World, file: &str) {
    world.write(file, "");
    std::fs::File::create(world.dir().join(file)).unwrap().set_len(64 << 30).unwrap();
}

#[track_caller]
fn assert_refused(world: &World, script: &str, cause: &str) {
    let Outcome { code, stdout, stderr } = Outcome::of(&mut capped(world, script));
    let said = stdout + &stderr;
    assert!(matches!(code, Some(1 | 2)) && said.contains(cause), "{script:.80}: {code:?} {said:.2000}");
}

#[test]
fn a_command_past_a_limit_is_refused_with_that_limit() {
    let world = World::new();
    write_huge(&world, "huge");
    world.write("deep.json", format!("{{\"schema\": 1, \"sessions\": {}", "[".repeat(1 << 20)));
    let many = |flag: &str| (0..65).map(|number| format!("--{flag} n{number} ")).collect::<String>();
    let cases = [
        (format!("unstuck run {} -- true", "n".repeat(1025)), "the limit is 1024"),
        ("unstuck run job --stall 101years -- true".to_owned(), "over 100 years"),
        ("unstuck run job --stall 1us -- true".to_owned(), "under 1ms"),
        ("unstuck remind add job --every 99ms -- true".to_owned(), "at least 100ms"),
        ("unstuck run job --retries 101 -- true".to_owned(), "at most 100"),
        (format!("unstuck run job {} -- true", many("lock")), "at most 64 locks"),
        (format!("unstuck run job {} -- true", many("watch-file")), "64 watch files"),
        ("yes | unstuck send job -".to_owned(), "the limit is 65536"),
        ("unstuck run job --env-file huge -- true".to_owned(), "over 1 MiB"),
        ("yes | unstuck remind import -".to_owned(), "over 1 MiB"),
        ("unstuck open huge".to_owned(), "the limit is 512 MiB"),
        ("unstuck open deep.json".to_owned(), "cut short"),
        ("unstuck events -n 1001".to_owned(), "1..=1000"),
        (format!("unstuck token add {}", "n".repeat(65)), "64"),
    ];
    for (script, cause) in cases {
        assert_refused(&world, &script, cause);
    }
    assert!(!world.home.join("unstuck.db").exists());
}

#[test]
fn a_config_that_is_too_large_or_too_deep_is_named() {
    let world = World::new();
    write_huge(&world, "state/config.toml");
    assert_refused(&world, "unstuck doctor", "larger than 16 MiB");
    world.write("state/config.toml", format!("a = {}{}", "[".repeat(100_000), "]".repeat(100_000)));
    assert_refused(&world, "unstuck doctor", "recurs");
}

#[test]
fn a_request_past_a_limit_is_refused_and_the_engine_serves_on() {
    let world = World::new();
    let engine = capped_engine(&world);
    let run = world.start("job", "sleep 600");
    let deep = format!("{{\"action\": \"kill\", \"session\": {}", "[".repeat(1 << 20));
    let nested = json!({ "lock": "db", "run": run, "within": vec![1; 1025] });
    let long_id = format!("Idempotency-Key: {}\r\n", "n".repeat(201));
    let cases = [
        ("/v1/messages", "", " ".repeat((4 << 20) + 1), "limit of 4 MiB"),
        ("/v1/messages", "", json!({ "session": "job", "text": "n".repeat(65_537) }).to_string(), "limit is 65536"),
        ("/v1/runs/register", "", json!({ "session": "n".repeat(1 << 20) }).to_string(), "limit is 1024"),
        ("/v1/runs/register", long_id.as_str(), json!({ "session": "new" }).to_string(), "over 200 bytes"),
        ("/v1/actions", "", deep, "recursion limit"),
        ("/v1/locks/acquire", "", nested.to_string(), "at most 1024 deep"),
    ];
    for (path, headers, body, cause) in cases {
        let (status, answer) = world.http(&format!("POST {path}"), headers, &body);
        assert!(matches!(status, 400 | 413) && answer["error"].as_str().unwrap().contains(cause), "{path}: {answer}");
    }
    assert_eq!(world.engine_pid(), engine.pid());
    assert_eq!((&world.snapshot()["counts"]["live"], world.json("locks")), (&json!(1), json!([])));
}

#[test]
fn a_flood_of_lines_keeps_its_head_and_tail_with_the_engine_up_and_with_it_killed() {
    for is_killed in [false, true] {
        let world = World::new();
        let _engine = capped_engine(&world);
        let flood = "yes $(seq -s - 100) | head -c 30000000";
        let run = world.start("job", &format!("echo first; until [ -e go ]; do sleep 0.05; done; {flood}; echo last"));
        if is_killed {
            world.crash_engine();
        }
        world.write("go", "");
        world.await_row("sessions", "job", |row| row["last_run"]["outcome"] == "succeeded");
        let files = std::fs::read_dir(world.home.join("runs").join(run)).unwrap().flatten();
        assert!(files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>() < 13 << 20);
        let log = world.ok("logs job");
        assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.contains("bytes dropped"));
    }
}

#[test]
fn a_config_that_would_grow_in_memory_is_refused_before_it_has() {
    let world = World::new();
    let entry = |number| format!("[[session]]\nname = \"s{number}\"\ncommand = \"true\"\n");
    let entries: String = (0..1000).map(entry).collect();
    let unknown_keys: String = (0..20_000).map(|number| format!("k{number} = 1\n")).collect();
    for (config, cause) in [
        (format!("a = [{}]", "1,".repeat(7 << 20)), "more than 2000000 keys"),
        (format!("a = [{}]", "{b=1},".repeat(200_000)), "more than 100000 tables"),
        (format!("[defaults]\nenv = {{ A = \"{}\" }}\n{entries}", "a".repeat(1 << 20)), "copied into each"),
        (format!("[[session]]\nname = \"{}\"\n{unknown_keys}", "n".repeat(1 << 20)), "is set aside"),
    ] {
        world.write("state/config.toml", config);
        let outcome = Outcome::of(world.program("sh").args(["-c", "ulimit -d 262144 && unstuck check"]));
        assert!(outcome.code == Some(1) && outcome.stdout.contains(cause), "{cause}: {:?}", outcome.code);
    }
}
