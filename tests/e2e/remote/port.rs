//! The engine's TCP port, and its tokens.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::boxes::{Served, source, until_closed};
use crate::support::{World, wait_for, wait_until};

fn engine(world: &World) -> Value {
    world.http("GET /v1/engine", "", "").1
}

#[test]
fn every_route_needs_a_token_and_a_reader_changes_nothing() {
    let far = Served::plain();
    far.world.start("job", "sleep 600");
    let token = far.token("viewer");
    let (_, document) = far.world.http("GET /openapi.json", "", "");
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("{} {}", method.to_uppercase(), path.replace("{id}", "r1"));
            assert_eq!([far.request(&route, "", "").0, far.request(&route, "wrong", "").0], [401; 2], "{route}");
            if method != "get" && path != "/v1/actions/preview" {
                assert_eq!(far.request(&route, &token, "").0, 403, "{route}");
            }
        }
    }
    assert_eq!(far.request("POST /v1/actions/preview", &token, r#"{"action": "kill", "session": "job"}"#).0, 200);
    let (status, metrics) = far.request("GET /metrics", &token, "");
    assert!(status == 200 && metrics.contains("unstuck_sessions"), "{metrics}");
}

#[test]
fn a_token_is_stored_hashed_and_its_removal_ends_its_streams() {
    let far = Served::plain();
    let token = far.token("alice --operator");
    let other = far.token("viewer");
    far.world.fails("token add alice", 1, "already");
    far.world.fails("token add ../alice", 2, "a token's name");
    far.world.fails("token rm alice --read-only", 1, "--read-only");
    let listed = far.world.ok("token list") + &far.world.read("state/tokens/alice.json");
    assert!(listed.contains("alice   operator") && listed.contains("viewer  read-only") && !listed.contains(&token));
    assert_eq!(far.world.home.join("tokens/alice.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut stream = far.send("GET /v1/updates", &token, "");
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert!(status.ends_with(b"200"));
    far.world.ok("token rm alice");
    assert_eq!([&token, &other].map(|token| far.request("GET /v1/engine", token, "").0), [401, 200]);
    until_closed(stream);
    far.world.fails("token rm alice", 1, "no token is named alice");
}

#[test]
fn a_pid_is_refused() {
    let far = Served::plain();
    let token = far.token("gateway --operator");
    let pid = far.engine.pid();
    assert_eq!(far.request("POST /v1/runs/register", &token, r#"{"session": "chat"}"#).0, 200);
    for (path, field) in [("runs/register", "session"), ("locks/acquire", "lock"), ("watchers", "session")] {
        let (status, why) =
            far.request(&format!("POST /v1/{path}"), &token, &format!(r#"{{"{field}": "chat", "pid": {pid}}}"#));
        assert!(status == 400 && why.contains("a pid sent over TCP"), "{path}: {why}");
    }
}

#[test]
fn clients_that_never_finish_their_headers_hold_nobody_up_and_are_dropped() {
    let far = Served::plain();
    let token = far.token("viewer");
    let begin = |_| {
        let mut stream = TcpStream::connect(far.address()).unwrap();
        stream.write_all(b"GET /v1/engine HTTP/1.1\r\nHost").unwrap();
        stream
    };
    let slow: Vec<_> = (0..200).map(begin).collect();
    assert_eq!(far.request("GET /v1/engine", &token, "").0, 200);
    slow.into_iter().for_each(|stream| drop(until_closed(stream)));
}

#[test]
fn the_port_is_off_until_the_config_opens_it_and_closes_with_it() {
    let world = World::new();
    world.start("job", "sleep 600");
    assert_eq!(engine(&world)["listening"], Value::Null);
    world.write("state/config.toml", "[listen]\naddress = '127.0.0.1:0'\n");
    let url = wait_for("the port", || engine(&world)["listening"].as_str().map(str::to_owned));
    let stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    world.write("state/config.toml", "discover = false\n");
    wait_until("the port to close", || engine(&world)["listening"].is_null());
    until_closed(stream);
}

#[test]
fn a_port_that_cannot_be_had_is_a_warning_and_is_tried_again() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let start = |flags: &str, cause: &str| {
        let world = World::new();
        world.write("junk.pem", "junk");
        let serve = world.spawn(&format!("serve --listen {flags}"));
        wait_until(cause, || serve.stderr().contains(cause));
        assert!(source(&world.snapshot(), "local")["warnings"][0].as_str().unwrap().contains(cause));
        assert_eq!(engine(&world)["listening"], Value::Null);
        (serve, world)
    };
    // An address for documentation, which no box has: were it not refused, it still could not be bound.
    start("192.0.2.1:7070", "off loopback it needs");
    start(
        "127.0.0.1:0 --tls-cert junk.pem --tls-key junk.pem",
        if cfg!(feature = "tls") { "no certificate" } else { "no TLS" },
    );
    let (_serve, world) = start(&taken.local_addr().unwrap().to_string(), "in use");
    drop(taken);
    wait_until("the port", || engine(&world)["listening"].is_string() && engine(&world)["warnings"][0].is_null());
}
