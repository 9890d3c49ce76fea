//! The pane below the table, which describes the selected row.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::text::{draw_lines, rule, span};
use super::{facts, page};
use crate::ui::console::app::App;
use crate::ui::console::rows::{AnyRow, RowInContext};

/// From this width on, the output is drawn beside the facts.
const SIDE_BY_SIDE_WIDTH: u16 = 140;
/// The table's height is rounded up to a multiple of this, so that the pane does not move for every added row.
const TABLE_HEIGHT_STEP: usize = 6;

/// The pane's height: 2/5 of the body but at most 14 lines, or up to 3/5 if the table does not need the room.
pub(super) fn height(body: u16, rows: usize) -> u16 {
    let unused = usize::from(body).saturating_sub((rows + 2).next_multiple_of(TABLE_HEIGHT_STEP)) as u16;
    let min_height = (body * 2 / 5).min(14);
    unused.clamp(min_height, (body * 3 / 5).max(min_height))
}

pub(super) fn draw(frame: &mut Frame, area: Rect, app: &App, context: &RowInContext) {
    let room = usize::from(area.height).saturating_sub(1);
    let [left, right] = Layout::horizontal([Constraint::Fill(4), Constraint::Fill(3)]).areas(area);
    let is_wide = area.width >= SIDE_BY_SIDE_WIDTH;
    let output = facts::output(app, context, if is_wide { right.width } else { area.width }.into());
    if is_wide && !output.is_empty() {
        draw_lines(frame, left, page::lines(app, context, left.width.into(), Vec::new()));
        let title = rule(vec![span("Output", app.theme.accent)], &app.theme, right.width.into());
        let older = output.len().saturating_sub(room);
        return draw_lines(frame, right, [title].into_iter().chain(output.into_iter().skip(older)));
    }
    if output.is_empty() {
        return draw_lines(frame, area, page::lines(app, context, area.width.into(), output));
    }
    let mut lines = facts::lines(app, context, area.width.into());
    // The last line of output is often the cause, so the facts leave room for it.
    let room_for_facts = room.saturating_sub(output.len().min(room / 3));
    let tree = stuck_tree(app, context, area.width.into());
    if lines.len() + tree.len() <= room_for_facts {
        lines.extend(tree);
    }
    lines.truncate(room_for_facts);
    let older = output.len().saturating_sub(room - lines.len());
    let title = facts::title(app, context, area.width.into());
    draw_lines(frame, area, [title].into_iter().chain(lines).chain(output.into_iter().skip(older)));
}

/// The process tree of the row's run, if that is stuck.
fn stuck_tree(app: &App, context: &RowInContext, width: usize) -> Vec<Line<'static>> {
    match (&context.row, app.detail(context)) {
        (AnyRow::Session(row), Some(Ok(detail))) if row.reason.is_some() => {
            page::process_tree(app, &detail.processes, width)
        }
        _ => Vec::new(),
    }
}
