//! Takes a preview back once its target has recovered, so that a `y` meant for a stuck run never ends a healthy one.

use super::{App, Modal, Proposal, StatusLevel};
use crate::ui::console::commands::Command;
use crate::ui::console::rows::{Key, Rows, Trouble};

impl Proposal {
    fn why_withdrawn(&self, rows: &Rows) -> Option<String> {
        let recovery = self.grounds.iter().find_map(|trouble| rows.recovery(trouble))?;
        Some(format!("{recovery}, so {} is withdrawn; nothing was changed", Command::Act(self.action_key).name()))
    }
}

impl App {
    /// Whether the next key or preview could carry out an action.
    pub fn has_open_preview(&self) -> bool {
        matches!(self.modal, Some(Modal::Confirm(_))) || !self.proposals.is_empty()
    }

    /// The keys by which open previews know their stuck sessions.
    pub(super) fn sessions_in_preview(&mut self) -> impl Iterator<Item = &mut Key> {
        let on_screen = if let Some(Modal::Confirm(proposal)) = &mut self.modal { Some(proposal) } else { None };
        let grounds = on_screen.into_iter().chain(&mut self.proposals).flat_map(|proposal| &mut proposal.grounds);
        grounds.filter_map(|trouble| match trouble {
            Trouble::StuckSession(key) | Trouble::HungSession(key) => Some(key),
            Trouble::BadLock(_) | Trouble::BadWatcher(_) => None,
        })
    }

    pub(super) fn withdraw_from_the_recovered(&mut self) {
        let mut withdrawn = Vec::new();
        self.proposals.retain(|proposal| proposal.why_withdrawn(&self.rows).map(|why| withdrawn.push(why)).is_none());
        if !withdrawn.is_empty() {
            self.show_status_lines(StatusLevel::Note, withdrawn);
            self.unmark_the_healthy();
        }
        if let Some(Modal::Confirm(proposal)) = &self.modal
            && let Some(why) = proposal.why_withdrawn(&self.rows)
        {
            self.modal = Some(Modal::Withdrawn { action_key: proposal.action_key, why });
            self.unmark_the_healthy();
        }
    }

    /// Otherwise the same key, pressed again, would hide the recovered row in a long list of targets.
    fn unmark_the_healthy(&mut self) {
        let mut marks = std::mem::take(&mut self.listing_mut().marks);
        marks.retain(|key| self.subject_of(self.view, key).is_some_and(|subject| subject.is_troubled()));
        self.listing_mut().marks = marks;
    }
}
