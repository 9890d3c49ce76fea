//! A remote source through ssh.

use super::boxes::{assert_fails_with, attach, install_openclaw, sessions, source};
use super::sshd::Sshd;
use crate::support::{World, is_alive, signal, wait_until};

#[test]
#[ignore = "needs sshd and ssh"]
fn every_source_of_a_box_is_shown_and_a_kill_records_who_did_it() {
    let sshd = Sshd::start("");
    let far = &sshd.far;
    let near = sshd.near();
    install_openclaw(far);
    let run = far.start("job --lock db", "echo hello from afar; sleep 600");
    attach(&near, "ops-2", "far", "");

    let snapshot = near.snapshot();
    assert_eq!(sessions(&snapshot), ["ops-2 job", "ops-2/openclaw agent:main:ops"]);
    assert_eq!(source(&snapshot, "ops-2")["kind"], "remote");
    assert_eq!(source(&snapshot, "ops-2/openclaw")["kind"], "openclaw");
    assert_eq!(snapshot["locks"][0]["source"], "ops-2");
    assert_eq!(sessions(&near.json("ls --on ops-2/openclaw")), ["ops-2/openclaw agent:main:ops"]);
    wait_until("the output", || near.ok("logs job") == "hello from afar\n");
    assert!(near.ok("show job").contains("sleep 600"));

    near.fails("kill job --on ops-2/openclaw", 1, "job");
    near.fails("kill job --on ops-2/typo", 1, "no source is named");
    near.fails("kill job --run r999", 1, "r999");
    near.fails("kill job --read-only", 1, "--read-only");
    assert!(!far.processes_of(&run).is_empty());
    near.ok("kill job");
    assert_eq!(far.events("run_stopping")[0]["actor"], format!("ops@{}", snapshot["host"].as_str().unwrap()));
    far.assert_retired("job", &run, "terminated");
    wait_until("ssh to go", || near.processes().is_empty());
}

#[test]
#[ignore = "needs sshd and ssh"]
fn an_action_reaches_another_system_there_and_is_recorded() {
    let sshd = Sshd::start("");
    let far = &sshd.far;
    let near = sshd.near();
    install_openclaw(far);
    let lock = ".openclaw/agents/main/sessions/s.jsonl.lock";
    // This pid, with another start time, is a process that has gone.
    let holder = serde_json::json!({"pid": std::process::id(), "starttime": 1, "createdAt": "2026-01-01T00:00:00Z"});
    far.write(lock, holder.to_string());
    attach(&near, "box", "far", "");
    let name = near.snapshot()["locks"][0]["name"].to_string();
    near.ok(&format!("unlock {name} --on box/openclaw"));
    assert!(!far.dir().join(lock).exists());
    assert!(far.events("source_action")[0]["actor"].as_str().unwrap().starts_with("ops@"));
}

#[test]
#[ignore = "needs sshd and ssh"]
fn reading_starts_no_engine_there_and_acting_does() {
    let sshd = Sshd::start("");
    let far = &sshd.far;
    let near = sshd.near();
    let listed = near.run("ls --source remote=far");
    assert!(listed.code == Some(0) && listed.stderr.contains("remote: no engine is running"), "{listed:#?}");
    assert!(!far.home.exists());

    let run = far.start("job", "sleep 600");
    far.ok("stop");
    let snapshot = near.json("ls --source remote=far");
    assert_eq!(sessions(&snapshot), ["remote job"]);
    assert_eq!(source(&snapshot, "remote")["running"], false);
    near.ok("show job --source remote=far");
    assert!(!far.home.join("unstuck.sock").exists());

    near.ok("kill job --source remote=far");
    far.assert_retired("job", &run, "terminated");
}

#[test]
#[ignore = "needs sshd and ssh"]
fn a_home_is_only_a_path_and_a_talkative_shell_does_no_harm() {
    let sshd = Sshd::start("");
    let near = sshd.near();
    let mut far = World::new();
    let marker = far.dir().join("ran");
    far.home = far.dir().join(format!("it's $(touch {0}); `touch {0}`", marker.display()));
    far.start("job", "sleep 600");
    far.stand_in("my unstuck", "echo 'Welcome!'; printf '{\"no\": \"line end\"}'; exec unstuck \"$@\"\n");
    let url = format!("ssh://127.0.0.1:{}{}", sshd.port, far.home.display());
    attach(&near, "odd", &url, &format!("program = '{}/bin/my unstuck'", far.dir().display()));
    assert_eq!(sessions(&near.snapshot()), ["odd job"]);
    assert!(!marker.exists());
}

#[test]
#[ignore = "needs sshd and ssh"]
fn the_cause_of_a_failure_is_what_ssh_said() {
    let sshd = Sshd::start("");
    for (url, more, cause) in [
        ("stranger", "", "Host key verification failed"),
        ("keyless", "", "Permission denied"),
        ("far", "program = 'unstuck-elsewhere'", "give its path as this source's program"),
        ("-V", "", "its host is not valid"),
    ] {
        let near = sshd.near();
        attach(&near, "box", url, more);
        assert_fails_with(&near.snapshot(), "box", cause);
    }
}

#[test]
#[ignore = "needs sshd and ssh"]
fn a_key_can_be_held_to_reading() {
    let sshd = Sshd::start("restrict,command=\"unstuck --read-only bridge\"");
    let run = sshd.far.start("job", "sleep 600");
    let near = sshd.near();
    near.fails("kill job --source remote=far", 1, "this ssh login is read-only");
    assert!(!sshd.far.processes_of(&run).is_empty());
}

#[test]
#[ignore = "needs sshd and ssh"]
fn ssh_goes_with_us_even_when_we_are_killed_while_it_waits() {
    let sshd = Sshd::start("");
    let near = sshd.near();
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let list = near.spawn(&format!("ls --source remote=ssh://{}", mute.local_addr().unwrap()));
    let _held_open = mute.accept().unwrap();
    let ssh = near.processes().into_iter().find(|&pid| pid != list.pid()).unwrap();
    // Stopped, it can't give up by itself.
    signal(ssh, "STOP");
    signal(list.pid(), "KILL");
    wait_until("ssh to go", || !is_alive(ssh));
}
