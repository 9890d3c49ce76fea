//! The mouse: it selects, opens, sorts and scrolls, and never confirms.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Rect;

use super::App;
use crate::ui::console::commands::Motion;
use crate::ui::console::rows::View;

const WHEEL_LINES: usize = 3;

pub(in crate::ui::console) struct ClickArea(pub Rect, pub ClickTarget);

#[derive(Clone, Copy)]
pub(in crate::ui::console) enum ClickTarget {
    Tab(View),
    Column(usize),
    /// The row's position among those shown.
    Row(usize),
}

impl App {
    pub(super) fn on_mouse(&mut self, mouse: MouseEvent) {
        let hit = self.click_areas.iter().find(|area| area.0.contains((mouse.column, mouse.row).into()));
        match (mouse.kind, hit.map(|area| area.1)) {
            _ if self.modal.is_some() => {}
            (MouseEventKind::ScrollUp, _) => (0..WHEEL_LINES).for_each(|_| self.move_cursor_by(Motion::Up)),
            (MouseEventKind::ScrollDown, _) => (0..WHEEL_LINES).for_each(|_| self.move_cursor_by(Motion::Down)),
            (MouseEventKind::Down(MouseButton::Left), Some(target)) => self.click(target),
            _ => {}
        }
    }

    fn click(&mut self, target: ClickTarget) {
        match target {
            ClickTarget::Tab(view) => self.show_view(view),
            ClickTarget::Column(column) => self.sort_by(column),
            ClickTarget::Row(position) if position == self.listing().cursor() => self.open_page(),
            ClickTarget::Row(position) => self.listing_mut().select(position),
        }
    }

    /// Reverses the order if the table is already sorted by `column`.
    pub(super) fn sort_by(&mut self, column: usize) {
        let listing = self.listing_mut();
        listing.set_sort_order(column, listing.sort_order() == (column, false));
    }
}
