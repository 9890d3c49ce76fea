//! Samples of real processes.

mod connections;
mod hidden;
mod runtimes;
mod trees;
mod waits;

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::*;
use crate::os::identify;

const TIMEOUT: Duration = Duration::from_secs(60);

fn until<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < TIMEOUT, "never saw {what}, only {seen}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A bash script in a folder and a process group of its own, which ends with this value.
struct Job {
    child: Child,
    root: ProcessId,
    folder: TempDir,
}

impl Job {
    fn start(script: &str) -> Self {
        Self::with_input(script, Stdio::null())
    }

    fn with_input(script: &str, input: impl Into<Stdio>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("bash");
        command.args(["-c", script]).current_dir(&folder).process_group(0);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder.path());
        let child = command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { root: identify(child.id()).unwrap(), child, folder }
    }

    fn find_from(&self, source: Source, what: &str, is_wanted: impl Fn(&ProcessDetails) -> bool) -> ProcessDetails {
        until(what, || {
            let tree = details_from(&self.root, source).unwrap();
            tree.iter().find(|process| is_wanted(process)).cloned().ok_or_else(|| format!("{tree:#?}"))
        })
    }

    fn find(&self, what: &str, is_wanted: impl Fn(&ProcessDetails) -> bool) -> ProcessDetails {
        self.find_from(Source::best(), what, is_wanted)
    }

    /// The first process that runs this program.
    fn named(&self, name: &str) -> ProcessDetails {
        self.find(name, |process| process.usage.name == name && !process.argv.is_empty())
    }

    /// Waits until a process waits for this, by each source. A `*` at the end stands for any text.
    fn expect_wait(&self, name: &str, description: &str) {
        for source in [Source::Syscall, Source::WaitChannel] {
            self.expect_wait_from(source, name, description);
        }
    }

    fn expect_wait_from(&self, source: Source, name: &str, description: &str) {
        let matches =
            |seen: &str| description.strip_suffix('*').map_or(seen == description, |start| seen.starts_with(start));
        self.find_from(source, &format!("{name} wait for {description:?} by {source:?}"), |process| {
            process.usage.name == name && process.waits_for.as_deref().is_some_and(matches)
        });
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
