//! One seed drives the real engine through commands and faults, in a model that knows the ground truth.
//!
//! `UNSTUCK_SIM_SEEDS=100000` runs more seeds. `UNSTUCK_SIM_SEED=N` runs one, and prints a trace.

mod agent;
mod audit;
mod clients;
mod keepers;
mod machine;
mod moves;
mod operator;
pub(super) mod rng;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use proptest::prelude::{any, prop};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::model::Span;
use moves::{COMMANDS, FAULTS, Move};
use rng::Rng;
use world::World;

const STALL: Span = Span::secs(10);
const AUTO_KILL: Span = Span::secs(5);
const TIMEOUT: Span = Span::secs(60);
const GRACE: Span = Span::secs(2);
const MAX_HOLD: Span = Span::secs(8);
const MAX_WAIT: Span = Span::secs(25);
const EXTENSION: Span = Span::secs(20);
const BEAT: Span = Span::secs(4);

const DEFAULT_SEEDS: u64 = 300;
const MAX_FAILURES: usize = 5;
const MOVES_IN_A_SEED: usize = 80;

/// Cases that some seed must reach, so that the simulation can't pass without testing them.
const MUST_BE_REACHED: [&str; 20] = [
    "cause idle",
    "cause busy",
    "cause in_tool",
    "cause same_errors",
    "run_stopping silent",
    "run_stopping timeout",
    "run_stopping finished",
    "run_stopping lock_overdue",
    "run_stopping max_wait",
    "run_stopping replace",
    "run_stopping archive",
    "run_stuck looping",
    "run_recovered",
    "run_ended lost",
    "kill_failed unkillable",
    "reminder_fired catch_up",
    "reminder_skipped_duplicate_execution guard_held",
    "reminder_held",
    "lock_revoked",
    "watcher_retired",
];

fn weighted_list(weighted: impl IntoIterator<Item = (Move, usize)>) -> Vec<Move> {
    weighted.into_iter().flat_map(|(chosen, weight)| std::iter::repeat_n(chosen, weight)).collect()
}

/// Returns how often each kind of event and stuck cause occurred.
fn run_seed(seed: u64, is_traced: bool) -> BTreeMap<String, u64> {
    let mut world = World::new(seed);
    world.has_faults = true;
    world.is_traced = is_traced;
    // Each seed leaves some faults out, since one fault often hides what another would do.
    let moves = weighted_list(COMMANDS.into_iter().chain(FAULTS.into_iter().filter(|_| !world.rng.one_in(3))));
    for _ in 0..MOVES_IN_A_SEED {
        let chosen = world.rng.choose(&moves);
        world.make_move(chosen);
    }
    world.assert_progress();
    world.audit.coverage
}

fn env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn every_seed_is_safe_and_makes_progress() {
    if let Some(seed) = env_number("UNSTUCK_SIM_SEED") {
        run_seed(seed, true);
        return;
    }
    let seeds = env_number("UNSTUCK_SIM_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let next = AtomicU64::new(0);
    let coverage = Mutex::new(BTreeMap::<String, u64>::new());
    let failed = Mutex::new(Vec::new());
    let work = || {
        let next_seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in next_seeds.take_while(|seed| *seed < seeds && failed.lock().unwrap().len() < MAX_FAILURES) {
            let Ok(counts) = std::panic::catch_unwind(|| run_seed(seed, false)) else {
                println!("seed {seed} failed; to see why: UNSTUCK_SIM_SEED={seed} cargo test --lib every_seed");
                failed.lock().unwrap().push(seed);
                continue;
            };
            let mut coverage = coverage.lock().unwrap();
            counts.into_iter().for_each(|(what, count)| *coverage.entry(what).or_default() += count);
            if seed > 0 && seed % 5000 == 0 {
                println!("at seed {seed}");
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let coverage = coverage.into_inner().unwrap();
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("{seeds} seeds: {coverage:#?}");
    let unreached: Vec<_> = MUST_BE_REACHED.into_iter().filter(|what| !coverage.contains_key(*what)).collect();
    assert!(seeds < DEFAULT_SEEDS || unreached.is_empty(), "no seed reached {unreached:?}");
}

/// With no faults, a failure shrinks to the few commands that cause it.
#[test]
fn any_sequence_of_commands_keeps_the_rules() {
    let config = Config { cases: 48, failure_persistence: None, ..Config::default() };
    let commands = prop::collection::vec((prop::sample::select(weighted_list(COMMANDS)), any::<u64>()), 0..80);
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let result = runner.run(&commands, |commands| {
        let mut world = World::new(0);
        for (command, seed) in commands {
            world.rng = Rng(seed);
            world.make_move(command);
            world.audit_subscriber();
        }
        world.assert_progress();
        Ok(())
    });
    result.unwrap();
}
