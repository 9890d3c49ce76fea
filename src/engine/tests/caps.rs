//! The limits that end a run whatever it is doing, and what they mean for its retries.

use super::bench::*;
use super::causes::begin_wait;
use crate::model::{Agent, ByteSize, EventKind, Outcome, Phase, RunId};

fn spend(bench: &mut Bench, run: RunId, tokens: u64, cost: f64) {
    let agent = Agent { input_tokens: Some(tokens), cost_usd: Some(cost), ..Agent::default() };
    bench.keeper(run).evidence.agent = Some(agent);
}

#[track_caller]
fn assert_ended_by(bench: &Bench, run: RunId, limit: &str) {
    bench.assert_retired(run, Outcome::TimedOut);
    assert_eq!(bench.events(EventKind::RunStopping).last().unwrap().cause.as_deref(), Some(limit));
}

#[test]
fn max_stuck_ends_a_busy_run_and_spares_one_that_works() {
    let mut bench = Bench::new();
    let healthy = bench.run_healthy("healthy", "max_stuck=5m");
    let busy = bench.run("busy", "max_stuck=5m");
    bench.keeper(busy).computes = true;
    bench.pass("14m");
    assert_eq!(bench.session("busy").run.unwrap().ends_in_ms, Some(time("1m")));
    bench.pass("1m");
    assert_ended_by(&bench, busy, "max_stuck");
    bench.pass("1h");
    assert!(bench.is_in_flight(healthy));
}

#[test]
fn spend_adds_up_over_retries_and_a_run_over_its_cap_is_not_retried() {
    for (cap, word) in [("max_tokens=1500", "max_tokens"), ("max_cost=3", "max_cost")] {
        let mut bench = Bench::new();
        let first = bench.run_healthy("job", &format!("{cap} retries=5"));
        spend(&mut bench, first, 1000, 2.0);
        bench.pass("1m");
        bench.exit(first, 1);
        bench.pass("1s");
        let second = bench.run_of("job").unwrap();
        spend(&mut bench, second, 1000, 2.0);
        bench.pass("2s");
        assert_ended_by(&bench, second, word);
        assert_eq!((bench.run_of("job"), bench.events(EventKind::RetriesStopped).len()), (None, 1));
    }
}

#[test]
fn max_memory_ends_a_run_that_holds_more() {
    let mut bench = Bench::new();
    let run = bench.run_healthy("job", "max_memory=100MiB");
    bench.keeper(run).tree.memory = Some(ByteSize(100 << 20));
    bench.pass("1m");
    assert!(bench.is_in_flight(run));
    bench.keeper(run).tree.memory = Some(ByteSize(101 << 20));
    bench.pass("2s");
    assert_ended_by(&bench, run, "max_memory");
}

#[test]
fn a_retry_waits_for_the_usage_limits_reset_across_a_reboot() {
    let mut bench = Bench::new();
    let run = bench.run("job", "retries=3");
    let reset = bench.now.wall + time("2h");
    begin_wait(&mut bench, run, "2h", true);
    bench.exit(run, 1);
    bench.pass("1h");
    bench.cut_power();
    bench.restart();
    bench.pass("59m");
    let row = bench.session("job").run.unwrap();
    assert_eq!((row.phase, row.waiting_until), (Phase::Queued, Some(reset)));
    bench.pass("1m");
    let row = bench.session("job").run.unwrap();
    assert_eq!((row.phase, row.waiting_until), (Phase::Active, None));
}

#[test]
fn a_reset_beyond_max_wait_is_not_waited_for() {
    let mut bench = Bench::new();
    let run = bench.run("job", "retries=3");
    begin_wait(&mut bench, run, "5d", true);
    bench.exit(run, 1);
    assert_eq!(bench.run_of("job"), None);
    assert!(bench.events(EventKind::RetriesStopped)[0].message.contains("resets in 5d"));
}
