//! Boxes that stop answering, and one of a later version, as the console and `ls` see them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::boxes::{Served, assert_fails_with, attach, attach_with_token, sessions, source};
use super::sshd::Sshd;
use crate::support::{Screen, World, signal, wait_for, wait_until};

fn console(near: &World) -> Screen {
    Screen::open(&near.command(""), 160, 30)
}

/// Waits until the session's row is there, with or without its age.
#[track_caller]
fn await_row(screen: &mut Screen, session: &str, is_stale: bool) {
    let is_row = |line: &&str| line.contains(session) && line.contains(" live ");
    screen.until(session, |text| text.lines().find(is_row).is_some_and(|row| row.contains("as of") == is_stale));
}

fn exported(near: &World, screen: &mut Screen) -> Value {
    screen.press("e");
    let is_export = |name: &String| name.starts_with("unstuck-") && name.ends_with(".json");
    wait_for("the export", || {
        let mut names = std::fs::read_dir(near.dir()).ok()?.flatten().flat_map(|entry| entry.file_name().into_string());
        serde_json::from_str(&near.read(&names.find(is_export)?)).ok()
    })
}

#[test]
fn a_stopped_or_killed_engine_keeps_its_rows_and_comes_back() {
    let far = Served::plain();
    let well = Served::plain();
    let near = World::new();
    for (name, served) in [("far", &far), ("well", &well)] {
        served.world.start(&format!("{name}-job"), "sleep 600");
        attach_with_token(&near, name, &served.url, &served.token("viewer"), "");
    }
    let mut screen = console(&near);
    await_row(&mut screen, "far-job", false);

    signal(far.engine.pid(), "STOP");
    let listed = near.json("ls");
    assert_eq!(sessions(&listed), ["well well-job"]);
    assert_fails_with(&listed, "far", "no answer");
    await_row(&mut screen, "far-job", true);
    await_row(&mut screen, "well-job", false);
    let saved = exported(&near, &mut screen);
    assert_eq!(sessions(&saved), ["far far-job", "well well-job"]);
    assert!(source(&saved, "far")["stale"] == true && source(&saved, "far")["read_at"].is_string(), "{saved:#}");
    signal(far.engine.pid(), "CONT");
    await_row(&mut screen, "far-job", false);

    far.world.crash_engine();
    await_row(&mut screen, "far-job", true);
    let _successor = far.world.spawn(&format!("serve --listen {}", far.address()));
    await_row(&mut screen, "far-job", false);
    far.world.start("far-next", "sleep 600");
    await_row(&mut screen, "far-next", false);
    screen.press("x").shows("the token is read-only");
}

/// Relays to `port`. Once the flag is set, connections made before that carry nothing, and stay open.
fn cable(port: u16) -> (u16, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cut = Arc::new(AtomicBool::new(false));
    let own_port = listener.local_addr().unwrap().port();
    let flag = cut.clone();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let is_doomed = !cut.load(Ordering::SeqCst);
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                let cut = cut.clone();
                let mut bytes = [0; 4096];
                std::thread::spawn(move || {
                    while let Ok(count @ 1..) = from.read(&mut bytes) {
                        if !(is_doomed && cut.load(Ordering::SeqCst)) {
                            let _ = to.write_all(&bytes[..count]);
                        }
                    }
                    let _ = to.shutdown(Shutdown::Both);
                });
            }
        }
    });
    (own_port, flag)
}

#[test]
#[ignore = "needs sshd and ssh"]
fn over_ssh_a_hung_engine_and_a_quiet_cable_are_both_noticed() {
    let sshd = Sshd::start("");
    let far = &sshd.far;
    let near = sshd.near();
    let (port, cut) = cable(sshd.port);
    attach(&near, "box", &format!("ssh://far:{port}"), "");
    let mut screen = console(&near);
    screen.press("6").shows("no engine is running").press("1");
    far.start("first", "sleep 600");
    await_row(&mut screen, "first", false);

    let engine = far.engine_pid();
    signal(engine, "STOP");
    await_row(&mut screen, "first", true);
    signal(engine, "CONT");
    await_row(&mut screen, "first", false);

    cut.store(true, Ordering::SeqCst);
    far.start("second", "sleep 600");
    await_row(&mut screen, "first", true);
    await_row(&mut screen, "second", false);
    assert_eq!(screen.press("q").exit_code(), 0);
    wait_until("ssh to go", || near.processes().is_empty());
}

#[test]
fn rows_and_words_of_a_later_version_do_not_break_the_stream() {
    let session = |name: &str, state: &str| json!({"source": "local", "name": name, "state": state, "mood": "fine"});
    let snapshot = json!({
        "schema": 1, "taken_at": "2026-01-01T00:00:00Z", "host": "later", "queues": [{}],
        "sessions": [session("dozing", "hibernating"), {"source": "local", "name": {"parts": []}}],
        "sources": [{"name": "local", "kind": "local", "ok": true}],
    });
    let changes = json!([{"queue": {}}, {"removed": {"kind": "queue", "source": "local", "name": "q"}}, {"session": session("last", "live")}]);
    let updates = [json!({"snapshot": snapshot}), json!({"hint": 1}), json!({"changes": changes})];
    let stream: String = updates.iter().zip(1..).map(|(update, id)| format!("id: {id}\ndata: {update}\n\n")).collect();
    let later = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = World::new();
    attach_with_token(&near, "later", &format!("http://{}", later.local_addr().unwrap()), "any", "");
    std::thread::spawn(move || {
        for mut client in later.incoming().flatten() {
            let body =
                if request_line(&client).contains("/v1/updates") { stream.clone() } else { snapshot.to_string() };
            let _ = write!(client, "HTTP/1.0 200 OK\r\n\r\n{body}");
        }
    });
    let listed = near.json("ls");
    assert_eq!(sessions(&listed), ["later dozing"]);
    assert!(source(&listed, "later")["warnings"][0].as_str().unwrap().contains("can't read 1 row"));
    console(&near)
        .shows("dozing")
        .until("the last change", |text| text.lines().any(|row| row.contains(" live ") && row.contains("last")));
}

#[test]
fn a_box_whose_other_sources_hang_still_shows_its_own_rows() {
    let slow = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = World::new();
    attach_with_token(&near, "slow", &format!("http://{}", slow.local_addr().unwrap()), "any", "");
    let own = World::new();
    own.start("job", "sleep 600");
    let rows = own.snapshot();
    std::thread::spawn(move || {
        let mut unanswered = Vec::new();
        for mut client in slow.incoming().flatten() {
            match request_line(&client).contains("source=local") {
                true => write!(client, "HTTP/1.0 200 OK\r\n\r\n{rows}").unwrap(),
                false => unanswered.push(client),
            }
        }
    });
    let listed = near.run("ls");
    assert!(
        listed.stdout.contains("job") && listed.stderr.contains("slow: its other sources did not answer"),
        "{listed:#?}"
    );
}

/// Reads the headers too.
fn request_line(client: &TcpStream) -> String {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).reduce(|first, _| first).unwrap_or_default()
}
