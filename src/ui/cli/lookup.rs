//! Finds the row that a typed name means, among the rows of all sources.

use super::Context;
use crate::model::{Error, ErrorKind, LOCAL, NameIndex, Result, RowKind, Snapshot, guarded_reminder, slug};

const MIN_ID_CHARS: usize = 4;

/// The row that a typed name resolved to.
pub(super) struct Target {
    pub source: String,
    pub name: String,
    /// The snapshot in which it was found. `None` if the name is left for the local engine to resolve.
    pub snapshot: Option<Snapshot>,
}

/// The words by which one row can be named.
#[derive(Clone, Copy)]
struct Names<'a> {
    source: &'a str,
    name: &'a str,
    title: Option<&'a str>,
    /// The id of its agent's conversation.
    conversation: Option<&'a str>,
    has_run: bool,
}

impl<'a> Names<'a> {
    fn new(source: &'a str, name: &'a str, title: Option<&'a str>) -> Self {
        Self { source, name, title, conversation: None, has_run: false }
    }

    /// A title may start with a directory or a kind, as in `billing: fix the test`, which can be left out.
    fn is_also_called(&self, typed: &str) -> bool {
        let wanted = typed.to_lowercase();
        let titles = self.title.into_iter().chain(self.title.and_then(|title| Some(title.split_once(": ")?.1)));
        titles.into_iter().any(|title| title.to_lowercase() == wanted || (!wanted.is_empty() && slug(title) == wanted))
            || (typed.len() >= MIN_ID_CHARS && self.conversation.is_some_and(|id| id.starts_with(typed)))
    }
}

fn names(snapshot: &Snapshot, kind: RowKind) -> Vec<Names<'_>> {
    // A fleet's row for what this box has too is the same thing, so it makes no name ambiguous.
    let is_shared_here =
        |name: &str| snapshot.reminders.iter().any(|row| row.fleet && row.source == LOCAL && row.name == name);
    let is_held_here = |name: &str| snapshot.locks.iter().any(|row| row.source == LOCAL && row.name == name);

    match kind {
        RowKind::Session => (snapshot.sessions.iter())
            .map(|row| Names {
                conversation: row.agent().and_then(|agent| agent.conversation.as_deref()),
                // A job's earlier runs share its title. Two conversations that do are different work.
                has_run: row.run.is_some() && row.presence.is_none(),
                ..Names::new(&row.source, &row.name, row.title.as_deref())
            })
            .collect(),
        RowKind::Reminder => {
            let rows =
                snapshot.reminders.iter().filter(|row| !row.fleet || row.source == LOCAL || !is_shared_here(&row.name));
            rows.map(|row| Names::new(&row.source, &row.name, row.title.as_deref())).collect()
        }
        RowKind::Lock => snapshot
            .locks
            .iter()
            .filter(|row| row.session_source.is_none() || !is_held_here(&row.name))
            .map(|row| Names::new(&row.source, &row.name, guarded_reminder(&row.name)))
            .collect(),
    }
}

pub(super) async fn find(context: &Context, kind: RowKind, typed: &str) -> Result<Target> {
    if context.has_only_local_rows() {
        return Ok(Target { source: LOCAL.to_owned(), name: typed.to_owned(), snapshot: None });
    }
    let snapshot = context.rows().await?;
    let noun = match kind {
        RowKind::Session => "session",
        RowKind::Reminder => "reminder",
        RowKind::Lock => "held lock",
    };
    let (source, name) = find_in(context, &snapshot, names(&snapshot, kind), noun, typed)?;
    Ok(Target { source, name, snapshot: Some(snapshot) })
}

/// The source and the name of a row of any kind, or else a source alone.
pub(super) async fn row_or_source(context: &Context, typed: &str) -> Result<(String, Option<String>)> {
    let snapshot = context.rows().await?;
    for kind in [RowKind::Reminder, RowKind::Session, RowKind::Lock] {
        match find_in(context, &snapshot, names(&snapshot, kind), "row", typed) {
            Err(error) if error.kind == ErrorKind::NotFound => {}
            found => return found.map(|(source, name)| (source, Some(name))),
        }
    }
    let sources = snapshot.sources.iter().map(|row| Names::new(&row.name, &row.name, None)).collect();
    find_in(context, &snapshot, sources, "session, reminder, held lock or source", typed)
        .map(|(source, _)| (source, None))
}

/// A name comes before a title or a conversation's id.
fn find_in(
    context: &Context,
    snapshot: &Snapshot,
    mut rows: Vec<Names>,
    noun: &str,
    typed: &str,
) -> Result<(String, String)> {
    // `--on BOX` means that box's own engine, as long as it has rows of this kind.
    let is_chosen = |row: &Names| Some(row.source) == context.flags.on.as_deref();
    if rows.iter().any(is_chosen) {
        rows.retain(is_chosen);
    }
    let index: NameIndex<_> = rows.iter().map(|row| (row.name.to_owned(), row.name)).collect();
    let name = match index.find(noun, typed) {
        Err(error) if error.kind == ErrorKind::NotFound => {
            return by_other_names(&rows, typed)?.ok_or_else(|| with_unreadable_source(error, snapshot));
        }
        found => found?,
    };
    let mut sources: Vec<_> = rows.iter().filter(|row| row.name == name).map(|row| row.source).collect();
    sources.dedup();
    let [source] = sources[..] else {
        return Err(Error::refused(format!("{name:?} is in {}; say which with --on", sources.join(" and "))));
    };
    Ok((source.to_owned(), name.to_owned()))
}

fn by_other_names(rows: &[Names], typed: &str) -> Result<Option<(String, String)>> {
    let mut meant: Vec<_> = rows.iter().filter(|row| row.is_also_called(typed)).collect();
    if meant.iter().any(|row| row.has_run) && meant.windows(2).all(|pair| pair[0].source == pair[1].source) {
        meant.retain(|row| row.has_run);
    }
    match meant[..] {
        [one, other, ..] => Err(Error::refused(format!(
            "{typed:?} matches both {} ({}) and {} ({}); type more of its id",
            one.name, one.source, other.name, other.source
        ))),
        _ => Ok(meant.first().map(|row| (row.source.to_owned(), row.name.to_owned()))),
    }
}

fn with_unreadable_source(error: Error, snapshot: &Snapshot) -> Error {
    match snapshot.sources.iter().find(|source| !source.ok) {
        Some(source) => {
            Error::new(error.kind, format!("{error}; {} could not be read: {}", source.name, source.problems()))
        }
        None => error,
    }
}
