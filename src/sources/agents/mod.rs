//! The sessions of agent CLIs that we did not start. A finder for each CLI says which there are and who has them open.
//! All else is shared: their transcripts are read, judged and acted on in the same way.

mod actions;
mod finder;
mod finders;
mod history;
mod judge;
mod log;
mod processes;
mod prompt;
mod recent;
mod resume;
mod row;
mod sessions;
pub(crate) mod tmux;
mod transcript;
mod turn;

use std::path::PathBuf;
use std::time::Duration;

use finder::FinderKind;
use finders::{Claude, Codex, Gemini, Opencode};
use sessions::Sessions;

use super::support::files::unreadable;
use super::support::system::{System, SystemInfo};
use super::support::warnings::Warnings;
use super::{Adapter, Env, Source, SourceSpec};
use crate::agent;
use crate::model::{
    Action, Detail, Done, LogChunk, LogCursor, Preview, Result, SessionSpec, Snapshot, Timestamp, Verb,
};

const UNSUPPORTED: &[(&[Verb], &str)] = &[
    (&[Verb::Extend, Verb::SetLimits], "no limit ends a session that unstuck did not start"),
    (&[Verb::Delete], "its files belong to its CLI; archive it to put the row away"),
];

pub(super) const CLAUDE: Adapter = adapter::<Claude>();
pub(super) const CODEX: Adapter = adapter::<Codex>();
pub(super) const GEMINI: Adapter = adapter::<Gemini>();
pub(super) const OPENCODE: Adapter = adapter::<Opencode>();

const fn adapter<F: FinderKind>() -> Adapter {
    Adapter { kind: F::CLI, discover: discover::<F>, open: open::<F>, read_every: Duration::from_secs(1) }
}

fn discover<F: FinderKind>(env: Env) -> Vec<(String, PathBuf)> {
    let root = agent::named(F::CLI).and_then(|cli| processes::root_in(cli, env));
    root.filter(|root| root.is_dir()).map(|root| (F::CLI.to_owned(), root)).into_iter().collect()
}

fn open<F: FinderKind>(spec: SourceSpec) -> Box<dyn Source> {
    let system = System { kind: F::CLI, markers: &[], unsupported: UNSUPPORTED };
    Box::new(AgentSource { system, sessions: Sessions::new(Box::new(F::new(&spec.path)), spec), log: None })
}

struct AgentSource {
    system: System,
    sessions: Sessions,
    log: Option<log::OpenLog>,
}

impl Source for AgentSource {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let mut warnings = Warnings::default();
        let root = &self.sessions.spec.path;
        let is_readable = std::fs::read_dir(root).map(drop).map_err(|cause| unreadable(root, cause));
        let info = is_readable.map(|()| {
            self.sessions.update(&mut warnings);
            SystemInfo { version: None, verified: true, running: None, warnings }
        });
        let sessions = if info.is_ok() { self.sessions.rows() } else { Vec::new() };
        let mut snapshot = self.system.snapshot(&self.sessions.spec, now, info);
        snapshot.sources.iter_mut().for_each(|source| source.private = self.sessions.spec.hides_agent_text);
        Snapshot { sessions, ..snapshot }
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        actions::preview(&mut self.sessions, &action).unwrap_or_else(|| Err(self.system.refuse(action.verb())))
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        actions::act(&mut self.sessions, &action).unwrap_or_else(|| Err(self.system.refuse(action.verb())))
    }

    fn run_to_start(&mut self, action: &Action) -> Result<Option<SessionSpec>> {
        let Action::Retry { session, run } = action else { return Ok(None) };
        resume::run_to_start(&mut self.sessions, session, run.as_deref())
    }

    fn detail(&mut self, session: &str) -> Result<Detail> {
        log::detail(&mut self.sessions, session)
    }

    fn log(&mut self, session: &str, from: Option<LogCursor>) -> Result<LogChunk> {
        log::chunk(self.sessions.get(session)?, from, &mut self.log)
    }
}
