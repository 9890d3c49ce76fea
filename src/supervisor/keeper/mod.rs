//! The keeper: the process that supervises one run. It owns the run's process tree and output, gathers evidence,
//! carries out a stop and records the exit. None of that needs the engine.

mod client;
mod folder;
mod leftovers;
mod log;
mod observer;
mod peers;
pub(crate) mod protocol;
mod serve;
mod start;
mod termination;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use client::send_message;
pub(crate) use folder::{Folder, Record};
pub(crate) use log::{Chunk, log_end, read_chunks};
#[cfg(any(test, fuzzing))]
pub(crate) use observer::Observer;
pub(crate) use observer::{SourceSpend, TurnObserver, sanitize_line};
pub(crate) use protocol::RunMessage;
pub(crate) use termination::Termination;

pub(crate) const PROGRAM: &str = "unstuck-keeper";
/// The first argument that makes the main program a keeper.
pub(crate) const KEEPER_ARGUMENT: &str = "__keeper";

static CAN_RUN_AS_KEEPER: AtomicBool = AtomicBool::new(false);

pub(crate) fn main() -> ExitCode {
    run_keeper(std::env::args_os().nth(1))
}

/// Runs the keeper if the first argument is [`KEEPER_ARGUMENT`]. The main program calls this first.
pub(crate) fn run_if_requested() -> Option<ExitCode> {
    CAN_RUN_AS_KEEPER.store(true, Ordering::Relaxed);
    let mut arguments = std::env::args_os().skip(1);
    (arguments.next()? == KEEPER_ARGUMENT).then(|| run_keeper(arguments.next()))
}

/// Whether this program can be run again as a keeper.
pub(crate) fn can_run_as_keeper() -> bool {
    CAN_RUN_AS_KEEPER.load(Ordering::Relaxed)
}

/// Whether these are the arguments of the keeper of that folder.
pub(crate) fn is_keeper_of(argv: &[String], folder: &std::path::Path) -> bool {
    matches!(argv, [.., before, last] if folder == last && (before.ends_with(PROGRAM) || before == KEEPER_ARGUMENT))
}

fn run_keeper(folder: Option<OsString>) -> ExitCode {
    let Some(folder) = folder.filter(|folder| std::path::Path::new(folder).is_absolute()) else {
        eprintln!("unstuck-keeper is started by unstuck, once for each run; see `unstuck --help`");
        return ExitCode::from(2);
    };
    match start::start(folder.as_ref()) {
        Some(keeper) => {
            keeper.serve();
            ExitCode::SUCCESS
        }
        None => ExitCode::FAILURE,
    }
}
