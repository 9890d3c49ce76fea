//! Cancels a preview once its target has recovered, so that a `y` meant for a stuck run never ends a healthy one.

use super::{App, Modal, Proposal, StatusLevel};
use crate::ui::console::commands::Command;
use crate::ui::console::rows::{Key, Problem, Rows};

impl Proposal {
    fn recovery_message(&self, rows: &Rows) -> Option<String> {
        let recovery = self.problems.iter().find_map(|problem| rows.recovery(problem))?;
        Some(format!("{recovery}, so {} is withdrawn; nothing was changed", Command::Act(self.action_key).name()))
    }
}

impl App {
    /// Whether the next key or preview could carry out an action.
    pub fn has_open_preview(&self) -> bool {
        matches!(self.modal, Some(Modal::Confirm(_))) || !self.proposals.is_empty()
    }

    /// The keys of the stuck sessions in open previews, so that a rename can update them.
    pub(super) fn sessions_in_preview(&mut self) -> impl Iterator<Item = &mut Key> {
        let on_screen = if let Some(Modal::Confirm(proposal)) = &mut self.modal { Some(proposal) } else { None };
        let problems = on_screen.into_iter().chain(&mut self.proposals).flat_map(|proposal| &mut proposal.problems);
        problems.filter_map(|problem| match problem {
            Problem::StuckSession(key) | Problem::HungSession(key) => Some(key),
            Problem::BadLock(_) | Problem::BadWatcher(_) => None,
        })
    }

    pub(super) fn cancel_recovered_previews(&mut self) {
        let mut messages = Vec::new();
        self.proposals.retain(|proposal| proposal.recovery_message(&self.rows).map(|why| messages.push(why)).is_none());
        if !messages.is_empty() {
            self.show_status_lines(StatusLevel::Note, messages);
            self.unmark_healthy_rows();
        }
        if let Some(Modal::Confirm(proposal)) = &self.modal
            && let Some(why) = proposal.recovery_message(&self.rows)
        {
            self.modal = Some(Modal::TargetRecovered { action_key: proposal.action_key, why });
            self.unmark_healthy_rows();
        }
    }

    /// Otherwise, repeating the action would include the recovered row, which is easy to miss among many targets.
    fn unmark_healthy_rows(&mut self) {
        let mut marks = std::mem::take(&mut self.listing_mut().marks);
        marks.retain(|key| self.row_in_context(self.view, key).is_some_and(|context| context.has_problem()));
        self.listing_mut().marks = marks;
    }
}
