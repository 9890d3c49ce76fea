//! Text tables, aligned by display width so that wide characters line up.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use crate::model::text;

/// An empty cell shows as a dash, except in the last column, so that fields can be counted.
pub(super) fn render<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    // All cells share one string, to save allocations: a table may have a million cells.
    let mut texts = String::new();
    let mut sizes = Vec::new();
    let mut widths = [0; N];
    for row in [header.map(str::to_owned)].into_iter().chain(rows) {
        for (column, cell) in row.iter().enumerate() {
            let cell = if cell.is_empty() && column + 1 < N { Cow::Borrowed("-") } else { text::sanitize(cell) };
            let width = if cell.is_ascii() { cell.len() } else { cell.width() };
            texts += &cell;
            sizes.push((cell.len(), width));
            widths[column] = widths[column].max(width);
        }
    }
    let mut table = String::new();
    let mut rest = texts.as_str();
    for row in sizes.chunks(N) {
        let mut gap = 0;
        for (&(bytes, width), widest) in row.iter().zip(widths) {
            let cell;
            (cell, rest) = rest.split_at(bytes);
            table.extend(std::iter::repeat_n(' ', gap));
            table += cell;
            gap = widest - width + 2;
        }
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table
}

/// Formats a value as a cell. `None` gives an empty cell.
pub(super) fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
