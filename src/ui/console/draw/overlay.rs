//! What is drawn over the rows: a preview, the palette and the help.

use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType};

use super::text::{clear_area, draw_lines, hanging_indent, padded, plain, span, truncated, wrapped};
use crate::model::{Preview, text};
use crate::ui::console::app::{App, Modal, PaletteChoice, PaletteEntry, Prompt, PromptKind, Proposal, palette_entries};
use crate::ui::console::commands::{ActionKey, Command, GROUPS};
use crate::ui::console::theme::Theme;

const DIALOG_WIDTH: u16 = 84;
const HELP_COLUMN_WIDTH: usize = 38;
/// A border and a space on each side.
const BORDER_WIDTH: u16 = 4;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App) {
    if matches!(app.modal, Some(Modal::Confirm(_) | Modal::TargetRecovered { .. } | Modal::Help { .. })) {
        frame.buffer_mut().set_style(area, app.theme.dim.not_bold());
    }
    match &app.modal {
        Some(Modal::Confirm(proposal)) => confirm(frame, area, app, proposal),
        Some(Modal::TargetRecovered { action_key, why }) => target_recovered(frame, area, *action_key, why, &app.theme),
        Some(Modal::Prompt(Prompt { kind: PromptKind::Palette { selected }, input })) => {
            palette(frame, area, app, input.value(), *selected);
        }
        Some(Modal::Help { scroll }) => app.modal = Some(Modal::Help { scroll: help(frame, area, app, *scroll) }),
        _ => {}
    }
}

fn boxed(frame: &mut Frame, area: Rect, title: &str, border: Style, theme: &Theme, lines: Vec<Line<'static>>) {
    clear_area(frame, area, theme);
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border);
    frame.render_widget(block.title(span(format!(" {title} "), border.bold())), area);
    draw_lines(frame, area.inner(Margin::new(BORDER_WIDTH / 2, 1)), lines);
}

fn confirm(frame: &mut Frame, area: Rect, app: &App, proposal: &Proposal) {
    let theme = &app.theme;
    let inner = dialog_text_width(area);
    let answer = |choice: usize, label: &str| {
        let key = app.keymap.key(Command::Choose(choice)).unwrap_or_default();
        vec![span(format!(" {key} "), theme.brand), plain(format!(" {label}   "))]
    };
    let (mut lines, mut answers) = match proposal.previews.as_deref() {
        None => (wrapped("Asking the source what this would do…", theme.dim, inner), answer(0, "confirm")),
        Some([Ok(preview)]) if proposal.is_single() => {
            let offered = preview.choices.iter().take(2).enumerate();
            (one_preview(preview, app, inner), offered.flat_map(|(at, choice)| answer(at, &choice.label)).collect())
        }
        Some(previews) => {
            let count = text::count(previews.iter().flatten().count(), "row");
            let errors = previews.iter().filter_map(|preview| preview.as_ref().err()).map(|cause| &cause.message);
            let excluded: Vec<_> = errors.chain(&proposal.excluded).collect();
            let previews: Vec<_> = previews.iter().flatten().collect();
            let room = usize::from(area.height).saturating_sub(4);
            (many_previews(&previews, &excluded, theme, inner, room), answer(0, &format!("confirm for {count}")))
        }
    };
    let cancel = span("any other key cancels", theme.dim);
    let fits = Line::from(answers.clone()).width() + cancel.width() <= inner;
    answers.extend(fits.then(|| cancel.clone()));
    let last: Vec<Line> = [Line::default(), answers.into()].into_iter().chain((!fits).then(|| cancel.into())).collect();
    let room = usize::from(area.height).saturating_sub(2 + last.len()).max(1);
    if lines.len() > room {
        let more = lines.split_off((room - 1).max(1)).len();
        lines.extend((room > 1).then(|| span(format!("and {}", text::count(more, "more line")), theme.dim).into()));
    }
    lines.extend(last);
    dialog(frame, area, proposal.action_key, theme.warn, theme, lines);
}

fn target_recovered(frame: &mut Frame, area: Rect, action_key: ActionKey, why: &str, theme: &Theme) {
    let mut lines = wrapped(why, Style::new().bold(), dialog_text_width(area));
    lines.extend([Line::default(), span("any key closes", theme.dim).into()]);
    dialog(frame, area, action_key, theme.good, theme, lines);
}

fn dialog_text_width(area: Rect) -> usize {
    usize::from(area.width.min(DIALOG_WIDTH) - BORDER_WIDTH)
}

fn dialog(
    frame: &mut Frame,
    area: Rect,
    action_key: ActionKey,
    border: Style,
    theme: &Theme,
    lines: Vec<Line<'static>>,
) {
    let width = area.width.min(DIALOG_WIDTH);
    let height = lines.len().saturating_add(2).min(area.height.into()) as u16;
    let rect = Rect { x: area.x + (area.width - width) / 2, y: area.y + (area.height - height) / 2, width, height };
    boxed(frame, rect, Command::Act(action_key).name(), border, theme, lines);
}

fn effects(effects: &[String], theme: &Theme, width: usize) -> Vec<Line<'static>> {
    effects.iter().flat_map(|effect| hanging_indent(span("  · ", theme.dim), effect, Style::new(), width)).collect()
}

fn one_preview(preview: &Preview, app: &App, width: usize) -> Vec<Line<'static>> {
    let mut lines = wrapped(&preview.title, Style::new().bold(), width);
    for (at, choice) in preview.choices.iter().take(2).enumerate() {
        if preview.choices.len() > 1 {
            let key = app.keymap.key(Command::Choose(at)).unwrap_or_default();
            lines.extend(wrapped(&format!("{key}: {}", choice.label), app.theme.accent, width));
        }
        lines.extend(effects(&choice.effects, &app.theme, width));
    }
    lines
}

/// Lists the previews with their effects if there is room, and otherwise only their titles.
fn many_previews(
    previews: &[&Preview],
    excluded: &[&String],
    theme: &Theme,
    width: usize,
    room: usize,
) -> Vec<Line<'static>> {
    let list = |in_full: bool| {
        let mut lines = Vec::new();
        for preview in previews {
            let mut title = Line::from(span(&preview.title, Style::new().bold()));
            let choice = preview.choices.first();
            title.extend(
                choice.filter(|_| preview.choices.len() > 1).map(|choice| plain(format!(": {}", choice.label))),
            );
            lines.push(title);
            lines.extend(
                choice.filter(|_| in_full).into_iter().flat_map(|choice| effects(&choice.effects, theme, width)),
            );
        }
        lines.extend(excluded.iter().map(|why| Line::from(span(format!("left alone: {why}"), theme.dim))));
        lines
    };
    Some(list(true)).filter(|lines| lines.len() <= room).unwrap_or_else(|| list(false))
}

fn palette(frame: &mut Frame, area: Rect, app: &App, typed: &str, selected: usize) {
    let theme = &app.theme;
    let entries = palette_entries(typed, app.view);
    let shown = entries.len().clamp(1, usize::from(area.height).saturating_sub(2).clamp(1, 12));
    let line = |(at, entry): (usize, &PaletteEntry)| {
        let key = if let PaletteChoice::Command(command) = entry.choice { app.keymap.key(command) } else { None };
        let parts = vec![
            span(if at == selected { "▸ " } else { "  " }, theme.accent),
            span(padded(&entry.name, 20), Style::new().bold()),
            plain(padded(&entry.about, 30)),
            span(key.unwrap_or_default(), theme.accent),
        ];
        Line::from(parts).style(if at == selected { theme.selected } else { Style::new() })
    };
    let mut lines: Vec<_> = entries.iter().enumerate().skip((selected + 1).saturating_sub(shown)).map(line).collect();
    lines.extend(entries.is_empty().then(|| span("No action matches.", theme.dim).into()));
    let height = (shown as u16 + 2).min(area.height);
    let rect = Rect { y: area.bottom() - height, width: area.width.min(66), height, ..area };
    boxed(frame, rect, "actions", theme.accent, theme, lines);
}

/// Returns `scroll`, clamped to the length of the help.
fn help(frame: &mut Frame, area: Rect, app: &App, scroll: usize) -> usize {
    let theme = &app.theme;
    let count = (usize::from(area.width - BORDER_WIDTH) / HELP_COLUMN_WIDTH).clamp(1, 3);
    let width = (usize::from(area.width - BORDER_WIDTH) / count).min(HELP_COLUMN_WIDTH + 8);
    let mut columns: Vec<Vec<Line>> = vec![Vec::new(); count];
    for (group, entries) in GROUPS {
        let Some(column) = columns.iter_mut().min_by_key(|column| column.len()) else { break };
        column.extend((!column.is_empty()).then(Line::default));
        column.push(span(*group, Style::new().bold()).into());
        for entry in *entries {
            let all = app.keymap.keys(entry.command).collect::<Vec<_>>().join(" ");
            let keys = if (1..=9).contains(&all.len()) { all } else { app.keymap.key_hint(entry.command) };
            column.push(Line::from(vec![span(padded(&format!("{keys} "), 10), theme.accent), plain(entry.about)]));
        }
    }
    let length = columns.iter().map(Vec::len).max().unwrap_or(0);
    let row = |at: usize| {
        let mut line = Line::default();
        for (column, cells) in columns.iter().enumerate() {
            line.push_span(plain(" ".repeat(column * width - line.width())));
            line.extend(truncated(cells.get(at).cloned().unwrap_or_default(), width).spans);
        }
        line
    };
    let height = (length as u16 + 2).min(area.height);
    let hidden = length.saturating_sub(usize::from(height.saturating_sub(2)));
    let scroll = scroll.min(hidden);
    let outer = (count * width) as u16 + BORDER_WIDTH;
    let rect =
        Rect { x: area.x + (area.width - outer) / 2, y: area.y + (area.height - height) / 2, width: outer, height };
    let title = if scroll < hidden { "keys (more below)" } else { "keys" };
    boxed(frame, rect, title, theme.accent, theme, (scroll..length).map(row).collect());
    scroll
}
