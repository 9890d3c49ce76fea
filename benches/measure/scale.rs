//! How time and memory grow with sessions, history, live processes and output.

use std::thread;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use crate::rig::report::{Kib, Times, fact, table, target};
use crate::rig::usage::{self, Meter};
use crate::rig::{Engine, SLEEPER, Samples, open_console, timed};

const SECOND: Duration = Duration::from_secs(1);
const VERDICT: Duration = Duration::from_millis(100);
const VERDICTS: usize = 30;
const ROUNDS: usize = 5;

/// What should grow no faster than the work.
struct Cost {
    start_up: Duration,
    first_frame: Duration,
    list: Duration,
    start: Duration,
    memory: Kib,
}

pub fn measure() {
    let [_, smaller, larger] = [1000, 10_000, 100_000].map(sessions);
    growth("From 10,000 sessions to 100,000", &smaller, &larger);
    let [smaller, larger] = [200, 2000].map(processes);
    growth("From 200 live processes to 2,000", &smaller, &larger);
    flood();
}

fn sessions(count: u64) -> Cost {
    table(&format!("{count} sessions, {} past runs", count * 10));
    let mut engine = Engine::with_history(count);
    assert_eq!(engine.world.json("prune --older-than 0s")["runs"], count * 10);
    cost(&mut engine, &[], &format!("{count} cold"))
}

fn processes(count: usize) -> Cost {
    table(&format!("{count} live processes"));
    let mut engine = Engine::start();
    fact("starting them, one `run` after another", timed(|| engine.start_sleepers(count)));
    let keepers = engine.await_keepers(count);
    cost(&mut engine, &keepers, &format!("{count} live"))
}

fn cost(engine: &mut Engine, keepers: &[u32], proof: &str) -> Cost {
    engine.stop();
    let embedded = Samples::take(ROUNDS, |_| {
        let (mut screen, took) = open_console(&engine.world, "", proof);
        screen.press("Q").exit_code();
        took
    });
    engine.resume();
    let start_up = Samples::take(ROUNDS, |_| {
        engine.stop();
        engine.resume()
    });
    let cost = Cost {
        start_up: start_up.median(),
        first_frame: Samples::take(ROUNDS, |_| open_console(&engine.world, "", proof).1).median(),
        list: Samples::take(15, |_| timed(|| engine.call("ls"))).median(),
        start: Samples::take(21, |round| timed(|| engine.call(&format!("run new-{round} -- true")))).median(),
        memory: usage::pss(&[&[engine.pid()], keepers].concat()),
    };
    target("start-up", cost.start_up, SECOND);
    target("first frame", cost.first_frame, SECOND);
    target("first frame, starting its own engine", embedded.median(), SECOND);
    target("a verdict after its deadline, worst", verdicts(engine).worst(), VERDICT);
    target("the same while `ls` runs back to back", verdicts_under_listing(engine).worst(), VERDICT);
    fact("`ls`", cost.list);
    fact("`run`", cost.start);
    fact("memory of the engine and keepers (PSS)", cost.memory);
    cost
}

fn growth(title: &str, smaller: &Cost, larger: &Cost) {
    table(title);
    let tenfold = Times(10.0);
    target("start-up", Times::of(larger.start_up, smaller.start_up), tenfold);
    target("first frame", Times::of(larger.first_frame, smaller.first_frame), tenfold);
    target("`ls`", Times::of(larger.list, smaller.list), tenfold);
    target("memory", Times::of(larger.memory, smaller.memory), tenfold);
    fact("`run`", Times::of(larger.start, smaller.start));
}

/// Lets runs go silent, and times each from its deadline until a client holds the committed event.
fn verdicts(engine: &Engine) -> Samples<Duration> {
    let mut http = engine.connect();
    let mut after = http.get("/v1/events?limit=1")[0]["seq"].clone();
    let mut delays = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0..VERDICTS {
                engine.call(&format!("run silent-{number} --stall 1s --auto-kill never -- {SLEEPER}"));
                thread::sleep(Duration::from_millis(37));
            }
        });
        while delays.len() < VERDICTS {
            let events = http.get(&format!("/v1/events?wait=true&after={after}"));
            let seen_at = Utc::now();
            for event in events.as_array().unwrap() {
                after = event["seq"].clone();
                if event["kind"] == "run_stuck" {
                    let judged_at: DateTime<Utc> = event["at"].as_str().unwrap().parse().unwrap();
                    let over = event["value_ms"].as_i64().unwrap() - event["limit_ms"].as_i64().unwrap();
                    delays.push((seen_at - judged_at + TimeDelta::milliseconds(over)).to_std().unwrap());
                }
            }
        }
    });
    (0..VERDICTS).for_each(|number| drop(engine.call(&format!("kill silent-{number}"))));
    delays.into_iter().collect()
}

fn verdicts_under_listing(engine: &Engine) -> Samples<Duration> {
    thread::scope(|scope| {
        let judging = scope.spawn(|| verdicts(engine));
        while !judging.is_finished() {
            engine.call("ls");
        }
        judging.join().unwrap()
    })
}

/// A neighbour that only computes is the control: it takes a core too, but gives us nothing to do.
fn flood() {
    let engine = Engine::start();
    let beside = |neighbour: &str| {
        engine.call(&format!("run neighbour -- {neighbour}"));
        let of_keeper = Meter::start(&engine.await_keepers(1));
        let of_engine = Meter::start(&[engine.pid()]);
        thread::sleep(3 * SECOND);
        let shares = [of_engine.read().share, of_keeper.read().share];
        let short_run = Samples::take(101, |_| timed(|| engine.call("run short --wait -- seq 1000"))).median();
        let verdict = verdicts(&engine).worst();
        engine.call("kill neighbour");
        (short_run, verdict, shares)
    };
    let (asleep, ..) = beside(SLEEPER);
    let (computing, ..) = beside("timeout 60 sh -c 'while :; do :; done'");
    let (flooding, verdict, [of_engine, of_keeper]) = beside("timeout 60 yes 'a line of output, as fast as it can go'");
    table("Beside a run that floods its output");
    target("a short run, against one beside a busy loop", flooding, computing);
    fact("the same run alone", asleep);
    target("a verdict after its deadline, worst", verdict, VERDICT);
    fact("the engine's share of a core", of_engine);
    fact("the flood's keeper's share of a core", of_keeper);
}
