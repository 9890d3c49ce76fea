//! What every command starts from: the home, the global flags, the engine and the sources.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use serde::Serialize;

use super::args::Globals;
use super::{output, systemd};
use crate::client::Connection;
use crate::client::{self, Local, RESTART_TIMEOUT, Remote, Started};
use crate::config::{self, Config, DatabaseSettings, SourceEntry};
use crate::fleet::FleetSource;
use crate::model::{Done, EngineInfo, Error, ErrorKind, FLEET, LOCAL, Launch, Result, RunId, Snapshot, Span, VERSION};
use crate::os::Home;
use crate::sources::{Hub, KINDS, Provider, REMOTE, other_sources};

pub(super) struct Context {
    pub home: Home,
    pub flags: Globals,
    pub local: Arc<Local>,
    config: OnceCell<Config>,
    others: OnceCell<Vec<Arc<dyn Provider>>>,
    engine_is_current: Cell<bool>,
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
            engine_is_current: Cell::new(true),
        })
    }

    pub fn config(&self) -> &Config {
        self.config.get_or_init(|| config::load(&self.home, &KINDS))
    }

    fn others(&self) -> &[Arc<dyn Provider>] {
        let remote = |entry: SourceEntry| -> Option<Arc<dyn Provider>> {
            if entry.kind != FLEET {
                return Some(Arc::new(Remote::new(entry)));
            }
            // With `--on`, the local engine's rows are not shown beside the fleet's.
            let own = self.config().fleet.as_ref().filter(|_| self.flags.on.is_none());
            let own_box = own.map(|fleet| fleet.box_name.to_string());
            let settings = DatabaseSettings::of_source(&entry);
            Some(Arc::new(FleetSource::new(entry.name, settings, own_box, self.local.clone())))
        };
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
    pub async fn rows(&self) -> Result<Snapshot> {
        let mut rows = self.hub()?.snapshot().await;
        if let Some(source) = self.flags.on.as_deref().filter(|source| source.contains('/')) {
            rows.retain_source(source, |other| {
                !other.ok && (other.kind == REMOTE || (other.kind == FLEET && !other.name.contains('/')))
            });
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
            for problem in source.each_problem() {
                output::notice(if source.name == LOCAL { problem } else { format!("{}: {problem}", source.name) });
            }
        }
        Ok(snapshot)
    }

    pub fn warn_if_no_engine(&self) {
        if !self.home.has_engine() {
            output::notice("no engine is running");
        }
    }

    /// Whether a name can only be the local engine's.
    pub fn has_only_local_rows(&self) -> bool {
        self.flags.on.as_deref().map_or(self.others().is_empty(), |source| source == LOCAL)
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
        if !self.home.has_engine() && client::check_can_start(&self.home).is_ok() {
            self.start_service("start").await?;
        }
        let (connection, info, started) = client::ensure_engine(&self.home).await?;
        if started == Started::Now {
            output::notice(format!("started a background engine (pid {}); `unstuck stop` stops it", info.pid));
            info.warnings.iter().for_each(output::notice);
        }
        client::version_notice(&info.version).into_iter().for_each(output::notice);
        self.engine_is_current.set(info.version == VERSION);
        Ok(connection.with_timeout(RESTART_TIMEOUT))
    }

    /// Whether the engine that was last reached has this program's version. Release 0.1.0 refuses fields that it lacks.
    pub fn engine_is_current(&self) -> bool {
        self.engine_is_current.get()
    }

    /// The engine, for a request with this launch, which loses what that engine might refuse.
    pub async fn engine_for(&self, launch: &mut Option<Launch>) -> Result<Connection> {
        let engine = self.engine().await?;
        if let Some(launch) = launch.as_mut().filter(|_| !self.engine_is_current()) {
            launch.attributes = None;
        }
        Ok(engine)
    }

    /// Starts an engine that carries on from one with these flags of `serve`.
    pub async fn start_successor(&self, verb: &str, flags: &[String]) -> Result<EngineInfo> {
        if flags.is_empty() {
            self.start_service(verb).await?;
        } else if systemd::is_installed(&self.home) {
            output::notice("starting an engine outside the service, since that lacks the flags of the last engine");
        }
        Ok(client::ensure_engine_with(&self.home, flags).await?.1)
    }

    /// Starts the engine through the home's systemd unit, if it has one. Any other engine would end at logout.
    async fn start_service(&self, verb: &str) -> Result<()> {
        match systemd::control(&self.home, verb) {
            Some(Ok(())) => return client::await_engine(&self.home).await.map(drop),
            Some(Err(error)) => output::notice(format!("{error}; starting an engine outside the service")),
            None => {}
        }
        Ok(())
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
