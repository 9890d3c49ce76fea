//! What every command starts from: the home, the global flags, the engine and the sources.

use std::cell::OnceCell;
use std::sync::Arc;

use serde::Serialize;

use super::args::Globals;
use super::output;
use crate::client::Connection;
use crate::client::{self, Local, RESTART_TIMEOUT, Remote, Started};
use crate::config::{self, Config};
use crate::model::{Done, Error, ErrorKind, LOCAL, NameIndex, Result, RunId, SessionRow, Snapshot, Span};
use crate::os::Home;
use crate::sources::{Hub, KINDS, Provider, REMOTE, other_sources};

pub(super) struct Context {
    pub home: Home,
    pub flags: Globals,
    pub local: Arc<Local>,
    config: OnceCell<Config>,
    others: OnceCell<Vec<Arc<dyn Provider>>>,
}

/// The row that a typed name resolved to.
pub(super) struct Target {
    pub source: String,
    pub name: String,
    /// The snapshot in which it was found. `None` if the name is left for the local engine to resolve.
    pub snapshot: Option<Snapshot>,
}

impl Target {
    fn local(typed: &str) -> Self {
        Self { source: LOCAL.to_owned(), name: typed.to_owned(), snapshot: None }
    }
}

type RowNames = fn(&Snapshot) -> Vec<(&String, &String)>;

/// The source and the name of the session whose conversation's id starts so, or that has this title, with or without its
/// directory.
fn agent_session(snapshot: &Snapshot, typed: &str) -> Result<Option<(String, String)>> {
    const MIN_ID_CHARS: usize = 4;
    let wanted = typed.to_lowercase();
    let is_meant = |row: &&SessionRow| {
        let title = row.title.as_deref().unwrap_or_default().to_lowercase();
        let has_title = title == wanted || title.split_once(": ").is_some_and(|(_, name)| name == wanted);
        let id = row.agent().and_then(|agent| agent.conversation.as_deref()).unwrap_or_default();
        (row.presence.is_some() && has_title) || (typed.len() >= MIN_ID_CHARS && id.starts_with(typed))
    };
    let mut meant = snapshot.sessions.iter().filter(is_meant);
    match (meant.next(), meant.next()) {
        (Some(one), Some(other)) => Err(Error::refused(format!(
            "{typed:?} matches both {} ({}) and {} ({}); type more of its id",
            one.name, one.source, other.name, other.source
        ))),
        (one, _) => Ok(one.map(|row| (row.source.clone(), row.name.clone()))),
    }
}

impl Context {
    pub fn new(flags: Globals) -> Result<Self> {
        let home = Home::locate(flags.home.as_deref())?;
        Ok(Self {
            local: Arc::new(Local { home: home.clone() }),
            home,
            flags,
            config: OnceCell::new(),
            others: OnceCell::new(),
        })
    }

    pub fn config(&self) -> &Config {
        self.config.get_or_init(|| config::load(&self.home, &KINDS))
    }

    fn others(&self) -> &[Arc<dyn Provider>] {
        let remote = |entry| Some(Arc::new(Remote::new(entry)) as Arc<dyn Provider>);
        self.others
            .get_or_init(|| other_sources(&self.home, self.config(), &self.flags.source, self.local.clone(), remote))
    }

    /// Every source, or the one that `--on` names.
    pub fn hub(&self) -> Result<Hub> {
        let all = Hub::new(
            [self.local.clone() as Arc<dyn Provider>].into_iter().chain(self.others().iter().cloned()).collect(),
        );
        match &self.flags.on {
            Some(source) => Ok(Hub::new(vec![all.provider_of(source)?])),
            None => Ok(all),
        }
    }

    /// A box sends the rows of all its sources, so for `--on BOX/SOURCE` the others are filtered out.
    async fn rows(&self) -> Result<Snapshot> {
        let mut rows = self.hub()?.snapshot().await;
        if let Some(source) = self.flags.on.as_deref().filter(|source| source.contains('/')) {
            rows.retain_source(source, |other| other.kind == REMOTE && !other.ok);
            if rows.sources.is_empty() {
                return Err(Error::not_found(format!("no source is named {source:?}")));
            }
        }
        Ok(rows)
    }

    /// Takes a snapshot, and prints each source's errors and warnings to standard error.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.rows().await?;
        for source in &snapshot.sources {
            if source.name == LOCAL && source.running == Some(false) && source.warnings.is_empty() {
                output::notice("no engine is running");
            }
            for problem in source.error.iter().chain(&source.warnings) {
                output::notice(if source.name == LOCAL {
                    problem.clone()
                } else {
                    format!("{}: {problem}", source.name)
                });
            }
        }
        Ok(snapshot)
    }

    pub fn warn_if_no_engine(&self) {
        if !self.home.has_engine() {
            output::notice("no engine is running");
        }
    }

    /// Finds the source of a name. `names` lists the (source, name) pairs of the kind that is meant.
    pub async fn find(&self, noun: &str, typed: &str, names: RowNames) -> Result<Target> {
        let Some(snapshot) = self.rows_to_search().await? else { return Ok(Target::local(typed)) };
        let (source, name) = self.find_in(&snapshot, noun, typed, names)?;
        Ok(Target { source, name, snapshot: Some(snapshot) })
    }

    /// `None` if a name can only be the local engine's.
    async fn rows_to_search(&self) -> Result<Option<Snapshot>> {
        let is_local = self.flags.on.as_deref().map_or(self.others().is_empty(), |source| source == LOCAL);
        Ok(if is_local { None } else { Some(self.rows().await?) })
    }

    fn find_in(&self, snapshot: &Snapshot, noun: &str, typed: &str, names: RowNames) -> Result<(String, String)> {
        let mut rows = names(snapshot);
        // `--on BOX` means that box's own engine, as long as it has rows of this kind.
        if rows.iter().any(|(source, _)| Some(*source) == self.flags.on.as_ref()) {
            rows.retain(|(source, _)| Some(*source) == self.flags.on.as_ref());
        }
        let index: NameIndex<_> = rows.iter().map(|&(_, name)| (name.clone(), name)).collect();
        let name =
            index.find(noun, typed).map_err(|error| match snapshot.sources.iter().find(|source| !source.ok) {
                Some(source) => {
                    Error::new(error.kind, format!("{error}; {} could not be read: {}", source.name, source.problems()))
                }
                None => error,
            })?;
        let mut sources: Vec<_> =
            rows.iter().filter(|(_, other)| *other == name).map(|(source, _)| source.as_str()).collect();
        sources.dedup();
        let [source] = sources[..] else {
            return Err(Error::refused(format!("{name:?} is in {}; say which with --on", sources.join(" and "))));
        };
        Ok((source.to_owned(), name.clone()))
    }

    /// An agent's session can also be named by the start of its conversation's id, and a found one by its title.
    pub async fn find_session(&self, typed: &str) -> Result<Target> {
        let Some(snapshot) = self.rows_to_search().await? else { return Ok(Target::local(typed)) };
        let names: RowNames = |rows| rows.sessions.iter().map(|row| (&row.source, &row.name)).collect();
        let (source, name) = match self.find_in(&snapshot, "session", typed, names) {
            Err(error) if error.kind == ErrorKind::NotFound => agent_session(&snapshot, typed)?.ok_or(error)?,
            found => found?,
        };
        Ok(Target { source, name, snapshot: Some(snapshot) })
    }

    pub fn refuse_if_read_only(&self) -> Result<()> {
        if self.flags.read_only { Err(Error::forbidden("--read-only is set, so nothing was changed")) } else { Ok(()) }
    }

    pub fn refuse_other_source(&self) -> Result<()> {
        match self.flags.on.as_ref().filter(|source| *source != LOCAL) {
            Some(source) => {
                Err(Error::refused(format!("this command works on this box's own engine, not on {source}")))
            }
            None => Ok(()),
        }
    }

    /// The engine, for a command that changes something in it. One is started if there is none.
    pub async fn engine(&self) -> Result<Connection> {
        self.refuse_if_read_only()?;
        self.refuse_other_source()?;
        let (connection, info, started) = client::ensure_engine(&self.home).await?;
        if started == Started::Now {
            output::notice(format!("started a background engine (pid {}); `unstuck stop` stops it", info.pid));
            info.warnings.iter().for_each(output::notice);
        }
        client::version_notice(&info.version).into_iter().for_each(output::notice);
        Ok(connection.with_timeout(RESTART_TIMEOUT))
    }

    /// The engine, with no timeout. A command inside a run may not start one, so it waits for one to start.
    pub async fn engine_to_wait_on(&self) -> Result<Connection> {
        let engine = match self.engine().await {
            Err(error) if error.kind == ErrorKind::Unavailable && self.own_run().is_some() => {
                output::notice("no engine is running; waiting for one");
                Connection::local(&self.home)
            }
            engine => engine,
        };
        Ok(engine?.with_timeout(Span::NEVER))
    }

    /// The run that this command is a part of, if it belongs to this home.
    pub fn own_run(&self) -> Option<RunId> {
        let is_ours = Home::locate(None).ok()?.path().canonicalize().ok()? == self.home.path().canonicalize().ok()?;
        std::env::var("UNSTUCK_RUN").ok().filter(|_| is_ours)?.parse().ok()
    }

    /// Prints the value as JSON if that was asked for, else the text.
    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.flags.json { output::json(value) } else { output::write(&text()) }
    }

    pub fn report(&self, done: &Done) -> Result<()> {
        done.warnings.iter().for_each(output::notice);
        if self.flags.json { output::json(done) } else { output::line(&done.message) }
    }
}
