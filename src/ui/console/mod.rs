//! The terminal console.
//!
//! `app` holds the state and does no I/O: input and replies go in, `calls` come out. `draw` paints it.

mod app;
mod calls;
mod commands;
mod draw;
mod event_loop;
mod jump;
mod keymap;
mod log;
mod rows;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Error, Result, Timestamp};
use crate::os;
use crate::sources::Provider;
use app::App;
#[cfg(any(test, fuzzing))]
pub(crate) use {app::limits::parse_limits, log::Styled, rows::Filter};

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub user: String,
    pub host: String,
    pub engine_mode: EngineMode,
    pub read_only: bool,
    /// The time of a saved snapshot. Ages stand still, and nothing can be changed.
    pub as_of: Option<Timestamp>,
    /// The name of a built-in theme, or the path of a file.
    pub theme: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub bell: bool,
    /// Keys by the name of their action, as a patch over the defaults.
    pub keys: BTreeMap<String, Vec<String>>,
    /// Shown at the start.
    pub notices: Vec<String>,
}

/// Where the rows come from, as shown in the header.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum EngineMode {
    /// The engine is in this process.
    Embedded,
    #[default]
    Attached,
    /// Not this box's engine, but the demo or a saved snapshot.
    Other(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quit {
    /// Leave an engine running: a background one takes over from the embedded one if there is work.
    KeepEngine,
    /// Start no engine to take over from the embedded one.
    StopEngine,
}

/// Checks that the console can open. Call it before starting an engine for the console.
pub(crate) fn check(options: &Options) -> Result<()> {
    check_settings(&options.keys, options.theme.as_deref()).and_then(|()| terminal::check())
}

pub(crate) fn check_settings(keys: &BTreeMap<String, Vec<String>>, theme: Option<&str>) -> Result<()> {
    keymap::Keymap::new(keys).map_err(Error::refused)?;
    theme::Theme::choose(theme).map(drop).map_err(Error::refused)
}

/// Shows the console until it is quit, signalled or loses its terminal. Once the terminal is lost, printing fails.
///
/// `engine_stopped` completes if an embedded engine stops first, as it does for `unstuck restart`.
pub(crate) async fn run(
    provider: Arc<dyn Provider>,
    options: Options,
    engine_stopped: impl Future<Output = Result<()>>,
) -> Result<Quit> {
    let theme = theme::Theme::choose(options.theme.as_deref())?;
    let app = App::new(options, theme, os::local_zone(), os::now())?;
    event_loop::run(app, provider, engine_stopped).await
}

/// The error for a word that is not in `known`. It suggests the closest match, or lists all if none is close.
fn unknown_word<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.into_iter().collect();
    let similarity = |word: &str| strsim::jaro_winkler(&typed.to_lowercase(), word);
    let hint = match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) > 0.75 => format!("did you mean {nearest:?}?"),
        _ => format!("choose from {}", known.join(", ")),
    };
    Error::invalid(format!("unknown {what} {typed:?}; {hint}"))
}
