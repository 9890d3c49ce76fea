//! OpenClaw as a source: on folders that the tests build, and, when asked for, the real thing.

mod acting;
#[path = "../../src/sources/openclaw/tests/fixture.rs"]
mod folder;
mod gateway;
mod jobs;
mod live;
mod outages;
mod reading;
pub mod real;
mod repair;
mod verdicts;

use std::process::Command;

use serde_json::Value;

use crate::support::{Outcome, Spawned, World};
use folder::{Folder, Generation, Process, TOKEN};

const BOTH: [Generation; 2] = [Generation::Json, Generation::Sqlite];

/// One state folder, named with `--source`. No command may print its token.
struct Case {
    world: World,
    folder: Folder,
}

impl Case {
    fn new(generation: Generation) -> Self {
        let world = World::new();
        Self { folder: Folder::new(world.dir().join("claw"), generation), world }
    }

    /// Makes a bash script the gateway's process.
    fn script_as_gateway(&self, script: &str) -> Spawned {
        let gateway = Spawned::start(self.world.program("bash").args(["-c", script]));
        self.folder.set_gateway(Process::with_pid(gateway.pid()));
        gateway
    }

    fn command(&self) -> Command {
        self.world.command("--source openclaw=claw")
    }

    #[track_caller]
    fn exits(&self, code: i32, arguments: &[&str]) -> Outcome {
        let outcome = Outcome::of(self.command().args(arguments));
        assert!(outcome.code == Some(code) && !format!("{outcome:?}").contains(TOKEN), "{arguments:?}: {outcome:#?}");
        outcome
    }

    /// All that it printed, warnings included.
    #[track_caller]
    fn done(&self, arguments: &[&str]) -> String {
        let outcome = self.exits(0, arguments);
        outcome.stdout + &outcome.stderr
    }

    #[track_caller]
    fn refused(&self, arguments: &[&str]) -> String {
        self.exits(1, arguments).stderr
    }

    #[track_caller]
    fn export(&self) -> Value {
        self.exits(0, &["export"]).stdout.parse().unwrap()
    }
}

#[track_caller]
fn row<'a>(snapshot: &'a Value, table: &str, name: &str) -> &'a Value {
    let found = snapshot[table].as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not among the {table}: {:#}", snapshot[table]))
}

#[track_caller]
fn says(text: &impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in {}", text.to_string());
}
