//! Every way a tree ends, and that all of it is gone by the time that is reported.

use super::*;

const ESCAPE: &str = "(env -i setsid sleep 600 & echo $! > escaped)";

#[tokio::test]
async fn a_stop_reaches_a_descendant_that_left_the_session() {
    let mut rig = Rig::new();
    let leader = rig.start(&format!("{ESCAPE}; sleep 600")).await;
    let escaped = rig.process("escaped").await;
    send("STOP", &escaped);
    rig.runner.stop(RUN, LONG);
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped), (Exit::Signal(15), true));
    assert!(is_dead(&leader) && is_dead(&escaped));
}

#[tokio::test]
async fn the_end_of_the_leader_sweeps_what_it_left() {
    let mut rig = Rig::new();
    let leader = rig.start(&format!("{ESCAPE}; sleep 600 & echo $! > worker; wait")).await;
    let left = [rig.process("escaped").await, rig.process("worker").await];
    os::signal(&leader, Signal::Kill).unwrap();
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped), (Exit::Signal(9), false));
    assert!(left.iter().all(is_dead));
}

#[tokio::test]
async fn a_stop_after_the_exit_hastens_the_sweep_and_leaves_the_exit_its_own() {
    let mut rig = Rig::new();
    let leader = rig.start("trap '' TERM; sleep 600 & echo $! > worker; exit 0").await;
    let worker = rig.process("worker").await;
    until(|| is_dead(&leader)).await;
    rig.probe().await;
    rig.runner.stop(RUN, Span::ZERO);
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped, is_dead(&worker)), (Exit::Code(0), false, true));
}

#[tokio::test]
async fn what_ignores_term_is_killed_with_all_that_it_forks_meanwhile() {
    let mut rig = Rig::new();
    rig.start("trap '' TERM; echo ready; while :; do (setsid sleep 600 & echo $! >> forked); sleep 0.02; done").await;
    rig.printed("ready").await;
    let asked = Instant::now();
    rig.runner.stop(RUN, Span::millis(300));
    rig.runner.stop(RUN, LONG);
    assert_eq!(rig.gone().await.exit, Exit::Signal(9));
    assert!(asked.elapsed() >= Duration::from_millis(290), "the grace was cut short");
    let forked = std::fs::read_to_string(rig.path("forked")).unwrap();
    assert!(forked.lines().all(|pid| os::identify(pid.parse().unwrap()).is_err()));
}

#[tokio::test]
async fn a_run_may_clean_up_in_its_grace() {
    let mut rig = Rig::new();
    rig.start("trap 'sleep 0.2 && echo saved; exit 0' TERM; sh -c 'echo ready; exec sleep 600' & wait").await;
    rig.printed("ready").await;
    rig.runner.stop(RUN, LONG);
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped, rig.log().as_str()), (Exit::Code(0), true, "ready\nsaved\n"));
}

#[tokio::test]
async fn a_stop_works_at_any_moment_of_the_start() {
    for delay in 0..12 {
        let mut rig = Rig::new();
        rig.runner.start(rig.job("sleep 600"));
        if delay > 0 {
            tokio::time::sleep(Duration::from_millis(delay - 1)).await;
        }
        rig.runner.stop(RUN, LONG);
        let gone = rig.gone().await;
        assert!(gone.stopped && matches!(gone.exit, Exit::NotStarted(_) | Exit::Signal(15)), "{:?}", gone.exit);
    }
}

#[tokio::test]
async fn a_frozen_keeper_gives_no_answer_but_its_run_can_be_stopped() {
    let mut rig = Rig::new();
    let leader = rig.start("sleep 600").await;
    send("STOP", &rig.keeper());
    rig.runner.probe(RUN);
    rig.report(|report| (report == Report::NoAnswer { run: RUN }).then_some(())).await;
    rig.runner.stop(RUN, LONG);
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped, is_dead(&leader)), (Exit::Signal(15), true, true));
}

#[tokio::test]
async fn a_keeper_that_cannot_be_reached_has_its_work_done_for_it() {
    let mut rig = Rig::new();
    rig.start(&format!("{ESCAPE}; sleep 600")).await;
    let escaped = rig.process("escaped").await;
    std::fs::remove_file(rig.folder().socket()).unwrap();
    rig.restart();
    rig.runner.stop(RUN, LONG);
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped, is_dead(&escaped)), (Exit::Signal(15), true, true));
}

#[tokio::test]
async fn signals_to_the_keeper_and_a_closed_output_end_nothing() {
    let mut rig = Rig::new();
    let leader = rig.start("echo closing; exec >&- 2>&-; wait_for go; exit 4").await;
    rig.printed("closing").await;
    for signal in ["TERM", "HUP", "INT"] {
        send(signal, &rig.keeper());
    }
    rig.probe().await;
    assert!(!is_dead(&leader));
    rig.touch("go");
    assert_eq!(rig.gone().await.exit, Exit::Code(4));
}
