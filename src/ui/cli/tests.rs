//! Checks the command definitions against the docs and their own examples.

use clap::CommandFactory;

use super::commands::Cli;
use super::manual::leaves;

fn built() -> clap::Command {
    let mut root = Cli::command();
    root.build();
    root
}

#[test]
fn the_table_in_the_docs_is_the_one_in_the_code() {
    let row = |command: &clap::Command| {
        let name = command.get_bin_name().unwrap().trim_start_matches("unstuck ");
        format!("| `{name}` | {} |\n", command.get_about().unwrap())
    };
    let table: String = leaves(&built()).into_iter().map(row).collect();
    assert!(include_str!("../../../docs/commands.md").contains(&format!("{table}\n")), "it should hold:\n{table}");
}

#[test]
fn every_command_has_an_example_that_parses() {
    for command in leaves(&built()) {
        let help =
            command.get_after_help().unwrap_or_else(|| panic!("{} has no example", command.get_name())).to_string();
        let plain = help.lines().map(|line| line.split(['|', '>']).next().unwrap().replace("$CLAUDE_PID", "1"));
        for line in plain.filter(|line| line.trim_start().starts_with("unstuck ")) {
            let parsed = Cli::command().try_get_matches_from(shlex::split(&line).unwrap());
            assert!(parsed.is_ok(), "{line}: {}", parsed.unwrap_err());
        }
    }
}
