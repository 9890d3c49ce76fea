//! Processes that are watched or stopped without being runs. A run stands in for each, so that none is left over.

use super::*;

async fn died(rig: &mut Rig) -> ProcessId {
    rig.report(|report| if let Report::ProcessDied(process) = report { Some(process) } else { None }).await
}

#[tokio::test]
async fn only_a_death_that_is_certain_and_still_watched_is_reported() {
    let mut host = Rig::new();
    let mut rig = Rig::new();
    host.start("sleep 600 & echo $! > a; sleep 600 & echo $! > b; sleep 600").await;
    let dropped = host.process("a").await;
    let kept = host.process("b").await;
    let elsewhere = ProcessId { namespace: Some(1), ..dropped.clone() };
    let predecessor = ProcessId { start: kept.start - 1, ..kept.clone() };
    for process in [&dropped, &elsewhere, &kept, &kept, &predecessor] {
        rig.runner.watch(process.clone());
    }
    assert_eq!(died(&mut rig).await, predecessor);
    rig.runner.stop_process(predecessor, Span::ZERO);
    rig.runner.unwatch(&dropped);
    os::signal(&dropped, Signal::Kill).unwrap();
    until(|| is_dead(&dropped)).await;
    host.probe().await;
    assert!(!is_dead(&kept), "a stop for an earlier holder of its pid reached it");

    os::signal(&kept, Signal::Kill).unwrap();
    assert_eq!(died(&mut rig).await, kept);
    host.probe().await;
    assert!(rig.reports.try_recv().is_err());
}

#[tokio::test]
async fn a_stopped_holder_is_not_reported_dead_before_its_descendants() {
    let mut host = Rig::new();
    let mut rig = Rig::new();
    host.start(r#"(sh -c 'trap "" TERM; echo $$ > child; exec sleep 600' & wait) & echo $! > holder; sleep 600"#).await;
    let holder = host.process("holder").await;
    let child = host.process("child").await;
    rig.runner.watch(holder.clone());
    rig.runner.stop_process(holder.clone(), Span::millis(300));
    assert_eq!(died(&mut rig).await, holder);
    assert!(is_dead(&child));
}
