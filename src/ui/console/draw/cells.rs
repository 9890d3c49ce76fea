//! What each column of each view shows for a row.

use std::fmt::Display;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::indicators::{badge, glyph_and_style, lock_bar, sparkline, timeline};
use super::text::{format_time, plain, span};
use crate::agent;
use crate::model::{
    Agent, BoxRow, BoxState, ByteSize, Dollars, Event, EventKind, LOCAL, LockRow, ReminderRow, SessionRow,
    SessionState, SourceRow, Timestamp, TokenCount, WatcherRow, text,
};
use crate::ui::console::app::App;
use crate::ui::console::rows::{AnyRow, RowInContext};
use crate::ui::console::theme::Theme;

type Cell = Line<'static>;

/// In the order of the view's columns.
pub(super) fn for_row(app: &App, context: &RowInContext, wide: bool) -> Vec<Cell> {
    let cells = Cells { app, theme: &app.theme, context, wide };
    match &context.row {
        AnyRow::Session(row) => cells.session(row),
        AnyRow::Reminder(row) => cells.reminder(row),
        AnyRow::Lock(row) => cells.lock(row),
        AnyRow::Watcher(row) => cells.watcher(row),
        AnyRow::Event(row) => cells.event(row),
        AnyRow::Source(row) => cells.source(row),
        AnyRow::Box(row) => cells.fleet_box(row),
    }
}

/// For a stale source, a note that says how old its rows are.
pub(super) fn staleness(app: &App, source: &SourceRow) -> Option<String> {
    let age = source.read_at.map(|at| format!("as of {} ago", app.wall().since(at)));
    source.stale.then(|| age.unwrap_or_else(|| "out of date".to_owned()))
}

pub(super) fn event_style(event: &Event, theme: &Theme) -> Style {
    use EventKind::*;
    match event.kind {
        RunStuck | KillFailed | LockOverdue | RetriesStopped | SourceStuck | RepairFailed | RepairsStopped => theme.bad,
        ReminderSkipped | ReminderMissed | ReminderHeld | RunStopping | LockRevoked | RepairStarted => theme.warn,
        RunRecovered | SourceRecovered => theme.good,
        RunEnded => event.cause.as_deref().map_or(Style::new(), |outcome| glyph_and_style(outcome, theme).1),
        _ => Style::new(),
    }
}

/// The last two parts of a path, unless little comes before them.
fn short_path(path: &str) -> String {
    match path.rmatch_indices('/').nth(1) {
        Some((at @ 6.., _)) => format!("…{}", &path[at..]),
        _ => path.to_owned(),
    }
}

fn optional(value: Option<impl Display>) -> Cell {
    value.map(|value| plain(value.to_string()).into()).unwrap_or_default()
}

struct Cells<'a> {
    app: &'a App,
    theme: &'a Theme,
    context: &'a RowInContext,
    wide: bool,
}

impl Cells<'_> {
    fn source_name(&self) -> Cell {
        let is_worth_room = self.wide || self.app.rows.sources().nth(1).is_some();
        span(if is_worth_room { &self.context.source.name } else { "" }, self.theme.dim).into()
    }

    fn why(&self, text: Option<String>, style: Style) -> Cell {
        let parts: Vec<_> = staleness(self.app, &self.context.source).into_iter().chain(text).collect();
        span(parts.join(": "), style).into()
    }

    fn skips(&self, reminders: &[ReminderRow]) -> Cell {
        let total = reminders.iter().filter_map(|row| row.skipped_duplicates).reduce(u64::saturating_add);
        let (Some(total), Some(worst)) = (total, reminders.first()) else { return Cell::default() };
        let prefix = if reminders.iter().any(|row| row.skips_derived) { "~" } else { "" };
        let style = if worst.skip_streak > Some(0) { self.theme.warn } else { self.theme.dim };
        let spark = sparkline(&worst.recent, if self.wide { 8 } else { 4 });
        span(format!("{prefix}{total} {spark}").trim_end(), style).into()
    }

    fn session(&self, row: &SessionRow) -> Vec<Cell> {
        let theme = self.theme;
        let run = row.run.as_deref();
        let mut name = Line::from(plain(row.title.as_ref().unwrap_or(&row.name)));
        name.extend(row.unseen.then(|| span(" ◆", theme.accent)));
        let next = self.context.reminders.iter().filter(|row| !row.paused).filter_map(|row| row.next_at).min();
        let next = next.filter(|_| row.state == SessionState::Cold);
        let overdue = self.context.reminders.iter().any(|row| row.overdue && !row.paused);
        let why = [
            row.unseen.then(|| "unseen".to_owned()),
            row.why_in(self.app.zone, self.app.wall()),
            overdue.then(|| "reminder overdue".to_owned()),
            next.filter(|_| !overdue).map(|at| format!("next in {}", at.since(self.app.wall()))),
        ];
        let why: Vec<_> = why.into_iter().flatten().collect();
        let style = match row.state {
            SessionState::Stuck => theme.bad,
            _ if overdue || row.warning.is_some() || row.needs_person() => theme.warn,
            SessionState::Cold if row.last_warning().is_some() => theme.warn,
            SessionState::Live => Style::new(),
            _ => theme.dim,
        };
        let lock = self.context.locks.first().map(|lock| lock_bar(lock, if self.wide { 10 } else { 4 }, theme));
        let agent = row.agent();
        // A found session's source is its agent, which has a column of its own.
        let has_other_source =
            self.app.rows.sources().any(|source| source.name != LOCAL && agent::named(&source.name).is_none());
        let source = if has_other_source { self.source_name() } else { Cell::default() };
        vec![
            badge(row.state.as_str(), theme).into(),
            name,
            if agent.is_some_and(|agent| agent.kind == row.source) { Cell::default() } else { source },
            optional(agent.map(|agent| &agent.kind)),
            span(agent.and_then(|agent| agent.directory.as_deref()).map(short_path).unwrap_or_default(), theme.dim)
                .into(),
            optional(run.and_then(|run| run.age_ms)),
            optional(run.and_then(|run| run.quiet_ms)),
            lock.unwrap_or_default().into(),
            self.skips(&self.context.reminders),
            optional(agent.and_then(Agent::tokens).map(|tokens| TokenCount(tokens).rounded())),
            optional(agent.and_then(|agent| agent.cost_usd).map(|cost| Dollars::from_usd(cost).rounded())),
            optional(run.and_then(|run| run.memory_bytes).map(|bytes| ByteSize(bytes).rounded())),
            optional(run.and_then(|run| run.cpu_percent).map(text::percent)),
            self.why((!why.is_empty()).then(|| why.join("; ")), style),
        ]
    }

    fn reminder(&self, row: &ReminderRow) -> Vec<Cell> {
        let (glyph, style) = glyph_and_style(row.state(), self.theme);
        vec![
            badge(row.state(), self.theme).into(),
            optional(row.title.as_ref().or(Some(&row.name))),
            self.source_name(),
            optional(row.schedule.as_ref()),
            optional(row.next_at.filter(|_| !row.paused).map(|at| at.since(self.app.wall()))),
            optional(row.fired),
            self.skips(std::slice::from_ref(row)),
            timeline(&row.recent, if self.wide { 28 } else { 14 }, self.theme).into(),
            self.why(self.context.why(), if glyph == "▲" { style } else { self.theme.dim }),
        ]
    }

    fn lock(&self, row: &LockRow) -> Vec<Cell> {
        let holder = self.context.session.as_ref().and_then(|session| session.title.clone());
        let holder = holder.or(row.session.clone()).or_else(|| row.pid.map(|pid| format!("pid {pid}")));
        vec![
            badge(row.state.as_str(), self.theme).into(),
            plain(&row.name).into(),
            self.source_name(),
            optional(
                holder.map(|holder| row.box_name.iter().fold(holder, |holder, name| format!("{holder} on {name}"))),
            ),
            lock_bar(row, if self.wide { 20 } else { 4 }, self.theme).into(),
            optional(row.token),
            optional(row.waiters),
            self.why(self.context.why(), if row.needs_attention() { self.theme.bad } else { self.theme.dim }),
        ]
    }

    fn watcher(&self, row: &WatcherRow) -> Vec<Cell> {
        let backlog_style = if row.backlog > Some(0) { self.theme.warn } else { self.theme.dim };
        vec![
            badge(row.state.as_str(), self.theme).into(),
            plain(&row.session).into(),
            self.source_name(),
            optional(row.pid),
            row.backlog.map(|count| span(count.to_string(), backlog_style).into()).unwrap_or_default(),
            self.why(self.context.why(), Style::new()),
        ]
    }

    fn event(&self, row: &Event) -> Vec<Cell> {
        vec![
            span(format_time(row.at, self.app), self.theme.dim).into(),
            span(row.kind.as_str(), event_style(row, self.theme)).into(),
            optional(row.session.as_ref()),
            self.source_name(),
            span(&row.actor, self.theme.dim).into(),
            plain(&row.message).into(),
        ]
    }

    fn fleet_box(&self, row: &BoxRow) -> Vec<Cell> {
        let style = match (row.holds.is_empty(), row.state) {
            (true, _) => self.theme.dim,
            (false, BoxState::Silent) => self.theme.bad,
            (false, _) => Style::new(),
        };
        vec![
            badge(row.state.as_str(), self.theme).into(),
            plain(&row.name).into(),
            plain(ago(self.app, row.seen_at)).into(),
            optional(row.version.as_ref()),
            plain(if row.actions { "yes" } else { "no" }).into(),
            self.why(Some(row.describe_holds()), style),
        ]
    }

    fn source(&self, row: &SourceRow) -> Vec<Cell> {
        // An engine streams its changes, whereas other systems are polled.
        let is_streamed = row.ok && !row.stale && !self.context.is_foreign();
        let unverified = (row.verified == Some(false)).then(|| span("unverified", self.theme.warn));
        let version: Vec<Span> =
            row.version.iter().map(|version| plain(format!("{version} "))).chain(unverified).collect();
        vec![
            badge(row.state(), self.theme).into(),
            plain(&row.name).into(),
            plain(&row.kind).into(),
            version.into(),
            optional(row.running.map(|running| if running { "yes" } else { "no" })),
            optional(row.read_at.map(|at| if is_streamed { "current".to_owned() } else { ago(self.app, at) })),
            optional(row.location.as_ref()),
            span(row.problems(), glyph_and_style(row.state(), self.theme).1).into(),
        ]
    }
}

pub(super) fn ago(app: &App, time: Timestamp) -> String {
    format!("{} ago", app.wall().since(time))
}
