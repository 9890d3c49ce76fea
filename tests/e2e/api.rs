//! The API and the library: registered runs, the examples, bad requests and the event stream.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{BINARY, Outcome, Spawned, World, is_alive};

fn example(name: &str) -> PathBuf {
    let path = Path::new(BINARY).with_file_name("examples").join(name);
    assert!(path.exists(), "run `cargo build --examples` first; a plain `cargo test` does so itself");
    path
}

fn serving() -> World {
    let world = World::new();
    world.ok("restart");
    world
}

#[test]
fn the_embedding_example_frees_the_lock_of_a_dropped_handle() {
    let world = World::new();
    let outcome = Outcome::of(world.program(example("embed")).arg(&world.home));
    assert_eq!(outcome.stdout, "chat 1 has token 1\nchat 2 has token 2\n", "{outcome:?}");
    world.assert_retired("chat 1", "r1", "failed");
}

#[test]
fn the_gateway_example_is_skipped_by_the_guard_and_hears_stop() {
    let world = serving();
    let mut gateway = Spawned::start(&mut world.program(example("gateway")));
    world.await_row("sessions", "digest", |row| row["run"]["note"].is_string());
    assert!(Outcome::of(&mut world.program(example("gateway"))).stdout.starts_with("skipped"));
    assert_eq!(world.row("reminders", "hourly digest")["skip_streak"], 1);

    world.crash_engine();
    world.ok("kill digest");
    assert_eq!((gateway.wait(), gateway.stdout().as_str()), (Some(0), "told to stop\n"));
    world.assert_retired("digest", "r1", "terminated");
}

#[test]
fn the_curl_example_runs() {
    let world = serving();
    let outcome =
        Outcome::of(world.program("sh").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/register.sh")));
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    assert_eq!(world.events("lock_granted")[0]["lock"], "import.db");
    world.assert_retired("import", "r1", "succeeded");
}

#[test]
fn a_program_that_ignores_stop_has_its_run_revoked_and_is_never_signalled() {
    let world = serving();
    let program = Spawned::start(world.program("sleep").arg("600"));
    let limits = json!({ "stall": "300ms", "auto_kill": "300ms", "term_grace": "300ms", "locks": ["db"] });
    world.post("/v1/runs/register", &json!({ "session": "deaf", "pid": program.pid(), "limits": limits }));
    world.await_end("deaf", "r1");
    assert_eq!(world.http("POST /v1/runs/r1/beat", "", "").0, 409);
    assert_eq!(world.http("GET /v1/locks/check?lock=db&token=1", "", "").0, 409);
    assert!(is_alive(program.pid()));
    world.assert_retired("deaf", "r1", "timed_out");
}

#[test]
fn the_runs_of_a_program_that_dies_are_lost() {
    let world = serving();
    let program = Spawned::start(world.program("sleep").arg("600"));
    world.post("/v1/runs/register", &json!({ "session": "chat", "pid": program.pid(), "limits": { "locks": ["db"] } }));
    drop(program);
    world.assert_retired("chat", "r1", "lost");
}

#[test]
fn a_request_that_is_repeated_across_a_crash_acts_once() {
    let world = World::new();
    world.ok("run lead --wait -- true");
    let send = || world.http("POST /v1/messages", "Idempotency-Key: k1\r\n", r#"{"session": "lead", "text": "once"}"#);
    let first = send();
    world.crash_engine();
    world.ok("restart");
    assert_eq!(send(), first);
    assert_eq!(world.ok("inbox lead"), "once\n");
}

#[test]
fn a_bad_request_gets_a_4xx_with_its_cause_and_changes_nothing() {
    let world = serving();
    let huge = " ".repeat((4 << 20) + 1);
    let deep = format!("{{\"limits\": {}", "[".repeat(100_000));
    let cases = [
        ("POST /v1/runs/register", "{", 400, "EOF"),
        ("POST /v1/runs/register", "", 400, "missing field `session`"),
        ("POST /v1/runs/register", r#"{"session": " "}"#, 400, "can't be empty"),
        ("POST /v1/runs/register", r#"{"session": "a", "limits": {"stal": "1s"}}"#, 400, "unknown field `stal`"),
        ("POST /v1/runs/register", r#"{"session": "a", "limits": {"stall": "soon"}}"#, 400, "not a duration"),
        ("POST /v1/runs/register", r#"{"session": "a", "pid": 4294967295}"#, 400, "no process"),
        ("POST /v1/runs/register", &deep, 400, "not what this route takes"),
        ("POST /v1/runs", r#"{"name": "a", "launch": {"command": [], "cwd": "/"}}"#, 400, "command is empty"),
        ("POST /v1/runs/r9/beat", "", 404, "no run r9"),
        ("POST /v1/runs/nine/beat", "", 400, "not a run id"),
        ("POST /v1/locks/acquire", r#"{"lock": "db"}"#, 400, "needs a holder"),
        ("POST /v1/actions", r#"{"action": "explode"}"#, 400, "unknown variant"),
        ("POST /v1/actions?source=mars", r#"{"action": "delete", "session": "a"}"#, 404, "no source"),
        ("POST /v1/messages", &huge, 413, "4 MiB"),
        ("GET /v1/events?limit=many", "", 400, "limit"),
        ("GET /v1/nothing", "", 404, "no route"),
        ("DELETE /v1/snapshot", "", 405, "does not take"),
    ];
    for (route, body, status, cause) in cases {
        let (got, answer) = world.http(route, "", body);
        assert!(
            got == status && answer["error"].as_str().is_some_and(|error| error.contains(cause)),
            "{route}: {got} {answer}"
        );
    }
    assert_eq!(world.snapshot()["sessions"], json!([]));
}

#[test]
fn every_documented_route_exists_and_every_schema_resolves() {
    let world = serving();
    let document = world.http("GET /openapi.json", "", "").1;
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/runs/register"));
    for path in paths.keys() {
        // No route takes PUT, so 405 shows that the path is served without doing anything.
        assert_eq!(world.http(&format!("PUT {}", path.replace("{id}", "1")), "", "").0, 405, "{path}");
    }
}

#[test]
fn the_stream_gives_a_snapshot_and_then_numbered_changes() {
    let world = serving();
    let mut socket = UnixStream::connect(world.home.join("unstuck.sock")).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    socket.write_all(b"GET /v1/updates?source=local HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    assert!(lines.by_ref().take_while(|line| !line.is_empty()).any(|header| header == "x-accel-buffering: no"));
    let mut next = |number: u64| {
        assert_eq!(lines.find(|line| line.starts_with("id:")).unwrap(), format!("id: {number}"));
        serde_json::from_str::<Value>(&lines.next().unwrap()["data:".len()..]).unwrap()
    };
    assert_eq!(next(1)["snapshot"]["sessions"], json!([]));
    world.post("/v1/runs/register", &json!({ "session": "chat" }));
    assert!(next(2)["changes"].as_array().unwrap().iter().any(|change| change["session"]["state"] == "live"));
}

#[test]
fn only_a_limit_that_hastens_a_runs_end_needs_confirming() {
    let world = World::new();
    world.start("job", "sleep 600");
    let preview = |limits| {
        world.post("/v1/actions/preview", &json!({ "action": "set_limits", "session": "job", "limits": limits }))
    };
    assert_eq!(preview(json!({ "stall": "1h" }))["needs_confirmation"], false);
    let tight = preview(json!({ "timeout": "1ms" }));
    assert_eq!(
        (&tight["needs_confirmation"], &tight["choices"][0]["effects"]),
        (&json!(true), &json!(["r1 is then ended at once"]))
    );
}

#[test]
fn routine_beats_keep_a_run_alive_show_at_once_and_hear_stop() {
    let world = serving();
    let limits = json!({ "stall": "3s", "auto_kill": "0s", "term_grace": "1h" });
    world.post("/v1/runs/register", &json!({ "session": "chat", "limits": limits }));
    let beat = |note: &str| world.post("/v1/runs/r1/beat", &json!({ "note": note }))["stop"] == true;
    let began = std::time::Instant::now();
    crate::support::wait_until("more than a stall of beats", || beat("early") || began.elapsed().as_secs() >= 4);
    assert!(!beat("latest"));
    assert_eq!(world.http("GET /v1/snapshot", "", "").1["sessions"][0]["run"]["note"], "latest");

    let _kill = world.spawn("kill chat");
    world.http("GET /v1/runs/r1?until=stopping", "", "");
    assert!(beat("late"));
    world.post("/v1/runs/r1/end", &json!({}));
    assert_eq!(world.http("POST /v1/runs/r1/beat", "", "").0, 409);
}

#[test]
fn a_snapshot_that_leaves_in_pieces_arrives_whole_and_in_order() {
    let world = World::new();
    world.ok("restart");
    let name = |number: u32| format!("{number:03}{}", "日".repeat(300));
    for number in 0..600 {
        world.post("/v1/runs/register", &json!({ "session": name(number * 7 % 600) }));
    }
    for snapshot in [world.snapshot(), world.http("GET /v1/snapshot", "", "").1] {
        let names = snapshot["sessions"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().to_owned());
        assert!(names.eq((0..600).map(name)));
    }
}
