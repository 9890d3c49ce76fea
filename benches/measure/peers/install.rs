//! Finds the peers on `PATH`, or installs them under `target/` with their usual package managers.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::output;

/// A program, where its installer puts it, and the installer's commands, to be run in [`folder`].
const PEERS: [(&str, &str, &[&str]); 3] = [
    ("supervisord", "supervisor/bin", &["python3 -m venv supervisor", "supervisor/bin/pip install supervisor==4.3.0"]),
    ("pm2", "pm2/node_modules/.bin", &["npm install --prefix pm2 pm2@7.0.4"]),
    ("pueued", "pueue/bin", &["micromamba create --yes --prefix ./pueue --channel conda-forge pueue=4.0.3"]),
];

fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers")
}

fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = PEERS.iter().map(|(_, bin, _)| folder().join(bin)).chain(std::env::split_paths(&path));
    folders.map(|bin| bin.join(program)).find(|file| file.is_file())
}

pub fn program(name: &str) -> PathBuf {
    find(name).unwrap_or_else(|| panic!("{name} is not installed"))
}

pub fn all() {
    std::fs::create_dir_all(folder()).unwrap();
    for (peer, _, steps) in PEERS {
        for step in steps.iter().filter(|_| find(peer).is_none()) {
            println!("installing: {step}");
            let mut command = Command::new("sh");
            command.args(["-c", step]).current_dir(folder());
            output(command);
        }
        println!("using {}", program(peer).display());
    }
}
