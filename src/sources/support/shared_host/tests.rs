//! Judges turns whose host is a real shell.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use super::*;
use crate::model::{Millis, OutageKind, ProcessId, RunRow, SessionRow, SessionState, Span, StuckCause};
use crate::os::{self, Signal};
use crate::sources::support::actions::await_effect;

const MINUTE: u64 = 60;

struct Host(Child);

impl Host {
    /// Runs the script, and returns once it is over. What it left in the background goes on.
    fn start(script: &str) -> Self {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("{script}\necho ready; read -r _")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut host = Self(command.spawn().unwrap());
        BufReader::new(host.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        host
    }

    fn id(&self) -> ProcessId {
        os::identify(self.0.id()).unwrap()
    }

    /// The verdict of a first look, with a limit of one second.
    fn verdict(&self, wait: Wait, quiet_secs: u64, owns: bool) -> (SessionState, Option<StuckCause>) {
        let turn = Turn { wait, retry: None, host: &|| Some(self.id()), owns_child: &|_| owns };
        let run = RunRow { quiet_ms: Some(Millis::secs(quiet_secs)), ..RunRow::default() };
        let mut row = SessionRow::default();
        Turns::default().attach(&mut row, run, &turn, Span::secs(1));
        (row.state, row.run.unwrap().cause)
    }

    fn await_age(&self, age: Millis) {
        let is_old = || os::tree_usage(&self.id())?.iter().all(|usage| usage.age > age).then_some(());
        await_effect("its processes are young", is_old).unwrap();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        os::trees([&self.id()]).iter().for_each(|member| drop(os::signal(&member.id, Signal::Kill)));
        self.0.wait().unwrap();
    }
}

#[test]
fn a_tool_that_works_is_live_and_one_that_waits_or_is_anothers_is_left_running() {
    let tool = Wait::Tool("bash: make");
    let in_tool = (SessionState::Stuck, Some(StuckCause::InTool));
    let working = Host::start("(while :; do echo built; sleep 0.02; done) > /dev/null &");
    let waiting = Host::start("sleep 300 &");
    waiting.await_age(Millis(1500));
    let between_steps = Host::start("(while :; do echo step; sleep 0.5; done) > /dev/null &");
    let is_old = || os::tree_usage(&between_steps.id())?.get(1).filter(|script| script.age > Millis(1500)).map(drop);
    await_effect("the script is young", is_old).unwrap();
    assert_eq!(between_steps.verdict(tool, 30 * MINUTE, true), (SessionState::Live, None));
    assert_eq!(working.verdict(tool, 30 * MINUTE, true), (SessionState::Live, None));
    assert_eq!(working.verdict(tool, 30 * MINUTE, false), in_tool);
    assert_eq!(waiting.verdict(tool, 30 * MINUTE, true), in_tool);
}

#[test]
fn a_reply_that_trickles_in_is_live_and_only_a_logged_one_can_be_idle() {
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = Host::start(&format!("exec 3<>/dev/tcp/127.0.0.1/{}", model.local_addr().unwrap().port()));
    let (mut reply, _) = model.accept().unwrap();
    let mut after_a_word = |wait, quiet_secs| {
        reply.write_all(b"word ").unwrap();
        host.verdict(wait, quiet_secs, false)
    };
    assert_eq!(after_a_word(Wait::UnloggedReply, 30 * MINUTE), (SessionState::Live, None));
    assert_eq!(after_a_word(Wait::UnloggedReply, 90 * MINUTE), (SessionState::Stuck, Some(StuckCause::Busy)));
    assert_eq!(after_a_word(Wait::LoggedReply, 30 * MINUTE), (SessionState::Stuck, Some(StuckCause::Idle)));
    assert_eq!(after_a_word(Wait::Unknown, 30 * MINUTE), (SessionState::Stuck, None));
    let is_unclear = || host.verdict(Wait::UnloggedReply, 30 * MINUTE, false) == (SessionState::Stuck, None);
    await_effect("the silent reply is not flagged", || is_unclear().then_some(())).unwrap();
}

#[test]
fn a_host_that_does_not_answer_is_wedged_unless_something_shows_that_it_works() {
    let host = Host::start(":");
    let process = host.id();
    let now = os::wall();
    let diagnose = |[started, answered, wrote]: [u64; 3]| {
        let [started_at, answered_at, wrote_at] = [started, answered, wrote].map(|ago| Some(now - Millis::secs(ago)));
        Unanswered { process: Some(&process), address: "it".into(), started_at, answered_at, wrote_at }.diagnose(now)
    };
    assert!(matches!(diagnose([5, 999, 999]), Diagnosis::Passing));
    assert!(matches!(diagnose([999, 5, 999]), Diagnosis::Passing));
    assert!(matches!(diagnose([999, 999, 5]), Diagnosis::Working));
    let Diagnosis::Wedged(outage) = diagnose([999; 3]) else { panic!("it is not wedged") };
    assert_eq!((outage.kind, outage.pid), (OutageKind::Wedged, Some(process.pid)));

    assert!(Command::new("bash").args(["-c", &format!("kill -STOP {}", process.pid)]).status().unwrap().success());
    await_effect("it has not stopped", || is_stopped(&process).then_some(())).unwrap();
    assert!(matches!(diagnose([5; 3]), Diagnosis::Wedged(outage) if outage.detail.contains("a signal has stopped")));
}
