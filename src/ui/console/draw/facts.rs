//! The labelled lines that describe one row. The detail pane and the row's page both start with them.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::cells::{ago, staleness};
use super::indicators::{badge, glyph_and_style, lock_bar, timeline};
use super::output::styled_line;
use super::text::{format_time, hanging_indent, plain, rule, span};
use crate::model::{
    Agent, BoxRow, BoxState, Event, LockRow, ReminderRow, SessionRow, SessionState, SourceRow, WatcherRow,
    describe_hold, text,
};
use crate::ui::console::app::App;
use crate::ui::console::log::{Styled, wrap_ranges};
use crate::ui::console::rows::{AnyRow, RowInContext};

const LABEL_WIDTH: usize = 9;
const MAX_ROWS_PER_LINE: usize = 2;

/// Labelled lines, wrapped to a width.
pub(super) struct Facts<'a> {
    pub app: &'a App,
    pub width: usize,
    pub lines: Vec<Line<'static>>,
}

pub(super) fn title(app: &App, context: &RowInContext, width: usize) -> Line<'static> {
    let mut title = vec![span(context.label(), Style::new().bold())];
    if !matches!(context.row, AnyRow::Source(_)) {
        title.push(span(format!(" · {}", context.source.name), app.theme.dim));
    }
    title.extend(staleness(app, &context.source).map(|age| span(format!(" · {age}"), app.theme.warn)));
    rule(title, &app.theme, width)
}

pub(super) fn lines(app: &App, context: &RowInContext, width: usize) -> Vec<Line<'static>> {
    let mut facts = Facts { app, width, lines: Vec::new() };
    if let Some(chain) = context.chain().filter(|_| !matches!(context.row, AnyRow::Event(_))) {
        let is_bad = context.has_problem() || context.reminders.iter().any(ReminderRow::needs_attention);
        facts.lines =
            hanging_indent(plain("  "), &chain, if is_bad { app.theme.warn } else { Style::new() }, width - 1);
    }
    match &context.row {
        AnyRow::Session(row) => facts.session(row),
        AnyRow::Reminder(row) => facts.reminder(row),
        AnyRow::Lock(row) => facts.lock(row),
        AnyRow::Watcher(row) => facts.watcher(row),
        AnyRow::Event(row) => facts.event(row),
        AnyRow::Source(row) => facts.source(row),
        AnyRow::Box(row) => facts.fleet_box(row),
    }
    facts.lines
}

/// The session's last lines of output, oldest first.
pub(super) fn output(app: &App, context: &RowInContext, width: usize) -> Vec<Line<'static>> {
    let fetched = app.detail(context).and_then(|detail| detail.as_ref().ok()).map(|detail| detail.output.as_slice());
    let from_row = context.run().map(|run| run.last_line.as_slice());
    let lines = fetched.filter(|lines| !lines.is_empty()).or(from_row).unwrap_or_default();
    let mut colours = String::new();
    let rows = |raw: &String| {
        let styled = Styled::parse(raw, &mut colours);
        let parts = wrap_ranges(&styled.text, width.saturating_sub(5).max(1));
        let row = |part| [vec![span("  │ ", app.theme.border)], styled_line(&styled, part, &[], Style::new())].concat();
        // The last row gets the rest of the line, so that it is truncated with an ellipsis.
        let rest = parts.get(MAX_ROWS_PER_LINE - 1).map(|part| part.start..styled.text.len());
        parts.into_iter().take(MAX_ROWS_PER_LINE - 1).chain(rest).map(row).map(Line::from).collect::<Vec<_>>()
    };
    lines.iter().filter(|_| !matches!(context.row, AnyRow::Event(_))).flat_map(rows).collect()
}

/// Joins the parts that are present and not empty. `None` if there are none.
pub(super) fn join_present(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(" · "))
}

impl Facts<'_> {
    fn label(&self, label: &str) -> Span<'static> {
        span(format!("  {label:LABEL_WIDTH$}"), self.app.theme.dim)
    }

    pub fn styled_field(&mut self, label: &str, text: Option<impl AsRef<str>>, style: Style) {
        if let Some(text) = text {
            self.lines.extend(hanging_indent(self.label(label), text.as_ref(), style, self.width - 1));
        }
    }

    pub fn field(&mut self, label: &str, text: Option<impl AsRef<str>>) {
        self.styled_field(label, text, Style::new());
    }

    fn spans_field(&mut self, label: &str, spans: Vec<Span<'static>>) {
        self.lines.push(Line::from([vec![self.label(label)], spans].concat()));
    }

    pub fn session(&mut self, row: &SessionRow) {
        let theme = &self.app.theme;
        let style = if row.state == SessionState::Stuck { theme.bad } else { Style::new() };
        let why = row
            .why_in(self.app.zone, self.app.wall())
            .filter(|why| (row.run.is_some() || row.presence.is_some()) && Some(why) != row.warning.as_ref());
        self.styled_field(row.state.as_str(), why, style);
        self.styled_field("warning", row.warning.as_ref(), theme.warn);
        if let Some(run) = &row.run {
            let parts = [
                Some(run.id.clone()),
                run.pid.map(|pid| format!("pid {pid}")),
                run.age_ms.map(|age| format!("started {age} ago")),
                run.quiet_ms.map(|quiet| format!("quiet {quiet}")),
                run.usage(),
                run.ends_in_ms.filter(|_| row.reason.is_none()).map(|left| format!("ends in {left}")),
                run.registered.then(|| "registered".to_owned()),
            ];
            self.field("run", join_present(parts));
            if let Some(agent) = &run.agent {
                self.field("agent", Some(agent.summary()));
                let style = if agent.is_error == Some(true) { theme.bad } else { Style::new() };
                self.styled_field("result", agent.result.as_ref(), style);
            }
        } else if row.presence.is_some() {
            self.field("agent", row.last_agent.as_deref().map(Agent::summary));
        } else if let Some(last) = &row.last_run {
            let parts = [Some(last.id.clone()), Some(last.summary()), last.ended_at.map(|at| ago(self.app, at))];
            self.field("last run", join_present(parts));
            self.styled_field("warning", last.warning.as_ref(), theme.warn);
        } else {
            self.styled_field(row.state.as_str(), Some("no run"), theme.dim);
        }
        self.styled_field(
            "unseen",
            row.unseen.then_some("a reminder woke it, and nobody has opened it since"),
            theme.accent,
        );
        self.field("name", Some(&row.name).filter(|_| row.title.is_some() && row.presence.is_none()));
        self.field("agent id", row.agent().and_then(|agent| agent.conversation.as_ref()));
    }

    pub fn reminder(&mut self, row: &ReminderRow) {
        let app = self.app;
        let theme = &self.app.theme;
        let next = row.next_at.filter(|_| !row.paused);
        let schedule = [
            row.schedule.clone(),
            row.paused.then(|| "paused".to_owned()),
            next.map(|at| format!("next {}, in {}", format_time(at, app), at.since(app.wall()))),
            row.session.as_ref().filter(|&session| *session != row.name).map(|session| format!("in {session}")),
        ];
        self.field("schedule", join_present(schedule));
        if !row.recent.is_empty() {
            self.spans_field("timeline", timeline(&row.recent, self.width.saturating_sub(LABEL_WIDTH + 3), theme));
        }
        let derived = if row.skips_derived { " (derived from the schedule)" } else { "" };
        let count = |result, count: Option<u64>, words: &str| {
            count.map(|count| format!("{} {count} {words}", glyph_and_style(result, theme).0))
        };
        let counts = [
            row.fired.map(|count| format!("{count} fired")),
            count("skipped", row.skipped_duplicates, &format!("skipped{derived}")),
            count("missed", row.missed, "missed"),
            count("failed", row.failure_streak.filter(|&streak| streak > 0), "failed in a row"),
        ];
        self.field("slots", join_present(counts));
        self.styled_field("overdue", row.late_ms.filter(|_| row.overdue).map(|late| format!("by {late}")), theme.warn);
        self.styled_field("warning", row.warning.as_ref(), theme.warn);
        self.styled_field("error", row.last_error.as_ref(), theme.bad);
        let place = row.box_name.as_ref().map(|name| format!(" on box {name}")).unwrap_or_default();
        let held = row.guard_age_ms.map(|age| format!(" for {age}")).unwrap_or_default();
        self.field("guard", row.blocked_by.as_ref().map(|run| format!("held by run {run}{place}{held}")));
    }

    pub fn lock(&mut self, row: &LockRow) {
        let theme = &self.app.theme;
        self.spans_field("held", lock_bar(row, 20, theme));
        let holder = [
            row.session.clone(),
            row.box_name.as_ref().map(|name| format!("box {name}")),
            row.run.as_ref().map(|run| format!("run {run}")),
            row.pid.map(|pid| format!("pid {pid}")),
            row.token.map(|token| format!("token {token}")),
            row.waiters.map(|count| text::count(count, "waiter")),
        ];
        self.field("holder", join_present(holder));
        self.styled_field("note", row.note.as_ref(), theme.warn);
    }

    pub fn watcher(&mut self, row: &WatcherRow) {
        let parts = [row.pid.map(|pid| format!("pid {pid}")), row.backlog.map(|count| format!("backlog {count}"))];
        let rest = plain(format!("  {}", join_present(parts).unwrap_or_default()));
        self.spans_field("watcher", vec![badge(row.state.as_str(), &self.app.theme), rest]);
        self.styled_field("note", row.note.as_ref(), self.app.theme.warn);
    }

    fn event(&mut self, row: &Event) {
        self.field("what", Some(&row.message));
        self.field("event", join_present([Some(row.kind.to_string()), Some(row.at.to_string())]));
        let named = |noun: &str, name: &Option<String>| name.as_ref().map(|name| format!("{noun} {name}"));
        let about = [named("run", &row.run), named("reminder", &row.reminder), named("lock", &row.lock)];
        self.field("about", join_present(about));
        let measured = [
            Some(row.actor.clone()),
            row.cause.clone(),
            row.value_ms.map(|value| format!("measured {value}")),
            row.limit_ms.map(|limit| format!("limit {limit}")),
        ];
        self.field("by", join_present(measured));
    }

    fn fleet_box(&mut self, row: &BoxRow) {
        let is_silent = row.state == BoxState::Silent;
        let style = if is_silent { self.app.theme.bad } else { Style::new() };
        self.styled_field(row.state.as_str(), Some(format!("last seen {}", ago(self.app, row.seen_at))), style);
        for hold in &row.holds {
            self.styled_field("holds", Some(describe_hold(hold)), style);
        }
        let advice = || format!("it may only be cut off; if it is dead, run `unstuck fleet forget {}`", row.name);
        self.field("note", is_silent.then(advice));
    }

    fn source(&mut self, row: &SourceRow) {
        let theme = &self.app.theme;
        self.styled_field("gateway", row.outage.as_ref().map(|outage| outage.describe()), theme.bad);
        self.styled_field("error", row.error.as_ref(), theme.bad);
        for warning in &row.warnings {
            self.styled_field("warning", Some(warning), theme.warn);
        }
        let found = [
            Some(row.kind.clone()),
            row.version.clone(),
            (row.verified == Some(false)).then(|| "format not verified".to_owned()),
            row.running.map(|running| if running { "running" } else { "not running" }.to_owned()),
            row.read_at.map(|at| format!("read {}", format_time(at, self.app))),
        ];
        self.field("found", join_present(found));
        self.field("where", row.location.as_ref());
        let mut by_reason = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (verb, why) in &row.cannot {
            by_reason.entry(why).or_default().push(verb.replace('_', " "));
        }
        for (why, verbs) in by_reason {
            self.field("can't", Some(format!("{}: {why}", verbs.join(", "))));
        }
    }
}
