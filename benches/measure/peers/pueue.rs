//! pueue, with no limit on how many tasks run at once.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{Job, Supervisor, install};
use crate::rig::output;
use crate::support::{World, wait_until};

pub struct Pueue {
    world: World,
    client: PathBuf,
    daemon: Child,
    /// It numbers tasks in the order in which they are added.
    tasks: Vec<String>,
}

fn spawn_daemon(world: &World) -> Child {
    world.program(install::program("pueued")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

impl Pueue {
    pub fn new() -> Self {
        let world = World::new();
        let tool = Self { daemon: spawn_daemon(&world), client: install::program("pueue"), world, tasks: Vec::new() };
        tool.lift_limit();
        tool
    }

    /// With `exec`, its shell does not stay to be counted or killed.
    pub fn start_command(&self, job: &Job) -> Command {
        self.command(&["add", &format!("exec {}", job.command.join(" "))])
    }

    fn lift_limit(&self) {
        wait_until("pueued", || self.command(&["parallel", "0"]).output().unwrap().status.success());
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.program(&self.client);
        command.args(arguments);
        command
    }

    fn id(&self, job: &str) -> String {
        self.tasks.iter().position(|name| name == job).unwrap().to_string()
    }

    fn status(&self, job: &str) -> Value {
        let state: Value = serde_json::from_str(&output(self.command(&["status", "--json"]))).unwrap();
        state["tasks"][self.id(job)]["status"].clone()
    }
}

impl Supervisor for Pueue {
    fn world(&self) -> &World {
        &self.world
    }

    fn daemon(&self) -> u32 {
        self.daemon.id()
    }

    fn start(&mut self, jobs: &[Job]) {
        for job in jobs {
            output(self.start_command(job));
            self.tasks.push(job.name.clone());
        }
    }

    fn list(&self) -> Command {
        self.command(&["status"])
    }

    fn kill(&self, job: &str) -> Command {
        self.command(&["kill", &self.id(job)])
    }

    fn restart_daemon(&mut self) {
        self.daemon.wait().unwrap();
        self.daemon = spawn_daemon(&self.world);
        self.lift_limit();
    }

    fn state(&self, job: &str) -> String {
        let status = self.status(job);
        let phase = status.as_object().and_then(|phases| phases.keys().next()).unwrap();
        status["Done"]["result"].as_str().unwrap_or(phase).to_lowercase()
    }

    fn exit_code(&self, job: &str) -> Option<i64> {
        self.status(job)["Done"]["result"]["Failed"].as_i64()
    }

    fn log(&self, job: &str) -> String {
        output(self.command(&["log", &self.id(job)]))
    }
}

impl Drop for Pueue {
    fn drop(&mut self) {
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}
