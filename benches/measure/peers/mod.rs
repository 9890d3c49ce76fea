//! unstuck beside supervisord, pm2 and pueue. All four run at once and take turns, so they share the same noise.

mod faults;
mod install;
mod pm2;
mod pueue;
mod starts;
mod supervisord;
mod unstuck;

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::engine::SETTLING;
use crate::rig::report::{Figure, row, table, target};
use crate::rig::usage::{self, Meter};
use crate::rig::{Samples, output, timed};
use crate::support::{World, is_alive, wait_for, wait_until};

const NAMES: [&str; 4] = ["unstuck", "supervisord", "pm2", "pueue"];
const US: usize = 0;
const PM2: usize = 2;
const PUEUE: usize = 3;
const JOBS: usize = 200;
const START_ROUNDS: usize = 4;
/// How often each tool lists or kills, in each order of calls.
const CALLS: usize = 21;
const IDLE: Duration = Duration::from_secs(20);

struct Job {
    name: String,
    command: Vec<String>,
}

/// One tool with its daemon running, in a world of its own.
trait Supervisor {
    fn world(&self) -> &World;
    fn daemon(&self) -> u32;
    /// Its processes, other than the jobs.
    fn processes(&self) -> Vec<u32> {
        vec![self.daemon()]
    }
    /// In as few calls as the tool allows.
    fn start(&mut self, jobs: &[Job]);
    fn list(&self) -> Command;
    fn kill(&self, job: &str) -> Command;
    /// After the daemon was killed, as the tool's manual has it.
    fn restart_daemon(&mut self);
    /// For a tool that remembers its jobs only when told to.
    fn save(&self) {}
    /// The tool's own word for the job's state.
    fn state(&self, job: &str) -> String;
    fn exit_code(&self, job: &str) -> Option<i64>;
    fn log(&self, job: &str) -> String;
}

type Tools = [Box<dyn Supervisor>; 4];

fn tools() -> Tools {
    [
        Box::new(unstuck::Unstuck::new()),
        Box::new(supervisord::Supervisord::new()),
        Box::new(pm2::Pm2::new()),
        Box::new(pueue::Pueue::new()),
    ]
}

/// The processes of a world that run `sleep`, each with its argument, which tells the jobs apart.
fn sleepers(world: &World) -> std::collections::BTreeMap<String, u32> {
    let argument = |pid| {
        let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let (program, argument) = words.trim_end_matches('\0').split_once('\0')?;
        program.ends_with("sleep").then(|| (argument.to_owned(), pid))
    };
    world.processes().into_iter().filter_map(argument).collect()
}

fn keep_files(world: &World, kept: &Path) {
    std::fs::rename(world.dir(), kept.join(world.dir().file_name().unwrap())).unwrap();
}

fn job(number: usize) -> Job {
    Job { name: format!("job-{number}"), command: vec!["sleep".to_owned(), seconds(number)] }
}

fn seconds(job: usize) -> String {
    (1800 + job).to_string()
}

pub fn measure() {
    install::all();
    // With no journal, ext4 is slow to make files for minutes after many were removed, so each round's are kept.
    let kept = tempfile::tempdir().unwrap();
    starts::measure(kept.path());
    let earlier_round = |round| {
        let mut tools = tools();
        let starts = start_all(&mut tools, round);
        tools.iter().for_each(|tool| keep_files(tool.world(), kept.path()));
        starts
    };
    let mut starts: Vec<_> = (1..START_ROUNDS).map(earlier_round).collect();
    let mut tools = tools();
    starts.push(start_all(&mut tools, 0));
    let median = |pick: fn(Start) -> Duration| -> [_; 4] {
        std::array::from_fn(|tool| starts.iter().map(|round| pick(round[tool])).collect::<Samples<_>>().median())
    };
    let (start, running) = (median(|start| start.returned), median(|start| start.running));
    sleep(SETTLING);
    let meters = tools.each_ref().map(|tool| Meter::start(&tool.processes()));
    sleep(IDLE);
    let idle = meters.map(|meter| meter.read().cpu);
    let memory = tools.each_ref().map(|tool| usage::pss(&tool.processes()));
    let anonymous = tools.each_ref().map(|tool| usage::anonymous(&tool.processes()));
    let list_interleaved = interleaved(&tools, list);
    let list = back_to_back(&tools, list);
    let kill_interleaved = interleaved(&tools, kill);
    let kill = back_to_back(&tools, kill);
    drop(tools);

    println!();
    row("200 supervised processes", NAMES);
    row("  list them, back to back", list.map(Figure::text));
    row("  list them, interleaved", list_interleaved.map(Figure::text));
    row("  start them all", start.map(Figure::text));
    row("  until all are seen to run", running.map(Figure::text));
    row("  kill to process gone, back to back", kill.map(Figure::text));
    row("  kill to process gone, interleaved", kill_interleaved.map(Figure::text));
    row("  idle CPU in 20 s", idle.map(Figure::text));
    row("  memory (PSS)", memory.map(Figure::text));
    row("  of that, not backed by a file", anonymous.map(Figure::text));
    table("unstuck against its targets");
    for (order, list, kill) in [("back to back", list, kill), ("interleaved", list_interleaved, kill_interleaved)] {
        target(&format!("`ls`, {order}: 0.7 of pueue's"), list[US], list[PUEUE].mul_f64(0.7));
        target(&format!("`kill`, {order}: 1.5 times pueue's"), kill[US], kill[PUEUE].mul_f64(1.5));
    }
    target("idle CPU: none", idle[US], Duration::ZERO);
    target("memory: pm2's", memory[US], memory[PM2]);
    faults::show();
}

#[derive(Clone, Copy, Default)]
struct Start {
    /// Until the calls have returned.
    returned: Duration,
    running: Duration,
}

/// Each round another tool goes first, since that one pays for the clearing away of the round before.
fn start_all(tools: &mut Tools, round: usize) -> [Start; 4] {
    let jobs: Vec<_> = (0..JOBS).map(job).collect();
    let mut starts = [Start::default(); 4];
    for turn in (round..).take(tools.len()).map(|turn| turn % NAMES.len()) {
        let tool = &mut tools[turn];
        let returned = timed(|| tool.start(&jobs));
        let more = timed(|| wait_until("every job to run", || sleepers(tool.world()).len() == JOBS));
        starts[turn] = Start { returned, running: returned + more };
    }
    starts
}

/// Each tool's median, when it makes all its calls before the next tool does.
fn back_to_back(tools: &Tools, time: impl Fn(&dyn Supervisor, usize) -> Duration) -> [Duration; 4] {
    tools.each_ref().map(|tool| (CALLS..2 * CALLS).map(|job| time(&**tool, job)).collect::<Samples<_>>().median())
}

/// Each tool's median, when they take turns call by call.
fn interleaved(tools: &Tools, time: impl Fn(&dyn Supervisor, usize) -> Duration) -> [Duration; 4] {
    let rounds: Vec<_> = (0..CALLS).map(|round| tools.each_ref().map(|tool| time(&**tool, round))).collect();
    std::array::from_fn(|tool| rounds.iter().map(|round| round[tool]).collect::<Samples<_>>().median())
}

fn list(tool: &dyn Supervisor, _: usize) -> Duration {
    timed(|| assert!(output(tool.list()).lines().count() >= JOBS))
}

fn kill(tool: &dyn Supervisor, job: usize) -> Duration {
    let pid = wait_for("the job", || sleepers(tool.world()).remove(&seconds(job)));
    let mut command = tool.kill(&format!("job-{job}"));
    let began = Instant::now();
    let mut killer = command.stdout(Stdio::null()).spawn().unwrap();
    while is_alive(pid) {
        assert!(began.elapsed() < IDLE, "{command:?} did not end the job");
        sleep(Duration::from_micros(100));
    }
    let took = began.elapsed();
    assert!(killer.wait().unwrap().success());
    took
}
