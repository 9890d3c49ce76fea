//! supervisord, whose jobs are sections of its config.

use std::process::Command;

use super::{Job, Supervisor, install};
use crate::rig::output;
use crate::support::{World, wait_for};

const CONFIG: &str = "\
[supervisord]
minfds = 4096
[unix_http_server]
file = %(here)s/supervisor.sock
[supervisorctl]
serverurl = unix://%(here)s/supervisor.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
";

pub struct Supervisord(World);

impl Supervisord {
    pub fn new() -> Self {
        let mut tool = Self(World::new());
        tool.0.write("supervisord.conf", CONFIG);
        tool.restart_daemon();
        tool
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = self.0.program(install::program(program));
        command.arg("-c").arg(self.0.dir().join("supervisord.conf")).args(arguments);
        command
    }

    fn control(&self, arguments: &[&str]) -> Command {
        self.command("supervisorctl", arguments)
    }

    /// Its exit code tells of the jobs, not of the call.
    fn ask(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.control(arguments).output().unwrap().stdout).unwrap()
    }
}

impl Supervisor for Supervisord {
    fn world(&self) -> &World {
        &self.0
    }

    fn daemon(&self) -> u32 {
        wait_for("supervisord", || self.ask(&["pid"]).trim().parse().ok())
    }

    fn start(&mut self, jobs: &[Job]) {
        let section = |Job { name, command }: &Job| {
            let settings = "startsecs = 0\nautorestart = false\nstopasgroup = true";
            format!("[program:{name}]\ncommand = {}\nstdout_logfile = {name}.log\n{settings}\n", command.join(" "))
        };
        let sections: String = jobs.iter().map(section).collect();
        self.0.write("supervisord.conf", self.0.read("supervisord.conf") + &sections);
        output(self.control(&["update"]));
    }

    fn list(&self) -> Command {
        self.control(&["status"])
    }

    fn kill(&self, job: &str) -> Command {
        self.control(&["stop", job])
    }

    fn restart_daemon(&mut self) {
        output(self.command("supervisord", &[]));
        self.daemon();
    }

    fn state(&self, job: &str) -> String {
        self.ask(&["status", job]).split_whitespace().nth(1).unwrap().to_lowercase()
    }

    fn exit_code(&self, job: &str) -> Option<i64> {
        let log = self.0.read("supervisord.log");
        log.split_once(&format!("exited: {job} (exit status "))?.1.split(';').next()?.parse().ok()
    }

    fn log(&self, job: &str) -> String {
        self.0.read(&format!("{job}.log"))
    }
}
