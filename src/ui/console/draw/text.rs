//! Text helpers for drawing. All text passes through them, and has its control characters sanitized here.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;
use unicode_width::UnicodeWidthStr;

use crate::model::{Timestamp, text};
use crate::ui::console::app::App;
use crate::ui::console::log::wrap_ranges;
use crate::ui::console::theme::Theme;

/// The replacement for each of our glyphs in ASCII mode. Any other character outside ASCII becomes `?`.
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

/// Truncates to `width` columns, ending in `…` if anything was lost.
pub(super) fn truncated(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    let mut room = width;
    let mut spans = Vec::new();
    for part in line.spans {
        if part.width() >= room {
            let overlong = format!("{} ", part.content);
            spans.push(Span::styled(text::fit(&overlong, room).into_owned(), part.style));
            break;
        }
        room -= part.width();
        spans.push(part);
    }
    Line::from(spans).style(line.style)
}

/// Draws one line in each row of the area. Lines that don't fit are dropped.
pub(super) fn draw_lines(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
    for (row, line) in area.rows().zip(lines) {
        frame.render_widget(truncated(line, row.width.into()), row);
    }
}

pub(super) fn clear_area(frame: &mut Frame, area: Rect, theme: &Theme) {
    frame.render_widget(Clear, area);
    frame.buffer_mut().set_style(area, theme.text);
}

pub(super) fn wrapped(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    hanging_indent(plain(""), text, style, width)
}

/// Wraps `text` after `lead`, and indents the later lines by the width of `lead`.
pub(super) fn hanging_indent(lead: Span<'static>, text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let text = text::sanitize(text);
    let indent = lead.width();
    let leads = std::iter::once(lead).chain(std::iter::repeat(plain(" ".repeat(indent))));
    let parts = wrap_ranges(&text, width.saturating_sub(indent).max(1));
    parts.into_iter().zip(leads).map(|(part, lead)| Line::from(vec![lead, span(&text[part], style)])).collect()
}

/// Aligns `left` to the left and `right` to the right. If both don't fit, `left` is truncated.
pub(super) fn left_and_right(left: Line<'static>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let room = width.saturating_sub(right.iter().map(Span::width).sum());
    let mut line = truncated(left, room.saturating_sub(1));
    line.push_span(plain(" ".repeat(room - line.width())));
    line.extend(right);
    line
}

/// A horizontal rule that starts with a title.
pub(super) fn rule(title: Vec<Span<'static>>, theme: &Theme, width: usize) -> Line<'static> {
    let mut line = truncated(Line::from([vec![span(" ─ ", theme.border)], title].concat()), width.saturating_sub(3));
    line.push_span(span(format!(" {}", "─".repeat(width.saturating_sub(line.width() + 2))), theme.border));
    line
}

pub(super) fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Formats a local time, with the date unless it is today.
pub(super) fn format_time(time: Timestamp, app: &App) -> String {
    let local = app.zone.local(time);
    let is_today = local.date() == app.zone.local(app.wall()).date();
    local.format(if is_today { "%H:%M:%S" } else { "%b %d %H:%M" }).to_string()
}

/// Removes colours or non-ASCII characters from the finished frame, if they are turned off.
pub(super) fn apply_terminal_options(buffer: &mut Buffer, coloured: bool, ascii: bool) {
    for cell in &mut buffer.content {
        if !coloured {
            cell.fg = Color::Reset;
            cell.bg = Color::Reset;
        }
        if ascii && !cell.symbol().is_ascii() {
            let replacement = ASCII.iter().find(|(glyphs, _)| glyphs.contains(cell.symbol()));
            cell.set_symbol(replacement.map_or("?", |(_, replacement)| replacement));
        }
    }
}
