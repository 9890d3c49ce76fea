//! The few ways in which text gets on the screen. All of it is made inert here.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;
use unicode_width::UnicodeWidthStr;

use crate::model::{Timestamp, text};
use crate::ui::console::app::App;
use crate::ui::console::log::fold;
use crate::ui::console::theme::Theme;

/// The stand-in for each of our glyphs in ASCII mode. Any other character outside ASCII becomes `?`.
const ASCII: [(&str, &str); 18] = [
    ("●█", "#"),
    ("○", "o"),
    ("▲", "!"),
    ("▪─", "-"),
    ("▸▶›", ">"),
    ("←", "<"),
    ("◆", "@"),
    ("✓", "+"),
    ("✗×", "x"),
    ("░·▁", "."),
    ("▂▃", ":"),
    ("▄▅", "="),
    ("▆▇", "%"),
    ("│", "|"),
    ("╭╮╰╯├└", "+"),
    ("▴↑", "^"),
    ("↓", "v"),
    ("…", "~"),
];

pub(super) fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::sanitize(text.as_ref()).into_owned(), style)
}

pub(super) fn plain(text: impl AsRef<str>) -> Span<'static> {
    span(text, Style::new())
}

/// Cut to `width` columns, ending in `…` if anything was lost.
pub(super) fn cut(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    let mut room = width;
    let mut kept = Vec::new();
    for part in line.spans {
        if part.width() >= room {
            let overlong = format!("{} ", part.content);
            kept.push(Span::styled(text::fit(&overlong, room).into_owned(), part.style));
            break;
        }
        room -= part.width();
        kept.push(part);
    }
    Line::from(kept).style(line.style)
}

/// One line in each row of the area, as far as they go.
pub(super) fn put(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
    for (row, line) in area.rows().zip(lines) {
        frame.render_widget(cut(line, row.width.into()), row);
    }
}

pub(super) fn wipe(frame: &mut Frame, area: Rect, theme: &Theme) {
    frame.render_widget(Clear, area);
    frame.buffer_mut().set_style(area, theme.text);
}

pub(super) fn wrapped(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    hanging_indent(plain(""), text, style, width)
}

/// Wrapped text that starts after `lead`, and goes on below its own start.
pub(super) fn hanging_indent(lead: Span<'static>, text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let text = text::sanitize(text);
    let indent = lead.width();
    let leads = std::iter::once(lead).chain(std::iter::repeat(plain(" ".repeat(indent))));
    let parts = fold(&text, width.saturating_sub(indent).max(1));
    parts.into_iter().zip(leads).map(|(part, lead)| Line::from(vec![lead, span(&text[part], style)])).collect()
}

/// `left`, then `right` against the far edge. If both don't fit, `left` is cut.
pub(super) fn spread(left: Line<'static>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let room = width.saturating_sub(right.iter().map(Span::width).sum());
    let mut line = cut(left, room.saturating_sub(1));
    line.push_span(plain(" ".repeat(room - line.width())));
    line.extend(right);
    line
}

/// A line across the screen that starts with a title.
pub(super) fn rule(title: Vec<Span<'static>>, theme: &Theme, width: usize) -> Line<'static> {
    let mut line = cut(Line::from([vec![span(" ─ ", theme.border)], title].concat()), width.saturating_sub(3));
    line.push_span(span(format!(" {}", "─".repeat(width.saturating_sub(line.width() + 2))), theme.border));
    line
}

pub(super) fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// A local time: of day if it is today, else with its date.
pub(super) fn clock(time: Timestamp, app: &App) -> String {
    let local = app.zone.local(time);
    let is_today = local.date() == app.zone.local(app.wall()).date();
    local.format(if is_today { "%H:%M:%S" } else { "%b %d %H:%M" }).to_string()
}

/// Takes out of the finished frame what the terminal or its user does not want.
pub(super) fn finish(buffer: &mut Buffer, coloured: bool, ascii: bool) {
    for cell in &mut buffer.content {
        if !coloured {
            cell.fg = Color::Reset;
            cell.bg = Color::Reset;
        }
        if ascii && !cell.symbol().is_ascii() {
            let run_if_requested = ASCII.iter().find(|(glyphs, _)| glyphs.contains(cell.symbol()));
            cell.set_symbol(run_if_requested.map_or("?", |(_, run_if_requested)| run_if_requested));
        }
    }
}
