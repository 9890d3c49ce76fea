//! The six views and their columns.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::ui::console) enum View {
    #[default]
    Sessions,
    Reminders,
    Locks,
    Watchers,
    Events,
    Sources,
}

/// A column is as wide as its cells, within its bounds. The last takes what is left.
pub(in crate::ui::console) struct Column {
    pub title: &'static str,
    /// It is never narrower, so that a growing age does not shift the table.
    pub least: usize,
    /// On a narrow screen its cells are cut to this before any column is left out.
    pub cut_to: usize,
    /// On a narrow screen the highest of these is left out first. 0 never is.
    pub spare: u8,
    /// Unless it is sorted by, it shows only on a wide screen, and only if a row has something in it.
    pub is_extra: bool,
}

const fn column(title: &'static str, least: usize, cut_to: usize, spare: u8) -> Column {
    Column { title, least, cut_to, spare, is_extra: false }
}

const fn extra(title: &'static str, width: usize, spare: u8) -> Column {
    Column { is_extra: true, ..column(title, width, width, spare) }
}

const SOURCE: Column = column("SOURCE", 0, 10, 9);

const SESSIONS: &[Column] = &[
    column("STATE", 7, 10, 0),
    column("SESSION", 9, 20, 0),
    SOURCE,
    column("RUN", 6, 7, 3),
    column("QUIET", 6, 7, 4),
    column("LOCK / MAXHOLD", 0, 14, 1),
    column("SKIPS", 7, 8, 2),
    extra("MEMORY", 7, 10),
    extra("CPU", 4, 11),
    column("WHY", 20, 20, 0),
];
const REMINDERS: &[Column] = &[
    column("STATE", 10, 10, 0),
    column("REMINDER", 9, 16, 0),
    SOURCE,
    column("SCHEDULE", 0, 12, 5),
    column("NEXT", 6, 7, 2),
    column("FIRED", 0, 6, 4),
    column("SKIPS", 7, 8, 1),
    column("TIMELINE", 14, 14, 3),
    column("WHY", 18, 18, 0),
];
const LOCKS: &[Column] = &[
    column("STATE", 9, 12, 0),
    column("LOCK", 7, 14, 0),
    SOURCE,
    column("HOLDER", 0, 14, 2),
    column("HELD / MAXHOLD", 0, 14, 1),
    column("TOKEN", 0, 8, 4),
    column("WAITERS", 0, 7, 3),
    column("WHY", 15, 15, 0),
];
const WATCHERS: &[Column] = &[
    column("STATE", 9, 11, 0),
    column("SESSION", 9, 16, 0),
    SOURCE,
    column("PID", 0, 7, 2),
    column("BACKLOG", 0, 7, 1),
    column("WHY", 20, 20, 0),
];
const EVENTS: &[Column] = &[
    column("TIME", 8, 12, 0),
    column("EVENT", 14, 18, 1),
    column("SESSION", 9, 14, 2),
    SOURCE,
    column("BY", 0, 12, 3),
    column("WHAT HAPPENED", 32, 32, 0),
];
const SOURCES: &[Column] = &[
    column("STATE", 7, 9, 0),
    column("SOURCE", 0, 14, 0),
    column("KIND", 0, 8, 5),
    column("VERSION", 0, 14, 3),
    column("RUNNING", 0, 7, 1),
    column("READ", 10, 10, 2),
    column("WHERE", 0, 20, 4),
    column("WHY", 22, 22, 0),
];

impl View {
    pub const ALL: [Self; 6] =
        [Self::Sessions, Self::Reminders, Self::Locks, Self::Watchers, Self::Events, Self::Sources];

    pub fn title(self) -> &'static str {
        ["Sessions", "Reminders", "Locks", "Watchers", "Events", "Sources"][self as usize]
    }

    pub fn columns(self) -> &'static [Column] {
        [SESSIONS, REMINDERS, LOCKS, WATCHERS, EVENTS, SOURCES][self as usize]
    }

    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    pub fn previous(self) -> Self {
        Self::ALL[(self as usize + Self::ALL.len() - 1) % Self::ALL.len()]
    }
}
