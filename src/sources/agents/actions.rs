//! Interrupts, closes, continues and archives found sessions. Each action looks at its target again before it acts.

use std::time::Duration;

use super::finder::{Holder, Mode, Status};
use super::finders::Daemon;
use super::processes::{end_trees, is_command_of_thread, trees_without_servers};
use super::resume;
use super::sessions::{Session, Sessions};
use super::tmux::{self, HeldPane};
use crate::agent;
use crate::model::{Action, Choice, Done, Error, Liveness, Preview, ProcessId, Result, SessionState, text};
use crate::os;
use crate::sources::SourceSpec;
use crate::sources::support::actions::{TERM_GRACE, await_effect};

/// Two Escapes in one write would be read as one key.
const BETWEEN_KEYS: Duration = Duration::from_millis(300);
const STOP_JOB_TIMEOUT: Duration = Duration::from_secs(30);
const ARCHIVE_RETENTION: Duration = Duration::from_secs(90 * 86_400);

/// `None` for an action that found sessions do not have.
pub(super) fn preview(sessions: &mut Sessions, action: &Action) -> Option<Result<Preview>> {
    Some(match action {
        Action::Kill { session, run } => preview_ending(sessions, session, run.as_deref(), true),
        Action::Close { session, run } => preview_ending(sessions, session, run.as_deref(), false),
        Action::Retry { session, run } => resume::preview(sessions, session, run.as_deref()),
        Action::Archive { session, .. } | Action::Unarchive { session } => sessions.look_again(session).map(|target| {
            if matches!(action, Action::Unarchive { .. }) {
                return Preview {
                    needs_confirmation: false,
                    ..Preview::of(action.clone(), "Unarchive".into(), Vec::new())
                };
            }
            let effects =
                ["the row is put away until the session moves again", "nothing is ended, and no file of it changes"];
            let pinned = Action::Archive { session: session.clone(), run: None };
            Preview::of(pinned, format!("Archive {}", target.title()), effects.map(str::to_owned).into())
        }),
        _ => return None,
    })
}

/// The message of a result names no title, since it is stored as an event.
pub(super) fn act(sessions: &mut Sessions, action: &Action) -> Option<Result<Done>> {
    let done = match action {
        Action::Kill { session, run } => interrupt(sessions, session, run.as_deref()),
        Action::Close { session, run } => close(sessions, session, run.as_deref()),
        Action::Retry { session, run } => resume::continue_open(sessions, session, run.as_deref()),
        Action::Archive { session, .. } => archive(sessions, session),
        Action::Unarchive { session } => unarchive(sessions, session),
        _ => return None,
    };
    Some(done.map(Done::with_message))
}

/// The session as it is now. `pinned` is a turn's id, which may be followed by `@` and a pid, or 0 for none.
pub(super) fn target<'a>(sessions: &'a mut Sessions, id: &str, pinned: Option<&str>) -> Result<&'a Session> {
    let session = sessions.look_again(id)?;
    match pinned {
        Some(pinned) if pinned != session.turn_id() && pinned != process_pin(session) => Err(Error::refused(format!(
            "session {id} has moved on since you looked: it is at {}, not {pinned}, and was left alone",
            process_pin(session)
        ))),
        _ => Ok(session),
    }
}

pub(super) fn process_pin(session: &Session) -> String {
    format!("{}@{}", session.turn_id(), session.found.process().map_or(0, |process| process.pid))
}

pub(super) fn holder(session: &Session) -> Result<(&ProcessId, &Mode)> {
    let id = &session.found.id;
    match &session.found.holder {
        Holder::Process(process, Mode::Server) => Err(Error::refused(format!(
            "session {id} lives in pid {}, a server that other sessions share; steer it from the program that opened it",
            process.pid
        ))),
        Holder::Process(process, mode) => Ok((process, mode)),
        Holder::Unknown(why) => Err(Error::refused(format!("can't tell whether session {id} is open: {why}"))),
        Holder::Nobody => Err(Error::refused(format!("session {id} is closed"))),
    }
}

/// The safe way to end one turn.
pub(super) enum Interruption {
    Escape(HeldPane),
    Daemon,
    Signal(ProcessId),
}

impl Interruption {
    pub fn of(session: &Session) -> Result<Self> {
        let (process, mode) = holder(session)?;
        match mode {
            _ if !session.is_in_turn() => Err(Error::refused("it is not in a turn")),
            Mode::Terminal => {
                let pane = tmux::pane_of(process)?;
                pane.check_prompt("", session.status == Some(Status::AsksPermission)).map(|()| Self::Escape(pane))
            }
            Mode::Daemon => Ok(Self::Daemon),
            Mode::Headless | Mode::Sdk => Ok(Self::Signal(process.clone())),
            Mode::BackgroundJob(_) | Mode::Server => Err(Error::refused("a background job can only be stopped whole")),
        }
    }

    pub fn effects(&self, session: &Session) -> Vec<String> {
        let mut effects = vec![match self {
            Self::Escape(pane) => format!("presses Escape in tmux pane {}; the session stays open", pane.address.id),
            Self::Daemon => {
                "asks Codex's daemon to end the turn; the session stays open, and its commands go on".into()
            }
            Self::Signal(process) => {
                format!("signals pid {}, which exits; its conversation can be resumed", process.pid)
            }
        }];
        effects.extend(session.is_asking().then(|| "what it asks for is refused".to_owned()));
        effects
    }
}

/// The roots of the trees that closing the session would end.
fn processes_to_end(session: &Session) -> Result<Vec<ProcessId>> {
    let (process, mode) = holder(session)?;
    if *mode != Mode::Daemon {
        return Ok(vec![process.clone()]);
    }
    let children = os::trees([process]).into_iter().filter(|member| member.parent == process.pid);
    Ok(children.filter(|child| is_command_of_thread(child.id.pid, &session.found.id)).map(|child| child.id).collect())
}

fn closing_choice(session: &Session) -> Result<Choice> {
    let (process, mode) = holder(session)?;
    let count = text::count(trees_without_servers(&processes_to_end(session)?).len(), "pid");
    let (label, effect) = match mode {
        Mode::BackgroundJob(job) => {
            ("stop the job", format!("runs `claude stop {job}`; its conversation can be resumed"))
        }
        Mode::Daemon if !session.is_in_turn() && processes_to_end(session)?.is_empty() => {
            return Err(Error::refused("it runs nothing, and lives in a daemon that other sessions share"));
        }
        Mode::Daemon => {
            ("end its commands too", format!("ends the turn and its commands ({count}), but not the daemon"))
        }
        _ if trees_without_servers(std::slice::from_ref(process)).is_empty() => {
            return Err(Error::refused(format!("pid {} may be a server that other sessions share", process.pid)));
        }
        _ => (
            "end its process",
            format!(
                "TERM to pid {} and its tree ({count}), KILL after {TERM_GRACE}; its conversation can be resumed",
                process.pid
            ),
        ),
    };
    let action = Action::Close { session: session.found.id.clone(), run: Some(process_pin(session)) };
    Ok(Choice { label: label.to_owned(), effects: vec![effect], action })
}

pub(super) fn is_stuck(session: &Session, spec: &SourceSpec) -> bool {
    session.row(spec, os::now()).state == SessionState::Stuck
}

fn preview_ending(sessions: &mut Sessions, id: &str, pinned: Option<&str>, may_interrupt: bool) -> Result<Preview> {
    let spec = sessions.spec.clone();
    let session = target(sessions, id, pinned)?;
    let mut choices = vec![closing_choice(session)?];
    let mut title = format!("Close {}", session.title());
    match Interruption::of(session) {
        _ if !may_interrupt => {}
        Ok(way) => {
            title = format!("Interrupt {}", session.title());
            let action = Action::Kill { session: id.to_owned(), run: Some(session.turn_id()) };
            choices.insert(0, Choice { label: "interrupt the turn".into(), effects: way.effects(session), action });
        }
        // What is in the way will pass, so `y` must not end the process in place of the turn.
        Err(why) if session.is_in_turn() && session.found.process().is_some_and(|it| tmux::pane_of(it).is_ok()) => {
            return Err(not_interrupted(id, &why));
        }
        Err(why) => choices[0].effects.insert(0, format!("it can't only be interrupted: {why}")),
    }
    if session.is_working() && !is_stuck(session, &spec) {
        choices[0].effects.insert(0, "it is NOT stuck: it looks healthy".to_owned());
    }
    Ok(Preview { title, choices, needs_confirmation: true })
}

fn not_interrupted(id: &str, why: &Error) -> Error {
    Error::refused(format!("session {id} was not interrupted: {why}; `unstuck kill --process` ends its process"))
}

pub(super) fn interrupt(sessions: &mut Sessions, id: &str, pinned: Option<&str>) -> Result<String> {
    let session = target(sessions, id, pinned)?;
    holder(session)?;
    let turn = session.turn_id();
    let cli = session.cli;
    let way = Interruption::of(session).map_err(|why| not_interrupted(id, &why))?;
    match &way {
        Interruption::Daemon => Daemon::connect(&sessions.spec.path)?.interrupt(id)?,
        Interruption::Escape(pane) => {
            for press in 0..sessions.finder.escapes_to_interrupt() {
                std::thread::sleep(BETWEEN_KEYS * u32::from(press > 0));
                pane.send(&["Escape"])?;
            }
        }
        Interruption::Signal(process) if cli.forgets_turn_on_signal() => {
            end_trees(vec![process.clone()], &Mode::Headless)?;
        }
        Interruption::Signal(process) => {
            // A launcher may not pass the signal on to the copy of the CLI that it started.
            let is_copy = |member: &os::Member| {
                let argv = os::inspect(member.id.pid).map(|it| it.argv).unwrap_or_default();
                member.parent == process.pid && agent::cli_of(&argv).is_some_and(|it| it.name() == cli.name())
            };
            let copies = trees_without_servers(std::slice::from_ref(process)).into_iter().filter(is_copy);
            let signal = sessions.finder.headless_signal();
            for process in copies.map(|member| member.id).chain([process.clone()]) {
                os::signal(&process, signal).map_err(Error::context(format!("can't signal pid {}", process.pid)))?;
            }
        }
    }
    await_effect(format!("session {id} is still in its turn"), || match sessions.look_again(id) {
        Ok(session) if session.is_in_turn() && session.turn_id() == turn => None,
        Ok(session) if session.status.is_some() => Some(format!("interrupted session {id}, which is still open")),
        _ => Some(format!("interrupted session {id}, whose process has exited")),
    })
}

fn close(sessions: &mut Sessions, id: &str, pinned: Option<&str>) -> Result<String> {
    let session = target(sessions, id, pinned)?;
    closing_choice(session)?;
    let (process, mode) = holder(session).map(|(process, mode)| (process.clone(), mode.clone()))?;
    let roots = processes_to_end(session)?;
    match &mode {
        Mode::BackgroundJob(job) => {
            resume::check_own_folder(sessions)?;
            os::runtime()?.block_on(tmux::output_of("claude", &["stop", job], STOP_JOB_TIMEOUT))?;
            let is_gone = || (os::liveness(&process) == Liveness::Dead).then_some(());
            await_effect(format!("pid {} is still there", process.pid), is_gone)?;
            Ok(format!("stopped the background job of session {id}"))
        }
        Mode::Daemon => {
            // The turn goes first, or the agent would answer the end of a command by running another.
            if session.is_in_turn() {
                interrupt(sessions, id, pinned)?;
            }
            end_trees(roots, &mode)
                .map(|()| format!("ended the turn and the commands of session {id}, which is still open"))
        }
        _ => end_trees(roots, &mode)
            .map(|()| format!("ended pid {} and its tree, which closed session {id}", process.pid)),
    }
}

fn archive(sessions: &mut Sessions, id: &str) -> Result<String> {
    sessions.look_again(id)?;
    sessions.spec.home.check_owner()?;
    sessions.spec.home.create()?;
    let archive = sessions.archive();
    archive.remove_older_than(ARCHIVE_RETENTION);
    archive.set(id).map_err(Error::context(format!("can't write to {}", archive.0.display())))?;
    Ok(format!("archived session {id} until it moves again"))
}

fn unarchive(sessions: &mut Sessions, id: &str) -> Result<String> {
    if !sessions.look_again(id)?.is_archived() {
        return Err(Error::refused(format!("session {id} is not archived")));
    }
    let archive = sessions.archive();
    archive.remove(id).map_err(Error::context(format!("can't write to {}", archive.0.display())))?;
    Ok(format!("unarchived session {id}"))
}
