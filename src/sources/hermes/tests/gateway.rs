//! Which states of the gateway are an outage.

use super::*;
use crate::model::OutageKind;

const DAY_MINUTES: u64 = 24 * 60;

fn outage(snapshot: &Snapshot) -> Option<OutageKind> {
    snapshot.sources[0].outage.as_ref().map(|outage| outage.kind)
}

/// A hung chat, a hung job that skips, and a job that is due.
fn with_trouble() -> Rig {
    let rig = Rig::new();
    rig.install.chat("ann", "hello");
    rig.install.job("due", json!({"next_run_at": later(0)}));
    rig.install.job("sync", json!({}));
    rig.install.fire("sync", "e1");
    rig.install.begin("sync", "e1");
    rig.install.skip("sync");
    rig
}

#[track_caller]
fn assert_nothing_is_blamed(snapshot: &Snapshot) {
    assert!(stuck(snapshot).is_empty() && snapshot.sources[0].warnings.is_empty(), "{snapshot:#?}");
    assert!(
        snapshot.reminders.iter().all(|row| !row.needs_attention() && row.failure_streak < Some(1)),
        "{snapshot:#?}"
    );
}

#[test]
fn a_gateway_that_stops_beating_is_wedged_and_its_rows_are_not_blamed() {
    let mut rig = with_trouble();
    assert_eq!(outage(&rig.read_at(later(1))), None);
    let snapshot = rig.read_at(later(10));
    assert_eq!(outage(&snapshot), Some(OutageKind::Wedged));
    assert_contains(&snapshot.sources[0].outage, &format!("pid {} is there", rig.install.pid()));
    assert_nothing_is_blamed(&snapshot);
    std::fs::remove_file(rig.install.home.join("gateway.pid")).unwrap();
    assert_contains(&rig.read_at(later(10)).sources[0].outage, "began to stop");
    let snapshot = rig.read_after(10);
    assert!(outage(&snapshot).is_none() && stuck(&snapshot).len() == 2 && reminder(&snapshot, "due").overdue);
}

#[test]
fn a_late_heartbeat_is_not_counted_against_a_run() {
    let mut rig = Rig::with_stall(45);
    rig.install.chat("ann", "hello");
    assert!(stuck(&rig.read_at(later(1))).is_empty());
    assert_eq!(stuck(&rig.read_after(1)), ["chat:ann"]);
}

#[test]
fn a_gateway_that_starts_or_slept_or_still_answers_is_not_wedged() {
    let mut rig = Rig::new();
    rig.install.beat_at(&(later(0) - Millis::secs(600)).to_string(), None);
    assert_eq!(outage(&rig.read_at(later(0))), None, "the heartbeat is that of the gateway before");
    rig.install.beat_at(&later(0).to_string(), Some((os::awake().0 / 1000) as f64));
    assert_eq!(outage(&rig.read_at(later(600))), None, "the machine slept");
    rig.install.beat();
    let _api = rig.serve();
    let snapshot = rig.read_at(later(10));
    assert_eq!(outage(&snapshot), None);
    assert_contains(&snapshot.sources[0].warnings, "no heartbeat");
}

#[test]
fn a_gateway_that_died_is_down_for_two_days() {
    let mut rig = with_trouble();
    rig.install.crash();
    for minutes in [0, DAY_MINUTES] {
        let snapshot = rig.read_at(later(minutes));
        assert_eq!((outage(&snapshot), snapshot.sources[0].running), (Some(OutageKind::Down), Some(false)));
        assert_nothing_is_blamed(&snapshot);
        assert_eq!(["chat:ann", "cron:sync"].map(|row| last_outcome(&snapshot, row)), [Some(Outcome::Lost); 2]);
    }
    // `hermes gateway status` removes it.
    std::fs::remove_file(rig.install.home.join("gateway.pid")).unwrap();
    assert_eq!(outage(&rig.read_at(later(5))), Some(OutageKind::Down));
    let snapshot = rig.read_at(later(3 * DAY_MINUTES));
    assert_eq!(outage(&snapshot), None);
    assert_nothing_is_blamed(&snapshot);
}

#[test]
fn a_clean_stop_is_no_outage_and_a_failed_start_is_one() {
    let mut rig = with_trouble();
    rig.install.report(json!({"gateway_state": "stopped"}));
    let snapshot = rig.read_at(later(10));
    assert!(outage(&snapshot).is_none() && stuck(&snapshot).is_empty());
    assert_contains(&snapshot.sources[0].warnings, "is still there");
    rig.install.crash();
    assert_eq!(outage(&rig.read_at(later(10))), None);
    rig.install.report(json!({"gateway_state": "stopped", "restart_requested": true, "exit_reason": "restart"}));
    assert_eq!([1, 2].map(|minutes| outage(&rig.read_at(later(minutes)))), [None, Some(OutageKind::Down)]);
    rig.install.report(json!({"gateway_state": "running"}));
    rig.install.log("INFO gateway.run: Gateway stopped (total teardown 0.1s)");
    let snapshot = rig.read_at(later(10));
    assert_eq!(outage(&snapshot), None);
    assert_nothing_is_blamed(&snapshot);
    rig.install.report(json!({"gateway_state": "startup_failed", "exit_reason": "bad token"}));
    assert_contains(&rig.read_at(later(10)).sources[0].outage, "failed to start: bad token");
}

#[test]
fn a_gateway_whose_pid_means_nothing_here_is_known_by_its_lock() {
    let mut rig = with_trouble();
    rig.install.crash();
    let lock = std::fs::File::create(rig.install.home.join("gateway.lock")).unwrap();
    lock.lock().unwrap();
    let snapshot = rig.read();
    assert_eq!((outage(&snapshot), snapshot.sources[0].running), (None, Some(true)));
    assert_eq!(run(&snapshot, "cron:sync").id, "e1");
    assert_eq!(outage(&rig.read_at(later(10))), Some(OutageKind::Wedged));
}

#[test]
fn a_reused_pid_is_not_the_gateway() {
    let mut rig = Rig::new();
    std::fs::remove_file(rig.install.home.join("gateway.pid")).unwrap();
    rig.install.report(json!({"gateway_state": "running", "start_time": 1}));
    assert_eq!(outage(&rig.read()), Some(OutageKind::Down));
}
