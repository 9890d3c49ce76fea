//! `service install` and `service print`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::args::example;
use super::systemd::{self, Scope, Unit};
use super::{Context, output};
use crate::model::{Done, Error, Result};
use crate::{client, os};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum ServiceCommand {
    /// Write, enable and start the unit
    #[command(after_help = example("unstuck service install"))]
    Install(UnitArgs),
    /// Print the unit, and change nothing
    #[command(after_help = example("unstuck service print"))]
    Print(UnitArgs),
}

#[derive(Args)]
pub(super) struct UnitArgs {
    /// A user unit even for root, who otherwise gets a system unit
    #[arg(long)]
    user: bool,
}

pub(super) fn service(context: &Context, command: ServiceCommand) -> Result<()> {
    context.refuse_other_source()?;
    let (ServiceCommand::Install(args) | ServiceCommand::Print(args)) = &command;
    let scope = if os::uid() == 0 && !args.user { Scope::System } else { Scope::User };
    let program = std::env::current_exe().map_err(Error::context("can't tell where this program is"))?;
    let unit = Unit::new(&context.home, &program, scope)?;
    if !unit.secrets_left_out.is_empty() {
        let names = unit.secrets_left_out.join(", ");
        output::notice(format!("the unit does not have {names}, since anyone can read it; add an EnvironmentFile"));
    }
    if let ServiceCommand::Print(_) = command {
        return context.print(&json!({ "name": unit.name, "unit": unit.text }), || unit.text.clone());
    }
    context.refuse_if_read_only()?;
    client::check_can_start(&context.home)?;
    let installed = unit.install()?;
    let file = installed.file.display();
    let systemctl = scope.systemctl().join(" ");
    match installed.linger_problem {
        None => context
            .report(&Done::with_message(format!("installed {file}; `{systemctl} status {}` shows it", unit.name))),
        Some(cause) => Err(Error::failed(format!(
            "installed {file}, but it runs only while you are logged in: {cause}; run `sudo loginctl enable-linger {}`",
            os::user()
        ))),
    }
}

pub(super) fn warn_of_reboot(context: &Context) {
    if !systemd::is_installed(&context.home) {
        output::notice("a reboot stops the reminders, until you run `unstuck service install`");
    }
}
