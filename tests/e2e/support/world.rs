//! A scratch box: its own `HOME`, engine home and working directory, with nothing left running afterwards.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::processes::{marked, pids};
use super::{BINARY, Spawned, is_alive, signal, wait_for, wait_until};

pub struct World {
    root: TempDir,
    /// The engine's home. A test may point it elsewhere before its first command.
    pub home: PathBuf,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("unstuck-test-").tempdir().unwrap();
        Self { home: root.path().join("state"), root }
    }

    /// `HOME`, and the working directory of every command.
    pub fn dir(&self) -> &Path {
        self.root.path()
    }

    /// Empty if there is no such file yet.
    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.dir().join(file)).unwrap_or_default()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.dir().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Writes a file that only its owner can read.
    pub fn write_private(&self, file: &str, content: impl AsRef<[u8]>) {
        self.write(file, content);
        std::fs::set_permissions(self.dir().join(file), std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    }

    /// Puts a shell script first on `PATH`, in the place of a program that would change the real box.
    pub fn stand_in(&self, program: &str, script: &str) {
        self.write("script", format!("#!/bin/sh\n{script}\n"));
        // A file that this process has had open for writing can be busy when it is run.
        let install = Outcome::of(self.program("install").args(["-D", "script", &format!("bin/{program}")]));
        assert_eq!(install.code, Some(0), "{install:?}");
    }

    /// The whole environment of a command. `unstuck` is on its `PATH`.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let dir = self.dir().display().to_string();
        let path = format!("{dir}/bin:{path}");
        let fixed = [("USER", "ops"), ("TZ", "UTC"), ("TERM", "xterm-256color"), ("LANG", "C.UTF-8")]
            .map(|(key, value)| (key, value.to_owned()));
        [("PATH", path), ("HOME", dir.clone()), ("TMPDIR", dir), ("UNSTUCK_HOME", self.home.display().to_string())]
            .into_iter()
            .chain(fixed)
            .collect()
    }

    /// Any program, inside this world.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env()).current_dir(self.dir()).stdin(Stdio::null());
        command
    }

    /// `line` is split as a shell would split it, with no expansion.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(line).expect("unbalanced quotes"));
        command
    }

    pub fn spawn(&self, line: &str) -> Spawned {
        Spawned::start(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// Must succeed. Returns standard output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert_eq!(outcome.code, Some(0), "unstuck {line}: {outcome:#?}");
        outcome.stdout
    }

    /// Must exit with `code`, and name `cause` on standard error.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, cause: &str) {
        let outcome = self.run(line);
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(cause),
            "unstuck {line}: wanted {code} and {cause:?}: {outcome:#?}"
        );
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("--json {line}"))).unwrap()
    }

    /// Starts a shell script as a run, and returns the run's id.
    #[track_caller]
    pub fn start(&self, name_and_flags: &str, script: &str) -> String {
        let done = self.json(&format!("run {name_and_flags} -- sh -c {}", shlex::try_quote(script).unwrap()));
        done["run"].as_str().unwrap().to_owned()
    }

    /// Adds a reminder that runs a shell script.
    #[track_caller]
    pub fn remind(&self, name_and_flags: &str, script: &str) {
        self.ok(&format!("remind add {name_and_flags} -- sh -c {}", shlex::try_quote(script).unwrap()));
    }

    #[track_caller]
    pub fn snapshot(&self) -> Value {
        self.json("export")
    }

    /// The row of that name in `sessions`, `reminders`, `locks` or `watchers`; null if there is none.
    #[track_caller]
    pub fn row(&self, table: &str, name: &str) -> Value {
        let key = if table == "watchers" { "session" } else { "name" };
        self.snapshot()[table].as_array().unwrap().iter().find(|row| row[key] == name).cloned().unwrap_or_default()
    }

    /// Waits until the row is as wanted, and returns it.
    #[track_caller]
    pub fn await_row(&self, table: &str, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{name} in {table} to change"), || Some(self.row(table, name)).filter(&wanted))
    }

    /// Waits until the run is in the session's history, and returns that entry.
    #[track_caller]
    pub fn await_end(&self, session: &str, run: &str) -> Value {
        let show = format!("show {}", shlex::try_quote(session).unwrap());
        wait_for(&format!("{run} to end"), || {
            self.json(&show)["runs"].as_array()?.iter().find(|past| past["id"] == run).cloned()
        })
    }

    /// Every stored event of this kind, oldest first.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.ok("events --all --json");
        all.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["kind"] == kind)
            .collect()
    }

    /// One HTTP request on the socket. Returns the status and the body, as JSON if it is that.
    #[track_caller]
    pub fn http(&self, method_and_path: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut stream = UnixStream::connect(self.home.join("unstuck.sock")).unwrap();
        // An engine that refuses a body may close the connection before all of it is written.
        let _ = write!(stream, "{method_and_path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| body.into()))
    }

    /// Must succeed.
    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        let (status, answer) = self.http(&format!("POST {path}"), "", &body.to_string());
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }

    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("unstuck.db")).unwrap()
    }

    #[track_caller]
    pub fn engine_pid(&self) -> u32 {
        super::pid_of(&self.http("GET /v1/engine", "", "").1)
    }

    /// `kill -9` of the engine and its restarter, returning once both are gone.
    pub fn crash_engine(&self) {
        let engine = self.engine_pid();
        // It would otherwise replace its restarter before it is killed itself.
        signal(engine, "STOP");
        for pid in self.running("restarter").into_iter().chain([engine]) {
            signal(pid, "KILL");
            wait_until("it to die", || !is_alive(pid));
        }
    }

    /// This home's engines, restarters or keepers, by a word of their command line.
    pub fn running(&self, word: &str) -> Vec<u32> {
        let home = self.home.to_str().unwrap();
        let has_both = |line: String| line.contains(home) && line.contains(word);
        pids().filter(|pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(has_both)).collect()
    }

    /// The live processes of one run, wherever they have moved.
    pub fn processes_of(&self, run: &str) -> Vec<u32> {
        marked(&[format!("UNSTUCK_HOME={}", self.home.display()), format!("UNSTUCK_RUN={run}")])
    }

    /// Every live process that was started in this world.
    pub fn processes(&self) -> Vec<u32> {
        let mut all = marked(&[format!("HOME={}", self.dir().display())]);
        all.extend(marked(&[format!("UNSTUCK_HOME={}", self.home.display())]));
        all
    }
}

impl Drop for World {
    /// A keeper ends by itself once its tree is gone.
    fn drop(&mut self) {
        for _ in 0..100 {
            let left = self.processes();
            if left.is_empty() {
                return;
            }
            left.into_iter().for_each(|pid| signal(pid, "KILL"));
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let mut spawned = Spawned::start(command);
        Self { code: spawned.wait(), stdout: spawned.stdout(), stderr: spawned.stderr() }
    }
}
