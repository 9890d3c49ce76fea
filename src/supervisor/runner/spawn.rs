//! Finds programs, and starts a keeper.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::model::{Error, Result};
use crate::os;
use crate::supervisor::keeper::{self, PROGRAM};

/// It blocks.
pub(super) fn spawn_keeper(folder: &Path) -> Result<os::Stream> {
    os::can_keep_runs().map_err(Error::context("can't start a keeper"))?;
    let mut command = keeper_command()?;
    let (stream, stdin) = os::stream_to_child().map_err(Error::context("can't start a keeper"))?;
    // The keeper detaches itself. Doing that here would need a `fork`, which is slow for a process as large as the
    // engine.
    command.arg(folder).env_clear().envs(os::SMALL_HEAP_ENV);
    command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
    let mut keeper = command.spawn().map_err(Error::context("can't start a keeper"))?;
    tokio::spawn(async move { keeper.wait().await });
    Ok(stream)
}

fn keeper_command() -> Result<tokio::process::Command> {
    if let Some(program) = keeper_beside_us() {
        return Ok(tokio::process::Command::new(program));
    }
    if keeper::can_run_as_keeper() {
        let mut command = tokio::process::Command::new(os::own_executable());
        command.arg(keeper::KEEPER_ARGUMENT);
        return Ok(command);
    }
    let found = find_program(&keeper_file(), &std::env::var("PATH").unwrap_or_default(), Path::new("/"));
    let missing = |_| Error::failed(format!("can't find {PROGRAM} beside this program or in PATH"));
    found.map(tokio::process::Command::new).map_err(missing)
}

fn keeper_file() -> String {
    format!("{PROGRAM}{}", std::env::consts::EXE_SUFFIX)
}

fn keeper_beside_us() -> Option<PathBuf> {
    // Only the folder is used, and that is still right after our own file was replaced.
    let program = std::env::current_exe().ok()?;
    let folder = program.parent()?;
    // Cargo puts tests and examples one folder below the programs.
    let above = folder.parent().filter(|_| folder.ends_with("deps") || folder.ends_with("examples"));
    [Some(folder), above]
        .into_iter()
        .flatten()
        .map(|folder| folder.join(keeper_file()))
        .find(|it| os::is_executable(it))
}

pub(super) fn find_program(name: &str, search_path: &str, cwd: &Path) -> Result<PathBuf> {
    let is_path = name.contains(std::path::is_separator);
    let candidates: Vec<PathBuf> = if is_path {
        vec![cwd.join(name)]
    } else {
        std::env::split_paths(search_path).map(|folder| cwd.join(folder).join(name)).collect()
    };
    if let Some(program) = candidates.iter().find(|path| os::is_executable(path)) {
        return Ok(program.clone());
    }
    let why = if candidates.iter().any(|path| path.exists()) {
        "it is not an executable file"
    } else if name.contains(' ') {
        "command not found; no shell reads it, so give its arguments apart or use sh -c"
    } else if is_path {
        "file not found"
    } else {
        "command not found in the run's PATH"
    };
    Err(Error::invalid(format!("can't run {name:?}: {why}")))
}
