//! Times a cold `unstuck ls` beside `hermes sessions list`, on the same 10,000 sessions.
//!
//! It needs Python 3.11, `unshare`, `ip` and GNU time. The sessions are clones of one that the real Hermes wrote.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that can't run should stop")]

#[path = "../tests/e2e/hermes/model.rs"]
mod model;
#[path = "../tests/e2e/hermes/package.rs"]
mod package;

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::time::Instant;

use package::{MODEL_PORT, RELEASE, in_home, succeed};
use rusqlite::Connection;
use serde_json::Value;

const SESSIONS: usize = 10_000;
const ROUNDS: usize = 3;
const CLONE_PREFIX: &str = "20260102_030405_";

fn main() {
    let hermes = package::install();
    if !package::is_in_box(&[]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    package::configure(home);
    model::serve(MODEL_PORT);
    succeed(in_home(&hermes, home).args(["chat", "--quiet", "--query", "hello"]));
    let database = home.join(".hermes/state.db");
    clone_session(&database);

    let limit = SESSIONS.to_string();
    let theirs = [hermes.to_str().unwrap(), "sessions", "list", "--limit", &limit].map(OsStr::new);
    let ours = [env!("CARGO_BIN_EXE_unstuck"), "ls", "--json"].map(OsStr::new);
    // A first round warms the page cache, and shows that both see every session.
    let listing = String::from_utf8(measure(home, &theirs).0).unwrap();
    assert_eq!(listing.lines().filter(|line| line.contains(CLONE_PREFIX)).count(), SESSIONS - 1);
    let listing: Value = serde_json::from_slice(&measure(home, &ours).0).unwrap();
    assert_eq!(listing["counts"]["cold"], SESSIONS);

    let rounds: Vec<_> = (0..ROUNDS).map(|_| [measure(home, &theirs).1, measure(home, &ours).1]).collect();
    let [theirs, ours] = [0, 1].map(|side| [0, 1, 2].map(|part| median(rounds.iter().map(|round| round[side][part]))));
    let megabytes = fs::metadata(database).unwrap().len() / 1_000_000;
    println!("Hermes Agent {RELEASE}: {SESSIONS} sessions in {megabytes} MB; medians of {ROUNDS} new processes");
    for (name, [time, cpu, memory]) in [("hermes sessions list", theirs), ("unstuck ls --json", ours)] {
        println!("  {name:26}{time:8.3} s{cpu:8.2} s of CPU{memory:8.1} MiB");
    }
    let [time, cpu, memory] = [0, 1, 2].map(|part| theirs[part] / ours[part]);
    println!("  {:26}{time:8.1} x{cpu:8.1} x{memory:15.1} x", "ratio");
}

/// The command's output, with its seconds, its seconds of CPU and its peak MiB.
fn measure(home: &Path, command: &[&OsStr]) -> (Vec<u8>, [f64; 3]) {
    let report = home.join("cost");
    let start = Instant::now();
    let output = succeed(in_home("time", home).args(["-f", "[%U, %S, %M]", "-o"]).arg(&report).args(command));
    let time = start.elapsed().as_secs_f64();
    let [user, system, peak_kib]: [f64; 3] = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    (output, [time, user + system, peak_kib / 1024.0])
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each clone is a minute older than the one before, and has the same system prompt and messages.
fn clone_session(path: &Path) {
    let database = Connection::open(path).unwrap();
    let run = |sql: &str| database.execute_batch(sql).unwrap();
    run("BEGIN; CREATE TEMP TABLE session AS SELECT * FROM sessions; CREATE TEMP TABLE said AS SELECT * FROM messages");
    for number in 1..SESSIONS {
        let id = format!("{CLONE_PREFIX}{:08x}", (number as u32).wrapping_mul(2_654_435_761));
        run(&format!(
            "UPDATE session SET id = '{id}', title = 'Chat {number}', started_at = started_at - 60;
             UPDATE said SET id = NULL, session_id = '{id}', timestamp = timestamp - 60;
             INSERT INTO sessions SELECT * FROM session;
             INSERT INTO messages SELECT * FROM said;"
        ));
    }
    run("COMMIT");
}
