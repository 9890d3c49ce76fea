//! The line that text is typed into: a filter, a search, the palette, a duration or a limit.

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::key_action::ValuePrompt;
use super::{App, Modal, PaletteChoice, StatusLevel, palette_entries};
use crate::model::text;
use crate::ui::console::commands::ActionKey;
use crate::ui::console::rows::{Filter, RowInContext};

const MAX_PASTED: usize = 1024;

pub(in crate::ui::console) struct Prompt {
    pub kind: PromptKind,
    pub input: Input,
}

pub(in crate::ui::console) enum PromptKind {
    Filter,
    Search,
    Palette {
        selected: usize,
    },
    /// `targets` are the rows that were selected or marked when the key was pressed.
    Value {
        action_key: ActionKey,
        input: &'static ValuePrompt,
        targets: Vec<RowInContext>,
    },
}

impl App {
    pub(super) fn open_prompt(&mut self, kind: PromptKind) {
        let prompt = Prompt { kind, input: Input::default() };
        self.modal = Some(Modal::Prompt(prompt));
    }

    pub(super) fn paste(&mut self, pasted: &str) {
        if let Some(Modal::Prompt(mut prompt)) = self.modal.take_if(|modal| matches!(modal, Modal::Prompt(_))) {
            for c in text::sanitize(pasted.trim()).chars().take(MAX_PASTED) {
                prompt.input.handle(InputRequest::InsertChar(c));
            }
            self.on_input_changed(prompt);
        }
    }

    pub(super) fn on_prompt_key(&mut self, mut prompt: Prompt, key: KeyEvent) {
        match (key.code, &mut prompt.kind) {
            (KeyCode::Enter, _) => return self.submit(prompt),
            (KeyCode::Esc, kind) => return self.apply_input(kind, ""),
            (KeyCode::Down | KeyCode::Tab, PromptKind::Palette { selected }) => {
                *selected =
                    (*selected + 1).min(palette_entries(prompt.input.value(), self.view).len().saturating_sub(1));
            }
            (KeyCode::Up | KeyCode::BackTab, PromptKind::Palette { selected }) => {
                *selected = selected.saturating_sub(1)
            }
            // Moving the cursor closes the prompt, and keeps the filter.
            (KeyCode::Down | KeyCode::Up, PromptKind::Filter) => {
                return self
                    .keymap
                    .command(key.into(), false)
                    .into_iter()
                    .for_each(|command| self.run_command(command));
            }
            _ if prompt.input.handle_event(&Event::Key(key)).is_some_and(|change| change.value) => {
                return self.on_input_changed(prompt);
            }
            _ => {}
        }
        self.modal = Some(Modal::Prompt(prompt));
    }

    fn on_input_changed(&mut self, mut prompt: Prompt) {
        self.apply_input(&mut prompt.kind, prompt.input.value());
        self.modal = Some(Modal::Prompt(prompt));
    }

    fn apply_input(&mut self, kind: &mut PromptKind, typed: &str) {
        match kind {
            PromptKind::Filter => self.listing_mut().set_filter(Filter::new(typed)),
            PromptKind::Search => self.log.iter_mut().for_each(|log| log.search(typed)),
            PromptKind::Palette { selected } => *selected = 0,
            PromptKind::Value { .. } => {}
        }
    }

    fn submit(&mut self, mut prompt: Prompt) {
        let typed = prompt.input.value();
        match &mut prompt.kind {
            kind @ (PromptKind::Filter | PromptKind::Search) if typed.is_empty() => self.apply_input(kind, ""),
            PromptKind::Filter | PromptKind::Search => {}
            PromptKind::Palette { selected } => {
                match palette_entries(typed, self.view).get(*selected).map(|entry| entry.choice) {
                    Some(PaletteChoice::Command(command)) => self.run_command(command),
                    Some(PaletteChoice::SortBy(column)) => self.sort_by(column),
                    None => self.show_status(StatusLevel::Note, format!("no action matches {typed:?}")),
                }
            }
            PromptKind::Value { action_key, input, targets } => match (input.parse)(typed) {
                Ok(value) => self.propose(*action_key, targets, &value),
                Err(cause) => {
                    self.show_status(StatusLevel::Failed, cause);
                    self.modal = Some(Modal::Prompt(prompt));
                }
            },
        }
    }
}
