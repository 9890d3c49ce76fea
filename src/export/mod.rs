//! Snapshots as files: JSON that opens again, CSV for a spreadsheet, and a Markdown incident report.

mod chain;
mod file;
mod report;
mod sheet;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt::Write;

pub(crate) use chain::chain;
pub(crate) use file::{open, save};

use crate::model::{Snapshot, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Everything; `unstuck open` reads it
    #[default]
    Json,
    /// One line for each row, for a spreadsheet
    Csv,
    /// An incident report in Markdown
    #[value(alias = "markdown")]
    Md,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Md => "md",
        }
    }
}

/// The whole file, ending in a newline.
pub(crate) fn render(snapshot: &Snapshot, format: Format) -> String {
    match format {
        Format::Json => json(snapshot),
        Format::Csv => sheet::render(snapshot),
        Format::Md => report::render(snapshot),
    }
}

/// JSON allows some characters that a terminal acts on, so those are written as escapes too.
fn json(snapshot: &Snapshot) -> String {
    // Only a map whose keys are not text could fail, and a snapshot has none.
    let plain = serde_json::to_string_pretty(snapshot).unwrap_or_default();
    let mut safe = String::with_capacity(plain.len() + 1);
    for c in plain.chars() {
        if c != '\n' && text::is_active(c) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe + "\n"
}
