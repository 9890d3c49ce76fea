//! Tests of what only repeated reads can show.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::fixture::{Folder, Generation, MINUTE, Process};
use super::source_at;
use crate::model::{Millis, SessionState, Span, StuckCause};
use crate::os;
use crate::sources::Source;

const KEY: &str = "agent:main:build";

#[test]
fn a_tool_that_printed_and_then_hangs_is_flagged_and_left_running() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path().join("state"), Generation::Json);
    // Both shells end when the test closes their input.
    let command = "echo started; read line";
    let mut shell = Command::new("sh");
    shell.args(["-c", "sh -c \"$0\"; true", command]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut gateway = shell.spawn().unwrap();
    folder.set_gateway(Process::with_pid(gateway.id()));
    folder.session(KEY, "running", MINUTE);
    folder.call_tool(KEY, command, 600);
    let mut source = source_at(&folder.root);
    source.spec.stall = Some(Span::secs(1));

    let deadline = Instant::now() + Duration::from_secs(60);
    let run = loop {
        let row = source.read(os::wall()).sessions.remove(0);
        if row.state == SessionState::Stuck {
            break row.run.unwrap();
        }
        assert!(Instant::now() < deadline, "{row:?}");
        std::thread::sleep(Duration::from_millis(50));
    };
    gateway.wait().unwrap();
    assert_eq!((run.cause, run.detail), (Some(StuckCause::InTool), Some(format!("exec: {command}"))));
}

#[test]
fn the_time_of_an_outage_does_not_count_against_a_run() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path().join("state"), Generation::Sqlite);
    let mut gateway = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = gateway.id();
    folder.set_gateway(Process::with_pid(pid));
    folder.session(KEY, "running", 20 * MINUTE);
    let mut source = source_at(&folder.root);
    let mut after = |signal: &str, has_outage: bool| {
        Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")]).status().unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while source.read(os::wall()).sources[0].outage.is_some() != has_outage && Instant::now() < deadline {}
    };
    after("STOP", true);
    after("CONT", false);
    let states = [0, 200].map(|later| source.read(os::wall() + Millis::secs(later)).sessions[0].state);
    gateway.wait().unwrap();
    assert_eq!(states, [SessionState::Live, SessionState::Stuck]);
}
