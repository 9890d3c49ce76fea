//! What the gateway's connections and children say about its runs.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

/// Has the gateway send a request of that size, and returns the model's end of it.
fn request(rig: &Rig, model: &TcpListener, bytes: usize) -> TcpStream {
    let port = model.local_addr().unwrap().port();
    rig.install.shell(&format!("exec {{fd}}<>/dev/tcp/127.0.0.1/{port}; printf '%{bytes}s' x >&$fd"));
    let (mut stream, _) = model.accept().unwrap();
    stream.read_exact(&mut vec![0; bytes]).unwrap();
    stream.write_all(b"headers").unwrap();
    stream
}

fn is_older(snapshot: &Snapshot, name: &str, seconds: u64) -> bool {
    run(snapshot, name).age_ms > Some(Millis::secs(seconds))
}

#[test]
fn a_slow_answer_is_told_from_a_hung_one_that_began_with_it() {
    for (slow_prompt, slow_bytes) in [("a", 3000), ("a longer prompt", 5000)] {
        let mut rig = Rig::with_stall(4);
        let model = TcpListener::bind("127.0.0.1:0").unwrap();
        rig.install.chat("slow", slow_prompt);
        rig.install.chat("hung", "a prompt");
        let _hung = request(&rig, &model, 4000);
        let slow = request(&rig, &model, slow_bytes);
        let platform = request(&rig, &model, 100);
        rig.await_rows(|snapshot| {
            [&slow, &platform].into_iter().for_each(|mut stream| stream.write_all(b"word").unwrap());
            is_older(snapshot, "chat:hung", 5)
        });
        rig.reopen();
        (&slow).write_all(b"word").unwrap();
        let snapshot = rig.read();
        assert_eq!((stuck(&snapshot), run(&snapshot, "chat:hung").cause), (vec!["chat:hung"], None));
    }
}

#[test]
fn a_silent_stream_is_idle_but_a_request_for_one_piece_may_be_working() {
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut rig = Rig::with_stall(1);
    rig.install.chat("ann", "hello");
    rig.install.job("sync", json!({}));
    rig.install.fire("sync", "e1");
    rig.install.begin("sync", "e1");
    let _requests = [3000, 4000].map(|bytes| request(&rig, &model, bytes));
    let snapshot = rig.await_rows(|snapshot| stuck(snapshot).len() == 2);
    assert_eq!(["chat:ann", "cron:sync"].map(|row| run(&snapshot, row).cause), [Some(StuckCause::Idle), None]);
    assert_contains(session(&snapshot, "chat:ann").why(), &format!("the model at {}", model.local_addr().unwrap()));
}

#[test]
fn a_tool_that_prints_is_live_and_a_silent_one_is_left_running() {
    let mut rig = Rig::with_stall(4);
    for (name, command) in [("build", "while echo 'step'; do sleep 0.2; done"), ("quiet", "sleep 600; true")] {
        rig.install.chat(name, "hello");
        rig.install.call(name, "terminal", json!({"command": command}));
        let wrapped = format!("eval '{}'; exit", command.replace('\'', r"'\''"));
        rig.install.shell(&format!("bash -c {} &", shlex::try_quote(&wrapped).unwrap()));
    }
    let snapshot = rig.await_rows(|snapshot| !stuck(snapshot).is_empty() && is_older(snapshot, "chat:build", 5));
    assert_eq!((stuck(&snapshot), run(&snapshot, "chat:quiet").cause), (vec!["chat:quiet"], Some(StuckCause::InTool)));
    rig.reopen();
    assert_eq!(session(&rig.read(), "chat:build").state, SessionState::Live);
}

#[test]
fn a_script_is_idle_only_if_it_is_known_to_have_done_nothing() {
    let mut rig = Rig::with_stall(4);
    rig.install.script("hung", "e1", "hung.sh", "sleep 600\ntrue");
    rig.install.script("works", "e2", "works.sh", "while echo step; do sleep 0.2; done");
    rig.install.script("spoke", "e3", "spoke.sh", "echo hello\nsleep 600\ntrue");
    let snapshot = rig.await_rows(|snapshot| stuck(snapshot).len() > 1 && is_older(snapshot, "cron:hung", 8));
    assert_eq!(stuck(&snapshot), ["cron:hung", "cron:spoke"]);
    assert_eq!(run(&snapshot, "cron:spoke").cause, Some(StuckCause::Idle));
    assert_eq!(rig.source.detail("cron:hung").unwrap().processes.len(), 2);
    // A new reader can't tell when the other script printed.
    rig.reopen();
    let snapshot = rig.read();
    assert_eq!((stuck(&snapshot), run(&snapshot, "cron:hung").cause), (vec!["cron:hung"], Some(StuckCause::Idle)));
}
