//! The views and their columns.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::ui::console) enum View {
    #[default]
    Sessions,
    Reminders,
    Locks,
    Watchers,
    Events,
    Sources,
    /// Offered only if a fleet is among the sources.
    Boxes,
}

/// A column is as wide as its cells, within its bounds, and is hidden if they are all empty. The last takes what is left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::ui::console) struct Column {
    pub title: &'static str,
    /// Keeps the table from shifting as a value, such as an age, grows.
    pub min_width: usize,
    /// On a narrow screen, its cells are truncated to this width before any column is hidden.
    pub truncate_to: usize,
    /// On a narrow screen, the column with the highest value is hidden first. 0 is never hidden.
    pub drop_priority: u8,
    /// Shown only on a wide screen, or if it is the sort column.
    pub wide_only: bool,
}

const fn column(title: &'static str, min_width: usize, truncate_to: usize, drop_priority: u8) -> Column {
    Column { title, min_width, truncate_to, drop_priority, wide_only: false }
}

const fn wide_only_column(title: &'static str, width: usize, drop_priority: u8) -> Column {
    Column { wide_only: true, ..column(title, width, width, drop_priority) }
}

const SOURCE: Column = column("SOURCE", 0, 10, 9);

impl Column {
    /// Boxes often have rows of the same name, which only the source tells apart.
    pub fn among_boxes(self) -> Self {
        if self == SOURCE { Self { truncate_to: 16, drop_priority: 1, ..self } } else { self }
    }
}

const SESSIONS: &[Column] = &[
    column("STATE", 7, 10, 0),
    column("SESSION", 9, 24, 0),
    SOURCE,
    column("AGENT", 0, 8, 5),
    Column { wide_only: true, ..column("DIRECTORY", 0, 14, 8) },
    column("RUN", 6, 7, 3),
    column("QUIET", 6, 7, 4),
    column("LOCK / MAXHOLD", 0, 14, 1),
    column("SKIPS", 7, 8, 2),
    column("TOKENS", 0, 6, 6),
    column("COST", 0, 7, 7),
    wide_only_column("MEMORY", 7, 10),
    wide_only_column("CPU", 4, 11),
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

const BOXES: &[Column] = &[
    column("STATE", 8, 9, 0),
    column("BOX", 9, 24, 0),
    column("SEEN", 8, 10, 1),
    column("VERSION", 0, 8, 3),
    column("ACTIONS", 0, 7, 2),
    column("HOLDS", 30, 30, 0),
];

impl View {
    pub const ALL: [Self; 7] =
        [Self::Sessions, Self::Reminders, Self::Locks, Self::Watchers, Self::Events, Self::Sources, Self::Boxes];

    pub fn title(self) -> &'static str {
        ["Sessions", "Reminders", "Locks", "Watchers", "Events", "Sources", "Boxes"][self as usize]
    }

    pub fn columns(self) -> &'static [Column] {
        [SESSIONS, REMINDERS, LOCKS, WATCHERS, EVENTS, SOURCES, BOXES][self as usize]
    }
}
