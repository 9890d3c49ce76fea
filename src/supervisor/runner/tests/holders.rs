//! Processes that are watched or stopped without being runs. Each is started inside a run, so that it is cleaned up.

use super::*;

async fn died(rig: &mut Rig) -> ProcessId {
    rig.report(|report| if let Report::ProcessDied(process) = report { Some(process) } else { None }).await
}

#[tokio::test]
async fn only_a_death_that_is_certain_and_still_watched_is_reported() {
    let mut owner = Rig::new();
    let mut rig = Rig::new();
    owner.start("sleep 600 & echo $! > a; sleep 600 & echo $! > b; sleep 600").await;
    let unwatched = owner.process("a").await;
    let watched = owner.process("b").await;
    let elsewhere = ProcessId { namespace: Some(1), ..unwatched.clone() };
    let predecessor = ProcessId { start: watched.start - 1, ..watched.clone() };
    for process in [&unwatched, &elsewhere, &watched, &watched, &predecessor] {
        rig.runner.watch(process.clone());
    }
    assert_eq!(died(&mut rig).await, predecessor);
    rig.runner.stop_process(predecessor, Span::ZERO);
    rig.runner.unwatch(&unwatched);
    os::signal(&unwatched, Signal::Kill).unwrap();
    until(|| is_dead(&unwatched)).await;
    owner.probe().await;
    assert!(!is_dead(&watched), "a stop for an earlier holder of its pid reached it");

    os::signal(&watched, Signal::Kill).unwrap();
    assert_eq!(died(&mut rig).await, watched);
    owner.probe().await;
    assert!(rig.reports.try_recv().is_err());
}

#[tokio::test]
async fn a_stopped_holder_is_not_reported_dead_before_its_descendants() {
    let mut owner = Rig::new();
    let mut rig = Rig::new();
    owner
        .start(r#"(sh -c 'trap "" TERM; echo $$ > child; exec sleep 600' & wait) & echo $! > holder; sleep 600"#)
        .await;
    let holder = owner.process("holder").await;
    let child = owner.process("child").await;
    rig.runner.watch(holder.clone());
    rig.runner.stop_process(holder.clone(), Span::millis(300));
    assert_eq!(died(&mut rig).await, holder);
    assert!(is_dead(&child));
}
