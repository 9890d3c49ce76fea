//! pm2, whose jobs are entries of a JSON file.

use std::process::Command;

use serde_json::{Value, json};

use super::{Job, Supervisor, install};
use crate::rig::output;
use crate::support::World;

/// Without these it calls out to the network.
const OFFLINE: [&str; 3] = ["PM2_DISCRETE_MODE", "PM2_DISABLE_VERSION_CHECK", "PM2_NO_INTERACTION"];

pub struct Pm2(World);

impl Pm2 {
    pub fn new() -> Self {
        let tool = Self(World::new());
        output(tool.command(&["ping"]));
        tool
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.program(install::program("pm2"));
        command.envs(OFFLINE.map(|name| (name, "true"))).args(arguments);
        command
    }

    fn about(&self, job: &str) -> Value {
        let jobs: Vec<Value> = serde_json::from_str(&output(self.command(&["jlist"]))).unwrap();
        jobs.iter().find(|listed| listed["name"] == job).map(|listed| listed["pm2_env"].clone()).unwrap_or_default()
    }
}

impl Supervisor for Pm2 {
    fn world(&self) -> &World {
        &self.0
    }

    fn daemon(&self) -> u32 {
        self.0.read(".pm2/pm2.pid").trim().parse().unwrap()
    }

    fn start(&mut self, jobs: &[Job]) {
        let app = |Job { name, command }: &Job| {
            let (program, arguments) = command.split_first().unwrap();
            json!({"name": name, "script": program, "args": arguments, "interpreter": "none", "autorestart": false})
        };
        self.0.write("apps.json", json!({"apps": jobs.iter().map(app).collect::<Vec<_>>()}).to_string());
        output(self.command(&["start", "apps.json"]));
    }

    fn list(&self) -> Command {
        self.command(&["list"])
    }

    fn kill(&self, job: &str) -> Command {
        self.command(&["stop", job])
    }

    fn restart_daemon(&mut self) {
        output(self.command(&["resurrect"]));
    }

    fn save(&self) {
        output(self.command(&["save"]));
    }

    fn state(&self, job: &str) -> String {
        self.about(job)["status"].as_str().unwrap_or("absent").to_owned()
    }

    fn exit_code(&self, job: &str) -> Option<i64> {
        self.about(job)["exit_code"].as_i64()
    }

    fn log(&self, job: &str) -> String {
        output(self.command(&["logs", job, "--nostream"]))
    }
}
