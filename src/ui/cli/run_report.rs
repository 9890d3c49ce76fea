//! `beat`, `waiting` and `done`, which a run calls. They go to the run's keeper, so they work with no engine.

use clap::Subcommand;

use super::Context;
use super::args::example;
use crate::client::Connection;
use crate::client::wire::{self, Heard, Note, RunResult};
use crate::model::{Error, ErrorKind, Result, RunId, RunMessage};
use crate::supervisor::keeper;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum RunReportCommand {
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

pub(super) async fn send(context: &Context, command: RunReportCommand) -> Result<()> {
    context.refuse_if_read_only()?;
    let run: RunId = std::env::var("UNSTUCK_RUN")
        .map_err(|_| Error::refused("this works only inside a run: UNSTUCK_RUN is not set"))?
        .parse()?;
    let message = match command {
        RunReportCommand::Beat { note } => RunMessage::Beat(note),
        RunReportCommand::Waiting { note } => RunMessage::Waiting(note),
        RunReportCommand::Done { failed } => RunMessage::Done { ok: !failed },
    };
    match keeper::send_message(&context.home, run, message.clone()) {
        // A registered run has no keeper, but its program may have passed `UNSTUCK_RUN` to a child process.
        Err(error) if error.kind == ErrorKind::NotFound && context.home.has_engine() => {
            send_to_engine(context, run, message).await.map(drop)
        }
        result => result,
    }
}

async fn send_to_engine(context: &Context, run: RunId, message: RunMessage) -> Result<Heard> {
    let engine = Connection::local(&context.home)?;
    match message {
        RunMessage::Beat(note) => engine.post(&wire::run(run, "beat"), &Note { note }).await,
        RunMessage::Waiting(note) => engine.post(&wire::run(run, "waiting"), &Note { note }).await,
        RunMessage::Done { ok } => engine.post(&wire::run(run, "done"), &RunResult { failed: !ok, why: None }).await,
    }
}
