//! Times a cold `unstuck ls` beside `openclaw sessions --json`, on the same 10,000 sessions of each generation.
//!
//! It needs Node 24, npm and GNU time on `PATH`. The sessions are clones of one that the real gateway wrote.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that can't run should stop")]

#[path = "../tests/e2e/openclaw/real.rs"]
mod real;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use real::{JSON_RELEASE, Real, SQLITE_RELEASE, succeed};
use rusqlite::Connection;
use serde_json::{Value, json};

const SESSIONS: usize = 10_000;
const ROUNDS: usize = 3;
const SEED: &str = "agent:main:seed";

fn main() {
    compare(JSON_RELEASE, clone_in_file);
    compare(SQLITE_RELEASE, clone_in_database);
}

fn compare(release: &str, fill: fn(&Path) -> PathBuf) {
    let home = tempfile::tempdir().unwrap();
    let real = Real::install(release, home.path());
    let gateway = real.start();
    real.send(SEED, "hello");
    let is_done = |row: &Value| row["key"] == SEED && row["status"] == "done";
    let listed = || real.call("sessions.list", &json!({}));
    assert!((0..30).any(|_| listed()["sessions"].as_array().unwrap().iter().any(is_done)), "the first run did not end");
    drop(gateway);
    let store = fill(&real.state().join("agents/main"));

    let script = real.script();
    let theirs = ["node".as_ref(), script.as_os_str(), "sessions".as_ref(), "--json".as_ref()];
    let ours = [env!("CARGO_BIN_EXE_unstuck"), "ls", "--json"].map(OsStr::new);
    // A first round warms the page cache, and shows that both see every session.
    let listing: Value = serde_json::from_slice(&measure(&real, &theirs).0).unwrap();
    assert_eq!(listing["totalCount"], SESSIONS);
    let listing: Value = serde_json::from_slice(&measure(&real, &ours).0).unwrap();
    assert_eq!(listing["counts"]["cold"], SESSIONS);

    let rounds: Vec<_> = (0..ROUNDS).map(|_| [measure(&real, &theirs).1, measure(&real, &ours).1]).collect();
    let [theirs, ours] = [0, 1].map(|side| Cost {
        time: median(rounds.iter().map(|round| round[side].time)),
        cpu: median(rounds.iter().map(|round| round[side].cpu)),
        peak_mib: median(rounds.iter().map(|round| round[side].peak_mib)),
    });
    let megabytes = fs::metadata(store).unwrap().len() / 1_000_000;
    println!("OpenClaw {release}: {SESSIONS} sessions in {megabytes} MB; medians of {ROUNDS} new processes");
    for (name, cost) in [("openclaw sessions --json", &theirs), ("unstuck ls --json", &ours)] {
        println!("  {name:26}{:8.3} s{:8.2} s of CPU{:8.1} MiB", cost.time, cost.cpu, cost.peak_mib);
    }
    let [time, cpu, memory] = [theirs.time / ours.time, theirs.cpu / ours.cpu, theirs.peak_mib / ours.peak_mib];
    println!("  {:26}{time:8.1} x{cpu:8.1} x{memory:15.1} x", "ratio");
}

/// Times are in seconds.
struct Cost {
    time: f64,
    cpu: f64,
    /// The peak resident size of its largest process.
    peak_mib: f64,
}

fn measure(real: &Real, command: &[&OsStr]) -> (Vec<u8>, Cost) {
    let report = real.state().with_file_name("cost");
    let start = Instant::now();
    let output = succeed(real.in_home("time").args(["-f", "[%U, %S, %M]", "-o"]).arg(&report).args(command));
    let time = start.elapsed().as_secs_f64();
    let [user, system, peak_kib]: [f64; 3] = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    (output, Cost { time, cpu: user + system, peak_mib: peak_kib / 1024.0 })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The key and the id of each clone. Ids are scattered, as real ones are.
fn clones(count: usize) -> impl Iterator<Item = (String, String)> {
    let id = |n: usize| format!("{:08x}-0000-4000-8000-{n:012x}", (n as u32).wrapping_mul(2_654_435_761));
    (0..count).map(move |n| (format!("agent:main:chat-{n}"), id(n)))
}

fn clone_in_file(agent: &Path) -> PathBuf {
    let path = agent.join("sessions/sessions.json");
    let seed = serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap()[SEED].take();
    let entry = serde_json::to_string_pretty(&seed).unwrap().replace('\n', "\n  ");
    let mut file = BufWriter::new(File::create(&path).unwrap());
    write!(file, "{{\n  \"{SEED}\": {entry}").unwrap();
    for (key, id) in clones(SESSIONS - 1) {
        let entry = entry.replace(seed["sessionId"].as_str().unwrap(), &id).replace(SEED, &key);
        write!(file, ",\n  \"{key}\": {entry}").unwrap();
    }
    writeln!(file, "\n}}").and_then(|()| file.flush()).unwrap();
    path
}

fn clone_in_database(agent: &Path) -> PathBuf {
    let path = agent.join("agent/openclaw-agent.sqlite");
    let database = Connection::open(&path).unwrap();
    let run = |sql: String| database.execute_batch(&sql).unwrap();
    run(format!(
        "BEGIN;
         CREATE TEMP TABLE node AS SELECT * FROM session_nodes WHERE session_key = '{SEED}';
         CREATE TEMP TABLE win AS SELECT * FROM session_windows WHERE session_key = '{SEED}';"
    ));
    let present: u32 = database.query_row("SELECT count(*) FROM session_nodes", [], |row| row.get(0)).unwrap();
    for (key, id) in clones(SESSIONS - present as usize) {
        run(format!(
            "UPDATE node SET session_key = '{key}', current_session_id = '{id}',
                 entry_json = replace(replace(entry_json, current_session_id, '{id}'), session_key, '{key}');
             UPDATE win SET session_key = '{key}', session_id = '{id}';
             INSERT INTO session_nodes SELECT * FROM node;
             INSERT INTO session_windows SELECT * FROM win;"
        ));
    }
    // Left unchecked, the new rows would cost OpenClaw a validation that its own rows have behind them.
    run("UPDATE session_nodes SET entry_valid = 1; DELETE FROM session_canonical_validation_pending; COMMIT".into());
    path
}
