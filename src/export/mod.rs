//! Snapshots as files: JSON that opens again, CSV for a spreadsheet, and a Markdown incident report.

mod chain;
mod csv_table;
mod file;
pub(crate) mod metrics;
mod processes;
mod report;
#[cfg(test)]
pub(crate) mod tests;

use std::borrow::Cow;

pub(crate) use chain::chain;
pub(crate) use file::{open, save};
pub(crate) use processes::{ProcessLine, process_lines};

use crate::model::{Snapshot, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Json,
    Csv,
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
    let mut snapshot = Cow::Borrowed(snapshot);
    if snapshot.sources.iter().any(|source| source.private) {
        snapshot.to_mut().redact();
    }
    let snapshot = &*snapshot;
    match format {
        // Only a map whose keys are not text could fail, and a snapshot has none.
        Format::Json => text::sanitize_json(serde_json::to_string_pretty(snapshot).unwrap_or_default()) + "\n",
        Format::Csv => csv_table::render(snapshot),
        Format::Md => report::render(snapshot),
    }
}
