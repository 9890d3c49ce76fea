//! What a run says of itself. It goes to the run's keeper, so it works with no engine.

use clap::Subcommand;

use super::Context;
use super::args::example;
use crate::client::Connection;
use crate::client::wire::{self, Heard, Note, RunResult};
use crate::model::{Error, ErrorKind, Result, RunId, RunMessage};
use crate::supervisor::keeper;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum InsideCommand {
    /// From inside a run: say that it is making progress
    #[command(after_help = example("unstuck beat 'page 3 of 40'"))]
    Beat {
        /// Shown in the console
        note: Option<String>,
    },
    /// From inside a run: say that it waits for a person, until its next beat or output
    #[command(after_help = example("unstuck waiting 'approve the deploy'"))]
    Waiting {
        /// What it waits for
        note: Option<String>,
    },
    /// From inside a run: report its result; whatever is left after --term-grace is ended
    #[command(after_help = example("unstuck done --failed"))]
    Done {
        /// The result is a failure
        #[arg(long)]
        failed: bool,
    },
}

pub(super) async fn tell(context: &Context, command: InsideCommand) -> Result<()> {
    context.refuse_if_read_only()?;
    let run: RunId = std::env::var("UNSTUCK_RUN")
        .map_err(|_| Error::refused("this works only inside a run: UNSTUCK_RUN is not set"))?
        .parse()?;
    let word = match command {
        InsideCommand::Beat { note } => RunMessage::Beat(note),
        InsideCommand::Waiting { note } => RunMessage::Waiting(note),
        InsideCommand::Done { failed } => RunMessage::Done { ok: !failed },
    };
    match keeper::tell(&context.home, run, word.clone()) {
        // A registered run has no keeper, but its program may have passed its id on.
        Err(error) if error.kind == ErrorKind::NotFound && context.home.has_engine() => {
            tell_engine(context, run, word).await.map(drop)
        }
        told => told,
    }
}

async fn tell_engine(context: &Context, run: RunId, word: RunMessage) -> Result<Heard> {
    let engine = Connection::local(&context.home)?;
    match word {
        RunMessage::Beat(note) => engine.post(&wire::run(run, "beat"), &Note { note }).await,
        RunMessage::Waiting(note) => engine.post(&wire::run(run, "waiting"), &Note { note }).await,
        RunMessage::Done { ok } => engine.post(&wire::run(run, "done"), &RunResult { failed: !ok, why: None }).await,
    }
}
