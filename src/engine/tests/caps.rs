//! The limits that end a run whatever it is doing, and what they mean for its retries.

use super::causes::begin_wait;
use super::harness::*;
use crate::model::{Agent, ByteSize, EventKind, Outcome, Phase, RunId};

fn spend(harness: &mut Harness, run: RunId, tokens: u64, cost: f64) {
    let agent = Agent { input_tokens: Some(tokens), cost_usd: Some(cost), ..Agent::default() };
    harness.keeper(run).evidence.agent = Some(agent);
}

#[track_caller]
fn assert_ended_by(harness: &Harness, run: RunId, limit: &str) {
    harness.assert_ended(run, Outcome::TimedOut);
    assert_eq!(harness.events(EventKind::RunStopping).last().unwrap().cause.as_deref(), Some(limit));
}

#[test]
fn max_stuck_ends_a_busy_run_and_spares_one_that_works() {
    let mut harness = Harness::new();
    let healthy = harness.run_healthy("healthy", "max_stuck=5m");
    let busy = harness.run("busy", "max_stuck=5m");
    harness.keeper(busy).computes = true;
    harness.advance("14m");
    assert_eq!(harness.session("busy").run.unwrap().ends_in_ms, Some(time("1m")));
    harness.advance("1m");
    assert_ended_by(&harness, busy, "max_stuck");
    harness.advance("1h");
    assert!(harness.is_in_flight(healthy));
}

#[test]
fn spend_adds_up_over_retries_and_a_run_over_its_cap_is_not_retried() {
    for (cap, cause) in [("max_tokens=1500", "max_tokens"), ("max_cost=3", "max_cost")] {
        let mut harness = Harness::new();
        let first = harness.run_healthy("job", &format!("{cap} retries=5"));
        spend(&mut harness, first, 1000, 2.0);
        harness.advance("1m");
        harness.exit(first, 1);
        harness.advance("1s");
        let second = harness.run_of("job").unwrap();
        spend(&mut harness, second, 1000, 2.0);
        harness.advance("2s");
        assert_ended_by(&harness, second, cause);
        assert_eq!((harness.run_of("job"), harness.events(EventKind::RetriesStopped).len()), (None, 1));
    }
}

#[test]
fn max_memory_ends_a_run_that_holds_more() {
    let mut harness = Harness::new();
    let run = harness.run_healthy("job", "max_memory=100MiB");
    harness.keeper(run).tree.memory = Some(ByteSize(100 << 20));
    harness.advance("1m");
    assert!(harness.is_in_flight(run));
    harness.keeper(run).tree.memory = Some(ByteSize(101 << 20));
    harness.advance("2s");
    assert_ended_by(&harness, run, "max_memory");
}

#[test]
fn a_retry_waits_for_the_usage_limits_reset_across_a_reboot() {
    let mut harness = Harness::new();
    let run = harness.run("job", "retries=3");
    let reset = harness.now.wall + time("2h");
    begin_wait(&mut harness, run, "2h", true);
    harness.exit(run, 1);
    harness.advance("1h");
    harness.cut_power();
    harness.restart();
    harness.advance("59m");
    let row = harness.session("job").run.unwrap();
    assert_eq!((row.phase, row.waiting_until), (Phase::Queued, Some(reset)));
    harness.advance("1m");
    let row = harness.session("job").run.unwrap();
    assert_eq!((row.phase, row.waiting_until), (Phase::Active, None));
}

#[test]
fn a_reset_beyond_max_wait_is_not_waited_for() {
    let mut harness = Harness::new();
    let run = harness.run("job", "retries=3");
    begin_wait(&mut harness, run, "5d", true);
    harness.exit(run, 1);
    assert_eq!(harness.run_of("job"), None);
    assert!(harness.events(EventKind::RetriesStopped)[0].message.contains("resets in 5d"));
}
