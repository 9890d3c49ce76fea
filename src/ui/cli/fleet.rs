//! `fleet`: sets up the database, and lists and forgets boxes. None of these needs an engine.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::args::example;
use super::{Context, output, table};
use crate::config::DatabaseSettings;
use crate::fleet::{Database, check_silent_after};
use crate::model::{BoxRow, Error, FLEET, Name, Result, Span};
use crate::os;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum FleetCommand {
    /// Make or upgrade the schema and the roles in a fleet's PostgreSQL database
    #[command(after_help = example("unstuck fleet init --url-file owner.url"))]
    Init {
        /// Count a box as silent after this long; boxes call 15 times as often [default: 30s, or as it was]
        #[arg(long, value_name = "D", value_parser = |text: &str| text.parse().and_then(check_silent_after))]
        silent_after: Option<Span>,
        #[command(flatten)]
        database: DatabaseArgs,
    },
    /// List a fleet's boxes, with what each holds
    #[command(alias = "list", after_help = example("unstuck fleet ls"))]
    Ls(DatabaseArgs),
    /// Say that a silent box is dead, which frees all that it holds
    #[command(after_help = example("unstuck fleet forget ops-2"))]
    Forget {
        /// The box
        #[arg(value_name = "BOX")]
        name: Name,
        #[command(flatten)]
        database: DatabaseArgs,
    },
}

#[derive(Args)]
pub(super) struct DatabaseArgs {
    /// The file that holds the database's URL [default: that of the config's fleet source, else of [fleet]]
    #[arg(long, value_name = "FILE")]
    url_file: Option<PathBuf>,
    /// The certificate that signed the server's [default: the config's, else the system's]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Connect off loopback without verified TLS
    #[arg(long)]
    insecure: bool,
}

impl DatabaseArgs {
    fn database(self, context: &Context) -> Result<Database> {
        let config = context.config();
        let is_chosen = |name: &String| context.flags.on.as_ref().is_none_or(|on| on == name);
        let sources = config.sources.iter().filter(|entry| entry.kind == FLEET && is_chosen(&entry.name));
        let own = config.fleet.iter().filter(|_| context.flags.on.is_none()).map(|fleet| fleet.database.clone());
        let configured = sources.map(DatabaseSettings::of_source).chain(own).next();
        let url_file = self.url_file.or_else(|| Some(configured.as_ref()?.url_file.clone())).ok_or_else(|| {
            config.problems.iter().for_each(output::notice);
            Error::invalid("config.toml names no such fleet; add [fleet] with url_file, or pass --url-file")
        })?;

        let insecure = self.insecure || configured.as_ref().is_some_and(|it| it.insecure && it.url_file == url_file);
        let ca_file = self.ca_file.or(configured.and_then(|it| it.ca_file));
        Ok(Database::new(DatabaseSettings { url_file, ca_file, insecure }))
    }
}

pub(super) async fn fleet(context: &Context, command: FleetCommand) -> Result<()> {
    match command {
        FleetCommand::Init { silent_after, database } => {
            context.refuse_if_read_only()?;
            context.report(&database.database(context)?.init(silent_after).await?)
        }
        FleetCommand::Ls(database) => {
            let boxes = database.database(context)?.boxes().await?;
            if boxes.is_empty() && !context.flags.json {
                output::notice("no box has joined yet; add [fleet] to a box's config.toml, and start its engine");
            }
            context.print(&boxes, || boxes_table(&boxes))
        }
        FleetCommand::Forget { name, database } => {
            context.refuse_if_read_only()?;
            context.report(&database.database(context)?.forget(&name).await?)
        }
    }
}

/// For a command that has left work with the engine, which would wait unseen if the database can't be used.
pub(super) async fn warn_if_unusable(context: &Context) {
    let Some(settings) = &context.config().fleet else { return };
    let found = Database::new(settings.database.clone()).examine(&context.home, &settings.box_name).await;
    if let Some(cause) = found.map_or_else(|error| Some(error.message), |found| found.refused) {
        output::notice(format!("the fleet's database can't be used, so this waits: {cause}"));
    }
}

fn boxes_table(boxes: &[BoxRow]) -> String {
    let row = |row: &BoxRow| {
        [
            row.state.to_string(),
            row.name.clone(),
            format!("{} ago", os::wall().since(row.seen_at)),
            table::cell(row.version.as_ref()),
            if row.actions { "yes" } else { "no" }.to_owned(),
            row.describe_holds(),
        ]
    };
    table::render(["STATE", "BOX", "SEEN", "VERSION", "ACTIONS", "HOLDS"], boxes.iter().map(row))
}
