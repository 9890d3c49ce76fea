//! What adapters share in turning evidence into rows, and in reporting on an action.

use std::fmt::Display;
use std::path::Path;
use std::time::{Duration, Instant};

use super::SourceSpec;
use super::files::unreadable;
use crate::model::{Error, Result, RunRow, SessionRow, SessionState, Snapshot, SourceRow, Span, StuckReason};
use crate::model::{Timestamp, Verb, text};

const MAX_WARNINGS: usize = 20;
const MAX_TEXT_COLUMNS: usize = 300;
const ACTION_PATIENCE: Duration = Duration::from_secs(10);

/// What could not be read in one pass, while the rest was.
#[derive(Default)]
pub(super) struct Warnings(Vec<String>);

impl Warnings {
    pub fn add(&mut self, warning: impl Display) {
        self.0.push(text::inert(&warning.to_string()).into_owned());
    }

    /// The value, or nothing but a warning.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    fn into_lines(mut self) -> Vec<String> {
        if self.0.len() > MAX_WARNINGS {
            let more = self.0.split_off(MAX_WARNINGS).len();
            self.0.push(format!("and {more} more"));
        }
        self.0
    }
}

/// What is true of every installation of one system.
pub(super) struct System {
    pub kind: &'static str,
    /// Its folder has at least one of these.
    pub marks: &'static [&'static str],
    /// Actions that it can't do: why, and what to do instead.
    pub cannot: &'static [(&'static [Verb], &'static str)],
}

impl System {
    /// Whether the folder can be read and is one of this system's.
    pub fn check(&self, folder: &Path) -> Result<()> {
        std::fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))?;
        if self.marks.iter().any(|mark| folder.join(mark).exists()) {
            return Ok(());
        }
        let (folder, marks) = (folder.display(), self.marks.join(", "));
        Err(Error::failed(format!("{folder} is no state folder of {}: it has none of {marks}", self.kind)))
    }

    /// The folder that `variable` names, else `default` in the home directory, if it is there.
    pub fn discover(
        &self,
        env: &dyn Fn(&str) -> Option<String>,
        variable: &str,
        default: &str,
    ) -> Vec<(String, std::path::PathBuf)> {
        let home = user_home(env);
        let folder = match env(variable).filter(|path| !path.trim().is_empty()) {
            Some(path) => path.strip_prefix("~/").zip(home).map(|(rest, home)| home.join(rest)).or(Some(path.into())),
            // An empty default folder is no installation, but one that can't be opened should be seen.
            None => home
                .map(|home| home.join(default))
                .filter(|folder| folder.is_dir() && (self.check(folder).is_ok() || std::fs::read_dir(folder).is_err())),
        };
        folder.map(|folder| (self.kind.to_owned(), folder)).into_iter().collect()
    }

    /// A snapshot with its source row alone, for the adapter to fill.
    pub fn snapshot(&self, spec: &SourceSpec, now: Timestamp, about: Result<About>) -> Snapshot {
        let reasons = self.cannot.iter().flat_map(|(verbs, why)| verbs.iter().map(move |verb| (verb, why)));
        let row = SourceRow {
            name: spec.name.clone(),
            kind: self.kind.to_owned(),
            location: Some(spec.path.display().to_string()),
            cannot: reasons.map(|(verb, why)| (verb.to_string(), (*why).to_owned())).collect(),
            ..SourceRow::default()
        };
        let row = match about {
            Ok(About { version, verified, running, warnings }) => SourceRow {
                ok: true,
                read_at: Some(now),
                version,
                verified: Some(verified),
                running,
                warnings: warnings.into_lines(),
                ..row
            },
            Err(error) => SourceRow { error: Some(error.message), ..row },
        };
        Snapshot { sources: vec![row], ..Snapshot::new(String::new(), now) }
    }

    pub fn refuse(&self, verb: Verb) -> Error {
        match self.cannot.iter().find(|(verbs, _)| verbs.contains(&verb)) {
            Some((_, why)) => Error::refused(why),
            None => Error::refused(format!("{} has no {verb}", self.kind)),
        }
    }
}

/// What one pass learned of an installation.
pub(super) struct About {
    pub version: Option<String>,
    pub verified: bool,
    pub running: Option<bool>,
    pub warnings: Warnings,
}

pub(super) fn user_home(env: &dyn Fn(&str) -> Option<String>) -> Option<std::path::PathBuf> {
    ["HOME", "USERPROFILE"].into_iter().filter_map(env).find(|home| !home.is_empty()).map(Into::into)
}

/// Another system's text as one short, inert line.
pub(super) fn line(outside: &str) -> String {
    let start = &outside[..outside.floor_char_boundary(4 * MAX_TEXT_COLUMNS)];
    text::fit(text::inert(start).trim(), MAX_TEXT_COLUMNS).into_owned()
}

/// Gives the session its run: live, or stuck once it is silent past `stall` and waits for nobody.
pub(super) fn judge(row: &mut SessionRow, mut run: RunRow, stall: Span) {
    let passed = stall.finite().filter(|&limit| !run.needs_person && run.quiet_ms > Some(limit));
    row.state = SessionState::Live;
    if passed.is_some() {
        (row.state, row.reason) = (SessionState::Stuck, Some(StuckReason::Silent));
        (run.value_ms, run.limit_ms) = (run.quiet_ms, passed);
    }
    row.run = Some(Box::new(run));
}

/// Looks until an action's effect is seen. If it never is, the error says `unseen`.
pub(super) fn await_effect<T>(unseen: impl Display, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + ACTION_PATIENCE;
    loop {
        match look() {
            Some(seen) => return Ok(seen),
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            None => return Err(Error::failed(format!("{unseen} after {}s", ACTION_PATIENCE.as_secs()))),
        }
    }
}
