//! The log view.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::text::{draw_lines, rule, span, wrapped};
use crate::ui::console::app::App;
use crate::ui::console::log::{LogView, Styled};
use crate::ui::console::theme::Theme;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App) {
    let (Some(log), theme) = (&mut app.log, &app.theme) else { return };
    let text_area = Rect { y: area.y + 1, height: area.height.saturating_sub(1), ..area }.inner(Margin::new(1, 0));
    log.lay_out(text_area.width.into(), text_area.height.into());
    draw_lines(frame, area, [rule(title(log, theme), theme, area.width.into())]);
    if log.lines.is_empty() {
        let note = log.failure.as_deref().unwrap_or(if log.run.is_some() { "No output." } else { "Reading…" });
        return draw_lines(frame, text_area, wrapped(note, theme.dim, text_area.width.into()));
    }
    let row = |(line, part): &(usize, Range<usize>)| {
        let highlight = if log.found == Some(*line) { theme.warn.reversed().bold() } else { Style::new().reversed() };
        Line::from(styled_line(&log.lines[*line], part.clone(), &log.matches(*line), highlight))
    };
    let rows: Vec<_> = log.on_screen().map(row).collect();
    frame.render_widget(Paragraph::new(rows).scroll((0, log.left as u16)), text_area);
}

fn title(log: &LogView, theme: &Theme) -> Vec<Span<'static>> {
    let state = match (&log.failure, log.on_screen().last()) {
        (Some(cause), Some(_)) => (cause.clone(), theme.bad),
        (None, Some((line, _))) if !log.is_following() => {
            (format!("line {} of {}", line + 1, log.lines.len()), theme.warn)
        }
        (None, _) if !log.ended => ("following".to_owned(), theme.good),
        _ if log.is_tail() => ("its last lines, as of opening".to_owned(), theme.dim),
        _ => ("ended".to_owned(), theme.dim),
    };
    let search = match log.found {
        _ if log.query.is_empty() => None,
        Some(_) => Some((format!("/{}", log.query), theme.accent)),
        None => Some((format!("no match for {}", log.query), theme.bad)),
    };
    let notes = log
        .run
        .iter()
        .filter(|run| !run.is_empty() && !log.is_transcript())
        .map(|run| (format!("run {run}"), theme.dim))
        .chain([state])
        .chain(search);
    let notes = notes.flat_map(|(text, style)| [span(" · ", theme.dim), span(text, style)]);
    [span(&log.session.name, Style::new().bold())].into_iter().chain(notes).collect()
}

/// A part of the line in its own colours, with `highlight` over the matches.
pub(super) fn styled_line(
    line: &Styled,
    part: Range<usize>,
    matches: &[Range<usize>],
    highlight: Style,
) -> Vec<Span<'static>> {
    let ranges = line.styles.iter().map(|(range, _)| range).chain(matches);
    let inner = ranges.flat_map(|range| [range.start, range.end]).filter(|edge| part.contains(edge));
    let mut edges: Vec<_> = inner.chain([part.start, part.end]).collect();
    edges.sort_unstable();
    edges.dedup();
    let piece = |edges: &[usize]| {
        let own = line.styles.iter().find(|(range, _)| range.contains(&edges[0])).map(|(_, style)| *style);
        let is_match = matches.iter().any(|found| found.contains(&edges[0]));
        span(&line.text[edges[0]..edges[1]], if is_match { highlight } else { own.unwrap_or_default() })
    };
    edges.windows(2).map(piece).collect()
}
