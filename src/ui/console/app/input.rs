//! Turns keys into commands, and carries out those that change only the console.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::{App, Modal, PromptKind, RowPage, StatusLevel};
use crate::model::{Millis, text};
use crate::ui::console::calls::ProviderCall;
use crate::ui::console::commands::{Command, Motion};
use crate::ui::console::keymap::Chord;
use crate::ui::console::rows::{Filter, View};
use crate::ui::console::{EngineMode, Quit};

/// How long keys typed at startup are buffered while no row is stuck, since sources load one by one.
const TYPE_AHEAD_TIMEOUT: Millis = Millis::secs(2);
const MAX_MARKS: usize = 1000;

impl App {
    pub fn on_event(&mut self, event: Event) {
        self.refresh();
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.on_key(key),
            Event::Paste(pasted) => self.paste(&pasted),
            Event::Mouse(mouse) => self.on_mouse(mouse),
            _ => {}
        }
        self.under_cursor = self.row_under_cursor();
    }

    fn on_key(&mut self, key: KeyEvent) {
        let command = self.keymap.command(key.into(), false);
        if Chord::from(key) == Chord::INTERRUPT {
            return self.request_quit(Quit::KeepEngine);
        }
        // A terminal sends the same bytes for Alt plus a key as for Esc quickly followed by that key.
        if command.is_none() && key.modifiers.contains(KeyModifiers::ALT) {
            self.on_key(KeyCode::Esc.into());
            return self.on_key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
        }
        let is_quit = matches!(command, Some(Command::Quit | Command::QuitAndStop));
        if self.is_too_small || self.quitting.is_some() {
            return command.into_iter().filter(|_| is_quit).for_each(|quit| self.run_command(quit));
        }
        if !self.type_ahead(key, command, is_quit) {
            self.dispatch(key, command);
        }
    }

    fn dispatch(&mut self, key: KeyEvent, command: Option<Command>) {
        self.message.take_if(|message| message.level != StatusLevel::Busy);
        match (self.modal.take(), command) {
            (Some(Modal::Confirm(proposal)), _) => self.on_confirm_key(proposal, self.keymap.command(key.into(), true)),
            (Some(Modal::TargetRecovered { why, .. }), _) => self.show_status(StatusLevel::Note, why),
            (Some(Modal::Prompt(prompt)), _) => self.on_prompt_key(prompt, key),
            (Some(Modal::Help { scroll }), Some(Command::Move(motion))) => {
                self.modal = Some(Modal::Help { scroll: motion.apply(scroll, self.page_height, usize::MAX) });
            }
            (Some(Modal::Help { .. }), Some(show @ Command::Show(_))) => self.run_command(show),
            (None, Some(command)) => self.run_command(command),
            (Some(Modal::Help { .. }), _) | (None, None) => {}
        }
    }

    /// Buffers an action key, and all keys after it, until the rows have loaded. Returns whether `key` was buffered.
    fn type_ahead(&mut self, key: KeyEvent, command: Option<Command>, is_quit: bool) -> bool {
        let needs_row = matches!(command, Some(Command::Act(_))) && self.modal.is_none();
        if is_quit || command == Some(Command::Back) {
            self.typed_ahead.clear();
        } else if !self.typed_ahead.is_empty()
            || (needs_row && self.listing().total() == 0 && !self.is_ready_for_actions())
        {
            self.typed_ahead.push(key);
        }
        !self.typed_ahead.is_empty()
    }

    fn is_ready_for_actions(&self) -> bool {
        self.rows.loaded
            && (self.rows.totals.sessions.stuck > 0 || self.now.awake.since(self.opened_at) >= TYPE_AHEAD_TIMEOUT)
    }

    pub(super) fn replay_typed_ahead(&mut self) {
        if self.typed_ahead.is_empty() {
            return;
        }
        self.refresh();
        if self.is_ready_for_actions() {
            // The operator has seen none of these rows.
            self.cursor_row_changed_at = Some(self.now.awake);
            std::mem::take(&mut self.typed_ahead).into_iter().for_each(|key| self.on_event(Event::Key(key)));
        }
    }

    pub(super) fn run_command(&mut self, command: Command) {
        match command {
            Command::Act(action_key) => self.begin_action(action_key),
            Command::Move(motion) => self.move_cursor_by(motion),
            Command::Show(view) => self.show_view(view),
            Command::NextView => self.show_view(self.rows.view_after(self.view)),
            Command::PreviousView => self.show_view(self.rows.view_before(self.view)),
            Command::Export(format) => {
                self.in_flight += 1;
                self.outbox.calls.push(ProviderCall::Export(format));
                self.show_status(StatusLevel::Busy, "exporting…");
            }
            Command::Open if self.page.is_some() => self.open_log(),
            Command::Open => self.open_page(),
            Command::Log => self.open_log(),
            Command::Jump => self.begin_jump(),
            Command::Back => self.back(),
            Command::Filter if self.log.is_some() => self.open_prompt(PromptKind::Search),
            Command::Filter => {
                self.page = None;
                self.open_prompt(PromptKind::Filter);
            }
            Command::Sort | Command::Reverse | Command::Mark | Command::MarkAll => self.sort_or_mark(command),
            Command::CopyId => {
                self.copy(self.current_row().map(|row| row.run_id().unwrap_or_else(|| row.name().to_owned())))
            }
            Command::CopyReason => self.copy(self.current_row().and_then(|row| {
                let parts: Vec<_> = row.why().into_iter().chain(row.chain()).collect();
                (!parts.is_empty()).then(|| format!("{}: {}", row.name(), parts.join("; ")))
            })),
            Command::NextMatch | Command::PreviousMatch | Command::Wrap | Command::Left | Command::Right => {
                self.log.iter_mut().for_each(|log| log.run_command(command));
            }
            Command::Theme => match self.theme.next() {
                Ok(theme) => {
                    self.show_status(StatusLevel::Done, format!("theme {}", theme.name));
                    self.theme = theme;
                }
                Err(cause) => self.show_status(StatusLevel::Failed, cause),
            },
            Command::Palette => self.open_prompt(PromptKind::Palette { selected: 0 }),
            Command::Help => self.modal = Some(Modal::Help { scroll: 0 }),
            Command::Quit => self.request_quit(Quit::KeepEngine),
            Command::QuitAndStop if self.options.engine_mode == EngineMode::Embedded => {
                self.request_quit(Quit::StopEngine)
            }
            Command::QuitAndStop => {
                self.show_status(StatusLevel::Note, "this console has no engine of its own; `unstuck stop` stops one")
            }
            Command::Choose(_) => {}
        }
    }

    pub(super) fn show_view(&mut self, view: View) {
        self.view = view;
        self.page = None;
        self.log = None;
    }

    pub(super) fn move_cursor_by(&mut self, motion: Motion) {
        let height = self.page_height;
        match (&mut self.log, &mut self.page) {
            (Some(log), _) => log.move_cursor_by(motion),
            // Drawing clamps the scroll position to the page's length.
            (None, Some(page)) => page.scroll = motion.apply(page.scroll, height, usize::MAX),
            (None, None) => {
                let listing = self.listing_mut();
                listing.select(motion.apply(listing.cursor(), height, usize::MAX));
            }
        }
    }

    pub(super) fn open_page(&mut self) {
        let Some(key) = self.listing().selected().cloned().filter(|_| self.log.is_none()) else { return };
        let listing = self.listing_mut();
        listing.select(listing.cursor());
        self.page = Some(RowPage { key, scroll: 0 });
        self.mark_seen();
    }

    fn back(&mut self) {
        if !self.proposals.is_empty() {
            self.proposals.clear();
            return self.show_status(StatusLevel::Note, "cancelled");
        }
        if self.log.take().is_some() || self.page.take().is_some() {
            return;
        }
        let listing = self.listing_mut();
        if std::mem::take(&mut listing.marks).is_empty() {
            listing.set_filter(Filter::default());
        }
    }

    fn sort_or_mark(&mut self, command: Command) {
        if !self.shows_table() {
            return;
        }
        let columns = self.view.columns().len();
        let listing = self.listing_mut();
        let (column, reversed) = listing.sort_order();
        match (command, listing.selected().cloned()) {
            (Command::Sort, _) => listing.set_sort_order((column + 1) % columns, false),
            (Command::Reverse, _) => listing.set_sort_order(column, !reversed),
            (Command::Mark, Some(key)) => {
                if !listing.marks.remove(&key) {
                    listing.marks.insert(key);
                }
                listing.select(listing.cursor() + 1);
            }
            (Command::MarkAll, _) if listing.shown().len() > MAX_MARKS => {
                self.show_status(
                    StatusLevel::Note,
                    format!("at most {MAX_MARKS} rows can be marked at once; narrow the filter"),
                );
            }
            (Command::MarkAll, _) => {
                let shown = listing.shown().cloned().collect();
                listing.marks = if listing.marks == shown { Default::default() } else { shown };
            }
            _ => {}
        }
    }

    pub(super) fn copy(&mut self, wanted: Option<String>) {
        let Some(wanted) = wanted else { return self.show_status(StatusLevel::Note, "this row has nothing to copy") };
        let wanted = text::sanitize(&wanted).into_owned();
        self.show_status(StatusLevel::Done, format!("copied {wanted}"));
        self.outbox.clipboard = Some(wanted);
    }
}
