//! Processes that outlive the command.

use super::*;
use crate::model::Leftovers;

fn keeping(rig: &Rig, script: &str, tty: bool) -> Job {
    Job { leftovers: Leftovers::Keep, tty, ..rig.job(script) }
}

/// Kills a leftover process, which its run no longer cleans up.
struct KillOnDrop(ProcessId);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = os::signal(&self.0, Signal::Kill);
    }
}

#[tokio::test]
async fn those_that_had_to_be_ended_are_named() {
    let mut rig = Rig::new();
    let script = "sleep 600 & echo $! > left; wait_for go";
    rig.runner.start(Job { term_grace: Span::millis(50), ..rig.job(script) });
    let left = rig.process("left").await;
    until(|| os::inspect(left.pid).is_some_and(|process| process.argv == ["sleep", "600"])).await;
    rig.touch("go");
    let gone = rig.gone().await;
    assert!(is_dead(&left));
    assert_eq!(gone.exit, Exit::Code(0));
    assert_eq!(gone.evidence.unwrap().warnings, ["ended 1 process that outlived the command: sleep"]);
}

#[tokio::test]
async fn one_that_finishes_by_itself_is_no_warning_and_its_output_is_logged() {
    let mut rig = Rig::new();
    rig.start("(while kill -0 $$ 2>/dev/null; do :; done; echo late) &").await;
    assert!(rig.gone().await.evidence.unwrap().warnings.is_empty());
    assert_eq!(rig.log(), "late\n");
}

#[tokio::test]
async fn one_that_is_kept_can_print_after_the_end_and_its_keeper_exits_with_it() {
    for tty in [false, true] {
        let mut rig = Rig::new();
        let script =
            "(wait_for print; seq 200000 && touch printed; wait_for leave) & echo $! > left; echo bye; wait_for go";
        rig.runner.start(keeping(&rig, script, tty));
        let left = KillOnDrop(rig.process("left").await);
        let keeper = rig.keeper();
        rig.touch("go");
        assert!(rig.gone().await.evidence.unwrap().warnings.is_empty());
        rig.restart();
        rig.runner.adopt(RUN, None);
        assert_eq!(rig.gone().await.exit, Exit::Code(0));
        rig.runner.release(RUN);
        rig.touch("print");
        until(|| rig.path("printed").exists()).await;
        assert!(!is_dead(&left.0));
        assert_eq!(rig.log(), "bye\n");
        rig.touch("leave");
        until(|| is_dead(&keeper)).await;
    }
}

#[tokio::test]
async fn one_that_is_kept_and_has_closed_the_output_outlives_its_keeper() {
    for tty in [false, true] {
        let mut rig = Rig::new();
        let script = "exec >/dev/null 2>&1 </dev/null; (wait_for ask; touch answer) & echo $! > left; wait_for go";
        rig.runner.start(keeping(&rig, script, tty));
        let _left = KillOnDrop(rig.process("left").await);
        let keeper = rig.keeper();
        rig.touch("go");
        until(|| is_dead(&keeper)).await;
        rig.touch("ask");
        until(|| rig.path("answer").exists()).await;
    }
}

#[tokio::test]
async fn a_stop_ends_the_whole_tree_though_leftovers_are_kept() {
    let mut rig = Rig::new();
    rig.runner.start(keeping(&rig, "(trap '' TERM; exec sh -c 'echo $$ > left; exec sleep 600') & wait", false));
    let left = KillOnDrop(rig.process("left").await);
    rig.runner.stop(RUN, Span::millis(200));
    let gone = rig.gone().await;
    assert!(gone.stopped && is_dead(&left.0));
    assert!(gone.evidence.unwrap().warnings.is_empty());
}
