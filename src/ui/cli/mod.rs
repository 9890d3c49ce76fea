//! The command line. `commands` defines it; every other file carries out a few commands.

mod act;
mod bridge;
mod check;
mod commands;
mod completion;
mod console;
mod context;
mod doctor;
mod engine;
mod events;
mod export;
mod hook;
mod import;
mod inbox;
mod inside;
mod launch;
mod list;
mod lock;
mod logs;
mod manual;
mod output;
mod remind;
mod run;
mod service;
mod show;
mod systemd;
mod table;
#[cfg(test)]
mod tests;
mod token;
mod upkeep;
mod waiting;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::model::{Error, ErrorKind, Result};
use crate::os;
use crate::supervisor::keeper;
use commands::{Cli, Command};
use context::Context;

const USAGE: u8 = 2;

pub(crate) fn main() -> ExitCode {
    if let Some(code) = keeper::run_if_requested().or_else(os::init_if_pid_one) {
        return code;
    }
    clap_complete::CompleteEnv::with_factory(Cli::command).var(completion::VARIABLE).complete();
    let words: Vec<_> = std::env::args_os().collect();
    let cli = match Cli::parse_usual(&words).map_or_else(|| Cli::try_parse_from(&words), Ok) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { failure_code(USAGE) } else { ExitCode::SUCCESS };
        }
    };
    execute(cli).unwrap_or_else(|error| {
        output::notice(&error);
        failure_code(if error.kind == ErrorKind::Invalid { USAGE } else { 1 })
    })
}

/// To a monitoring system 2 means critical, and to Claude Code that its agent may not stop.
fn failure_code(usual: u8) -> ExitCode {
    let is_command = |word: &String| Cli::command().find_subcommand(word).is_some();
    let command = std::env::args_os().skip(1).filter_map(|word| word.into_string().ok()).find(is_command);
    ExitCode::from(match command.as_deref() {
        Some("check") => 3,
        Some("hook") => 1,
        _ => usual,
    })
}

fn execute(cli: Cli) -> Result<ExitCode> {
    let context = Context::new(cli.globals)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::doing("can't start"))?;
    let result = runtime.block_on(async {
        match cli.command {
            Some(command) => dispatch(&context, command).await,
            None => console::open_box(&context).await.map(|()| ExitCode::SUCCESS),
        }
    });
    // A source that hangs must not keep the command from returning.
    runtime.shutdown_background();
    result
}

async fn dispatch(context: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => return run::run(context, args).await,
        Command::Watch(args) => return inbox::watch(context, args).await,
        Command::Check => return check::check(context).await,
        Command::Doctor => return doctor::doctor(context).await,
        Command::Demo => console::open_demo(context).await,
        Command::Open { file } => console::open_file(context, &file).await,
        Command::Serve(args) => engine::serve(context, args).await,
        Command::Stop => engine::stop(context).await,
        Command::Restart => engine::restart(context).await,
        Command::Service(command) => service::service(context, command),
        Command::Remind(command) => remind::remind(context, command).await,
        Command::Ls => list::sessions(context).await,
        Command::Locks => list::locks(context).await,
        Command::Show(session) => show::show(context, &session.name).await,
        Command::Logs(args) => logs::logs(context, args).await,
        Command::Events(args) => events::events(context, args).await,
        Command::Act(command) => act::act(context, command).await,
        Command::Rename { session, to } => upkeep::rename(context, session.name, to).await,
        Command::Prune { older_than, apply } => upkeep::prune(context, older_than, apply).await,
        Command::Backup { folder } => upkeep::backup(context, &folder),
        Command::Lock(args) => lock::lock(context, args).await,
        Command::Inside(command) => inside::tell(context, command).await,
        Command::Send { session, text } => inbox::send(context, session.name, text).await,
        Command::Inbox { session, peek } => inbox::pull(context, &session.name, peek).await,
        Command::Hook(args) => hook::hook(context, args).await,
        Command::Export(args) => export::export(context, args).await,
        Command::Completions { shell } => completion::print_script(&shell),
        Command::Token(command) => token::token(context, command),
        Command::StartEngine => context.engine().await.map(drop),
        Command::Bridge => bridge::bridge(context).await,
        Command::Man => manual::print_manual(),
    }
    .map(|()| ExitCode::SUCCESS)
}
