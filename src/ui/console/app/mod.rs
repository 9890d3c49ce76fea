//! The console's state. It does no I/O and reads no clock: the caller calls `set_time` before each input.

mod actions;
mod fetch;
mod input;
mod jump;
mod key_action;
pub(super) mod limits;
mod mouse;
mod palette;
mod prompt;
mod recovery;

use crossterm::event::KeyEvent;

pub(super) use actions::Proposal;
pub(super) use mouse::{ClickArea, ClickTarget};
pub(super) use palette::{PaletteChoice, PaletteEntry, palette_entries};
pub(super) use prompt::{Prompt, PromptKind};

use super::calls::{CallResult, ProposalId, ProviderCall, SourceAction};
use super::commands::ActionKey;
use super::keymap::Keymap;
use super::log::LogView;
use super::rows::{Key, Listing, RowInContext, Rows, View};
use super::theme::Theme;
use super::{EngineMode, Options, Quit};
use crate::model::{Awake, Change, Millis, Now, Pane, Result, SCHEMA, Timestamp, Update, Zone, text};

/// How long quitting waits for actions and exports that are under way.
const QUIT_TIMEOUT: Millis = Millis::secs(3);
const MESSAGE_DURATION: Millis = Millis::secs(20);

pub(super) struct App {
    pub options: Options,
    pub theme: Theme,
    pub keymap: Keymap,
    pub zone: Zone,
    pub now: Now,
    pub rows: Rows,
    pub view: View,
    /// The page of the opened row. It covers the table.
    pub page: Option<RowPage>,
    /// Covers the table and the page.
    pub log: Option<LogView>,
    /// Covers everything else, and receives the keys.
    pub modal: Option<Modal>,
    pub message: Option<StatusMessage>,
    pub fetched_detail: Option<fetch::FetchedDetail>,
    pub outbox: Outbox,
    /// Set by the latest draw: how far a page key moves, and what each part of the screen does on a click.
    pub page_height: usize,
    pub click_areas: Vec<ClickArea>,
    /// The latest frame showed only that the terminal is too small.
    pub is_too_small: bool,
    /// Proposals that wait for their previews with no dialog open.
    proposals: Vec<Proposal>,
    latest_proposal: ProposalId,
    /// Actions and exports whose result is not in yet.
    in_flight: usize,
    undo: Vec<SourceAction>,
    /// Keys typed before there were rows to act on.
    typed_ahead: Vec<KeyEvent>,
    opened_at: Awake,
    under_cursor: Option<UnderCursor>,
    /// When a different row or healthy run last moved under the cursor through an update, not through input.
    cursor_row_changed_at: Option<Awake>,
    quitting: Option<(Quit, Awake)>,
}

struct UnderCursor {
    key: Key,
    healthy_run: Option<String>,
}

pub(super) struct RowPage {
    pub key: Key,
    pub scroll: usize,
}

pub(super) enum Modal {
    Confirm(Proposal),
    /// Replaces a preview whose target has recovered. It swallows the next key, which was meant for the preview.
    TargetRecovered {
        action_key: ActionKey,
        why: String,
    },
    Prompt(Prompt),
    Help {
        scroll: usize,
    },
}

pub(super) struct StatusMessage {
    pub level: StatusLevel,
    pub lines: Vec<String>,
    at: Awake,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StatusLevel {
    Busy,
    Done,
    Note,
    Failed,
}

/// Side effects for the event loop to carry out.
#[derive(Default)]
pub(super) struct Outbox {
    pub calls: Vec<ProviderCall>,
    pub bell: bool,
    pub clipboard: Option<String>,
    pub jump: Option<Pane>,
}

impl App {
    pub fn new(mut options: Options, theme: Theme, zone: Zone, now: Now) -> Result<Self> {
        options.read_only |= options.as_of.is_some();
        let lines = std::mem::take(&mut options.notices);
        Ok(Self {
            keymap: Keymap::new(&options.keys)?,
            message: (!lines.is_empty()).then_some(StatusMessage { level: StatusLevel::Note, lines, at: now.awake }),
            options,
            theme,
            zone,
            now,
            rows: Rows::default(),
            view: View::default(),
            page: None,
            log: None,
            modal: None,
            fetched_detail: None,
            outbox: Outbox::default(),
            page_height: 1,
            click_areas: Vec::new(),
            is_too_small: false,
            proposals: Vec::new(),
            latest_proposal: ProposalId::default(),
            in_flight: 0,
            undo: Vec::new(),
            typed_ahead: Vec::new(),
            opened_at: now.awake,
            under_cursor: None,
            cursor_row_changed_at: None,
            quitting: None,
        })
    }

    pub fn set_time(&mut self, now: Now) -> &mut Self {
        self.now = now;
        self
    }

    /// The time used to compute ages: now, or the time of a saved snapshot.
    fn row_time(&self) -> Now {
        self.options.as_of.map_or(self.now, |wall| Now { awake: Awake::default(), wall })
    }

    pub fn wall(&self) -> Timestamp {
        self.row_time().wall
    }

    pub fn on_update(&mut self, update: Update) {
        match &update {
            Update::Snapshot(snapshot) if snapshot.schema > SCHEMA => {
                self.show_status(
                    StatusLevel::Note,
                    "this snapshot is from a later version of unstuck; parts of it may be missing",
                );
            }
            Update::Snapshot(_) => {}
            Update::Changes(changes) => changes.iter().for_each(|change| self.follow_rename(change)),
        }
        self.outbox.bell |= self.rows.apply(update, self.row_time()) && self.options.bell;
        self.cancel_recovered_previews();
        self.replay_typed_ahead();
    }

    fn follow_rename(&mut self, change: &Change) {
        let Change::Renamed { source, from, to } = change else { return };
        let follow = |key: &mut Key| {
            if key.source == *source && key.name == *from {
                key.name.clone_from(to);
            }
        };
        let page = self.page.as_mut().filter(|_| self.view == View::Sessions).map(|page| &mut page.key);
        page.into_iter().chain(self.log.as_mut().map(|log| &mut log.session)).for_each(follow);
        self.sessions_in_preview().for_each(follow);
    }

    /// Called when the embedded engine stops. Any later engine is in another process.
    pub fn on_engine_stopped(&mut self, ended: Result<()>) {
        self.options.engine_mode = EngineMode::Attached;
        if let Err(cause) = ended {
            self.show_status(StatusLevel::Failed, cause);
        }
    }

    pub fn on_tick(&mut self) {
        let expired = |message: &mut StatusMessage| {
            message.level == StatusLevel::Done && self.now.awake.since(message.at) > MESSAGE_DURATION
        };
        self.message.take_if(expired);
        self.replay_typed_ahead();
    }

    /// Returns whether the screen may have changed.
    pub fn on_reply(&mut self, reply: CallResult) -> bool {
        match reply {
            CallResult::Previews(proposal, previews) => self.on_previews(proposal, previews),
            CallResult::Acted(results) => self.on_acted(results),
            CallResult::Detail(session, detail) => return self.on_detail(&session, detail),
            CallResult::Located(session, detail) => self.on_located(&session.source, detail),
            CallResult::Log { session, from, chunk } => return self.on_log(&session, from, chunk),
            CallResult::Exported(result) => {
                self.in_flight = self.in_flight.saturating_sub(1);
                match result {
                    Ok(path) => self.show_status(StatusLevel::Done, format!("wrote {}", path.display())),
                    Err(cause) => self.show_status(StatusLevel::Failed, cause),
                }
            }
        }
        true
    }

    /// Sorts changed rows into place, and notes if the row under the cursor changed. Call it before reading rows.
    pub fn refresh(&mut self) {
        self.rows.refresh();
        let before = self.under_cursor.take();
        let now = self.row_under_cursor();
        let is_same = |now: &UnderCursor, before: UnderCursor| {
            now.key == before.key && (now.healthy_run.is_none() || now.healthy_run == before.healthy_run)
        };
        if now.as_ref().is_some_and(|now| !before.is_some_and(|before| is_same(now, before))) {
            self.cursor_row_changed_at = Some(self.now.awake);
        }
        self.under_cursor = now;
    }

    fn row_under_cursor(&self) -> Option<UnderCursor> {
        let healthy = self.current_row().filter(|context| !context.has_problem());
        let healthy_run = healthy.and_then(|context| Some(context.run()?.id.clone()));
        Some(UnderCursor { key: self.listing().selected()?.clone(), healthy_run })
    }

    pub fn quit(&self) -> Option<Quit> {
        let (quit, deadline) = self.quitting?;
        (!self.is_busy() || self.now.awake >= deadline).then_some(quit)
    }

    fn is_busy(&self) -> bool {
        self.in_flight > 0 || !self.proposals.is_empty()
    }

    /// Quits once calls in flight have finished or timed out. A second request quits at once.
    fn request_quit(&mut self, quit: Quit) {
        let wait = if self.quitting.is_some() { Millis(0) } else { QUIT_TIMEOUT };
        self.quitting = Some((quit, self.now.awake + wait));
        self.show_status(StatusLevel::Busy, "quitting once the result is in");
    }

    pub fn listing(&self) -> &Listing {
        self.rows.listing(self.view)
    }

    fn listing_mut(&mut self) -> &mut Listing {
        self.rows.listing_mut(self.view)
    }

    pub fn row_in_context(&self, view: View, key: &Key) -> Option<RowInContext> {
        self.rows.row_in_context(view, key, self.row_time())
    }

    /// The row that is open, or else selected.
    pub fn current_row(&self) -> Option<RowInContext> {
        match (&self.log, &self.page) {
            (Some(log), _) => self.row_in_context(View::Sessions, &log.session),
            (None, Some(page)) => self.row_in_context(self.view, &page.key),
            (None, None) => self.row_in_context(self.view, self.listing().selected()?),
        }
    }

    pub fn shows_table(&self) -> bool {
        self.page.is_none() && self.log.is_none()
    }

    /// For the terminal's title bar.
    pub fn title(&self) -> String {
        let counts = [(self.rows.totals.sessions.stuck, "stuck"), (self.rows.totals.waiting, "waiting")];
        let alerts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word} - "));
        format!("{}unstuck {}", alerts.collect::<String>(), text::sanitize(&self.options.host))
    }

    fn show_status(&mut self, level: StatusLevel, line: impl ToString) {
        self.show_status_lines(level, vec![line.to_string()]);
    }

    fn show_status_lines(&mut self, level: StatusLevel, lines: Vec<String>) {
        self.message = Some(StatusMessage { level, lines, at: self.now.awake });
    }
}
