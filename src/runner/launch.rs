//! What a run needs before it can start: its environment, its program and a keeper.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::env_file;
use crate::home::Home;
use crate::keeper::{self, protocol::Order};
use crate::model::{Error, Launch, Result, RunId, Span};
use crate::os;

/// Where the C library looks when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
const KEEPER: &str = "unstuck-keeper";

/// A run to start. It has no `Debug`, since it holds environment values.
#[derive(Clone)]
pub(crate) struct Job {
    pub run: RunId,
    pub session: String,
    pub launch: Launch,
    pub extra_env: Vec<(String, String)>,
    pub term_grace: Span,
    /// Relative to the run's directory, as is `env_file`.
    pub watch_files: Vec<String>,
    pub env_file: Option<String>,
}

/// Fails, naming the cause, if the command could not start now. It blocks.
pub(crate) fn check(launch: &Launch, env_file: Option<&str>) -> Result<()> {
    resolve(launch, env_file).map(drop)
}

/// The variables that mark every process of a run.
pub(super) fn marker(home: &Home, run: RunId) -> [(String, String); 2] {
    [("UNSTUCK_HOME".into(), home.path().to_string_lossy().into_owned()), ("UNSTUCK_RUN".into(), run.to_string())]
}

/// Starts a keeper, which does nothing until it is sent the order. It blocks.
pub(super) fn prepare(home: &Home, job: Job) -> Result<(os::Stream, Order)> {
    os::can_keep_runs().map_err(Error::doing("can't start a keeper"))?;
    let mut launch = resolve(&job.launch, job.env_file.as_deref())?;
    launch.env.extend(job.extra_env);
    launch.env.extend(marker(home, job.run));
    launch.env.insert("UNSTUCK_SESSION".into(), job.session);
    let folder = home.run(job.run);
    os::create_private_dir(&folder).map_err(Error::doing(format!("can't make {}", folder.display())))?;
    let stream = spawn_keeper(&folder)?;
    let descriptor_limit = os::original_descriptor_limit();
    Ok((stream, Order { launch, term_grace: job.term_grace, watch_files: job.watch_files, descriptor_limit }))
}

/// The launch with its env file read in, once its directory and program are seen to be there.
fn resolve(launch: &Launch, env_file: Option<&str>) -> Result<Launch> {
    launch.check()?;
    let cwd = Path::new(&launch.cwd);
    match cwd.metadata() {
        Ok(found) if found.is_dir() => {}
        Ok(_) => return Err(Error::invalid(format!("{cwd:?} is not a directory"))),
        Err(cause) => return Err(Error::invalid(format!("can't use the directory {cwd:?}: {cause}"))),
    }
    let mut launch = launch.clone();
    if let Some(file) = env_file {
        launch.env.extend(env_file::read(&cwd.join(file))?);
    }
    let program = launch.command.first().map_or("", String::as_str);
    let search_path = launch.env.iter().find(|(name, _)| os::is_path_variable(name));
    find_program(program, search_path.map_or(DEFAULT_PATH, |(_, folders)| folders), cwd)?;
    Ok(launch)
}

fn find_program(name: &str, search_path: &str, cwd: &Path) -> Result<PathBuf> {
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

fn spawn_keeper(folder: &Path) -> Result<os::Stream> {
    let mut command = keeper_command()?;
    let (stream, stdin) = os::stream_to_child().map_err(Error::doing("can't start a keeper"))?;
    // The keeper detaches itself, which spares the engine a fork of all its memory.
    command.arg(folder).env_clear().envs(os::FRUGAL_ALLOCATOR);
    command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
    let mut keeper = command.spawn().map_err(Error::doing("can't start a keeper"))?;
    tokio::spawn(async move { keeper.wait().await });
    Ok(stream)
}

fn keeper_command() -> Result<tokio::process::Command> {
    if let Some(program) = keeper_beside_us() {
        return Ok(tokio::process::Command::new(program));
    }
    if keeper::can_stand_in() {
        let mut command = tokio::process::Command::new(os::own_executable());
        command.arg(keeper::STAND_IN_ARGUMENT);
        return Ok(command);
    }
    let found = find_program(&keeper_file(), &std::env::var("PATH").unwrap_or_default(), Path::new("/"));
    let missing = |_| Error::failed(format!("can't find {KEEPER} beside this program or in PATH"));
    found.map(tokio::process::Command::new).map_err(missing)
}

fn keeper_file() -> String {
    format!("{KEEPER}{}", std::env::consts::EXE_SUFFIX)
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
