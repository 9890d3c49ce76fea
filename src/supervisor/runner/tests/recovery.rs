//! Runs whose engine, keeper, disk or machine failed.

use super::*;
use crate::model::BootId;
use crate::supervisor::keeper::Record;
use crate::supervisor::keeper::protocol::encode;

#[tokio::test]
async fn the_next_engine_adopts_a_run_before_and_after_its_exit() {
    let mut rig = Rig::new();
    let script = "echo early; wait_for go; echo late; exit 7";
    let leader = rig.start(script).await;
    rig.restart();
    for _ in 0..2 {
        rig.runner.adopt(RUN, Some(rig.job(script)));
        assert_eq!(rig.started().await, leader);
        rig.printed("early").await;
    }

    rig.restart();
    rig.touch("go");
    let keeper = rig.keeper();
    until(|| is_dead(&keeper)).await;
    for _ in 0..2 {
        rig.runner.adopt(RUN, Some(rig.job(script)));
        assert_eq!(rig.gone().await.exit, Exit::Code(7));
    }
    assert_eq!(rig.log(), "early\nlate\n");
}

#[tokio::test]
async fn a_run_that_no_keeper_recorded_is_lost_and_a_late_keeper_backs_out() {
    let mut rig = Rig::new();
    let launch::Prepared { keeper: stream, request } = launch::prepare(&rig.home, rig.job("touch ran")).unwrap();
    rig.runner.adopt(RUN, None);
    assert!(matches!(rig.gone().await.exit, Exit::Lost(_)));
    let mut late = link::Link::start(stream, request).await.unwrap();
    while late.next().await.is_some() {}
    assert!(!rig.path("ran").exists());
}

#[tokio::test]
async fn a_dead_keepers_processes_are_swept_whether_or_not_an_engine_saw_it_die() {
    // Found by the marker, by the session, and as a descendant.
    let script = "trap '' TERM; (setsid sleep 600 & echo $! > a); (env -i sleep 600 & echo $! > b); \
                  env -i setsid sleep 600 & echo $! > c; wait";
    for engine_is_up in [true, false] {
        let mut rig = Rig::new();
        let mut neighbour = Rig::new();
        let same_id_elsewhere = neighbour.start("sleep 600").await;
        rig.runner.start(Job { term_grace: Span::millis(50), ..rig.job(script) });
        let tree = [rig.started().await, rig.process("a").await, rig.process("b").await, rig.process("c").await];
        if !engine_is_up {
            rig.restart();
        }
        os::signal(&rig.keeper(), Signal::Kill).unwrap();
        rig.runner.adopt(RUN, None);
        assert_eq!(rig.gone().await.exit, Exit::Lost("its keeper died".into()));
        assert!(tree.iter().all(is_dead) && !is_dead(&same_id_elsewhere));
    }
}

#[tokio::test]
async fn a_record_from_another_boot_or_of_reused_pids_gets_nobody_signalled() {
    let mut other = Rig::new();
    let leader = other.start("sleep 600").await;
    let real = other.folder().record().unwrap().unwrap();
    let in_another_boot: fn(&mut ProcessId) = |process| process.boot = BootId("other".into());
    for (change, why) in [(in_another_boot, "the machine restarted"), (|process| process.start -= 1, "its keeper died")]
    {
        let mut rig = Rig::new();
        let mut record: Record = real.clone();
        change(&mut record.keeper);
        change(&mut record.leader.as_mut().unwrap().process);
        os::create_private_dir(rig.folder().path()).unwrap();
        std::fs::write(rig.folder().path().join("keeper.jsonl"), encode(&record)).unwrap();
        rig.runner.adopt(RUN, Some(rig.job("touch ran")));
        assert_eq!(rig.gone().await.exit, Exit::Lost(why.into()));
        assert!(!is_dead(&leader) && !rig.path("ran").exists());
    }
}

#[tokio::test]
async fn an_exit_that_the_disk_refuses_is_held_for_the_next_engine() {
    let mut rig = Rig::new();
    rig.start("sleep 600").await;
    let keeper = rig.keeper();
    std::fs::create_dir(rig.folder().path().join("exit.new")).unwrap();
    rig.runner.stop(RUN, LONG);
    assert_eq!(rig.gone().await.exit, Exit::Signal(15));
    assert_eq!(rig.folder().ending().unwrap(), None);

    rig.restart();
    rig.runner.adopt(RUN, None);
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped), (Exit::Signal(15), true));
    rig.runner.release(RUN);
    until(|| is_dead(&keeper)).await;
}

#[tokio::test]
async fn the_files_of_version_one_are_still_read() {
    let mut rig = Rig::new();
    let ending = r#"{"version":1,"body":{"exit":{"code":7},"stopped":false,"boot":"b","at":9,"evidence":{"as_of":9,"reported":{"at":8,"ok":true}}}}"#;
    let record = r#"{"version":1,"body":{"keeper":{"pid":5,"start":6,"boot":"b","namespace":1},"term_grace":"5s","leader":{"process":{"pid":7,"start":6,"boot":"b","namespace":1},"at":3}}}"#;
    os::create_private_dir(rig.folder().path()).unwrap();
    for (name, text) in [("exit.json", ending), ("keeper.jsonl", record), ("output.log", "a\n"), ("output.5.log", "z")]
    {
        std::fs::write(rig.folder().path().join(name), text).unwrap();
    }
    assert_eq!(rig.keeper().pid, 5);
    assert_eq!(rig.log(), "a\n[3 bytes dropped]\nz");
    rig.runner.adopt(RUN, None);
    let Report::Gone { exit, at, evidence, .. } = rig.report(Some).await else { panic!("not gone") };
    assert_eq!((exit, at, evidence.unwrap().reported.unwrap().ok), (Exit::Code(7), None, true));
}
