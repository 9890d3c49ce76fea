//! Makes a found session go on: an open one is told to, and a closed one becomes a run of ours.

use std::time::Duration;

use super::actions::{Interruption, holder, interrupt, is_stuck, process_pin, target};
use super::finder::{Holder, Mode};
use super::finders::Daemon;
use super::processes::{terminal_in, uses_root};
use super::sessions::{Session, Sessions};
use super::tmux;
use crate::agent::{self, CONTINUE};
use crate::model::{Action, Error, Launch, LimitsPatch, Preview, Result, SessionSpec, slug};
use crate::sources::SourceSpec;
use crate::sources::support::actions::await_effect;
use crate::supervisor::runner;

/// An Enter that comes sooner after the text is taken as part of a paste.
const BEFORE_ENTER: Duration = Duration::from_millis(700);
/// The ids of Codex start with a time, so it is their end that tells them apart.
const ID_CHARS_IN_NAME: usize = 8;

pub(super) fn preview(sessions: &mut Sessions, id: &str, pinned: Option<&str>) -> Result<Preview> {
    let spec = sessions.spec.clone();
    let run = run_to_start(sessions, id, pinned)?;
    let session = sessions.get(id)?;
    let mut effects = match run {
        Some(SessionSpec { name, launch: Some(launch), .. }) => vec![
            format!("continues the conversation as a run of ours, in session {name}, in {}", launch.cwd),
            format!("runs {}", shlex::try_join(launch.command.iter().map(String::as_str)).unwrap_or_default()),
            "it has your environment and none of its earlier flags, and nobody is asked for permission".to_owned(),
        ],
        _ => effects_of_continuing(session, &spec)?,
    };
    effects.push("this may spend money".to_owned());
    let pin = if session.is_in_turn() || is_stuck(session, &spec) { session.turn_id() } else { process_pin(session) };
    let pinned = Action::Retry { session: id.to_owned(), run: Some(pin) };
    Ok(Preview::of(pinned, format!("Continue {}", session.title()), effects))
}

/// Fails if the open session can't be told to continue.
fn effects_of_continuing(session: &Session, spec: &SourceSpec) -> Result<Vec<String>> {
    let id = &session.found.id;
    let refused = |why: &dyn std::fmt::Display| Error::refused(format!("session {id} was not continued: {why}"));
    let (process, mode) = holder(session)?;
    if session.is_asking() {
        return Err(refused(&"it waits for a person; answer it in its terminal"));
    }
    if session.is_working() && !is_stuck(session, spec) {
        return Err(refused(&"it is working"));
    }
    let telling = match mode {
        Mode::Daemon => format!("sends it {CONTINUE:?} through Codex's daemon"),
        Mode::Terminal => {
            let pane = tmux::pane_of(process).and_then(|pane| pane.check_prompt("", false).map(|()| pane));
            format!("types {CONTINUE:?} into tmux pane {}", pane.map_err(|why| refused(&why))?.address.id)
        }
        _ => return Err(refused(&format!("pid {} has it open and takes no message; end that first", process.pid))),
    };
    let interrupting =
        session.is_working().then(|| Interruption::of(session)).transpose().map_err(|why| refused(&why))?;
    Ok(interrupting.map(|way| way.effects(session)).into_iter().flatten().chain([telling]).collect())
}

pub(super) fn continue_open(sessions: &mut Sessions, id: &str, pinned: Option<&str>) -> Result<String> {
    let spec = sessions.spec.clone();
    let session = target(sessions, id, pinned)?;
    effects_of_continuing(session, &spec)?;
    let (process, mode) = holder(session).map(|(process, mode)| (process.clone(), mode.clone()))?;
    let turn = session.turn_id();
    if session.is_working() {
        interrupt(sessions, id, Some(&turn))?;
    }
    if mode == Mode::Daemon {
        Daemon::connect(&spec.path)?.start_turn(id, CONTINUE)?;
    } else {
        let pane = tmux::pane_of(&process)?;
        pane.check_prompt("", false)?;
        pane.send(&["-l", CONTINUE])?;
        std::thread::sleep(BEFORE_ENTER);
        let shows_only_ours = || tmux::pane_of(&process).ok()?.check_prompt(CONTINUE, false).ok();
        await_effect("Enter was not pressed, since the prompt does not show just that message", shows_only_ours)?;
        pane.send(&["Enter"])?;
    }
    await_effect(format!("session {id} was told to continue, and has begun no turn"), || {
        let next = sessions.look_again(id).ok()?.turn_id();
        (next != turn).then(|| format!("session {id} has continued, in turn {next}"))
    })
}

/// Fails unless the CLI, started by us, would use this source's folder.
pub(super) fn check_own_folder(sessions: &Sessions) -> Result<()> {
    let cli = sessions.finder.cli();
    if uses_root(cli, &|key| std::env::var(key).ok(), &sessions.spec.path) {
        return Ok(());
    }
    Err(Error::refused(format!("{} would not use {} in this environment", cli.name(), sessions.spec.path.display())))
}

/// `None` unless the session is known to be closed.
pub(super) fn run_to_start(sessions: &mut Sessions, id: &str, pinned: Option<&str>) -> Result<Option<SessionSpec>> {
    let session = target(sessions, id, pinned)?;
    if session.found.holder != Holder::Nobody {
        return Ok(None);
    }
    if pinned.is_some_and(|pinned| pinned != process_pin(session)) {
        return Err(Error::refused(format!("session {id} has closed since you looked, and was left alone")));
    }
    let records_pid = sessions.finder.records_pid();
    check_own_folder(sessions)?;
    let root = sessions.spec.path.clone();
    let session = sessions.get(id)?;
    let cli = session.cli;
    if let Some(pid) = agent::holder_of(cli, &root, id) {
        return Err(Error::refused(format!("session {id} is being opened by pid {pid}, and is not opened twice")));
    }
    let directory = session.directory().ok_or_else(|| Error::refused(format!("session {id} names no directory")))?;
    if let Some(pid) = terminal_in(cli, &root, directory).filter(|_| !records_pid) {
        return Err(Error::refused(format!("session {id} may be open in pid {pid}, and is not opened twice")));
    }
    let flags: Vec<String> = cli.headless_arguments().iter().map(|word| (*word).to_owned()).collect();
    let command = std::iter::once(cli.name().to_owned()).chain(cli.resume_arguments(&flags, id, CONTINUE)).collect();
    let launch = Launch { command, cwd: directory.to_owned(), env: runner::own_environment().0, attributes: None };
    runner::check(&launch, None).map_err(|why| Error::refused(format!("session {id} can't be resumed: {why}")))?;
    let end_of_id = &id[id.len().saturating_sub(ID_CHARS_IN_NAME)..];
    let name = slug(&format!("{} {} {end_of_id}", session.folder_name().unwrap_or_default(), cli.name())).parse()?;
    let limits = LimitsPatch { resume: Some(true), ..LimitsPatch::default() };
    Ok(Some(SessionSpec { name, launch: Some(launch), limits, wake_budget: None, awaited_by: None }))
}
