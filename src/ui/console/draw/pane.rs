//! The pane below the table, which tells of the selected row.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::text::{put, rule, span};
use super::{facts, page};
use crate::ui::console::app::App;
use crate::ui::console::rows::{Focus, RowInContext};

/// From this width on, the output stands beside the facts.
const SIDE_BY_SIDE: u16 = 140;
/// The table takes room in steps of this, so that the pane does not move with every row that comes or goes.
const STEP: usize = 6;

/// Two fifths of the body, and up to three where the table has no use for them.
pub(super) fn height(body: u16, rows: usize) -> u16 {
    let unused = usize::from(body).saturating_sub((rows + 2).next_multiple_of(STEP)) as u16;
    let least = (body * 2 / 5).min(14);
    unused.clamp(least, (body * 3 / 5).max(least))
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App, subject: &RowInContext) {
    let room = usize::from(area.height).saturating_sub(1);
    let [left, right] = Layout::horizontal([Constraint::Fill(4), Constraint::Fill(3)]).areas(area);
    let is_wide = area.width >= SIDE_BY_SIDE;
    let output = facts::output(app, subject, if is_wide { right.width } else { area.width }.into());
    if is_wide && !output.is_empty() {
        put(frame, left, page::lines(app, subject, left.width.into(), Vec::new()));
        let title = rule(vec![span("Output", app.theme.accent)], &app.theme, right.width.into());
        let older = output.len().saturating_sub(room);
        return put(frame, right, [title].into_iter().chain(output.into_iter().skip(older)));
    }
    if output.is_empty() {
        return put(frame, area, page::lines(app, subject, area.width.into(), output));
    }
    let mut said = facts::of(app, subject, area.width.into());
    // The last line of output is often the cause, so the facts leave room for it.
    let room_for_facts = room.saturating_sub(output.len().min(room / 3));
    let tree = stuck_tree(app, subject, area.width.into());
    if said.len() + tree.len() <= room_for_facts {
        said.extend(tree);
    }
    said.truncate(room_for_facts);
    let older = output.len().saturating_sub(room - said.len());
    let title = facts::title(app, subject, area.width.into());
    put(frame, area, [title].into_iter().chain(said).chain(output.into_iter().skip(older)));
}

/// The process tree of the row's run, if that is stuck.
fn stuck_tree(app: &App, subject: &RowInContext, width: usize) -> Vec<Line<'static>> {
    match (&subject.focus, app.detail(subject)) {
        (Focus::Session(row), Some(Ok(detail))) if row.reason.is_some() => {
            page::process_tree(app, &detail.processes, width)
        }
        _ => Vec::new(),
    }
}
