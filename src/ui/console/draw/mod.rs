//! Draws the app. Only the rows that are on screen are read.

mod cells;
mod facts;
mod footer;
mod grid;
mod header;
mod indicators;
mod output;
mod overlay;
mod page;
mod pane;
mod text;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::app::App;
use super::rows::RowInContext;

const MIN_SIZE: (u16, u16) = (40, 12);
/// From this width on, bars are longer and columns further apart.
const WIDE: u16 = 110;

pub(super) fn too_small(width: u16, height: u16) -> Option<String> {
    let (columns, rows) = MIN_SIZE;
    (width < columns || height < rows)
        .then(|| format!("the terminal is too small: it is {width}x{height}, and the console needs {columns}x{rows}"))
}

pub(super) fn draw(frame: &mut Frame, app: &mut App) {
    let area = frame.area();
    app.refresh();
    app.click_areas.clear();
    frame.buffer_mut().set_style(area, app.theme.text);
    let note = too_small(area.width, area.height);
    app.is_too_small = note.is_some();
    match note {
        Some(note) => text::draw_lines(frame, area, text::wrapped(&note, app.theme.warn, area.width.into())),
        None => screen(frame, area, app),
    }
    text::apply_terminal_options(frame.buffer_mut(), app.theme.coloured, app.options.ascii);
}

fn screen(frame: &mut Frame, area: Rect, app: &mut App) {
    let context = app.current_row();
    let top = header::lines(app, area.width.into());
    let status = footer::status(app, area.width.into());
    let [head, tabs, body, foot] = Layout::vertical([
        Constraint::Length(top.len() as u16),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(1),
    ])
    .areas(area);
    text::draw_lines(frame, head, top);
    header::tabs(frame, tabs, app);
    // A long message covers the end of the body, so that the rows stay where they are.
    let content = Rect { height: body.height.saturating_sub(1), ..body };
    if let Some(context) = context.as_ref().filter(|_| app.log.is_none()) {
        app.fetch_detail(context);
    }
    if app.log.is_some() {
        output::draw(frame, content, app);
    } else if app.page.is_some() {
        page::draw(frame, content, app, context.as_ref());
    } else {
        table_and_pane(frame, content, app, context.as_ref());
    }
    let height = (status.len() as u16).min(body.height);
    let status_area = Rect { y: body.bottom() - height, height, ..body };
    text::clear_area(frame, status_area, &app.theme);
    text::draw_lines(frame, status_area, status);
    overlay::draw(frame, Rect { height: status_area.y.min(content.bottom()) - content.y, ..content }, app);
    footer::draw(frame, foot, app, context.as_ref());
}

fn table_and_pane(frame: &mut Frame, area: Rect, app: &mut App, context: Option<&RowInContext>) {
    let outages = header::outages(app, area.width.into());
    let [above, area] = Layout::vertical([Constraint::Length(outages.len() as u16), Constraint::Fill(1)]).areas(area);
    text::draw_lines(frame, above, outages);
    let height = context.map_or(0, |_| pane::height(area.height, app.listing().total()));
    let [table, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
    grid::draw(frame, table, app);
    if let Some(context) = context {
        pane::draw(frame, below, app, context);
    }
}
