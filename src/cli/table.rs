//! Columns that line up by display width, in any script.

use unicode_width::UnicodeWidthStr;

use crate::model::text;

/// An empty cell shows as a dash, except in the last column, so that fields can be counted.
pub(super) fn render<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let inert = |row: [String; N]| row.map(|cell| text::inert(&cell).into_owned());
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows.into_iter().map(inert)).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut table = String::new();
    for row in &rows {
        let Some((last, cells)) = row.split_last() else { continue };
        for (cell, width) in cells.iter().zip(widths) {
            let cell = if cell.is_empty() { "-" } else { cell };
            table += cell;
            table.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + 2));
        }
        table += last;
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table
}

/// Empty for what is not known.
pub(super) fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
