//! The header: user and host, the counts, what needs attention, and the tabs.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::indicators::glyph_and_style;
use super::text::{draw_lines, left_and_right, plain, span, truncated};
use crate::model::{Counts, LOCAL, SourceRow, text};
use crate::ui::console::EngineMode;
use crate::ui::console::app::{App, ClickArea, ClickTarget};
use crate::ui::console::commands::Command;

/// From this width on, the header is one line. Its height never depends on its content, or the rows would jump.
const ONE_LINE_WIDTH: usize = 150;
/// The total spend is left out if it would leave less than this for what needs attention.
const MIN_ALERTS_WIDTH: usize = 24;
const MAX_OUTAGE_LINES: usize = 3;

pub(super) fn lines(app: &App, width: usize) -> Vec<Line<'static>> {
    let theme = &app.theme;
    let options = &app.options;
    let counts = counts(app);
    let mut mode = mode(app);
    let mut first = Line::from(span(" unstuck ", theme.brand));
    let room = width.saturating_sub(first.width() + Line::from(counts.clone()).width() + 2);
    let who = if options.as_of.is_some() { options.host.clone() } else { format!("{}@{}", options.user, options.host) };
    first.push_span(plain(format!(" {}", text::fit(&text::sanitize(&who), room))));
    first.extend(counts);
    let mut lines = Vec::new();
    if width < ONE_LINE_WIDTH {
        lines.push(std::mem::take(&mut first));
    } else {
        first.push_span(plain("  "));
    }
    let mut room = width.saturating_sub(first.width() + Line::from(mode.clone()).width() + 1);
    let spend = app.rows.totals.spend.summary().map(|spend| span(format!("{spend}  "), theme.dim));
    if let Some(spend) = spend.filter(|spend| room >= spend.width() + MIN_ALERTS_WIDTH) {
        room -= spend.width();
        mode.insert(0, spend);
    }
    first.extend(as_many_as_fit(alerts(app), room, theme.warn).spans);
    lines.push(left_and_right(first, mode, width));
    lines
}

fn as_many_as_fit(alerts: Vec<Span<'static>>, room: usize, style: Style) -> Line<'static> {
    let first = |count: usize| {
        let more = (count < alerts.len()).then(|| span(format!(" +{}", alerts.len() - count), style));
        alerts.iter().take(count).cloned().chain(more).collect::<Line>()
    };
    (1..=alerts.len()).rev().map(first).find(|line| line.width() <= room).unwrap_or_else(|| first(1))
}

fn counts(app: &App) -> Vec<Span<'static>> {
    let Counts { live, stuck, cold, archived } = app.rows.totals.sessions;
    let count = |(count, word): (usize, &str)| {
        let (glyph, style) = glyph_and_style(word, &app.theme);
        span(format!("  {glyph} {count} {word}"), if count == 0 { app.theme.dim } else { style })
    };
    let all = [(live, "live"), (stuck, "stuck"), (cold, "cold"), (archived, "archived")];
    all.into_iter().filter(|_| app.rows.loaded).map(count).collect()
}

fn alerts(app: &App) -> Vec<Span<'static>> {
    let theme = &app.theme;
    let totals = &app.rows.totals;
    let mut alerts: Vec<(String, Style)> = Vec::new();
    let mut add = |count: usize, text: String, style| alerts.extend((count > 0).then_some((text, style)));
    for source in app.rows.sources().filter(|source| source.outage.is_some() && !source.stale) {
        add(1, format!("{} {}", source.name, source.state()), theme.bad);
    }
    let silent = app.rows.silent_boxes().count();
    add(silent, format!("{silent} {} silent", if silent == 1 { "box" } else { "boxes" }), theme.bad);
    for (state, count) in totals.bad_locks {
        add(count, format!("{} {state}", text::count(count, "lock")), theme.bad);
    }
    let skips = if totals.skipping > 0 { theme.warn } else { theme.dim };
    add(totals.skipped.min(1) as usize, format!("{} skipped", totals.skipped), skips);
    // An unreadable source makes every count unreliable, so it comes before the less important alerts.
    for source in app
        .rows
        .sources()
        .filter(|source| ((!source.ok && source.outage.is_none()) || source.stale) && !source.is_stale_box())
    {
        add(1, format!("{} {}", source.name, source.state()), theme.bad);
    }
    add(totals.waiting, format!("{} waiting", totals.waiting), theme.warn);
    add(totals.overdue_reminders, format!("{} overdue", text::count(totals.overdue_reminders, "reminder")), theme.warn);
    for source in app.rows.sources().filter(|source| source.state() == "warning") {
        add(1, format!("{}: {}", source.name, text::count(source.warnings.len(), "warning")), theme.warn);
    }
    add(totals.bad_watchers, text::count(totals.bad_watchers, "watcher problem"), theme.warn);
    add(totals.unseen, format!("{} unseen", totals.unseen), theme.accent);
    alerts.into_iter().map(|(text, style)| span(format!(" {text} "), style)).collect()
}

fn mode(app: &App) -> Vec<Span<'static>> {
    let is_down = app.rows.sources().any(|source| source.name == LOCAL && source.running == Some(false));
    let label = match &app.options.engine_mode {
        _ if is_down && app.options.as_of.is_none() => span("no engine ", app.theme.bad),
        EngineMode::Embedded => span("engine embedded ", app.theme.dim),
        EngineMode::Attached => span("engine attached ", app.theme.dim),
        EngineMode::Other(label) => span(format!("{label} "), app.theme.dim),
    };
    app.options.read_only.then(|| span("read-only  ", app.theme.accent)).into_iter().chain([label]).collect()
}

/// A line for each gateway that has failed and each silent box that holds something, to stand above every table.
pub(super) fn outages(app: &App, width: usize) -> Vec<Line<'static>> {
    let line = |source: &SourceRow| {
        let outage = source.outage.as_ref().filter(|_| !source.stale)?;
        let sentence = format!(" ▲ the gateway of {} {}", source.name, outage.describe());
        Some(truncated(span(sentence, app.theme.bad.bold()).into(), width))
    };
    let blocking = app.rows.silent_boxes().filter(|row| !row.holds.is_empty()).map(|row| {
        let sentence = format!(" ▲ box {} {}", row.name, row.describe_silence(app.wall()));
        truncated(span(sentence, app.theme.bad.bold()).into(), width)
    });
    app.rows.sources().filter_map(line).chain(blocking).take(MAX_OUTAGE_LINES).collect()
}

pub(super) fn tabs(frame: &mut Frame, area: Rect, app: &mut App) {
    let theme = &app.theme;
    let totals = &app.rows.totals;
    let problem_counts = [
        totals.sessions.stuck,
        totals.skipping + totals.overdue_reminders,
        totals.bad_locks.iter().map(|(_, count)| count).sum(),
        totals.bad_watchers,
        0,
        app.rows.sources().filter(|source| source.state() != "ok").count(),
        app.rows.silent_boxes().count(),
    ];
    let mut line = Line::default();
    for (view, problem_count) in app.rows.views().zip(problem_counts) {
        let start = line.width() as u16;
        let is_open = view == app.view;
        let key = app.keymap.key(Command::Show(view)).unwrap_or_default();
        let title = if is_open || area.width >= 76 { view.title() } else { "" };
        line.push_span(span(format!(" {key} "), if is_open { theme.accent } else { theme.dim }));
        line.push_span(span(title, if is_open { theme.accent.bold().underlined() } else { Style::new() }));
        line.push_span(span(if problem_count > 0 { "!" } else { " " }, theme.bad));
        line.push_span(plain(if area.width >= super::WIDE { " " } else { "" }));
        let width = line.width() as u16 - start;
        app.click_areas.push(ClickArea(Rect { x: area.x + start, width, ..area }, ClickTarget::Tab(view)));
    }
    draw_lines(frame, area, [line]);
}
