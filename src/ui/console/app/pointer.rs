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
    /// By its place among the rows shown.
    Row(usize),
}

impl App {
    pub(super) fn on_mouse(&mut self, mouse: MouseEvent) {
        let hit = self.click_areas.iter().find(|spot| spot.0.contains((mouse.column, mouse.row).into()));
        match (mouse.kind, hit.map(|spot| spot.1)) {
            _ if self.modal.is_some() => {}
            (MouseEventKind::ScrollUp, _) => (0..WHEEL_LINES).for_each(|_| self.move_cursor_by(Motion::Up)),
            (MouseEventKind::ScrollDown, _) => (0..WHEEL_LINES).for_each(|_| self.move_cursor_by(Motion::Down)),
            (MouseEventKind::Down(MouseButton::Left), Some(target)) => self.click(target),
            _ => {}
        }
    }

    fn click(&mut self, target: ClickTarget) {
        match target {
            ClickTarget::Tab(view) => self.show(view),
            ClickTarget::Column(column) => self.sort_by(column),
            ClickTarget::Row(place) if place == self.listing().cursor() => self.open_page(),
            ClickTarget::Row(place) => self.listing_mut().select(place),
        }
    }

    /// The column that it is sorted by already is reversed.
    pub(super) fn sort_by(&mut self, column: usize) {
        let listing = self.listing_mut();
        listing.set_order(column, listing.order() == (column, false));
    }
}
