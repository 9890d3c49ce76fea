//! The table: which columns fit, the rows on screen, and what to say when there are none.

use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::cells;
use super::text::{draw_lines, plain, span, truncated, wrapped};
use crate::ui::console::app::{App, ClickArea, ClickTarget};
use crate::ui::console::commands::Command;
use crate::ui::console::rows::{AnyRow, Column, View};

/// Room for the cursor and a mark.
const GUTTER: usize = 3;
const MAX_COLUMN_WIDTH: usize = 40;

struct Row {
    cells: Vec<Line<'static>>,
    is_marked: bool,
    is_stale: bool,
    is_of_a_box: bool,
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App) {
    let height = usize::from(area.height.saturating_sub(1));
    let wide = area.width >= super::WIDE;
    let first = app.rows.listing_mut(app.view).scroll(height);
    app.page_height = height;
    let listing = app.listing();
    let row = |key| {
        let context = app.row_in_context(app.view, key)?;
        let is_stale = context.source.stale && !matches!(context.row, AnyRow::Source(_));
        let is_of_a_box = context.source.name.contains('/');
        Some(Row {
            cells: cells::for_row(app, &context, wide),
            is_marked: listing.marks.contains(key),
            is_stale,
            is_of_a_box,
        })
    };
    let rows: Vec<_> = listing.window(first, height).filter_map(row).collect();
    if listing.shown().len() == 0 {
        let area = area.inner(Margin::new(3, 1));
        return draw_lines(frame, area, empty_state(app, area.width.into()));
    }
    let has_boxes = rows.iter().any(|row| row.is_of_a_box);
    let columns: Vec<_> = app.view.columns().iter().map(|it| if has_boxes { it.among_boxes() } else { *it }).collect();
    let gap = if wide { 2 } else { 1 };
    let widths = widths(&columns, &rows, listing.sort_order().0, usize::from(area.width).saturating_sub(GUTTER), gap);
    let selected = listing.cursor() - first.min(listing.cursor());
    let lines = rows.into_iter().enumerate().map(|(at, row)| row_line(app, row, at == selected, &widths, gap));
    let lines: Vec<_> = [titles(app, &widths, gap)].into_iter().chain(lines).collect();
    let mut x = area.x + GUTTER as u16;
    for (column, width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
        let width = (width + gap) as u16;
        app.click_areas.push(ClickArea(Rect { x, width, height: 1, ..area }, ClickTarget::Column(column)));
        x += width;
    }
    let row_areas = area.rows().take(lines.len()).skip(1);
    app.click_areas.extend(row_areas.zip(first..).map(|(area, position)| ClickArea(area, ClickTarget::Row(position))));
    draw_lines(frame, area, lines);
}

/// The width of each column; 0 hides it. The sort column is never hidden.
fn widths(columns: &[Column], rows: &[Row], sorted: usize, room: usize, gap: usize) -> Vec<usize> {
    let wanted = |(at, column): (usize, &Column)| {
        let title = column.title.len() + usize::from(at == sorted);
        let content = rows.iter().filter_map(|row| row.cells.get(at)).map(Line::width).max().unwrap_or(0);
        let is_narrow = gap == 1;
        let is_unneeded = content == 0 || (column.wide_only && is_narrow);
        if is_unneeded && column.drop_priority > 0 && at != sorted {
            0
        } else {
            // The last column says why, which is worth more room than a name.
            content
                .min(if at + 1 == columns.len() { 2 * MAX_COLUMN_WIDTH } else { MAX_COLUMN_WIDTH })
                .max(title)
                .max(column.min_width)
        }
    };
    let wanted: Vec<_> = columns.iter().enumerate().map(wanted).collect();
    // Add the columns from most to least important, each if there is still room for it.
    let mut by_priority: Vec<_> = columns.iter().enumerate().filter(|(at, _)| wanted[*at] > 0).collect();
    by_priority.sort_by_key(|&(at, column)| if at == sorted { 0 } else { column.drop_priority });
    let mut widths = vec![0; columns.len()];
    let mut remaining = room + gap;
    for (at, column) in by_priority {
        let width = wanted[at].min(column.truncate_to + usize::from(at == sorted && at > 0));
        // A minor column must leave the others room for half of what they would have to cut off.
        let cut_off = widths.iter().zip(&wanted).filter(|(width, _)| **width > 0).map(|(width, wanted)| wanted - width);
        let reserved = if column.wide_only { cut_off.sum::<usize>() / 2 } else { 0 };
        if width + gap + reserved <= remaining || column.drop_priority == 0 || at == sorted {
            widths[at] = width;
            remaining = remaining.saturating_sub(width + gap);
        }
    }
    // Share out the remaining width round-robin, so that no single column takes it all.
    for _ in 0..MAX_COLUMN_WIDTH {
        for (width, wanted) in widths.iter_mut().zip(&wanted) {
            if remaining > 0 && *width > 0 && *width < *wanted {
                *width += 1;
                remaining -= 1;
            }
        }
    }
    if let Some(last) = widths.last_mut() {
        *last += remaining;
    }
    widths
}

fn joined(mut line: Line<'static>, cells: Vec<Line<'static>>, widths: &[usize], gap: usize) -> Line<'static> {
    let mut padding = 0;
    for (cell, &width) in cells.into_iter().zip(widths).filter(|(_, width)| **width > 0) {
        let cell = truncated(cell, width);
        line.push_span(plain(" ".repeat(padding)));
        padding = width + gap - cell.width();
        line.extend(cell.spans);
    }
    line
}

fn titles(app: &App, widths: &[usize], gap: usize) -> Line<'static> {
    let (sorted, reversed) = app.listing().sort_order();
    let title = |(at, column): (usize, &Column)| match (at == sorted, reversed) {
        (true, _) if at > 0 || reversed => {
            span(format!("{}{}", column.title, if reversed { "↑" } else { "↓" }), app.theme.accent.bold()).into()
        }
        _ => span(column.title, app.theme.dim).into(),
    };
    joined(plain(" ".repeat(GUTTER)).into(), app.view.columns().iter().enumerate().map(title).collect(), widths, gap)
}

fn row_line(app: &App, row: Row, is_selected: bool, widths: &[usize], gap: usize) -> Line<'static> {
    let theme = &app.theme;
    let gutter = format!("{}{} ", if row.is_marked { "*" } else { " " }, if is_selected { "▸" } else { " " });
    let mut line = joined(span(gutter, theme.accent.bold()).into(), row.cells, widths, gap);
    if row.is_stale {
        line.spans.iter_mut().skip(1).for_each(|part| part.style = theme.dim);
    }
    line.style(if is_selected { theme.selected } else { Style::new() })
}

fn empty_state(app: &App, width: usize) -> Vec<Line<'static>> {
    let theme = &app.theme;
    let listing = app.listing();
    let noun = app.view.title().to_lowercase();
    if !app.rows.loaded {
        return wrapped("Reading…", theme.dim, width);
    }
    if listing.total() > 0 {
        let filter = &listing.filter().typed;
        let back = app.keymap.key_hint(Command::Back);
        return wrapped(&format!("No {noun} match {filter:?}. {back} clears the filter."), theme.dim, width);
    }
    let suggestions: &[(&str, &str)] = match app.view {
        _ if app.options.as_of.is_some() => &[],
        View::Sessions => &[
            ("Claude Code, Codex, Gemini CLI and opencode show here by themselves:", "claude"),
            ("Or supervise a command, from another terminal:", "unstuck run hello -- sleep 600"),
            ("Or run a command on a schedule:", "unstuck remind add tick --every 1m -- date"),
            ("Or watch real processes misbehave, in a scratch home:", "unstuck demo"),
        ],
        View::Reminders => &[("Run a command on a schedule:", "unstuck remind add tick --every 1m -- date")],
        View::Locks => &[("A lock has a row only while it is held:", "unstuck lock build -- sleep 60")],
        View::Watchers => &[("A watcher streams a session's inbox to its agent:", "unstuck watch NAME")],
        View::Boxes => {
            &[("Boxes that share a database show here, given a source of the kind fleet:", "unstuck fleet --help")]
        }
        View::Events | View::Sources => &[],
    };
    let mut lines =
        wrapped(&format!("No {noun}{}.", if suggestions.is_empty() { "" } else { " yet" }), Style::new().bold(), width);
    for (about, command) in suggestions {
        lines.push(Line::default());
        lines.extend(wrapped(about, theme.dim, width));
        lines.push(span(format!("  {command}"), theme.accent).into());
    }
    lines
}
