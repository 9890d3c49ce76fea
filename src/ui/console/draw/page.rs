//! The page of one row: its facts, its session's settings, reminders, locks, past runs, output and events.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::cells::event_style;
use super::facts::{self, Facts, join_present};
use super::indicators::{badge, bar, glyph_and_style};
use super::text::{draw_lines, format_time, hanging_indent, padded, plain, rule, span};
use crate::export::{ProcessLine, process_lines};
use crate::model::{Agent, Detail, Leftovers, Limits, PastRun, ProcessRow};
use crate::ui::console::app::App;
use crate::ui::console::rows::{AnyRow, RowInContext};

const MAX_EVENTS: usize = 12;
const MAX_OUTPUT_LINES: usize = 8;
const MAX_PROCESSES: usize = 40;

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut App, context: Option<&RowInContext>) {
    let Some(context) = context else {
        return draw_lines(frame, area, [Line::default(), span("   This row is gone.", app.theme.dim).into()]);
    };
    let height = usize::from(area.height.saturating_sub(1));
    let mut lines = lines(app, context, area.width.into(), facts::output(app, context, area.width.into()));
    app.page_height = height;
    if let Some(open) = &mut app.page {
        // The title does not scroll.
        open.scroll = open.scroll.min(lines.len().saturating_sub(height + 1));
        lines.drain(1..1 + open.scroll);
    }
    draw_lines(frame, area, lines);
}

/// The whole page, its title first.
pub(super) fn lines(app: &App, context: &RowInContext, width: usize, output: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let lines = [vec![facts::title(app, context, width)], facts::lines(app, context, width)].concat();
    let mut page = Facts { app, width, lines };
    page.session_sections(context, output);
    page.lines
}

impl Facts<'_> {
    fn heading(&mut self, title: Vec<Span<'static>>) {
        self.lines.push(rule(title, &self.app.theme, self.width));
    }

    fn section(&mut self, title: &str, lines: Vec<Line<'static>>) {
        if !lines.is_empty() {
            self.heading(vec![span(title, self.app.theme.accent)]);
            self.lines.extend(lines);
        }
    }

    fn row_heading(&mut self, noun: &str, name: &str, state: &str) {
        let theme = &self.app.theme;
        self.heading(vec![span(format!("{noun} "), theme.accent), plain(format!("{name}  ")), badge(state, theme)]);
    }

    fn session_sections(&mut self, context: &RowInContext, mut output: Vec<Line<'static>>) {
        let app = self.app;
        let (Some(session), Some(key)) = (&context.session, context.session_key()) else { return };
        if !matches!(context.row, AnyRow::Session(_)) {
            self.row_heading("Session", &session.name, session.state.as_str());
            self.session(session);
        }
        match app.detail(context) {
            Some(Ok(detail)) => self.limits(detail),
            Some(Err(cause)) => self.styled_field("detail", Some(&cause.message), app.theme.dim),
            None => {}
        }
        let detail = app.detail(context).and_then(|detail| detail.as_ref().ok());
        let mut sections = [
            ("Output", output.split_off(output.len().saturating_sub(MAX_OUTPUT_LINES))),
            ("Processes", detail.map(|detail| process_tree(app, &detail.processes, self.width)).unwrap_or_default()),
        ];
        // For a stuck run, what its processes wait for matters most, so it comes first.
        if session.reason.is_some() {
            sections.reverse();
        }
        for (title, lines) in sections {
            self.section(title, lines);
        }
        for row in context.reminders.iter().filter(|&row| !matches!(&context.row, AnyRow::Reminder(own) if own == row))
        {
            self.row_heading("Reminder", row.title.as_ref().unwrap_or(&row.name), row.state());
            self.reminder(row);
        }
        for row in context.locks.iter().filter(|&row| !matches!(&context.row, AnyRow::Lock(own) if own == row)) {
            self.row_heading("Lock", &row.name, row.state.as_str());
            self.lock(row);
        }
        for row in context.watchers.iter().filter(|&row| !matches!(&context.row, AnyRow::Watcher(own) if own == row)) {
            self.heading(vec![span("Inbox", app.theme.accent)]);
            self.watcher(row);
        }
        self.section("Past runs", detail.map(|detail| past_runs(app, &detail.runs)).unwrap_or_default());
        if let Some(run) = detail.and_then(|detail| detail.run_with_saved_tree()) {
            self.section(
                &format!("Processes of {} when it was ended", run.id),
                process_tree(app, &run.processes, self.width),
            );
        }
        let events = app.rows.events_of(&key).into_iter().take(MAX_EVENTS).map(|event| {
            let time = span(format!("  {}  ", format_time(event.at, app)), app.theme.dim);
            Line::from(vec![time, span(&event.message, event_style(event, &app.theme))])
        });
        self.section("Events", events.collect());
        // Last, since an agent's prompt can fill a screen.
        if let Some(Detail { command: Some(words), cwd, .. }) = detail.map(Box::as_ref) {
            let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "));
            let lines =
                command.lines().flat_map(|line| hanging_indent(plain("  "), line.trim(), Style::new(), self.width - 1));
            self.section("Command", lines.collect());
            self.field("in", cwd.as_ref());
        }
    }

    fn limits(&mut self, detail: &Detail) {
        self.field("limits", detail.limits.as_ref().and_then(describe_limits));
        self.styled_field("", detail.limits.as_ref().map(Limits::ending), self.app.theme.dim);
        self.field("history", detail.history());
    }
}

pub(super) fn process_tree(app: &App, processes: &[ProcessRow], width: usize) -> Vec<Line<'static>> {
    if processes.is_empty() {
        return Vec::new();
    }
    let theme = &app.theme;
    let draw = |ProcessLine { branches, command, wait, figures }| {
        let branches = span(format!("  {branches}"), theme.border);
        if figures.is_empty() {
            return hanging_indent(branches, &wait, theme.accent, width - 1);
        }
        vec![Line::from(vec![branches, plain(command), span(wait, theme.accent), span(figures, theme.dim)])]
    };
    process_lines(processes, width.saturating_sub(3), MAX_PROCESSES).into_iter().flat_map(draw).collect()
}

pub(super) fn describe_limits(limits: &Limits) -> Option<String> {
    join_present([
        Some(format!("stall {}", limits.stall)),
        Some(format!("auto-kill {}", limits.auto_kill)),
        Some(format!("timeout {}", limits.timeout)),
        Some(format!("max-hold {}", limits.max_hold)),
        limits.max_stuck.map(|limit| format!("max-stuck {limit}")),
        limits.max_tokens.map(|limit| format!("max-tokens {limit}")),
        limits.max_cost.map(|limit| format!("max-cost {limit}")),
        limits.max_memory.map(|limit| format!("max-memory {limit}")),
        limits.takeover.map(|after| format!("takeover {after}")),
        (limits.retries > 0).then(|| format!("retries {}", limits.retries)),
        limits.tty.then(|| "tty on".to_owned()),
        limits.resume.then(|| "resume on".to_owned()),
        (limits.leftovers == Leftovers::Keep).then(|| "leftovers keep".to_owned()),
    ])
}

fn past_runs(app: &App, runs: &[PastRun]) -> Vec<Line<'static>> {
    let theme = &app.theme;
    let longest = runs.iter().filter_map(|run| run.duration_ms).max().unwrap_or_default();
    let started = |run: &PastRun| run.started_at.map(|at| format_time(at, app)).unwrap_or_default();
    let id_width = runs.iter().map(|run| run.id.len()).max().unwrap_or(0);
    let time_width = runs.iter().map(|run| started(run).len()).max().unwrap_or(0);
    let line = |run: &PastRun| {
        let (glyph, style) = glyph_and_style(run.outcome.as_str(), theme);
        let mut line = Line::from(vec![
            plain(format!("  {}  ", padded(&run.id, id_width))),
            span(format!("{glyph} {:11}", run.outcome), style),
            span(format!("{:time_width$}  ", started(run)), theme.dim),
        ]);
        line.extend(bar(run.duration_ms.unwrap_or_default(), longest, 10, style, theme));
        line.push_span(plain(run.duration_ms.map_or_else(|| " ".repeat(9), |duration| format!(" {duration:8}"))));
        let notes = [
            run.exit_code.filter(|&code| code != 0).map(|code| format!("exit {code}")),
            run.why.clone(),
            run.warning.as_ref().map(|warning| format!("warning: {warning}")),
            run.agent.as_ref().map(Agent::summary),
        ];
        line.extend(join_present(notes).map(|notes| span(notes, Style::new())));
        line
    };
    runs.iter().map(line).collect()
}
