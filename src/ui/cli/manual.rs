//! The man page.

use clap::CommandFactory;

use super::commands::Cli;
use super::output;
use crate::model::{Error, Result};

/// One page: the global options, then a section for each command.
pub(super) fn print_manual() -> Result<()> {
    let mut root = Cli::command().disable_help_subcommand(true);
    let mut page = Vec::new();
    let man = clap_mangen::Man::new(root.clone());
    let sections = [
        clap_mangen::Man::render_title,
        clap_mangen::Man::render_name_section,
        clap_mangen::Man::render_synopsis_section,
        clap_mangen::Man::render_description_section,
        clap_mangen::Man::render_options_section,
    ];
    sections.iter().try_for_each(|render| render(&man, &mut page)).map_err(Error::context("can't write the page"))?;
    let mut page = String::from_utf8_lossy(&page).into_owned() + ".SH COMMANDS\n";
    root.build();
    for command in leaves(&root) {
        let name = command.get_bin_name().unwrap_or_default().to_owned();
        let help = command
            .clone()
            .mut_args(|arg| if arg.is_global_set() { arg.hide(true) } else { arg })
            .term_width(72)
            .render_help();
        let literal: String = help
            .to_string()
            .lines()
            .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")))
            .collect();
        page += &format!(".SS {name}\n.nf\n{literal}.fi\n");
    }
    output::write(&page)
}

/// Every command that can be run, subcommands in place of their parent.
pub(super) fn leaves(command: &clap::Command) -> Vec<&clap::Command> {
    let below = |command| if clap::Command::has_subcommands(command) { leaves(command) } else { vec![command] };
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
        .flat_map(below)
        .collect()
}
