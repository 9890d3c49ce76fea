//! The one table of what keys do. Dispatch, hints, help, the palette and the manual all read it.

use super::rows::View;
use crate::export::Format;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Act(ActionKey),
    Move(Motion),
    Show(View),
    Export(Format),
    /// Confirms a preview with the choice at this index.
    Choose(usize),
    NextView,
    PreviousView,
    Open,
    Back,
    Log,
    Jump,
    Filter,
    Sort,
    Reverse,
    Mark,
    MarkAll,
    CopyId,
    CopyReason,
    NextMatch,
    PreviousMatch,
    Wrap,
    Left,
    Right,
    Theme,
    Palette,
    Help,
    Quit,
    QuitAndStop,
}

/// A command that changes something. Which action it sends depends on the row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ActionKey {
    Terminate,
    Unlock,
    Archive,
    Retry,
    Extend,
    Limit,
    Mute,
    Pause,
    Unarchive,
    Delete,
}

impl ActionKey {
    /// The footer always shows these.
    pub const ALWAYS_HINTED: [Self; 4] = [Self::Terminate, Self::Unlock, Self::Archive, Self::Retry];
    /// The footer shows these only on a row that they can act on.
    pub const SOMETIMES_HINTED: [Self; 3] = [Self::Unarchive, Self::Extend, Self::Pause];

    /// Such an action seldom needs a confirmation, so no dialog opens in advance: the next key would cancel it.
    pub fn is_usually_harmless(self) -> bool {
        matches!(self, Self::Extend | Self::Limit | Self::Mute | Self::Pause | Self::Unarchive)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

impl Motion {
    /// The position after moving from `at`, clamped to `last`.
    pub fn apply(self, at: usize, page: usize, last: usize) -> usize {
        let to = match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => at.saturating_add(1),
            Self::PageUp => at.saturating_sub(page),
            Self::PageDown => at.saturating_add(page),
            Self::Top => 0,
            Self::Bottom => last,
        };
        to.min(last)
    }
}

pub(super) struct CommandEntry {
    pub command: Command,
    /// Its name in the config and the palette.
    pub name: &'static str,
    /// Its default keys, separated by spaces.
    pub keys: &'static str,
    pub about: &'static str,
}

const fn entry(command: Command, name: &'static str, keys: &'static str, about: &'static str) -> CommandEntry {
    CommandEntry { command, name, keys, about }
}

pub(super) const GROUPS: &[(&str, &[CommandEntry])] = {
    use Command::*;
    &[
        (
            "Act",
            &[
                entry(Act(ActionKey::Terminate), "terminate", "x", "End a run, turn or watcher"),
                entry(Act(ActionKey::Unlock), "unlock", "u", "Free the lock"),
                entry(Act(ActionKey::Archive), "archive", "a", "Put the session away"),
                entry(Act(ActionKey::Retry), "retry", "r", "Run it now, or continue it"),
                entry(Act(ActionKey::Extend), "extend", "+", "Give the run more time"),
                entry(Act(ActionKey::Limit), "limit", "L", "Change a limit"),
                entry(Act(ActionKey::Mute), "mute", "m", "Silence its alerts a while"),
                entry(Act(ActionKey::Pause), "pause", "p", "Pause or resume a reminder"),
                entry(Act(ActionKey::Unarchive), "unarchive", "z", "Undo an archive"),
                entry(Act(ActionKey::Delete), "delete", "", "Delete the session"),
                entry(Choose(0), "confirm", "y", "Confirm a preview"),
                entry(Choose(1), "second-choice", "v", "Take its second choice"),
            ],
        ),
        (
            "Find",
            &[
                entry(Open, "open", "enter", "Open the row"),
                entry(Log, "log", "l", "Follow the session's output"),
                entry(Jump, "jump", "t", "Go to the agent's terminal"),
                entry(Back, "back", "esc", "Back; clear marks, filter"),
                entry(Filter, "filter", "/", "Filter rows, search a log"),
                entry(Sort, "sort", "s", "Sort by the next column"),
                entry(Reverse, "reverse", "S", "Reverse the order"),
                entry(Mark, "mark", "space", "Mark the row"),
                entry(MarkAll, "mark-all", "*", "Mark every row shown"),
            ],
        ),
        (
            "Share",
            &[
                entry(Export(Format::Json), "export", "e", "Write a JSON snapshot"),
                entry(Export(Format::Md), "report", "E", "Write an incident report"),
                entry(Export(Format::Csv), "csv", "", "Write a CSV table"),
                entry(CopyId, "copy-id", "c", "Copy the run id or the name"),
                entry(CopyReason, "copy-reason", "C", "Copy the reason"),
            ],
        ),
        (
            "Move",
            &[
                entry(Move(Motion::Down), "down", "j down", "Down"),
                entry(Move(Motion::Up), "up", "k up", "Up"),
                entry(Move(Motion::PageDown), "page-down", "pgdn ctrl-f", "A page down"),
                entry(Move(Motion::PageUp), "page-up", "pgup ctrl-b", "A page up"),
                entry(Move(Motion::Top), "top", "g home", "To the top"),
                entry(Move(Motion::Bottom), "bottom", "G end", "To the end; follow a log"),
            ],
        ),
        (
            "Views",
            &[
                entry(Show(View::Sessions), "sessions", "1", "Sessions"),
                entry(Show(View::Reminders), "reminders", "2", "Reminders"),
                entry(Show(View::Locks), "locks", "3", "Locks"),
                entry(Show(View::Watchers), "watchers", "4", "Watchers"),
                entry(Show(View::Events), "events", "5", "Events"),
                entry(Show(View::Sources), "sources", "6", "Sources"),
                entry(Show(View::Boxes), "boxes", "7", "Boxes"),
                entry(NextView, "next-view", "tab", "The next view"),
                entry(PreviousView, "previous-view", "shift-tab", "The previous view"),
            ],
        ),
        (
            "In a log",
            &[
                entry(NextMatch, "next-match", "n", "The next match"),
                entry(PreviousMatch, "previous-match", "N", "The previous match"),
                entry(Wrap, "wrap", "w", "Wrap long lines, or not"),
                entry(Left, "left", "left", "Scroll left"),
                entry(Right, "right", "right", "Scroll right"),
            ],
        ),
        (
            "Console",
            &[
                entry(Palette, "palette", ":", "Find any action"),
                entry(Theme, "theme", "T", "The next theme"),
                entry(Help, "help", "?", "The keys"),
                entry(Quit, "quit", "q", "Quit; runs go on"),
                entry(QuitAndStop, "quit-and-stop", "Q", "Quit and leave no engine"),
            ],
        ),
    ]
};

pub(super) fn entries() -> impl Iterator<Item = &'static CommandEntry> {
    GROUPS.iter().flat_map(|(_, entries)| *entries)
}

impl Command {
    pub fn name(self) -> &'static str {
        entries().find(|entry| entry.command == self).map_or("", |entry| entry.name)
    }

    /// Its keys count only while a preview is open, so other commands can have them too.
    pub fn answers_preview(self) -> bool {
        matches!(self, Self::Choose(_))
    }
}
