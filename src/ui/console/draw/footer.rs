//! The footer: the latest message, then the key hints or the prompt.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::facts::join_present;
use super::page::describe_limits;
use super::text::{draw_lines, hanging_indent, left_and_right, plain, span};
use crate::export::Format;
use crate::model::text;
use crate::ui::console::app::{App, Modal, Prompt, PromptKind, StatusLevel};
use crate::ui::console::commands::{ActionKey, Command, Motion};
use crate::ui::console::rows::RowInContext;

const MESSAGE_LINES: usize = 5;

/// At least one line: the status message, or else the prompt's hint and the table's marks, filter and position.
pub(super) fn status(app: &App, width: usize) -> Vec<Line<'static>> {
    let theme = &app.theme;
    let Some(message) = &app.message else {
        let hint = if let Some(Modal::Prompt(prompt)) = &app.modal { prompt_hint(app, prompt) } else { None };
        return vec![left_and_right(
            span(format!(" {}", hint.unwrap_or_default()), theme.dim).into(),
            position(app),
            width,
        )];
    };
    let (glyph, style) = match message.level {
        StatusLevel::Busy => (" … ", theme.accent),
        StatusLevel::Done => (" ✓ ", theme.good),
        StatusLevel::Note => (" ▲ ", theme.warn),
        StatusLevel::Failed => (" ✗ ", theme.bad),
    };
    let wrap = |line: &String| hanging_indent(span(glyph, style), line, style, width - 1);
    let mut lines: Vec<_> = message.lines.iter().flat_map(wrap).collect();
    if lines.len() > MESSAGE_LINES {
        let more = lines.split_off(MESSAGE_LINES - 1).len();
        lines.push(span(format!("   and {}", text::count(more, "more line")), theme.dim).into());
    }
    lines
}

fn prompt_hint(app: &App, prompt: &Prompt) -> Option<String> {
    match &prompt.kind {
        PromptKind::Filter => Some("words, state:stuck, source:local, !word".to_owned()),
        PromptKind::Value { input, targets, .. } => {
            let detail = targets
                .first()
                .filter(|_| input.shows_limits && targets.len() == 1)
                .and_then(|context| app.detail(context));
            let current = detail.and_then(|detail| describe_limits(detail.as_ref().ok()?.limits.as_ref()?));
            Some(current.unwrap_or_else(|| input.hint.to_owned()))
        }
        PromptKind::Search | PromptKind::Palette { .. } => None,
    }
}

fn position(app: &App) -> Vec<Span<'static>> {
    let listing = app.listing();
    let shown = listing.shown().len();
    let filter = &listing.filter().typed;
    let choices = join_present([
        (!listing.marks.is_empty()).then(|| format!("{} marked", listing.marks.len())),
        (!filter.is_empty()).then(|| format!("/{} {shown} of {}", text::fit(filter, 30), listing.total())),
    ]);
    let place = (shown > app.page_height).then(|| span(format!("  {}/{shown}", listing.cursor() + 1), app.theme.dim));
    let all = choices.map(|text| span(text, app.theme.accent)).into_iter().chain(place).chain([plain(" ")]);
    all.filter(|_| app.shows_table()).collect()
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App, context: Option<&RowInContext>) {
    match &app.modal {
        Some(Modal::Prompt(prompt)) => draw_prompt(frame, area, app, prompt),
        Some(Modal::Confirm(_) | Modal::TargetRecovered { .. }) => {}
        Some(Modal::Help { .. }) => {
            let keys = [Motion::Down, Motion::Up].map(|motion| app.keymap.key_hint(Command::Move(motion))).join(" ");
            draw_lines(frame, area, [span(format!(" {keys} scroll; any other key closes"), app.theme.dim).into()]);
        }
        None => draw_lines(frame, area, [hints(app, context, area.width.into())]),
    }
}

fn draw_prompt(frame: &mut Frame, area: Rect, app: &App, prompt: &Prompt) {
    let label = match &prompt.kind {
        PromptKind::Filter | PromptKind::Search => " /".to_owned(),
        PromptKind::Palette { .. } => " :".to_owned(),
        PromptKind::Value { input, targets, .. } => {
            let rows = match targets.as_slice() {
                [one] => text::fit(one.name(), 20).into_owned(),
                all => text::count(all.len(), "row"),
            };
            let (before, after) = input.label;
            format!(" {before}{rows}{after}: ")
        }
    };
    let label = span(label, app.theme.accent.bold());
    let taken = (label.width() as u16).min(area.width.saturating_sub(2));
    let field = Rect { x: area.x + taken, width: area.width - taken, ..area };
    let scroll = prompt.input.visual_scroll(usize::from(field.width).saturating_sub(1));
    draw_lines(frame, Rect { width: taken, ..area }, [label.into()]);
    frame.render_widget(Paragraph::new(plain(prompt.input.value())).scroll((0, scroll as u16)), field);
    frame.set_cursor_position((field.x + prompt.input.visual_cursor().saturating_sub(scroll) as u16, field.y));
}

/// As many key hints as fit, the most useful first. Help and quit are always included.
fn hints(app: &App, context: Option<&RowInContext>, width: usize) -> Line<'static> {
    use Command::{Act, Back, Export, Filter, Help, Log, Mark, NextMatch, Open, Palette, Quit, Sort, Wrap};
    let always_hinted = ActionKey::ALWAYS_HINTED.map(Act);
    let more = ActionKey::SOMETIMES_HINTED.map(Act).into_iter();
    let more: Vec<_> =
        more.filter(|command| matches!(command, Act(action_key) if app.action_hint(*action_key, context).1)).collect();
    let is_found = context.is_some_and(|row| row.session.as_ref().is_some_and(|it| it.presence.is_some()));
    // A found session has no lock, and has a terminal.
    let always_hinted =
        always_hinted.map(|hint| if is_found && hint == Act(ActionKey::Unlock) { Command::Jump } else { hint });
    let wanted = match (&app.log, &app.page) {
        (Some(_), _) => vec![Back, Filter, NextMatch, Wrap, Command::Move(Motion::Bottom), always_hinted[0]],
        (None, Some(_)) => [&[Back, Log][..], &always_hinted, &more, &[Act(ActionKey::Limit)]].concat(),
        (None, None) => {
            [&always_hinted[..], &[Export(Format::Json), Filter, Open, Log], &more, &[Sort, Mark, Palette]].concat()
        }
    };
    let hint = |command: Command| {
        let (label, possible) = match command {
            Act(action_key) => app.action_hint(action_key, context),
            Filter if app.log.is_some() => (Some("search"), true),
            NextMatch => (Some("next"), true),
            Command::Move(_) => (Some("follow"), true),
            _ => (None, true),
        };
        let styles =
            if possible { (app.theme.accent.bold(), Style::new()) } else { (app.theme.border, app.theme.border) };
        let spans = |key| {
            vec![span(format!(" {key}"), styles.0), span(format!(" {} ", label.unwrap_or(command.name())), styles.1)]
        };
        Line::from(app.keymap.key(command).map(spans).unwrap_or_default())
    };
    let always = Line::from([hint(Help).spans, hint(Quit).spans].concat());
    let mut line = Line::default();
    for hint in wanted.into_iter().map(hint) {
        if line.width() + hint.width() + always.width() > width {
            break;
        }
        line.extend(hint.spans);
    }
    line.extend(always.spans);
    line
}
