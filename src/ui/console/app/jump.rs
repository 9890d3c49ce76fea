//! Goes to an agent's tmux pane, or else copies the command that opens its conversation.

use super::{App, StatusLevel};
use crate::model::{Detail, Presence, Result};
use crate::ui::console::calls::ProviderCall;

impl App {
    pub(super) fn begin_jump(&mut self) {
        let row = self.current_row().filter(|row| row.session.as_ref().is_some_and(|it| it.agent().is_some()));
        match row.and_then(|row| row.session_key()) {
            _ if self.options.as_of.is_some() => {
                self.show_status(StatusLevel::Note, "a saved snapshot has no terminals")
            }
            Some(session) => self.outbox.calls.push(ProviderCall::Locate(session)),
            None => self.show_status(StatusLevel::Note, "this row has no agent"),
        }
    }

    /// `source` has a slash if it is on another box, whose panes can't be reached from here.
    pub(super) fn on_located(&mut self, source: &str, detail: Result<Box<Detail>>) {
        let detail = match detail {
            Ok(detail) => *detail,
            Err(cause) => return self.show_status(StatusLevel::Failed, cause),
        };
        // Whoever is at the pane can type into it, which a read-only console must not allow.
        match (detail.pane.filter(|_| !source.contains('/') && !self.options.read_only), detail.resume_command) {
            (Some(pane), _) => self.outbox.jump = Some(pane),
            (None, Some(command)) => {
                self.copy(Some(command));
                let presence = self.current_row().and_then(|row| row.session?.presence);
                if let Some(message) =
                    self.message.as_mut().filter(|_| presence.is_some_and(|it| it != Presence::Closed))
                {
                    message.lines.push("it may be open elsewhere; close it there before you run this".to_owned());
                }
            }
            (None, None) => {
                self.show_status(StatusLevel::Note, "it has no terminal, and no conversation to resume now")
            }
        }
    }

    pub fn on_jumped(&mut self, result: Result<String>) {
        match result {
            Ok(message) => self.show_status(StatusLevel::Done, message),
            Err(cause) => self.show_status(StatusLevel::Failed, cause),
        }
    }
}
