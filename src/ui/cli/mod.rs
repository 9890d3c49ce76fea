//! The command line. `commands` defines it; every other file carries out a few commands.

mod act;
mod args;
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
mod fleet;
mod hook;
mod import;
mod inbox;
mod launch;
mod list;
mod lock;
mod logs;
mod lookup;
mod maintenance;
mod manual;
mod output;
mod remind;
mod run;
mod run_report;
mod service;
mod show;
mod systemd;
mod table;
#[cfg(test)]
mod tests;
mod token;
mod values;
mod waiting;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches};

use crate::model::{ErrorKind, Result};
use crate::os;
use crate::supervisor::keeper;
use commands::{Cli, Command};
use context::Context;

const USAGE_EXIT_CODE: u8 = 2;

pub(crate) fn main() -> ExitCode {
    if let Some(code) = keeper::run_if_requested().or_else(os::init_if_pid_one) {
        return code;
    }
    clap_complete::CompleteEnv::with_factory(Cli::command).var(completion::VARIABLE).complete();
    let mut matches = match Cli::command().try_get_matches() {
        Ok(matches) => matches,
        Err(error) => return report_usage(&error),
    };
    let fixed_code = fixed_failure_code(&matches);
    let cli = match Cli::from_arg_matches_mut(&mut matches) {
        Ok(cli) => cli,
        Err(error) => return report_usage(&error),
    };
    execute(cli).unwrap_or_else(|error| {
        output::notice(&error);
        fixed_code.unwrap_or(if error.kind == ErrorKind::Invalid { USAGE_EXIT_CODE } else { 1 }).into()
    })
}

/// Prints a mistake in the command line, or the help or version that was asked for.
fn report_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let partial_matches = Cli::command().ignore_errors(true).try_get_matches();
    partial_matches.ok().as_ref().and_then(fixed_failure_code).unwrap_or(USAGE_EXIT_CODE).into()
}

/// `check` and `hook` never fail with exit code 2: a monitoring system reads it as critical, and Claude Code as a
/// request to keep its agent going.
fn fixed_failure_code(matches: &ArgMatches) -> Option<u8> {
    match matches.subcommand_name()? {
        "check" => Some(3),
        "hook" => Some(1),
        _ => None,
    }
}

fn execute(cli: Cli) -> Result<ExitCode> {
    let context = Context::new(cli.globals)?;
    let runtime = os::runtime()?;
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
        Command::Rename { session, to } => maintenance::rename(context, session.name, to).await,
        Command::Prune { older_than, apply } => maintenance::prune(context, older_than, apply).await,
        Command::Backup { folder } => maintenance::backup(context, &folder),
        Command::Lock(args) => lock::lock(context, args).await,
        Command::RunReport(command) => run_report::send(context, command).await,
        Command::Send { session, text } => inbox::send(context, session.name, text).await,
        Command::Inbox { session, peek } => inbox::pull(context, &session.name, peek).await,
        Command::Hook(args) => hook::hook(context, args).await,
        Command::Export(args) => export::export(context, args).await,
        Command::Completions { shell } => completion::print_script(&shell),
        Command::Fleet(command) => fleet::fleet(context, command).await,
        Command::Token(command) => token::token(context, command),
        Command::StartEngine => context.engine().await.map(drop),
        Command::Restarter => {
            crate::client::restart_after_crash(&context.home).await;
            Ok(())
        }
        Command::Bridge => bridge::bridge(context).await,
        Command::Man => manual::print_manual(),
    }
    .map(|()| ExitCode::SUCCESS)
}
