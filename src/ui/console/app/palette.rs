//! The command palette's entries, matched against the typed text.

use crate::ui::console::commands::{Command, entries};
use crate::ui::console::rows::View;

pub(in crate::ui::console) struct PaletteEntry {
    pub name: String,
    pub about: String,
    pub choice: PaletteChoice,
}

#[derive(Clone, Copy)]
pub(in crate::ui::console) enum PaletteChoice {
    Command(Command),
    SortBy(usize),
}

/// The best match comes first.
pub(in crate::ui::console) fn palette_entries(typed: &str, view: View) -> Vec<PaletteEntry> {
    let commands = entries().filter(|entry| !entry.command.answers_preview()).map(|entry| PaletteEntry {
        name: entry.name.to_owned(),
        about: entry.about.to_owned(),
        choice: PaletteChoice::Command(entry.command),
    });
    let sorts = view.columns().iter().enumerate().map(|(at, column)| PaletteEntry {
        name: format!("sort-{}", crate::model::slug(column.title)),
        about: format!("Sort by {}", column.title),
        choice: PaletteChoice::SortBy(at),
    });
    // On the command line it is called kill.
    let typed = match typed.trim().to_lowercase().as_str() {
        "kill" => "terminate".to_owned(),
        other => other.to_owned(),
    };
    let mut found: Vec<_> =
        commands.chain(sorts).filter_map(|entry| Some((match_rank(&typed, &entry)?, entry))).collect();
    found.sort_by_key(|(match_rank, _)| *match_rank);
    found.into_iter().map(|(_, entry)| entry).collect()
}

fn match_rank(typed: &str, entry: &PaletteEntry) -> Option<usize> {
    let as_name = typed.replace(' ', "-");
    let mut letters = entry.name.chars();
    let match_kinds = [
        entry.name == as_name,
        entry.name.starts_with(&as_name),
        entry.name.contains(&as_name),
        typed.split_whitespace().all(|word| entry.about.to_lowercase().contains(word)),
        as_name.chars().all(|wanted| letters.any(|letter| letter == wanted)),
    ];
    match_kinds.iter().position(|&matches| matches)
}
