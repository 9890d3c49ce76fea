//! What each tool does when a job or the tool itself goes wrong. Every answer is observed.

use std::thread::sleep;
use std::time::Duration;

use super::{Job, NAMES, Supervisor, sleepers, tools};
use crate::rig::output;
use crate::support::{is_alive, signal, wait_for, wait_until};

/// More than any of the tools takes to act.
const REACTION: Duration = Duration::from_secs(2);
/// Twice the `--stall` that unstuck is given for this job. The peers have no such setting.
const SILENCE: Duration = Duration::from_secs(10);
pub const HANGING: &str = "hanging";

const ESCAPING_SCRIPT: &str = "(setsid sleep 901 >/dev/null 2>&1 &); exec sleep 902";
const HANGING_SCRIPT: &str = "echo working; exec sleep 903";
/// A second copy only sleeps, so the last words and the exit code can only be the first one's.
const OUTLIVING_SCRIPT: &str = "[ -e began ] && exec sleep 904
    echo $$ > began; until [ -e go ]; do sleep 0.1; done; echo 'last words'; exit 7";

pub fn show() {
    let mut tools = tools();
    let mut compare = |title: &str, observe: fn(&mut dyn Supervisor) -> String| {
        println!("\n{title}");
        for (name, tool) in NAMES.iter().zip(&mut tools) {
            println!("  {name:<13}{}", observe(&mut **tool));
        }
    };
    compare("A descendant that double-forked and called setsid, after its job is killed", escape);
    compare("A job that has been silent for 10 s", hang);
    compare("kill -9 of the daemon, then a restart; later the job prints a line and exits with 7", crash);
}

fn start_script(tool: &mut dyn Supervisor, name: &str, script: &str) {
    tool.world().write(name, script);
    tool.start(&[Job { name: name.to_owned(), command: vec!["sh".to_owned(), name.to_owned()] }]);
}

fn escape(tool: &mut dyn Supervisor) -> String {
    start_script(tool, "escaping", ESCAPING_SCRIPT);
    let [descendant, job] = ["901", "902"].map(|mark| wait_for("the job", || sleepers(tool.world()).remove(mark)));
    output(tool.kill("escaping"));
    wait_until("the job to end", || !is_alive(job));
    sleep(REACTION);
    if is_alive(descendant) { "survives" } else { "is ended" }.to_owned()
}

fn hang(tool: &mut dyn Supervisor) -> String {
    start_script(tool, HANGING, HANGING_SCRIPT);
    sleep(SILENCE);
    format!("shown as {}", tool.state(HANGING))
}

fn crash(tool: &mut dyn Supervisor) -> String {
    const JOB: &str = "outliving";
    start_script(tool, JOB, OUTLIVING_SCRIPT);
    let job: u32 = wait_for("the job", || tool.world().read("began").trim().parse().ok());
    tool.save();
    sleep(REACTION);
    let daemon = tool.daemon();
    signal(daemon, "KILL");
    wait_until("the daemon to die", || !is_alive(daemon));
    tool.restart_daemon();
    sleep(REACTION);
    let fate = match (is_alive(job), sleepers(tool.world()).contains_key("904")) {
        (true, false) => "runs on",
        (true, true) => "runs twice at once",
        (false, true) => "died and was started again",
        (false, false) => "died",
    };
    let state = tool.state(JOB);
    tool.world().write("go", "");
    wait_until("the job to end", || !is_alive(job));
    sleep(REACTION);
    let kept = |is_kept| if is_kept { "kept" } else { "lost" };
    let line = kept(tool.log(JOB).contains("last words"));
    let code = kept(tool.exit_code(JOB) == Some(7));
    format!("{fate}, shown as {state}; output {line}, exit code {code}")
}
