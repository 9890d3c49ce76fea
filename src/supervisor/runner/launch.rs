//! What a run needs before it can start: its environment, its program, its folder and a keeper.

use std::path::Path;

use super::spawn::{find_program, spawn_keeper};
use super::{env_file, environment};
use crate::agent;
use crate::model::{Conversation, Error, Launch, Leftovers, Result, RunId, Span};
use crate::os;
use crate::os::Home;
use crate::supervisor::keeper::protocol::StartRequest;

/// Where the C library looks when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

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
    pub tty: bool,
    pub leftovers: Leftovers,
    pub is_resumable: bool,
    /// The conversation to continue.
    pub resume: Option<Conversation>,
}

/// Fails, naming the cause, if the command could not start now. It blocks.
pub(crate) fn check(launch: &Launch, env_file: Option<&str>) -> Result<()> {
    resolve(launch, env_file).map(drop)
}

/// The variables that mark every process of a run.
pub(super) fn marker(home: &Home, run: RunId) -> [(String, String); 2] {
    [("UNSTUCK_HOME".into(), home.path().to_string_lossy().into_owned()), ("UNSTUCK_RUN".into(), run.to_string())]
}

/// A keeper, which does nothing until it is sent the request.
pub(super) struct Prepared {
    pub keeper: os::Stream,
    pub request: StartRequest,
}

/// Makes the run's folder and starts a keeper. It blocks.
pub(super) fn prepare(home: &Home, job: Job) -> Result<Prepared> {
    let folder = home.run(job.run);
    let keeper = spawn_keeper(&folder)?;
    let (mut launch, program) = resolve(&job.launch, job.env_file.as_deref())?;
    if let Some(conversation) = &job.resume {
        resume(&mut launch, conversation)?;
    }
    if job.is_resumable
        && let Some((cli, id)) = agent::conversation_in(&launch.command)
    {
        check_closed(&launch, cli, id)?;
    }
    environment::prevent_held_output(&mut launch.env, job.tty);
    launch.env.extend(job.extra_env);
    launch.env.extend(marker(home, job.run));
    launch.env.insert("UNSTUCK_SESSION".into(), job.session);
    os::create_private_dir(&folder).map_err(Error::context(format!("can't make {}", folder.display())))?;
    let descriptor_limit = os::original_descriptor_limit();
    let request = StartRequest {
        launch,
        program,
        term_grace: job.term_grace,
        watch_files: job.watch_files,
        descriptor_limit,
        tty: job.tty,
        leftovers: job.leftovers,
        is_resumable: job.is_resumable,
    };
    Ok(Prepared { keeper, request })
}

/// Makes the launch continue a conversation.
fn resume(launch: &mut Launch, conversation: &Conversation) -> Result<()> {
    let id = &conversation.id;
    let cli = agent::named(&conversation.cli).filter(|_| agent::is_session_id(id));
    let cli = cli.ok_or_else(|| Error::invalid(format!("can't continue {conversation}")))?;
    check_closed(launch, cli, id)?;
    if let Some(command) = agent::resume_command(cli, &launch.command, id) {
        launch.command = command;
    }
    launch.env.insert("UNSTUCK_RESUME".to_owned(), id.clone());
    Ok(())
}

/// Fails if another process has the conversation open, since both would write to it.
fn check_closed(launch: &Launch, cli: &dyn agent::Cli, id: &str) -> Result<()> {
    let folder = |key: &str| launch.env.get(key).filter(|it| !it.is_empty()).map(|it| Path::new(&launch.cwd).join(it));
    match cli.root(&folder).and_then(|root| agent::holder_of(cli, &root, id)) {
        Some(pid) => Err(Error::refused(format!("conversation {id} is open in pid {pid}, and is not opened twice"))),
        None => Ok(()),
    }
}

/// Returns the launch with its env file applied, and the program's path. Fails if the program or the directory is
/// missing.
fn resolve(launch: &Launch, env_file: Option<&str>) -> Result<(Launch, String)> {
    launch.check()?;
    let cwd = Path::new(&launch.cwd);
    match cwd.metadata() {
        Ok(found) if found.is_dir() => {}
        Ok(_) => return Err(Error::invalid(format!("{cwd:?} is not a directory"))),
        Err(cause) => return Err(Error::invalid(format!("can't use the directory {cwd:?}: {cause}"))),
    }
    let mut launch = launch.clone();
    // A stored launch may still have them, if it came from an earlier release or from a client of the API.
    environment::remove_agent_markers(&mut launch.env);
    if let Some(file) = env_file {
        launch.env.extend(env_file::read(&cwd.join(file))?);
    }
    let program = launch.command.first().map_or("", String::as_str);
    let search_path = launch.env.iter().find(|(name, _)| os::is_path_variable(name));
    let found = find_program(program, search_path.map_or(DEFAULT_PATH, |(_, folders)| folders), cwd)?;
    // A path stays as it was typed, since a script sees it as `$0`.
    let file = if program.contains(std::path::is_separator) { program.into() } else { found.to_string_lossy() };
    let file = file.into_owned();
    Ok((launch, file))
}
