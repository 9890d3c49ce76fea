//! unstuck, as one of the four.

use std::process::Command;

use super::faults::HANGING;
use super::{Job, Supervisor};
use crate::rig::{Engine, output};
use crate::support::World;

pub struct Unstuck(Engine);

impl Unstuck {
    pub fn new() -> Self {
        Self(Engine::start())
    }

    pub fn start_command(&self, Job { name, command }: &Job) -> Command {
        let limits = if name == HANGING { "--stall 5s" } else { "" };
        self.world().command(&format!("run {name} {limits} -- {}", command.join(" ")))
    }
}

impl Supervisor for Unstuck {
    fn world(&self) -> &World {
        &self.0.world
    }

    fn daemon(&self) -> u32 {
        self.0.pid()
    }

    fn processes(&self) -> Vec<u32> {
        [vec![self.daemon()], self.0.keepers()].concat()
    }

    fn start(&mut self, jobs: &[Job]) {
        jobs.iter().for_each(|job| drop(output(self.start_command(job))));
    }

    fn list(&self) -> Command {
        self.world().command("ls")
    }

    fn kill(&self, job: &str) -> Command {
        self.world().command(&format!("kill {job}"))
    }

    fn restart_daemon(&mut self) {
        self.0.resume();
    }

    fn state(&self, job: &str) -> String {
        self.world().row("sessions", job)["state"].as_str().unwrap().to_owned()
    }

    fn exit_code(&self, job: &str) -> Option<i64> {
        self.world().row("sessions", job)["last_run"]["exit_code"].as_i64()
    }

    fn log(&self, job: &str) -> String {
        self.0.call(&format!("logs {job}"))
    }
}
