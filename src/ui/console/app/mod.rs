//! The console's state. It does no I/O and reads no clock: the caller gives the time with `at`, then the input.

mod acting;
mod fetching;
mod input;
mod intent;
pub(super) mod limits;
mod palette;
mod pointer;
mod prompt;
mod withdrawing;

use crossterm::event::KeyEvent;

pub(super) use acting::Proposal;
pub(super) use palette::{PaletteChoice, PaletteEntry, offers};
pub(super) use pointer::{ClickArea, ClickTarget};
pub(super) use prompt::{Prompt, PromptKind};

use super::calls::{CallResult, ProposalId, ProviderCall, SourceAction};
use super::commands::ActionKey;
use super::keymap::Keymap;
use super::log::LogView;
use super::rows::{Key, Listing, RowInContext, Rows, View};
use super::theme::Theme;
use super::{Backing, Options, Quit};
use crate::model::{Awake, Change, Millis, Now, Result, SCHEMA, Timestamp, Update, Zone, text};

/// How long quitting waits for actions and exports that are under way.
const LAST_WAIT: Millis = Millis::secs(3);
const MESSAGE_DURATION: Millis = Millis::secs(20);

pub(super) struct App {
    pub options: Options,
    pub theme: Theme,
    pub keymap: Keymap,
    pub zone: Zone,
    pub now: Now,
    pub rows: Rows,
    pub view: View,
    /// The opened row, over the table.
    pub page: Option<RowPage>,
    /// Over both.
    pub log: Option<LogView>,
    /// Over everything; it takes the keys.
    pub modal: Option<Modal>,
    pub message: Option<StatusMessage>,
    pub fetched: Option<fetching::Fetched>,
    pub outbox: Outbox,
    /// From the latest frame: how far a page key moves, and what a click hits.
    pub page_height: usize,
    pub click_areas: Vec<ClickArea>,
    /// The latest frame showed only that the terminal is too small.
    pub is_hidden: bool,
    /// Previews that are awaited off screen.
    proposals: Vec<Proposal>,
    latest_proposal: ProposalId,
    /// Actions and exports whose result is not in yet.
    under_way: usize,
    undo: Vec<SourceAction>,
    /// Keys typed before there were rows to act on.
    typed_ahead: Vec<KeyEvent>,
    opened_at: Awake,
    under_cursor: Option<UnderCursor>,
    /// When another row or healthy run last came under the cursor without the operator's doing.
    shifted_at: Option<Awake>,
    leaving: Option<(Quit, Awake)>,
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
    /// In place of a preview that no longer holds. It takes the key that was meant for that one.
    Withdrawn {
        action_key: ActionKey,
        why: String,
    },
    Prompt(Prompt),
    Help {
        scroll: usize,
    },
}

pub(super) struct StatusMessage {
    pub tone: StatusLevel,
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

/// What the app wants done.
#[derive(Default)]
pub(super) struct Outbox {
    pub calls: Vec<ProviderCall>,
    pub bell: bool,
    pub clipboard: Option<String>,
}

impl App {
    pub fn new(mut options: Options, theme: Theme, zone: Zone, now: Now) -> Result<Self> {
        options.read_only |= options.as_of.is_some();
        let lines = std::mem::take(&mut options.notices);
        Ok(Self {
            keymap: Keymap::new(&options.keys)?,
            message: (!lines.is_empty()).then_some(StatusMessage { tone: StatusLevel::Note, lines, at: now.awake }),
            options,
            theme,
            zone,
            now,
            rows: Rows::default(),
            view: View::default(),
            page: None,
            log: None,
            modal: None,
            fetched: None,
            outbox: Outbox::default(),
            page_height: 1,
            click_areas: Vec::new(),
            is_hidden: false,
            proposals: Vec::new(),
            latest_proposal: ProposalId::default(),
            under_way: 0,
            undo: Vec::new(),
            typed_ahead: Vec::new(),
            opened_at: now.awake,
            under_cursor: None,
            shifted_at: None,
            leaving: None,
        })
    }

    pub fn at(&mut self, now: Now) -> &mut Self {
        self.now = now;
        self
    }

    /// The time that ages count up to.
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
        self.withdraw_from_the_recovered();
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

    /// Whichever engine comes next is in another process.
    pub fn on_engine_stopped(&mut self, ended: Result<()>) {
        self.options.backing = Backing::Attached;
        if let Err(cause) = ended {
            self.show_status(StatusLevel::Failed, cause);
        }
    }

    pub fn on_tick(&mut self) {
        let expired = |message: &mut StatusMessage| {
            message.tone == StatusLevel::Done && self.now.awake.since(message.at) > MESSAGE_DURATION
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
            CallResult::Log { session, from, chunk } => return self.on_log(&session, from, chunk),
            CallResult::Exported(result) => {
                self.under_way = self.under_way.saturating_sub(1);
                match result {
                    Ok(path) => self.show_status(StatusLevel::Done, format!("wrote {}", path.display())),
                    Err(cause) => self.show_status(StatusLevel::Failed, cause),
                }
            }
        }
        true
    }

    /// Puts changed rows in their places. Comes before anything that reads them.
    pub fn settle(&mut self) {
        self.rows.settle();
        let before = self.under_cursor.take();
        let now = self.look_under_cursor();
        let is_same = |now: &UnderCursor, before: UnderCursor| {
            now.key == before.key && (now.healthy_run.is_none() || now.healthy_run == before.healthy_run)
        };
        if now.as_ref().is_some_and(|now| !before.is_some_and(|before| is_same(now, before))) {
            self.shifted_at = Some(self.now.awake);
        }
        self.under_cursor = now;
    }

    fn look_under_cursor(&self) -> Option<UnderCursor> {
        let healthy = self.subject().filter(|subject| !subject.is_troubled());
        let healthy_run = healthy.and_then(|subject| Some(subject.run()?.id.clone()));
        Some(UnderCursor { key: self.listing().selected()?.clone(), healthy_run })
    }

    pub fn quit(&self) -> Option<Quit> {
        let (quit, deadline) = self.leaving?;
        (!self.is_busy() || self.now.awake >= deadline).then_some(quit)
    }

    fn is_busy(&self) -> bool {
        self.under_way > 0 || !self.proposals.is_empty()
    }

    /// Asked twice, it waits for nothing.
    fn leave(&mut self, quit: Quit) {
        let wait = if self.leaving.is_some() { Millis(0) } else { LAST_WAIT };
        self.leaving = Some((quit, self.now.awake + wait));
        self.show_status(StatusLevel::Busy, "quitting once the result is in");
    }

    pub fn listing(&self) -> &Listing {
        self.rows.listing(self.view)
    }

    fn listing_mut(&mut self) -> &mut Listing {
        self.rows.listing_mut(self.view)
    }

    pub fn subject_of(&self, view: View, key: &Key) -> Option<RowInContext> {
        self.rows.subject(view, key, self.row_time())
    }

    /// The row that is open, or else selected.
    pub fn subject(&self) -> Option<RowInContext> {
        match (&self.log, &self.page) {
            (Some(log), _) => self.subject_of(View::Sessions, &log.session),
            (None, Some(page)) => self.subject_of(self.view, &page.key),
            (None, None) => self.subject_of(self.view, self.listing().selected()?),
        }
    }

    pub fn shows_table(&self) -> bool {
        self.page.is_none() && self.log.is_none()
    }

    /// For the terminal's title bar.
    pub fn title(&self) -> String {
        let counts = [(self.rows.totals.sessions.stuck, "stuck"), (self.rows.totals.waiting, "waiting")];
        let news = counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word} - "));
        format!("{}unstuck {}", news.collect::<String>(), text::sanitize(&self.options.host))
    }

    fn show_status(&mut self, tone: StatusLevel, line: impl ToString) {
        self.show_status_lines(tone, vec![line.to_string()]);
    }

    fn show_status_lines(&mut self, tone: StatusLevel, lines: Vec<String>) {
        self.message = Some(StatusMessage { tone, lines, at: self.now.awake });
    }
}
