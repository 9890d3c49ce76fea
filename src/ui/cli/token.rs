//! `token`: who may use the TCP port. None of these needs an engine.

use clap::Subcommand;

use super::args::example;
use super::{Context, output, table};
use crate::daemon::api::{Access, Tokens};
use crate::model::{Done, Result};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum TokenCommand {
    /// Make a token and print it, this once
    #[command(after_help = example("(umask 077; unstuck token add laptop --operator > laptop.token)"))]
    Add {
        /// What its actions are recorded under
        name: String,
        /// Let it change things and run commands as this user; without this it only reads
        #[arg(long)]
        operator: bool,
    },
    /// List tokens, without their secrets
    #[command(alias = "ls", after_help = example("unstuck token list"))]
    List,
    /// Remove a token, and close the connections that use it
    #[command(after_help = example("unstuck token rm laptop"))]
    Rm {
        /// The token's name
        name: String,
    },
}

pub(super) fn token(context: &Context, command: TokenCommand) -> Result<()> {
    context.refuse_other_source()?;
    let tokens = Tokens::of(&context.home);
    match command {
        TokenCommand::Add { name, operator } => {
            context.refuse_if_read_only()?;
            context.home.create()?;
            let access = if operator { Access::Operator } else { Access::ReadOnly };
            let secret = tokens.add(&name, access)?;
            output::notice(format!("added the {} token {name}; it can't be shown again", access.as_str()));
            let added = serde_json::json!({ "name": name, "access": access, "token": secret });
            context.print(&added, || format!("{secret}\n"))
        }
        TokenCommand::List => {
            let listed = tokens.list()?.into_iter();
            let bearers: Vec<_> = listed.filter_map(|bearer| bearer.map_err(output::notice).ok()).collect();
            let rows = bearers.iter().map(|bearer| {
                [bearer.name.clone(), bearer.access.as_str().to_owned(), output::local_time(bearer.created_at)]
            });
            context.print(&bearers, || table::render(["TOKEN", "ACCESS", "CREATED"], rows))
        }
        TokenCommand::Rm { name } => {
            context.refuse_if_read_only()?;
            tokens.remove(&name)?;
            context.report(&Done::with_message(format!("removed the token {name}")))
        }
    }
}
