//! What the palette offers for what was typed.

use crate::ui::console::commands::{Command, entries};
use crate::ui::console::rows::View;

pub(in crate::ui::console) struct PaletteEntry {
    pub name: String,
    pub about: String,
    pub pick: PaletteChoice,
}

#[derive(Clone, Copy)]
pub(in crate::ui::console) enum PaletteChoice {
    Command(Command),
    SortBy(usize),
}

/// The best match comes first.
pub(in crate::ui::console) fn offers(typed: &str, view: View) -> Vec<PaletteEntry> {
    let commands = entries().filter(|entry| !entry.command.answers_preview()).map(|entry| PaletteEntry {
        name: entry.name.to_owned(),
        about: entry.about.to_owned(),
        pick: PaletteChoice::Command(entry.command),
    });
    let sorts = view.columns().iter().enumerate().map(|(at, column)| PaletteEntry {
        name: format!("sort-{}", crate::model::slug(column.title)),
        about: format!("Sort by {}", column.title),
        pick: PaletteChoice::SortBy(at),
    });
    // On the command line it is called kill.
    let typed = match typed.trim().to_lowercase().as_str() {
        "kill" => "terminate".to_owned(),
        other => other.to_owned(),
    };
    let mut found: Vec<_> =
        commands.chain(sorts).filter_map(|offer| Some((distance(&typed, &offer)?, offer))).collect();
    found.sort_by_key(|(distance, _)| *distance);
    found.into_iter().map(|(_, offer)| offer).collect()
}

fn distance(typed: &str, offer: &PaletteEntry) -> Option<usize> {
    let as_name = typed.replace(' ', "-");
    let mut letters = offer.name.chars();
    let ways = [
        offer.name == as_name,
        offer.name.starts_with(&as_name),
        offer.name.contains(&as_name),
        typed.split_whitespace().all(|word| offer.about.to_lowercase().contains(word)),
        as_name.chars().all(|wanted| letters.any(|letter| letter == wanted)),
    ];
    ways.iter().position(|&matches| matches)
}
