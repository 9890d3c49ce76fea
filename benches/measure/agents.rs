//! What it costs to find agent sessions among many old transcripts.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::rig::report::{Percent, Times, fact, table, target};
use crate::rig::usage::Meter;
use crate::rig::{Samples, open_console, output, timed};
use crate::support::World;
use crate::support::claude::{PROJECT, answer, call};

const OPEN: usize = 20;
const OLD: usize = 5000;
const PROJECTS: usize = 100;
const HUGE_BYTES: usize = 500_000_000;
const WINDOW: Duration = Duration::from_secs(60);

pub fn measure() {
    let world = World::with_claude();
    write_old_transcripts(&world);
    let pids: Vec<u32> = (0..OPEN).map(|number| world.open_claude(&id(number), &format!("task {number}"))).collect();
    for (number, &pid) in pids.iter().enumerate().skip(OPEN / 2) {
        world.model_sends(&id(number), pid, answer("Done"), "idle");
    }
    table("20 open sessions of Claude Code, 10 of them in a turn, and 5,000 old transcripts, one of 500 MB");
    compare_listings(&world);
    let (mut console, _) = open_console(&world, "", "10 live");
    let changes = Samples::take(20, |round| {
        let (line, status, shown) =
            if round % 2 == 0 { (call("make"), "busy", "11 live") } else { (answer("Done"), "idle", "10 live") };
        // The console reads once a second, so each change is made at another point in that second.
        sleep(Duration::from_millis(50) * round as u32);
        world.model_sends(&id(OPEN - 1), pids[OPEN - 1], line, status);
        timed(|| console.shows(shown).pid())
    });
    target("from a change of state until it is on screen, worst of 20", changes.worst(), Duration::from_secs(2));
    let meter = Meter::start(&[console.pid()]);
    let began = std::time::Instant::now();
    // A console whose output is not read would stop drawing.
    while began.elapsed() < WINDOW {
        console.shows("q quit");
    }
    target("an open console, share of a core", meter.read().share, Percent(1.0));

    std::fs::rename(old_file(&world, 0), world.dir().join(format!("{PROJECT}/{}.jsonl", id(0)))).unwrap();
    world.model_sends(&id(0), pids[0], call("make"), "busy");
    drop(console);
    table("The same, where the 500 MB transcript is that of an open session");
    compare_listings(&world);
}

fn id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

fn old_file(world: &World, number: usize) -> std::path::PathBuf {
    world.dir().join(format!(".claude/projects/old-{}/{}.jsonl", number % PROJECTS, id(OPEN + number)))
}

fn write_old_transcripts(world: &World) {
    let written_at = SystemTime::now() - Duration::from_secs(3 * 86_400);
    let timestamp = chrono::DateTime::<chrono::Utc>::from(written_at).to_rfc3339();
    let prompt = json!({"type": "user", "timestamp": timestamp, "message": {"content": "an old task"}});
    let mut reply = answer(&"an old answer ".repeat(300));
    reply["type"] = "assistant".into();
    reply["timestamp"] = timestamp.into();
    let turn = format!("{prompt}\n{reply}\n");
    for number in 0..OLD {
        let path = old_file(world, number);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::create(path).unwrap();
        let turns = if number == 0 { HUGE_BYTES / turn.len() } else { 1 };
        (0..turns).for_each(|_| file.write_all(turn.as_bytes()).unwrap());
        file.set_modified(written_at).unwrap();
    }
    output(world.program("sync"));
}

/// The real Claude Code is compared only if `UNSTUCK_AGENT_CLIS` names its folder.
fn compare_listings(world: &World) {
    let listing = |command: std::process::Command, proof: &str| {
        timed(|| assert_eq!(output(command).lines().filter(|line| line.contains(proof)).count(), OPEN))
    };
    let ours = || listing(world.command("ls"), "billing");
    let Some(folder) = std::env::var_os("UNSTUCK_AGENT_CLIS") else {
        return fact("ls", Samples::take(11, |_| ours()).median());
    };
    let theirs = || {
        let mut claude = world.program(Path::new(&folder).join("claude"));
        claude.args(["agents", "--json"]).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        listing(claude, "sessionId")
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..11).map(|_| (ours(), theirs())).unzip();
    let [ours, theirs] = [ours, theirs].map(|times| Samples::from_iter(times).median());
    fact("ls", ours);
    fact("claude agents --json", theirs);
    target("ls, as a share of that", Times::of(ours, theirs), Times(0.1));
}
