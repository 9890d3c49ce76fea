//! The line that text is typed into: a filter, a search, the palette, a duration or a limit.

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::intent::ValuePrompt;
use super::{App, Modal, PaletteChoice, StatusLevel, offers};
use crate::model::text;
use crate::ui::console::commands::ActionKey;
use crate::ui::console::rows::{Filter, RowInContext};

const MAX_PASTED: usize = 1024;

pub(in crate::ui::console) struct Prompt {
    pub purpose: PromptKind,
    pub input: Input,
}

pub(in crate::ui::console) enum PromptKind {
    Filter,
    Search,
    Palette {
        selected: usize,
    },
    /// The rows are those that were meant when the key was pressed.
    Value {
        action_key: ActionKey,
        input: &'static ValuePrompt,
        subjects: Vec<RowInContext>,
    },
}

impl App {
    pub(super) fn prompt(&mut self, purpose: PromptKind) {
        let prompt = Prompt { purpose, input: Input::default() };
        self.modal = Some(Modal::Prompt(prompt));
    }

    pub(super) fn paste(&mut self, pasted: &str) {
        if let Some(Modal::Prompt(mut prompt)) = self.modal.take_if(|modal| matches!(modal, Modal::Prompt(_))) {
            for c in text::sanitize(pasted.trim()).chars().take(MAX_PASTED) {
                prompt.input.handle(InputRequest::InsertChar(c));
            }
            self.typed(prompt);
        }
    }

    pub(super) fn edit(&mut self, mut prompt: Prompt, key: KeyEvent) {
        match (key.code, &mut prompt.purpose) {
            (KeyCode::Enter, _) => return self.submit(prompt),
            (KeyCode::Esc, purpose) => return self.narrow(purpose, ""),
            (KeyCode::Down | KeyCode::Tab, PromptKind::Palette { selected }) => {
                *selected = (*selected + 1).min(offers(prompt.input.value(), self.view).len().saturating_sub(1));
            }
            (KeyCode::Up | KeyCode::BackTab, PromptKind::Palette { selected }) => {
                *selected = selected.saturating_sub(1)
            }
            // Moving ends the typing, and keeps the filter.
            (KeyCode::Down | KeyCode::Up, PromptKind::Filter) => {
                return self.keymap.command(key.into(), false).into_iter().for_each(|command| self.run(command));
            }
            _ if prompt.input.handle_event(&Event::Key(key)).is_some_and(|change| change.value) => {
                return self.typed(prompt);
            }
            _ => {}
        }
        self.modal = Some(Modal::Prompt(prompt));
    }

    fn typed(&mut self, mut prompt: Prompt) {
        self.narrow(&mut prompt.purpose, prompt.input.value());
        self.modal = Some(Modal::Prompt(prompt));
    }

    fn narrow(&mut self, purpose: &mut PromptKind, typed: &str) {
        match purpose {
            PromptKind::Filter => self.listing_mut().set_filter(Filter::new(typed)),
            PromptKind::Search => self.log.iter_mut().for_each(|log| log.search(typed)),
            PromptKind::Palette { selected } => *selected = 0,
            PromptKind::Value { .. } => {}
        }
    }

    fn submit(&mut self, mut prompt: Prompt) {
        let typed = prompt.input.value();
        match &mut prompt.purpose {
            purpose @ (PromptKind::Filter | PromptKind::Search) if typed.is_empty() => self.narrow(purpose, ""),
            PromptKind::Filter | PromptKind::Search => {}
            PromptKind::Palette { selected } => match offers(typed, self.view).get(*selected).map(|offer| offer.pick) {
                Some(PaletteChoice::Command(command)) => self.run(command),
                Some(PaletteChoice::SortBy(column)) => self.sort_by(column),
                None => self.show_status(StatusLevel::Note, format!("no action matches {typed:?}")),
            },
            PromptKind::Value { action_key, input, subjects } => match (input.parse)(typed) {
                Ok(value) => self.propose(*action_key, subjects, &value),
                Err(cause) => {
                    self.show_status(StatusLevel::Failed, cause);
                    self.modal = Some(Modal::Prompt(prompt));
                }
            },
        }
    }
}
