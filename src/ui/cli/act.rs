//! The console's actions as commands. Each returns once it has taken effect.

use clap::Subcommand;
use clap_complete::ArgValueCandidates;

use super::args::{SessionName, example};
use super::lookup::{self, Target};
use super::{Context, completion};
use crate::model::{Action, Caller, ErrorKind, LOCAL, Result, RowKind, Span, UnlockMode};
use crate::os;
use crate::sources::Provider;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum ActCommand {
    /// End a session's run: its whole process tree, then its locks and its guard
    #[command(after_help = example("unstuck kill feed-sync --run r812"))]
    Kill {
        #[command(flatten)]
        session: SessionName,
        /// Refuse unless this is still its run
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        /// For an agent's session that unstuck did not start: end its process, and not only its turn
        #[arg(long)]
        process: bool,
        /// Refuse unless the run is stuck at that moment
        #[arg(long, conflicts_with = "process")]
        if_stuck: bool,
    },
    /// Send no alerts about a session, a reminder, a lock or a whole source for a while
    #[command(after_help = example("unstuck mute feed-sync 8h\nunstuck mute openclaw 30m"))]
    Mute {
        /// What to mute
        #[arg(add = ArgValueCandidates::new(completion::sessions))]
        name: String,
        /// For how long, or 0 to end a mute
        #[arg(value_name = "D")]
        by: Span,
    },
    /// Give the current run more time
    #[command(after_help = example("unstuck extend feed-sync 30m"))]
    Extend {
        #[command(flatten)]
        session: SessionName,
        /// How much, or never to spare it altogether
        #[arg(value_name = "D")]
        by: Span,
        /// Refuse unless this is still its run
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Free a lock; refused while its holder is alive
    #[command(after_help = example("unstuck unlock feed.db --force"))]
    Unlock {
        /// The lock
        #[arg(add = ArgValueCandidates::new(completion::locks))]
        lock: String,
        /// Stop the holder, then release
        #[arg(long)]
        force: bool,
        /// Only revoke the holder's token, and leave it running
        #[arg(long, conflicts_with = "force")]
        revoke: bool,
        /// Refuse unless this is still its token
        #[arg(long)]
        token: Option<String>,
    },
    /// Put a session away: its run ends, and its reminders stop firing
    #[command(after_help = example("unstuck archive old-report"))]
    Archive(SessionName),
    /// Bring an archived session back; no reminder is replayed
    #[command(after_help = example("unstuck unarchive old-report"))]
    Unarchive(SessionName),
    /// Run a session now, ending a stuck run first
    #[command(after_help = example("unstuck retry feed-sync"))]
    Retry(SessionName),
    /// Remove a session that has no run, with its reminders and history
    #[command(after_help = example("unstuck delete old-report"))]
    Delete(SessionName),
}

pub(super) async fn act(context: &Context, command: ActCommand) -> Result<()> {
    context.refuse_if_read_only()?;
    match command {
        ActCommand::Kill { session, run, process: true, .. } => {
            on_session(context, session, |session, current| Action::Close { session, run: run.or(current) }).await
        }
        ActCommand::Kill { session, run, if_stuck: true, .. } => {
            on_session(context, session, |session, current| Action::KillIfStuck { session, run: run.or(current) }).await
        }
        ActCommand::Mute { name, by } => {
            let (source, name) = lookup::row_or_source(context, &name).await?;
            perform(context, &source, Action::Mute { name, by }).await
        }
        ActCommand::Kill { session, run, .. } => {
            on_session(context, session, |session, current| Action::Kill { session, run: run.or(current) }).await
        }
        ActCommand::Extend { session, by, run } => {
            on_session(context, session, |session, current| Action::Extend { session, run: run.or(current), by }).await
        }
        ActCommand::Archive(session) => {
            on_session(context, session, |session, run| Action::Archive { session, run }).await
        }
        ActCommand::Unarchive(session) => {
            on_session(context, session, |session, _| Action::Unarchive { session }).await
        }
        ActCommand::Retry(session) => on_session(context, session, |session, run| Action::Retry { session, run }).await,
        ActCommand::Delete(session) => on_session(context, session, |session, _| Action::Delete { session }).await,
        ActCommand::Unlock { lock, force, revoke, token } => {
            let Target { source, name, snapshot } = lookup::find(context, RowKind::Lock, &lock).await?;
            let lease = snapshot
                .and_then(|rows| rows.locks.into_iter().find(|row| row.source == source && row.name == name)?.lease);
            let mode = match (force, revoke) {
                (true, _) => UnlockMode::Force,
                (_, true) => UnlockMode::Revoke,
                _ => UnlockMode::IfDead,
            };
            perform(context, &source, Action::Unlock { lock: name, lease: token.or(lease), mode }).await
        }
    }
}

/// `action` gets the session's name, and the id of its run if the lookup read a snapshot.
async fn on_session(
    context: &Context,
    session: SessionName,
    action: impl FnOnce(String, Option<String>) -> Action,
) -> Result<()> {
    let Target { source, name, snapshot } = lookup::find(context, RowKind::Session, &session.name).await?;
    let run =
        snapshot.and_then(|rows| rows.sessions.into_iter().find(|row| row.source == source && row.name == name)?.run);
    perform(context, &source, action(name, run.map(|run| run.id))).await
}

pub(super) async fn perform(context: &Context, source: &str, action: Action) -> Result<()> {
    context.refuse_if_read_only()?;
    if source == LOCAL {
        // A mistyped name is no reason to start an engine.
        if !context.home.has_engine()
            && let Err(error) = context.local.preview(LOCAL, action.clone()).await
            && error.kind == ErrorKind::NotFound
        {
            return Err(error);
        }
        // Called for its notices: that it started an engine, or found one of another version.
        if let Err(error) = context.engine().await {
            return context.report(&context.local.kill_without_engine(action, error).await?);
        }
    }
    context.report(&context.hub()?.act(source, action, &Caller::named(&os::user())).await?)
}
