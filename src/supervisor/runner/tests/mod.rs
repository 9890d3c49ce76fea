//! The runner against real keepers and real processes. `cargo test` builds the keeper first;
//! before `cargo test --lib`, run `cargo build --bin unstuck-keeper`.
#![cfg(target_os = "linux")]

mod evidence;
mod holders;
mod leftovers;
mod output;
mod recovery;
mod starting;
mod stopping;
mod terminal;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::*;
use crate::model::{Evidence, Exit, Launch, Liveness};
use crate::os::Signal;

const RUN: RunId = RunId(1);
const TIMEOUT: Duration = Duration::from_secs(60);
/// Longer than any test waits, so a test that passes with it needed no KILL.
const LONG: Span = Span::secs(600);

struct Rig {
    scratch: tempfile::TempDir,
    home: Home,
    runner: Runner,
    reports: UnboundedReceiver<Report>,
}

struct Gone {
    exit: Exit,
    stopped: bool,
    evidence: Option<Evidence>,
}

impl Rig {
    /// The home's path is too long for a socket address, on purpose.
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(&scratch.path().join("home ".repeat(30)))).unwrap();
        home.create().unwrap();
        let (sender, reports) = unbounded_channel();
        Self { runner: Runner::new(home.clone(), sender), scratch, home, reports }
    }

    /// As if the engine had died and another had started.
    fn restart(&mut self) {
        let (sender, reports) = unbounded_channel();
        self.runner = Runner::new(self.home.clone(), sender);
        self.reports = reports;
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn touch(&self, name: &str) {
        std::fs::write(self.path(name), "").unwrap();
    }

    /// In the script, `wait_for FILE` waits until the test creates that file.
    fn job(&self, script: &str) -> Job {
        let cwd = self.scratch.path().to_str().unwrap().to_owned();
        let script = format!("wait_for() {{ until [ -e $1 ]; do sleep 0.02; done; }}; {script}");
        let env = [("PATH".into(), std::env::var("PATH").unwrap()), ("HOME".into(), cwd.clone())].into();
        let launch = Launch { command: vec!["sh".into(), "-c".into(), script], cwd, env, attributes: None };
        let extra_env = Vec::new();
        let watch_files = Vec::new();
        Job {
            run: RUN,
            session: "日 报".into(),
            launch,
            extra_env,
            term_grace: LONG,
            watch_files,
            env_file: None,
            tty: false,
            leftovers: Default::default(),
            is_resumable: false,
            resume: None,
        }
    }

    async fn start(&mut self, script: &str) -> ProcessId {
        self.runner.start(self.job(script));
        self.started().await
    }

    async fn report<T>(&mut self, mut wanted: impl FnMut(Report) -> Option<T>) -> T {
        let deadline = tokio::time::Instant::now() + TIMEOUT;
        let mut passed = None;
        while let Ok(Some(report)) = tokio::time::timeout_at(deadline, self.reports.recv()).await {
            passed = Some(report.clone());
            if let Some(found) = wanted(report) {
                return found;
            }
        }
        panic!("the report never came; the last was {passed:?}");
    }

    async fn started(&mut self) -> ProcessId {
        self.report(|report| match report {
            Report::Started { process, .. } => Some(process),
            Report::Gone { exit, .. } => panic!("it never started: {exit:?}"),
            _ => None,
        })
        .await
    }

    async fn gone(&mut self) -> Gone {
        self.report(|report| match report {
            Report::Gone { exit, stopped, evidence, .. } => Some(Gone { exit, stopped, evidence }),
            _ => None,
        })
        .await
    }

    async fn evidence(&mut self, wanted: impl Fn(&Evidence) -> bool) -> Evidence {
        self.report(|report| match report {
            Report::Evidence { evidence, .. } => Some(evidence).filter(&wanted),
            _ => None,
        })
        .await
    }

    async fn printed(&mut self, line: &str) -> Evidence {
        self.evidence(|evidence| evidence.last_line.as_deref() == Some(line)).await
    }

    async fn probe(&mut self) -> Evidence {
        let asked = os::awake();
        self.runner.probe(RUN);
        self.evidence(|evidence| evidence.as_of >= asked).await
    }

    /// The process whose pid the script wrote to this file.
    async fn process(&self, name: &str) -> ProcessId {
        let pid = || std::fs::read_to_string(self.path(name)).ok()?.strip_suffix('\n')?.parse().ok();
        until(|| pid().is_some()).await;
        os::identify(pid().unwrap()).unwrap()
    }

    fn folder(&self) -> Folder {
        Folder(self.home.run(RUN))
    }

    fn keeper(&self) -> ProcessId {
        self.folder().record().unwrap().unwrap().keeper
    }

    fn log(&self) -> String {
        let mut log = String::new();
        let mut offset = 0;
        loop {
            let output = read_log(&self.home, RUN, offset, false).unwrap();
            let (text, next) = (String::from_utf8_lossy(&output.bytes), output.next);
            if next == offset {
                return log;
            }
            log += &text;
            offset = next;
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.home.run(RUN)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if let Ok(Some(record)) = self.folder().record() {
            os::trees([&record.keeper]).iter().for_each(|member| drop(os::signal(&member.id, Signal::Kill)));
        }
    }
}

async fn until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn is_dead(process: &ProcessId) -> bool {
    os::liveness(process) == Liveness::Dead
}

fn send(signal: &str, process: &ProcessId) {
    let command = format!("kill -{signal} {}", process.pid);
    assert!(std::process::Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

/// A number from the process's status file, such as `VmHWM`.
fn status(process: &ProcessId, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}
