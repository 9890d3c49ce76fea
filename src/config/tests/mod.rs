//! The config, read from real files in a scratch home.

mod mistakes;
mod reading;
mod reloading;

use std::path::PathBuf;

use super::{Config, LastGood, load_from};
use crate::os::Home;

const KINDS: &[&str] = &["openclaw", "netclaw", "dsh", "agmsg", "remote"];

struct Scratch {
    folder: tempfile::TempDir,
    home: Home,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(&folder.path().join("home"))).unwrap();
        home.create().unwrap();
        Self { folder, home }
    }

    fn file(&self) -> PathBuf {
        self.home.path().join("config.toml")
    }

    fn candidates(&self) -> Vec<PathBuf> {
        vec![self.file(), self.folder.path().join("xdg/unstuck/config.toml")]
    }

    fn load(&self) -> Config {
        load_from(&self.candidates(), KINDS, || LastGood::read(&self.home))
    }

    fn with(&self, text: impl AsRef<[u8]>) -> Config {
        std::fs::write(self.file(), text).unwrap();
        self.load()
    }
}

fn reminder(name: &str) -> String {
    format!("[[reminder]]\nname = \"{name}\"\nevery = \"1h\"\ncommand = \"true\"\n")
}

fn names(config: &Config) -> Vec<&str> {
    config.declared.reminders.iter().map(|reminder| reminder.name.as_str()).collect()
}
